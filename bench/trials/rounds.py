"""What all trials share: their result, and how sides take turns."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

from bench.brokers import Target
from bench.plan import Plan, Round, Side
from bench.stopwatch import Sample

_WARM_COMPILING_SHARE = 0.05  # of a round, spent in the JIT compiler of either JVM

Measure = Callable[[Side, Round], Sample]


class Measurement(NamedTuple):
    side: Side
    sample: Sample
    warm_up: bool = False


class Trial(Protocol):
    def run(self, plan: Plan) -> Iterator[Measurement]: ...


def take_turns(plan: Plan, measure: Measure) -> Iterator[Measurement]:
    # The peer first: the client warms up along with it.
    yield from warm_up(plan, reversed(plan.sides), measure)
    yield from alternate(plan, measure)


def warm_up(plan: Plan, sides: Iterable[Side], measure: Measure) -> Iterator[Measurement]:
    for side in sides:
        for _ in range(plan.warm_ups):
            sample = measure(side, plan.round(warm_up=True))
            yield Measurement(side, sample, warm_up=True)
            if sample.get("compiling", 0) < _WARM_COMPILING_SHARE:
                break


def alternate(plan: Plan, measure: Measure) -> Iterator[Measurement]:
    """Lets a drift in the machine's speed fall on all sides."""
    for _ in range(plan.repeats):
        for side in plan.sides:
            yield Measurement(side, measure(side, plan.round(warm_up=False)))


def wait_for_quiet(*brokers: Target) -> None:
    """Keep the last round's write-back, compiling and collecting out of the next one."""
    os.sync()
    for _ in range(25):
        before = sum(broker.process.cpu_seconds() for broker in brokers)
        time.sleep(0.2)
        if sum(broker.process.cpu_seconds() for broker in brokers) - before < 0.015:
            return
