"""A few busy queues among many idle ones, each of which holds messages."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from bench import http_api
from bench.brokers import Launched, Siltmq, launched
from bench.errors import BenchError
from bench.pinned import CLIENT_CORE, pinned
from bench.plan import Plan, Round, Side
from bench.raw import topics
from bench.raw.producer import Producer
from bench.raw.stream import Shape, Stream
from bench.stopwatch import Sample
from bench.trials import filling
from bench.trials.rounds import Measurement, alternate, wait_for_quiet

_BUSY_HOUSEKEEPING = filling.HASTEN_SETTLING | {"log.retention.check.interval.ms": "1s"}
_STEADY = Shape("steady", partitions=1, message_bytes=1000, batch_messages=100)
_FLEETING = replace(
    _STEADY, name="fleeting", batch_messages=1, topic_settings={"retention.ms": "1"}
)
_STEADY_PAUSE_SECONDS = 0.001
_STEADY_WRITES_PER_SCRAPE = 500
_PATIENCE_SECONDS = 300


@dataclass
class _Crowd:
    broker: Launched
    busy: Stream
    others: list[Stream]
    peak_rss_mb: float = 0
    most_files: int = 0

    def note_peaks(self) -> None:
        self.peak_rss_mb = max(self.peak_rss_mb, self.broker.process.peak_rss_mb())
        self.most_files = max(self.most_files, len(self.broker.files()))

    def kill(self) -> None:
        self.note_peaks()
        self.broker.kill()


@dataclass(frozen=True)
class AmongIdleQueues:
    """A side is a number of idle queues. Only one side's broker is alive at a time."""

    busy: Shape
    round_bytes: int
    idle: Mapping[Side, Shape | None]
    ours: Siltmq

    def run(self, plan: Plan) -> Iterator[Measurement]:
        with ExitStack() as stack:
            crowds = {}
            for side in plan.sides:
                crowds[side] = crowd = self._gather(self.idle[side], plan, stack)
                crowd.kill()
                restart_seconds = _recover(crowd, self.ours.with_settings(_BUSY_HOUSEKEEPING))
                stall_ms = _longest_stall_ms(crowd)
                crowd.kill()
                yield Measurement(side, {"restart_s": restart_seconds, "stall_ms": stall_ms})

            def measure(side: Side, _limits: Round) -> Sample:
                crowd = crowds[side]
                restart_seconds = _recover(crowd, self.ours)
                http_api.await_settled(crowd.broker)  # what the last round sealed
                laps = self.busy.laps_for(self.round_bytes * plan.scale)
                sample = filling.timed_write(crowd.broker, crowd.busy, laps)
                crowd.kill()
                return sample | {"restart_s": restart_seconds}

            yield from alternate(plan, measure)
            for side, crowd in crowds.items():
                restart_seconds = _recover(crowd, self.ours)
                filling.verify(crowd.broker, crowd.busy, *crowd.others)
                crowd.kill()
                totals = {"peak_rss_mb": crowd.peak_rss_mb, "files": crowd.most_files}
                yield Measurement(side, totals | {"restart_s": restart_seconds})

    def _gather(self, idle: Shape | None, plan: Plan, stack: ExitStack) -> _Crowd:
        broker = stack.enter_context(launched(self.ours, plan))
        crowd = _Crowd(broker, filling.filled(broker, self.busy, laps=1), [])
        if idle:
            idle = replace(idle, topics=max(1, round(idle.topics * plan.scale)))
            crowd.others.append(filling.filled(broker, idle, laps=1))
        return crowd


def _recover(crowd: _Crowd, ours: Siltmq) -> float:
    """The seconds from launch until a write is acknowledged."""
    wait_for_quiet()
    crowd.broker.start(ours)
    with crowd.broker.connect() as connection:
        Producer(connection, crowd.busy).write(laps=1)
    return time.monotonic() - crowd.broker.launch_time


def _longest_stall_ms(crowd: _Crowd) -> float:
    """Ping a broker that has just started, until all kinds of background work have been done."""
    broker = crowd.broker
    command = [sys.executable, "-m", "bench.raw.pinger", broker.address]
    with pinned("pinger", command, CLIENT_CORE, interactive=True) as pinger:
        time.sleep(filling.SEALED_WITHIN_SECONDS)
        while_sealing_ms = float(pinger.ask("report"))
        http_api.metrics(broker)
        pinger.ask("forget")  # the first HTTP request loads the web server
        _write_until_snapshot_and_expiry(crowd)
        http_api.await_settled(broker, filling.SEALED_WITHIN_SECONDS)
        return max(while_sealing_ms, float(pinger.ask("report")))


def _write_until_snapshot_and_expiry(crowd: _Crowd) -> None:
    broker = crowd.broker
    deadline, first_snapshots = time.monotonic() + _PATIENCE_SECONDS, _snapshots(broker)
    steady, fleeting = (filling.filled(broker, shape, laps=1) for shape in (_STEADY, _FLEETING))
    crowd.others.append(steady)
    with broker.connect() as connection:
        while not (
            _snapshots(broker) - first_snapshots
            and topics.offset_at(connection, _FLEETING, 0, topics.EARLIEST)
        ):
            if time.monotonic() > deadline:
                raise BenchError("no snapshot was taken, or retention never ran")
            Producer(connection, fleeting).write(laps=1)
            for _ in range(_STEADY_WRITES_PER_SCRAPE):
                Producer(connection, steady).write(laps=1)
                time.sleep(_STEADY_PAUSE_SECONDS)
            http_api.metrics(broker)
            crowd.note_peaks()


def _snapshots(broker: Launched) -> set[Path]:
    return set(broker.directory.glob("shard-*/*.snapshot"))
