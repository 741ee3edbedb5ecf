"""What all trials share: their result, and how sides take turns."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from bench.brokers import Target
from bench.pinned import BOTH_CORES, BROKER_CORE
from bench.plan import Plan, Round, Side
from bench.stopwatch import Sample, Stopwatch

_WARM_COMPILING_SHARE = 0.05  # of a round, spent in the JIT compiler of either JVM
_IDLE_SECONDS, _IDLE_CPU_SECONDS = 0.3, 0.025
_QUIET_PATIENCE_SECONDS, _DEFERRED_PATIENCE_SECONDS = 5, 60

Measure = Callable[[Side, Round], Sample]


class Measurement(NamedTuple):
    side: Side
    sample: Sample
    warm_up: bool = False


class Trial(Protocol):
    def run(self, plan: Plan) -> Iterator[Measurement]: ...


def take_turns(plan: Plan, measure: Measure) -> Iterator[Measurement]:
    # The peer first: the client warms up along with it.
    yield from warm_up(plan, sorted(plan.sides, key=_is_peer, reverse=True), measure)
    yield from alternate(plan, measure)


def warm_up(plan: Plan, sides: Iterable[Side], measure: Measure) -> Iterator[Measurement]:
    for side in sides:
        for number in range(plan.warm_ups):
            sample = measure(side, plan.round(warm_up=True))
            yield Measurement(side, sample, warm_up=True)
            # A peer may spend its first round on making files, and only then start to compile.
            is_too_soon = number == 0 and _is_peer(side) and "compiling" in sample
            if sample.get("compiling", 0) < _WARM_COMPILING_SHARE and not is_too_soon:
                break


def _is_peer(side: Side) -> bool:
    return side.startswith("theirs")


def alternate(plan: Plan, measure: Measure) -> Iterator[Measurement]:
    """Lets a drift in the machine's speed fall on all sides."""
    for _ in range(plan.repeats):
        for side in plan.sides:
            yield Measurement(side, measure(side, plan.round(warm_up=False)))


def prepare_round(brokers: Collection[Target], limits: Round) -> None:
    """A warm-up is on both cores, since a busy JVM on one leaves its compiler too little time."""
    if not limits.warm_up:
        wait_for_quiet(*brokers)
    for broker in brokers:
        broker.process.move_to(BOTH_CORES if limits.warm_up else {BROKER_CORE})


def wait_for_quiet(*brokers: Target) -> None:
    """Keep the last round's write-back, compiling and collecting out of the next one."""
    os.sync()
    _await_idle(brokers, _QUIET_PATIENCE_SECONDS)


def with_deferred_work(broker: Target, work: Callable[[], Sample]) -> Sample:
    """siltmq's costs run on until it is idle, since it settles and merges after it has answered."""
    stopwatch = Stopwatch(broker.process)
    sample = work()
    if not any(each.is_siltmq for each in broker.process.members):
        return sample
    await_deferred_work(broker)
    return sample | stopwatch.costs(sample["messages"], sample["message_bytes"])


def await_deferred_work(*brokers: Target) -> None:
    _await_idle(brokers, _DEFERRED_PATIENCE_SECONDS)


def _await_idle(brokers: Sequence[Target], patience_seconds: float) -> None:
    for _ in range(round(patience_seconds / _IDLE_SECONDS)):
        before = sum(broker.process.cpu_seconds() for broker in brokers)
        time.sleep(_IDLE_SECONDS)
        if sum(broker.process.cpu_seconds() for broker in brokers) - before < _IDLE_CPU_SECONDS:
            return
