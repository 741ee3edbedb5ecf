"""Tells a figure that grows from one that only goes up and down."""

import statistics
from typing import NamedTuple

from tests.faults.history import Anomaly

WARM_UP_S = 360
"""By then caches are full, and the first of all that expires has done so."""
SHORTEST_JUDGED_S = 900
_FEWEST_SAMPLES = 9


class Gauge(NamedTuple):
    name: str
    slack: float
    """By how much it may rise in any case."""
    slack_ratio: float = 0
    """And by which part of its early level."""


class Trend(NamedTuple):
    """Of the first and the last third of the samples after the warm-up."""

    early: float
    early_high: float
    """Nine in ten of the early samples are at most this."""
    late: float
    peak: float


def trend(samples):
    """They are pairs of the seconds since the start and a value. None if there are too few."""
    values = [value for at_s, value in samples if at_s >= WARM_UP_S]
    if len(values) < _FEWEST_SAMPLES:
        return None
    early, late = values[: len(values) // 3], values[-(len(values) // 3) :]
    high = statistics.quantiles(early, n=10, method="inclusive")[-1]
    return Trend(statistics.median(early), high, statistics.median(late), max(values))


def growth(series):
    """`series` has the samples of each gauge."""
    for gauge, samples in series.items():
        if (found := trend(samples)) is None:
            yield Anomaly("too few samples", gauge.name)
        elif found.late > found.early_high * (1 + gauge.slack_ratio) + gauge.slack:
            yield Anomaly("grows", f"{gauge.name}: from {found.early:g} to {found.late:g}")
