"""What a stretch of load cost the broker and the client."""

import time
from operator import sub

from bench.pinned import Pinned, Together

Sample = dict[str, float]


class Stopwatch:
    """Runs from its creation. With no `client`, this process is the client."""

    def __init__(self, broker: Pinned | Together, client: Pinned | None = None) -> None:
        self._broker = broker
        self._client = client
        self._start = self._readings()

    def sample(self, messages: float, message_bytes: int, seconds: float) -> Sample:
        """The costs until now, and the rates of `messages` in `seconds`."""
        elapsed, broker_cpu, client_cpu, read_bytes, written_bytes, *compilers = map(
            sub, self._readings(), self._start
        )
        payload_bytes = messages * message_bytes
        return {
            "mb_per_s": payload_bytes / 1e6 / seconds,
            "msgs_per_s": messages / seconds,
            "cpu_s_per_gb": broker_cpu / (payload_bytes / 1e9),
            "disk_read_ratio": read_bytes / payload_bytes,
            "disk_write_ratio": written_bytes / payload_bytes,
            "broker_busy": broker_cpu / elapsed,
            "client_busy": client_cpu / elapsed,
            **({"compiling": max(compilers) / elapsed} if compilers else {}),
        }

    def _readings(self) -> list[float]:
        broker, client = self._broker, self._client
        return [
            time.monotonic(),
            broker.cpu_seconds(),
            client.cpu_seconds() if client else time.process_time(),
            *broker.disk_bytes(),
            *((broker.compiler_seconds(), client.compiler_seconds()) if client else ()),
        ]
