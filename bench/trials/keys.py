"""What the key index costs a producer, and how fast it finds a message."""

import random
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from statistics import median, quantiles

from bench import http_api
from bench.brokers import Launched, Siltmq, launched
from bench.errors import BenchError
from bench.plan import Plan, Round, Side
from bench.raw.stream import Shape, Stream
from bench.stopwatch import Sample
from bench.trials import filling
from bench.trials.rounds import Measurement, alternate, wait_for_quiet

UNINDEXED = "unindexed"  # as many keys, with index.keys=false
FEW = "few"  # far fewer keys

_LOOK_UPS = 300
_COLD_LOOK_UPS = 30


@dataclass(frozen=True)
class ByKey:
    """The writing rounds add up to `keys`, all distinct. The rounds of look-ups follow."""

    shape: Shape
    keys: int
    few_keys: int
    ours: Siltmq

    def run(self, plan: Plan) -> Iterator[Measurement]:
        chance = random.Random(0)

        def laps(keys: float) -> int:
            return self.shape.laps_for(keys * self.shape.message_bytes * plan.scale)

        with ExitStack() as stack:
            stored = {}
            for side in plan.sides:
                broker = stack.enter_context(launched(self.ours, plan))
                setting = {"index.keys": "false" if side == UNINDEXED else "true"}
                shape = replace(self.shape, topic_settings=setting)
                first_laps = laps(self.few_keys) if side == FEW else 1
                stored[side] = broker, filling.filled(broker, shape, first_laps)

            def write(side: Side, _limits: Round) -> Sample:
                sample = filling.timed_write(*stored[side], laps(self.keys / plan.repeats))
                http_api.await_settled(stored[side][0])  # it shares a core with the other sides
                return sample

            def look_up(side: Side, _limits: Round) -> Sample:
                return _look_ups(*stored[side], chance)

            yield from alternate(_without(FEW, plan), write)
            yield from alternate(_without(UNINDEXED, plan), look_up)
            for broker, stream in stored.values():
                filling.verify(broker, stream)


def _without(side: Side, plan: Plan) -> Plan:
    return replace(plan, sides=tuple(each for each in plan.sides if each != side))


def _look_ups(broker: Launched, stream: Stream, chance: random.Random) -> Sample:
    wait_for_quiet(broker)
    with http_api.connect(broker) as connection:
        unwritten = stream.key(0, stream.messages_each)
        if http_api.find(connection, stream.shape.name, unwritten):
            raise BenchError(f"key {unwritten} was found, and never written")
        times_ms = [_look_up_ms(connection, stream, chance) for _ in range(_LOOK_UPS)]
        cold_times_ms = []
        for _ in range(_COLD_LOOK_UPS):
            broker.drop_page_cache()
            cold_times_ms.append(_look_up_ms(connection, stream, chance))
    return {
        "find_ms": median(times_ms),
        "find_p99_ms": quantiles(times_ms, n=100)[-1],
        "cold_find_ms": median(cold_times_ms),
    }


def _look_up_ms(connection: HTTPConnection, stream: Stream, chance: random.Random) -> float:
    queue, offset = chance.randrange(stream.shape.queues), chance.randrange(stream.messages_each)
    key = stream.key(queue, offset)
    start = time.perf_counter()
    messages = http_api.find(connection, stream.shape.name, key)
    elapsed_ms = (time.perf_counter() - start) * 1000
    found = [(each["partition"], each["offset"], each["key"]) for each in messages]
    if found != [(queue, offset, key)]:
        raise BenchError(f"key {key} is at {queue}/{offset}, and the look-up gave {found}")
    return elapsed_ms
