"""Delayed messages, beside the same messages sent plainly to a topic that ignores their headers."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from statistics import quantiles

import confluent_kafka
from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from bench import http_api
from bench.brokers import Launched, Siltmq, launched
from bench.errors import BenchError
from bench.plan import Plan, Round, Side
from bench.raw import topics
from bench.raw.connection import check
from bench.raw.producer import Producer
from bench.raw.stream import Shape, Stream
from bench.stopwatch import Sample
from bench.trials import filling
from bench.trials.rounds import Measurement, alternate
from tests.support import wire
from tests.support.batches import Record, build_batch

_HOUR_MS, _YEAR_MS = 3_600_000, 365 * 86_400_000
_BATCH_MESSAGES = 1000
_DISTINCT_BATCHES = 50
_IN_FLIGHT = 4
_PROBES_PER_S = 200
_PATIENCE_S = 120
_BYSTANDER = Shape("bystander", partitions=1, message_bytes=100, batch_messages=1)


@dataclass(frozen=True)
class Pending:
    """Each message has a time of its own within the year. Then a few near timers are watched."""

    messages: int
    ours: Siltmq

    def run(self, plan: Plan) -> Iterator[Measurement]:
        chance = random.Random(0)
        batches = [
            _batch(
                [
                    ("silt-delay-ms", chance.randrange(_HOUR_MS, _YEAR_MS))
                    for _ in range(_BATCH_MESSAGES)
                ]
            )
            for _ in range(_DISTINCT_BATCHES)
        ]
        count = round(self.messages * plan.scale / _BATCH_MESSAGES)
        with ExitStack() as stack:
            brokers = {side: stack.enter_context(launched(self.ours, plan)) for side in plan.sides}
            for side, broker in brokers.items():
                _create(broker, "far", takes_delays=side == "ours")
                _create(broker, "near", takes_delays=True)
                seconds = _send(broker, "far", batches, count)
                http_api.await_settled(broker)
                [held] = http_api.metrics(broker, "siltmq_held_messages")
                if held != (count * _BATCH_MESSAGES if side == "ours" else 0):
                    raise BenchError(f"{held:,.0f} messages are held")
                _await_idle(broker)
                memory = {
                    "rss_mb": broker.process.rss_mb(),
                    "peak_rss_mb": broker.process.peak_rss_mb(),
                }
                yield Measurement(side, memory | {"msgs_per_s": count * _BATCH_MESSAGES / seconds})
            yield from alternate(
                plan, lambda side, _: _lateness(brokers[side], plan.seconds, chance)
            )


@dataclass(frozen=True)
class Flood:
    """All are due in one millisecond, while a bystander writes to another topic."""

    messages: int
    ours: Siltmq

    def run(self, plan: Plan) -> Iterator[Measurement]:
        count = round(self.messages * plan.scale / _BATCH_MESSAGES)

        def measure(side: Side, _limits: Round) -> Sample:
            with launched(self.ours, plan) as broker:
                bystander = filling.filled(broker, _BYSTANDER, laps=1)
                flood = _create(broker, "flood", takes_delays=side == "ours")
                at_s = time.time() + 30  # so that they are sorted once, as most timers are
                batches = [_batch([("silt-deliver-at", round(at_s * 1000))] * _BATCH_MESSAGES)]
                if side == "ours":
                    _send(broker, "flood", batches, count)
                    time.sleep(max(0, at_s - time.time()))
                    end_offset = 2 * count * _BATCH_MESSAGES
                    sample = _beside(
                        broker, bystander, lambda: _await_end(broker, flood, end_offset)
                    )
                else:
                    sample = _beside(
                        broker, bystander, lambda: _send(broker, "flood", batches, count)
                    )
                _check_count(broker, "flood", count * _BATCH_MESSAGES)
            return sample | {"msgs_per_s": count * _BATCH_MESSAGES / sample["seconds"]}

        yield from alternate(plan, measure)


def _await_idle(broker: Launched) -> None:
    """Until it has merged its indexes, and had time to give back the memory of that."""
    deadline, before_s = time.monotonic() + _PATIENCE_S, 0.0
    while (now_s := broker.process.cpu_seconds()) - before_s > 0.25 and time.monotonic() < deadline:
        before_s = now_s
        time.sleep(5)


def _batch(wishes: Sequence[tuple[str, int]]) -> bytes:
    return bytes(build_batch([Record(bytes(100), headers=((n, b"%d" % ms),)) for n, ms in wishes]))


def _create(broker: Launched, name: str, *, takes_delays: bool) -> Shape:
    settings = {"delay.enable": str(takes_delays).lower()}
    shape = Shape(name, 1, 100, _BATCH_MESSAGES, topic_settings=settings)
    with broker.connect() as connection:
        topics.create(connection, shape)
    return shape


def _send(broker: Launched, name: str, batches: Sequence[bytes], count: int) -> float:
    """Returns the seconds that it took."""
    data = ([{"name": name, "partition_data": [{"records": each}]}] for each in batches)
    requests = [
        wire.request("produce", 12, acks=-1, timeout=60_000, topic_data=each) for each in data
    ]
    start = time.perf_counter()
    with broker.connect() as connection:
        for number in range(count + _IN_FLIGHT):
            if number >= _IN_FLIGHT:
                check(f"write to {name}", *connection.receive().responses[0].partition_responses)
            if number < count:
                connection.send(requests[number % len(requests)])
    return time.perf_counter() - start


def _await_end(broker: Launched, shape: Shape, end_offset: int) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    with broker.connect() as connection:
        while topics.offset_at(connection, shape, 0, topics.LATEST) < end_offset:
            if time.monotonic() > deadline:
                raise BenchError(f"the flood is not delivered after {_PATIENCE_S} s")
            time.sleep(0.005)


def _beside(broker: Launched, bystander: Stream, work: Callable[[], object]) -> Sample:
    waits_ms = []
    with broker.connect() as connection, ThreadPoolExecutor(1) as thread:
        producer, start = Producer(connection, bystander), time.perf_counter()
        working = thread.submit(work)
        while not working.done() or len(waits_ms) < 2:
            asked = time.perf_counter()
            producer.write(laps=1)
            waits_ms.append((time.perf_counter() - asked) * 1000)
            time.sleep(0.001)
        working.result()
    p99_ms = quantiles(waits_ms, n=100, method="inclusive")[-1]
    return {"seconds": time.perf_counter() - start, "p99_ms": p99_ms, "stall_ms": max(waits_ms)}


def _consumer(broker: Launched, name: str, offset: int) -> closing[Consumer]:
    consumer = Consumer(
        {
            "bootstrap.servers": broker.address,
            "group.id": "bench",
            "enable.auto.commit": False,
            "fetch.queue.backoff.ms": 1,
        }
    )
    partition = TopicPartition(name, 0)
    partition.offset = (
        consumer.get_watermark_offsets(partition)[1] if offset == OFFSET_END else offset
    )
    consumer.assign([partition])
    return closing(consumer)


def _check_count(broker: Launched, name: str, expected: int) -> None:
    count = 0
    with _consumer(broker, name, 0) as consumer:
        while messages := consumer.consume(10_000, 1 if count >= expected else 10):
            count += len(messages)
    if count != expected:
        raise BenchError(f"{count:,} of {expected:,} messages came")


def _lateness(broker: Launched, seconds: float, chance: random.Random) -> Sample:
    """From when a message is due until a consumer has it."""
    producer = confluent_kafka.Producer({"bootstrap.servers": broker.address})
    count = round(_PROBES_PER_S * seconds)
    late_ms = []
    with _consumer(broker, "near", OFFSET_END) as consumer:
        start_ms = time.time() * 1000 + 2000
        for _ in range(count):
            at_ms = b"%d" % (start_ms + chance.random() * 1000 * seconds)
            producer.produce("near", at_ms, headers={"silt-deliver-at": at_ms})
        producer.flush(_PATIENCE_S)
        while len(late_ms) < count:
            if (message := consumer.poll(_PATIENCE_S)) is None:
                raise BenchError(f"{len(late_ms)} of {count} timers came")
            late_ms.append(time.time() * 1000 - int(message.value()))
    if min(late_ms) < 0:
        raise BenchError(f"a message came {-min(late_ms):.1f} ms early")
    return {"late_p99_ms": quantiles(late_ms, n=100)[-1]}
