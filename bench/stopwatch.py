"""What a stretch of load cost the broker and the client."""

import time
from operator import sub
from typing import NamedTuple

from bench.pinned import Pinned, Together

Sample = dict[str, float]
SHARES = ("broker_busy", "client_busy", "compiling", "loop_user", "loop_system")
"""The first three are of a core, and the last two of siltmq's CPU time."""


class _Readings(NamedTuple):
    seconds: float
    broker_cpu: float
    client_cpu: float
    broker_compiler: float
    client_compiler: float
    read_bytes: float
    written_bytes: float
    siltmq_cpu: float
    loop_user: float
    loop_system: float


class Stopwatch:
    """Runs from its creation. With no `client`, this process is the client."""

    def __init__(self, broker: Pinned | Together, client: Pinned | None = None) -> None:
        self._broker = broker
        self._client = client
        self._start = self._readings()

    def sample(self, messages: float, message_bytes: int, seconds: float) -> Sample:
        """The costs until now, and the rates of `messages` in `seconds`."""
        spent = self._spent()
        return self.costs(messages, message_bytes) | {
            "messages": messages,
            "message_bytes": message_bytes,
            "mb_per_s": messages * message_bytes / 1e6 / seconds,
            "msgs_per_s": messages / seconds,
            "broker_busy": spent.broker_cpu / spent.seconds,
            "client_busy": spent.client_cpu / spent.seconds,
            "compiling": _compiling_share(spent),
        }

    def costs(self, messages: float, message_bytes: float) -> Sample:
        spent, payload_bytes = self._spent(), messages * message_bytes
        costs = {
            "cpu_s_per_gb": spent.broker_cpu / (payload_bytes / 1e9),
            "cpu_us_per_msg": spent.broker_cpu * 1e6 / messages,
            "disk_read_ratio": spent.read_bytes / payload_bytes,
            "disk_write_ratio": spent.written_bytes / payload_bytes,
        }
        if spent.siltmq_cpu:
            costs["loop_user"] = spent.loop_user / spent.siltmq_cpu
            costs["loop_system"] = spent.loop_system / spent.siltmq_cpu
        return costs

    def compiling_share(self) -> float:
        return _compiling_share(self._spent())

    def _spent(self) -> _Readings:
        return _Readings(*map(sub, self._readings(), self._start))

    def _readings(self) -> _Readings:
        broker, client = self._broker, self._client
        ours = [each for each in broker.members if each.is_siltmq]
        loops = [each.main_thread_seconds() for each in ours]
        return _Readings(
            time.monotonic(),
            broker.cpu_seconds(),
            client.cpu_seconds() if client else time.process_time(),
            broker.compiler_seconds(),
            client.compiler_seconds() if client else 0,
            *broker.disk_bytes(),
            siltmq_cpu=sum(each.cpu_seconds() for each in ours),
            loop_user=sum(user for user, _ in loops),
            loop_system=sum(system for _, system in loops),
        )


def _compiling_share(spent: _Readings) -> float:
    """Of the time, in the JIT compiler of the busier side."""
    return max(spent.broker_compiler, spent.client_compiler) / spent.seconds
