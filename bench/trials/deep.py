"""Writes and seeks behind a very long backlog, beside the same behind a short one."""

import random
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from statistics import median, quantiles

from bench.brokers import Launched, Siltmq, launched
from bench.errors import BenchError
from bench.plan import Plan, Round, Side
from bench.raw import topics
from bench.raw.connection import Connection
from bench.raw.consumer import Consumer
from bench.raw.stream import Shape, Stream
from bench.stopwatch import Sample
from bench.trials import filling
from bench.trials.rounds import Measurement, alternate, wait_for_quiet

_SEEKS = 200


@dataclass(frozen=True)
class BehindBacklog:
    shape: Shape
    deep_messages: int
    shallow_messages: int
    round_messages: int
    ours: Siltmq

    def run(self, plan: Plan) -> Iterator[Measurement]:
        chance = random.Random(0)

        def laps(messages: int) -> int:
            return self.shape.laps_for(messages * self.shape.message_bytes * plan.scale)

        def seek_and_write(broker: Launched, stream: Stream) -> Sample:
            # Otherwise only some rounds would fill a segment, and pay for settling all of it.
            filling.settle_all(broker)
            seeks = _cold_seeks(broker, stream, chance)
            return filling.timed_write(broker, stream, laps(self.round_messages)) | seeks

        with ExitStack() as stack:
            if "ours" in plan.sides:
                deep_broker = stack.enter_context(launched(self.ours, plan))
                deep = filling.filled(deep_broker, self.shape, laps(self.deep_messages))

            def measure(side: Side, _limits: Round) -> Sample:
                if side == "ours":
                    return seek_and_write(deep_broker, deep)
                with launched(self.ours, plan) as broker:  # afresh, so that it stays shallow
                    shallow = filling.filled(broker, self.shape, laps(self.shallow_messages))
                    sample = seek_and_write(broker, shallow)
                    filling.verify(broker, shallow)
                return sample

            yield from alternate(plan, measure)
            if "ours" in plan.sides:
                filling.verify(deep_broker, deep)


def _cold_seeks(broker: Launched, stream: Stream, chance: random.Random) -> Sample:
    wait_for_quiet(broker)
    times_ms = []
    with broker.connect() as connection:
        for _ in range(_SEEKS):
            broker.drop_page_cache()
            queue, lap = chance.randrange(stream.shape.queues), chance.randrange(stream.laps)
            times_ms.append(_seek_ms(connection, stream, queue, lap))
    return {"seek_ms": median(times_ms), "seek_p99_ms": quantiles(times_ms, n=100)[-1]}


def _seek_ms(connection: Connection, stream: Stream, queue: int, lap: int) -> float:
    """Find a batch by its time and fetch it."""
    shape = stream.shape
    consumer = Consumer(
        connection,
        [stream],
        [queue],
        first_lap=lap,
        end_lap=lap + 1,
        fetch_bytes=stream.batch_bytes,
    )
    start = time.perf_counter()
    offset = topics.offset_at(connection, shape, queue, stream.timestamp(lap))
    sum(consumer.read())
    elapsed_ms = (time.perf_counter() - start) * 1000
    consumer.close_session()
    if offset != lap * shape.batch_messages:
        raise BenchError(f"a seek in {shape.describe(queue)} to batch {lap} gave offset {offset}")
    return elapsed_ms
