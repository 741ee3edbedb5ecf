"""Finds the stretch of a node's recent steps in which something was wrong."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from siltmq._broker.doctor.evidence import Step
from siltmq._broker.doctor.figures import duration
from siltmq._histogram import Durations

LATEST_WORK_S = 30
"""Only so much of a node's latest work is judged, so a finding ends soon after its cause."""
LEAST_SHARE = 0.5
"""Of that work. Less is a hiccup, as any shared disk or processor has."""
_JUST_NOW_S = 10


class Spell(NamedTuple):
    steps: Sequence[Step]

    @property
    def duration_s(self) -> float:
        return self.total(lambda step: step.duration_s)

    @property
    def when(self) -> str:
        ago_s = self.steps[-1].ended_s_ago
        return "just now" if ago_s < _JUST_NOW_S else f"until {duration(round(ago_s))} ago"

    def total(self, figure: Callable[[Step], float]) -> float:
        return sum(map(figure, self.steps))

    def per_s(self, figure: Callable[[Step], float]) -> float:
        return self.total(figure) / self.duration_s if self.duration_s else 0

    def times(self, which: Callable[[Step], Durations]) -> Durations:
        return Durations.of(map(which, self.steps))


def latest_work(steps: Sequence[Step], has_work: Callable[[Step], bool]) -> Spell:
    """Idle steps are passed over, so a load that has ended is still judged."""
    found: list[Step] = []
    left_s: float = LATEST_WORK_S
    for step in reversed(steps):
        if left_s > 0 and has_work(step):
            found.append(step)
            left_s -= step.duration_s
    return Spell(found[::-1])


def bad_spell(
    steps: Sequence[Step],
    has_work: Callable[[Step], bool],
    is_bad: Callable[[Step], bool],
    least_share: float = LEAST_SHARE,
) -> Spell | None:
    work = latest_work(steps, has_work)
    bad = Spell(list(filter(is_bad, work.steps)))
    return bad if bad.steps and bad.duration_s >= least_share * work.duration_s else None


def median_s(times: Durations) -> float:
    return times.quantile_s(0.5) or 0


def spread(times: Durations) -> str:
    return f"{duration(median_s(times))} (median; p99 {duration(times.quantile_s(0.99) or 0)})"
