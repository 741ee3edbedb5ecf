"""A row of the results: one metric of two sides, over their rounds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple, Self

from bench.plan import SIDES, Side
from bench.stopwatch import SHARES, Sample
from bench.targets import TARGETS, RowKey, is_higher_better
from bench.workloads import Comparison

_OTHER_BROKERS = ("kafka", "rocketmq")


class Spread(NamedTuple):
    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        return cls(*(round(each(values), 3) for each in (median, min, max)))

    def over(self, other: Self) -> "Spread":
        """Its ends are those of the worst and the best pair of rounds."""
        return Spread(self.median / other.median, self.low / other.high, self.high / other.low)


@dataclass(frozen=True)
class Row:
    key: RowKey
    ours: Spread | None  # None for a side that didn't run
    theirs: Spread | None
    # Only a comparison's first row has them: by side, the medians of SHARES in that row's rounds.
    shares: Mapping[Side, Sample] = field(default_factory=dict)

    @property
    def is_head_to_head(self) -> bool:
        return self.key.peer.startswith(_OTHER_BROKERS)

    @property
    def target(self) -> float | None:
        return TARGETS.get(self.key)

    @property
    def ratio(self) -> float | None:
        if self.ours and self.theirs and self.theirs.median:
            return self.ours.median / self.theirs.median
        return None

    def reaches(self, bound: float) -> bool:
        assert self.ratio is not None
        return self.ratio >= bound if is_higher_better(self.key.metric) else self.ratio <= bound


def rows_of(comparison: Comparison, samples: Mapping[Side, Sequence[Sample]]) -> list[Row]:
    """`samples` are by the trial's names for its sides."""
    rows: list[Row] = []
    for key in comparison.keys:
        spreads, shares = [], {}
        for side in SIDES:
            its = [
                each for each in samples.get(getattr(comparison, side), ()) if key.metric in each
            ]
            spreads.append(Spread.of([each[key.metric] for each in its]) if its else None)
            if not rows and (medians := _median_shares(its)):
                shares[side] = medians
        rows.append(Row(key, *spreads, shares))
    return rows


def _median_shares(samples: Sequence[Sample]) -> Sample:
    found = {name: [each[name] for each in samples if name in each] for name in SHARES}
    return {name: round(median(values), 2) for name, values in found.items() if values}
