"""Drives src/Generator.java."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

from bench.brokers import Target
from bench.java import jvm
from bench.pinned import Pinned
from bench.plan import HOUR_SECONDS, Round, WireProtocol
from bench.stopwatch import Sample, Stopwatch

# A paced load makes too few calls to get a JVM compiled in time, so its warm-up runs faster.
_WARM_UP_PACE = 5
_ENDLESS = Round(HOUR_SECONDS, max_bytes=2**40)


@dataclass(frozen=True)
class JavaLoad:
    message_bytes: int
    partitions: int
    replicas: int = 1
    keyed: bool = False
    tail: bool = False  # a consumer reads along; otherwise it checks the messages afterwards
    producers: int = 1
    window: int = 0  # the most unacknowledged messages; 0 leaves it to the producer's buffer
    msgs_per_s: int = 0  # 0 is flat out
    transaction_messages: int = 0  # of each producer; 0 is without transactions
    kafka_settings: Mapping[str, int | str] = field(default_factory=dict)

    @contextmanager
    def generating(self, protocol: WireProtocol = WireProtocol.KAFKA) -> Iterator["JavaGenerator"]:
        fields = asdict(self)
        kafka_settings = fields.pop("kafka_settings")
        program = ["Generator", *(f"{name}={value}" for name, value in fields.items())]
        with jvm.running("load generator", protocol, program, kafka_settings) as process:
            yield JavaGenerator(self, process)


@dataclass(frozen=True)
class JavaGenerator:
    load: JavaLoad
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
