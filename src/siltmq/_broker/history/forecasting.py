"""Days until each disk is full, if traffic stays as it is.

Each kind of data grows at its measured rate until its retention levels it off. The disk is full
when the sum of those lines reaches its free space, which may be never.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import Literal, NamedTuple

from siltmq._broker.history.reading import DiskReading
from siltmq._broker.history.ring import DAY_S
from siltmq._broker.history.stocktaking import DataKind, Heap, Stock

Outlook = Literal["unknown", "steady", "levels off", "fills", "full"]
Stocks = Sequence[tuple[float, Stock]]

_HOUR_S = 3600
# The last hour's traffic counts against the whole day's only if it leaves less time than this.
_URGENT_S = 6 * _HOUR_S
_HORIZON_S = 3650 * DAY_S


@dataclass(frozen=True, kw_only=True)
class Forecast:
    node: int
    directory: str
    tier: str
    total_bytes: int
    free_bytes: int
    own_bytes: int
    """The size of the broker's messages in this directory."""
    outlook: Outlook
    growth_bytes_per_day: int | None
    """For now. None until the node has watched for long enough."""
    days_until_full: float | None
    """None if that is unknown, or will not happen."""
    levels_off_at_bytes: int | None
    """What will be in use on the disk once growth has ended, if it will. It may not fit."""
    observed_s: float


class Layout(NamedTuple):
    """What a node's settings and state add to its stocks."""

    devices: Mapping[str, object]
    """Directories with the same value share a disk."""
    free_bytes: Mapping[str, int]
    """Now, which may be later than the last stock."""
    reserves: Mapping[str, int]
    """Free bytes that producers cannot use."""
    full: Collection[str]
    leave_after_s: Mapping[str, float]
    """By tier, for those that take data now."""
    check_s: float
    """Data outlives its retention by up to this."""
    least_observed_s: float


class _Line(NamedTuple):
    bytes_per_s: float
    until_s: float


class _Projection(NamedTuple):
    lines: list[_Line]
    room_bytes: float

    @property
    def bytes_per_s(self) -> float:
        return sum(line.bytes_per_s for line in self.lines)

    @property
    def gain_bytes(self) -> float:
        return sum(line.bytes_per_s * line.until_s for line in self.lines)

    @property
    def full_in_s(self) -> float:
        left_bytes, at_s, rate = self.room_bytes, 0.0, self.bytes_per_s
        for line in sorted(self.lines, key=lambda line: line.until_s):
            if rate > 0 and rate * (line.until_s - at_s) >= left_bytes:
                return at_s + left_bytes / rate
            left_bytes -= rate * (line.until_s - at_s)
            at_s, rate = line.until_s, rate - line.bytes_per_s
        return inf


def forecast(node: int, stocks: Stocks, layout: Layout) -> Iterator[Forecast]:
    """`stocks` are those of the last day, and end with a fresh one."""
    now_s, stock = stocks[-1]
    observed_s = now_s - stocks[0][0]
    for counted in stock.disks:
        disk = counted._replace(free_bytes=_free_bytes(counted, layout))
        outlook: Outlook = "unknown"
        growth_bytes = days = level_bytes = None
        if observed_s >= layout.least_observed_s:
            usual = _project(disk, stocks, layout)
            lately = _project(disk, _last(stocks, _HOUR_S), layout)
            found = lately if lately.full_in_s < min(_URGENT_S, usual.full_in_s) else usual
            growth_bytes = round(found.bytes_per_s * DAY_S)
            if 0 < found.gain_bytes < inf:
                level_bytes = disk.total_bytes - disk.free_bytes + round(found.gain_bytes)
            if found.full_in_s <= _HORIZON_S:
                outlook, days = "fills", found.full_in_s / DAY_S
            else:
                outlook = "levels off" if 0 < found.gain_bytes < inf else "steady"
        if disk.directory in layout.full:
            outlook, days = "full", 0.0
        yield Forecast(
            node=node,
            directory=disk.directory,
            tier=disk.tier,
            total_bytes=disk.total_bytes,
            free_bytes=disk.free_bytes,
            own_bytes=stock.own_bytes.get(disk.directory, 0),
            outlook=outlook,
            growth_bytes_per_day=growth_bytes,
            days_until_full=days,
            levels_off_at_bytes=level_bytes,
            observed_s=observed_s,
        )


