"""Turns samples into series: each node fills the cells of one grid, and the asker joins them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from typing import Any, NamedTuple, Self

from siltmq._broker.history.reading import Reading
from siltmq._broker.history.tenant_trails import Mark
from siltmq._broker.history.window import Window, ratio
from siltmq._histogram import Durations
from siltmq._loop.turns import Turns

MAX_POINTS = 360
_CELLS_PER_TURN = 16


@dataclass(frozen=True, kw_only=True)
class Series:
    interval_s: float
    times_ms: list[int]
    """When each interval ends."""
    series: dict[str, list[float | None]]
    """None where there is no sample, or nothing to measure."""
    silent_nodes: list[int]
    """They are down or did not answer, so their part is missing."""


class Grid(NamedTuple):
    end_ms: int
    step_ms: int
    points: int

    @classmethod
    def until(cls, now_ms: int, span_ms: int, interval_ms: int) -> Self:
        step_ms = interval_ms * max(1, ceil(span_ms / MAX_POINTS / interval_ms))
        sampled_ms = now_ms - now_ms % interval_ms
        return cls(sampled_ms + -sampled_ms % step_ms, step_ms, ceil(span_ms / step_ms))

    def ends_ms(self) -> range:
        first_ms = self.end_ms - (self.points - 1) * self.step_ms
        return range(first_ms, self.end_ms + 1, self.step_ms)

    def cover(
        self, times_s: Sequence[float], epoch_s: float, slack_s: float
    ) -> Iterator[tuple[int, int] | None]:
        """For each cell, the nearest two samples that enclose it, as far as there are any.

        `epoch_s` is the loop's time in 1970, and `slack_s` how late a sample may have been taken.
        """
        for end_ms in self.ends_ms():
            end_s = epoch_s + end_ms / 1000
            first = max(0, bisect_right(times_s, end_s - self.step_ms / 1000 + slack_s) - 1)
            last = min(len(times_s) - 1, bisect_left(times_s, end_s - slack_s))
            is_covered = first < last and times_s[first] < times_s[last]
            yield (first, last) if is_covered else None


class Cell(NamedTuple):
    """One node's part of one point. A tenant's has only the first two."""

    rates: Sequence[float]
    lag: int | None
    times: Sequence[Sequence[Any]] = ()
    """The fields of a `Durations` for produce, fetch and fsync."""
    lookups: Sequence[int] = ()
    disk_latency_s: float | None = None
    disk_utilisation: float | None = None
    loop_utilisation: float | None = None


Cells = Sequence[Sequence[Any] | None]
"""As they travel between nodes."""
Cover = Callable[[Sequence[float]], Iterator[tuple[int, int] | None]]

_RATES = "messages_in_per_s", "bytes_in_per_s", "messages_out_per_s", "bytes_out_per_s"
_TIMED = "produce", "fetch", "fsync"
_WORST = "disk_latency_s", "disk_utilisation", "loop_utilisation"
TENANT_SERIES = (*_RATES, "lag_messages")
BROKER_SERIES = (
    *TENANT_SERIES,
    *(f"{name}_{point}_s" for name in _TIMED for point in ("p50", "p99")),
    *("cache_hit_rate", "index_hit_rate"),
    *_WORST,
)


async def broker_cells(
    samples: Sequence[tuple[float, tuple[bytes, int | None]]], cover: Cover
) -> Cells:
    """Each sample is a packed reading and the lag."""

    @lru_cache(2)
    def reading(index: int) -> Reading:
        return Reading.unpack(samples[index][1][0])

    cells: list[Sequence[Any] | None] = []
    turns = Turns(_CELLS_PER_TURN)
    for pair in cover([at_s for at_s, _ in samples]):
        if pair:
            window = Window.between(0, reading(pair[0]), reading(pair[1]))
            cells.append(tuple(_cell_of(window, lag=samples[pair[1]][1][1])))
            await turns.step()
        else:
            cells.append(None)
    return cells


def tenant_cells(marks: Sequence[tuple[float, Mark]], cover: Cover) -> Cells:
    def cell(first: int, last: int) -> Sequence[Any]:
        (began_s, before), (ended_s, now) = marks[first], marks[last]
        counts = zip(before[:4], now[:4], strict=True)
        return [(b - a) / (ended_s - began_s) for a, b in counts], now.lag

    return [pair and cell(*pair) for pair in cover([at_s for at_s, _ in marks])]


async def join_cells(
    names: Sequence[str], by_node: Sequence[Cells], points: int
) -> dict[str, list[float | None]]:
    series: dict[str, list[float | None]] = {name: [] for name in names}
    turns = Turns(_CELLS_PER_TURN)
    for index in range(points):
        cells = [Cell(*cell) for each in by_node if (cell := each[index])]
        point = _point_of(cells) if cells else {}
        for name, values in series.items():
            values.append(point.get(name))
        await turns.step(len(cells))
    return series


def _cell_of(window: Window, lag: int | None) -> Cell:
    counts = window.messages_in, window.bytes_in, window.messages_out, window.bytes_out
    return Cell(
        rates=list(map(window.per_s, counts)),
        lag=lag,
        times=[tuple(each) for each in (window.produce, window.fetch, window.fsync)],
        lookups=(window.cache_hits, window.cache_misses, window.index_hits, window.index_misses),
        disk_latency_s=_largest([disk.latency_s for disk in window.disks]),
        disk_utilisation=_largest([disk.utilisation for disk in window.disks]),
        loop_utilisation=window.loop_utilisation,
    )


def _point_of(cells: Sequence[Cell]) -> dict[str, float | None]:
    point: dict[str, float | None] = {
        name: sum(cell.rates[index] for cell in cells) for index, name in enumerate(_RATES)
    }
    # Two nodes know it in the interval in which one takes the groups over.
    point["lag_messages"] = _largest([cell.lag for cell in cells])
    if not cells[0].times:
        return point
    for index, name in enumerate(_TIMED):
        times = Durations.of(Durations(*cell.times[index]) for cell in cells)
        point[f"{name}_p50_s"] = times.quantile_s(0.5)
        point[f"{name}_p99_s"] = times.quantile_s(0.99)
    lookups = [sum(column) for column in zip(*(cell.lookups for cell in cells), strict=True)]
    point["cache_hit_rate"] = ratio(lookups[0], lookups[0] + lookups[1])
    point["index_hit_rate"] = ratio(lookups[2], lookups[2] + lookups[3])
    return point | {name: _largest([getattr(cell, name) for cell in cells]) for name in _WORST}


def _largest(values: Sequence[float | None]) -> float | None:
    return max((each for each in values if each is not None), default=None)
