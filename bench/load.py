"""Drives the load generator in java/."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench.brokers import Target
from bench.pinned import CLIENT_CORE, Pinned, pinned
from bench.plan import HOUR_SECONDS, Round
from bench.stopwatch import Sample, Stopwatch
from tests.support import programs

_JVM_OPTIONS = ("-Xms1G", "-Xmx1G", "-XX:+AlwaysPreTouch", "-XX:+UseSerialGC")
_CLIENT_SETTINGS = {
    "max.poll.records": 100_000,  # each poll walks all of the partitions
    "send.buffer.bytes": -1,  # sized by the OS
    "receive.buffer.bytes": -1,
}
# A paced load makes too few calls to get a JVM compiled in time, so its warm-up runs faster.
_WARM_UP_PACE = 5
_ENDLESS = Round(HOUR_SECONDS, max_bytes=2**40)


@dataclass(frozen=True)
class Load:
    message_bytes: int
    partitions: int
    replicas: int = 1
    keyed: bool = False
    tail: bool = False  # a consumer reads along; otherwise it checks the messages afterwards
    producers: int = 1
    window: int = 0  # the most unacknowledged messages; 0 leaves it to the producer's buffer
    msgs_per_s: int = 0  # 0 is flat out
    transaction_messages: int = 0  # of each producer; 0 is without transactions
    client_settings: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Generator:
    load: Load
    process: Pinned

    def create_topic(self, broker: Target) -> None:
        self._ask("create", broker)

    def produce(self, broker: Target, limits: Round) -> Sample:
        stopwatch = Stopwatch(broker.process, self.process)
        self._begin(broker, limits)
        return self._sample(broker, stopwatch)

    def produce_during(self, broker: Target, work: Callable[[], Sample]) -> tuple[Sample, Sample]:
        """A paced round that lasts as long as `work`. Returns its sample and that of the work."""
        stopwatch = Stopwatch(broker.process, self.process)
        self._begin(broker, _ENDLESS)
        beside = work()
        self.process.tell(f"stop {broker.address}")
        sample = self._sample(broker, stopwatch)
        self.process.answer_to("stop")
        return sample, beside

    def longest_pause_during(self, broker: Target, work: Callable[[], None]) -> float:
        """Of a paced round: the most seconds between two acknowledgements of one partition."""
        self._begin(broker, _ENDLESS)
        work()
        self.process.tell(f"stop {broker.address}")
        done = json.loads(self.process.answer_to(f"produce {broker.address}"))
        self.process.answer_to("stop")
        return float(done["pause_s"])

    def verify(self, broker: Target) -> None:
        """Raise BenchError unless the broker serves each message sent so far, once and in order."""
        self._ask("verify", broker)

    def disconnect(self, broker: Target) -> None:
        self._ask("close", broker)

    def _begin(self, broker: Target, limits: Round) -> None:
        messages = limits.max_bytes // self.load.message_bytes
        pace = self.load.msgs_per_s * (_WARM_UP_PACE if limits.warm_up else 1)
        self.process.tell(f"produce {broker.address} {limits.seconds} {messages} {pace}")

    def _sample(self, broker: Target, stopwatch: Stopwatch) -> Sample:
        done = json.loads(self.process.answer_to(f"produce {broker.address}"))
        sample = stopwatch.sample(done["messages"], self.load.message_bytes, done["seconds"])
        return sample | {"p99_ms": done["p99_ms"], "rss_mb": broker.process.rss_mb()}

    def _ask(self, command: str, broker: Target) -> None:
        self.process.ask(f"{command} {broker.address}")


@contextmanager
def generating(load: Load) -> Iterator[Generator]:
    fields = asdict(load)
    fields.update(fields.pop("client_settings"))
    command = java_command("Generator", fields)
    with pinned("load generator", command, CLIENT_CORE, interactive=True) as process:
        yield Generator(load, process)


def java_command(main_class: str, arguments: Mapping[str, object]) -> list[str]:
    """Run a program of java/ with the client settings that all workloads share."""
    return [
        programs.java(),
        *_JVM_OPTIONS,
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",  # it warns of each refused connection
        "-cp",
        programs.compiled_classpath(Path(__file__).with_name("java")),
        main_class,
        *(f"{name}={value}" for name, value in {**_CLIENT_SETTINGS, **arguments}.items()),
    ]