def _project(disk: DiskReading, stocks: Stocks, layout: Layout) -> _Projection:
    stock, devices, tiers = stocks[-1][1], layout.devices, layout.leave_after_s
    beside = {path for path, device in devices.items() if device == devices[disk.directory]}
    room_bytes: float = _room(disk, layout)
    lines = [_Line(_others_bytes_per_s(disk.directory, beside, stocks), inf)]
    has_warm_disk = "warm" in tiers and any(each.tier == "warm" for each in stock.disks)
    others = {devices[each.directory]: each for each in stock.disks if each.directory not in beside}
    moving: list[_Line] = []
    staying_bytes = 0.0
    for (directory, kind), heap in stock.heaps.items():
        line, written_per_s = _line_of(directory, kind, stocks, layout.check_s)
        if kind.compacts or not (has_warm_disk or "cold" in tiers):
            lines += [line] * (directory in beside)
        elif "cold" not in tiers:  # which takes the oldest data of any disk that runs short
            moving.append(line)
            stays_s = min(tiers["warm"], kind.retention_s or inf)
            staying_bytes += max(0, written_per_s * stays_s - heap.size_bytes)
    if moving:
        # A data directory that runs short passes data on early, so it is full only when all are.
        elsewhere_bytes = sum(_room(each, layout) for each in others.values())
        is_warm = disk.tier == "warm"
        room_bytes += min(staying_bytes, elsewhere_bytes) if is_warm else elsewhere_bytes
    growing = [line for line in lines + moving if line.bytes_per_s > 0 and line.until_s > 0]
    return _Projection(growing, room_bytes)


def _free_bytes(disk: DiskReading, layout: Layout) -> int:
    return layout.free_bytes.get(disk.directory, disk.free_bytes)


def _room(disk: DiskReading, layout: Layout) -> int:
    return max(0, _free_bytes(disk, layout) - layout.reserves.get(disk.directory, 0))


def _line_of(directory: str, kind: DataKind, stocks: Stocks, check_s: float) -> tuple[_Line, float]:
    """And the bytes that are written each second."""
    key = directory, kind
    # From the stock before its first message, and not from a time before its topics were made.
    first = next(index for index, (_, stock) in enumerate(stocks) if key in stock.heaps)
    stocks, heap = stocks[max(0, first - 1) :], stocks[-1][1].heaps[key]
    written_per_s = _rate(stocks, lambda stock: stock.heaps.get(key, Heap()).written_bytes)
    gained_per_s = _rate(stocks, lambda stock: stock.heaps.get(key, Heap()).gained_bytes)
    level_bytes = inf
    if kind.has_size_limit:
        level_bytes = heap.limit_bytes + written_per_s * check_s
    if kind.retention_s is not None:
        life_s = kind.retention_s + check_s
        level_bytes = min(level_bytes, written_per_s * life_s)
        if not (kind.has_size_limit or kind.compacts or kind.frees_read):
            # However much is expiring just now, one lifetime brings it to that level.
            gained_per_s = max(gained_per_s, (level_bytes - heap.size_bytes) / life_s)
    until_s = (level_bytes - heap.size_bytes) / gained_per_s if gained_per_s > 0 else 0
    return _Line(gained_per_s, until_s), written_per_s


def _others_bytes_per_s(directory: str, beside: Collection[str], stocks: Stocks) -> float:
    """Other programs' files count only if they have grown all through an hour or more."""

    def foreign_bytes(stock: Stock) -> int | None:
        free = [each.free_bytes for each in stock.disks if each.directory == directory]
        return -free[0] - sum(stock.own_bytes.get(path, 0) for path in beside) if free else None

    sizes = [(at_s, size) for at_s, stock in stocks if (size := foreign_bytes(stock)) is not None]
    observed_s = sizes[-1][0] - sizes[0][0]
    if observed_s < _HOUR_S:
        return 0
    starts_s = [sizes[-1][0] - observed_s * quarters / 4 for quarters in range(4, -1, -1)]
    marks = [min(sizes, key=lambda each: abs(each[0] - start_s)) for start_s in starts_s]
    steps = pairwise(marks)
    return min((b - a) / (b_s - a_s) if b_s > a_s else 0 for (a_s, a), (b_s, b) in steps)


def _rate(stocks: Stocks, amount: Callable[[Stock], float]) -> float:
    """The mean of a whole day. Of less than that, a burst that has ended counts for nothing."""

    def mean(part: Stocks) -> float:
        (began_s, first), (ended_s, last) = part[0], part[-1]
        return (amount(last) - amount(first)) / (ended_s - began_s) if ended_s > began_s else 0

    observed_s = stocks[-1][0] - stocks[0][0]
    if observed_s >= DAY_S:
        return mean(stocks)
    return min(mean(stocks), mean(_last(stocks, observed_s / 2)))


def _last(stocks: Stocks, span_s: float) -> Stocks:
    """At least that long, if there is that much."""
    start_s = stocks[-1][0] - span_s
    return stocks[max(0, sum(at_s <= start_s for at_s, _ in stocks) - 1) :]
