"""A set of runs, indexed by offset, by time and by key."""

import heapq
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator

from siltmq._broker.work.runs import Run, RunState

_SLACK_TIMES = 64


class Outstanding:
    """A run is ready if it waits, its time has come, and it is the first of its key."""

    __slots__ = ("_lanes", "_now_ms", "_ready", "_runs", "_starts", "_times", "changed", "counts")

    def __init__(self, runs: Iterable[Run] = ()) -> None:
        self.counts = dict.fromkeys(RunState, 0)
        """In offsets."""
        self.changed: set[int] = set()
        """The starts of runs that have come, changed or gone."""
        self._runs: dict[int, Run] = {}
        self._starts: list[int] = []
        self._ready: list[int] = []
        self._times: list[tuple[int, int]] = []
        self._lanes: dict[int, list[int]] = {}
        self._now_ms = 0
        for run in sorted(runs, key=lambda run: (run.state is RunState.WAITING, run.start)):
            self._line_up(run)
            self._put(run)
        self.changed.clear()

    def __iter__(self) -> Iterator[Run]:
        return iter([self._runs[start] for start in self._starts])

    @property
    def size(self) -> int:
        return sum(self.counts.values())

    @property
    def first(self) -> int | None:
        return self._starts[0] if self._starts else None

    @property
    def next_time_ms(self) -> int | None:
        """Nothing happens by itself before then."""
        return self._times[0][0] if self._times else None

    def starting_at(self, start: int) -> Run | None:
        return self._runs.get(start)

    def between(self, start: int, end: int, limit: int = 1 << 62) -> list[Run]:
        """Whole runs, which may reach further."""
        return self._among(self._starts, start, end, limit)

    def ready_between(self, start: int, end: int, limit: int) -> list[Run]:
        return self._among(self._ready, start, end, limit)

    def has_key(self, key: int) -> bool:
        return key in self._lanes

    def add(self, run: Run) -> None:
        """A lease joins the same one just before it."""
        self._line_up(run)
        index = bisect_left(self._starts, run.start)
        if index and run.state is RunState.LEASED and not run.key:
            before = self._runs[self._starts[index - 1]]
            if before.end == run.start and before[2:] == run[2:]:
                run = run._replace(start=self._take(before).start)
        self._put(run)

    def replace(self, run: Run) -> None:
        """In place of the one with the same offsets and key."""
        self._take(self._runs[run.start])
        lane = self._lanes.get(run.key, [])
        if run.state is RunState.WAITING and len(lane) > 1 and lane[1] < lane[0]:
            lane.sort()  # an older one was resent while this was in flight
            self._offer(self._runs[lane[0]])
        self._put(run)

    def remove(self, run: Run) -> None:
        self._take(run)
        if run.key:
            lane = self._lanes[run.key]
            lane.remove(run.start)
            if lane:
                self._offer(self._runs[lane[0]])
            else:
                del self._lanes[run.key]

    def isolate(self, start: int, end: int) -> list[Run]:
        """The runs in these offsets, once those that reach further are split."""
        for offset in (start, end):
            for run in self.between(offset, offset + 1):
                if run.start < offset:
                    self.replace(run._replace(end=offset))
                    self._put(run._replace(start=offset))
        return self.between(start, end)

    def advance(self, now_ms: int) -> list[Run]:
        """Returns the leases that have expired, which the caller must replace."""
        self._now_ms, expired = now_ms, {}
        while self._times and self._times[0][0] <= now_ms:
            until_ms, start = heapq.heappop(self._times)
            if (run := self._runs.get(start)) and run.until_ms == until_ms:
                if run.state is RunState.LEASED:
                    expired[start] = run
                else:
                    self._offer(run)
        return list(expired.values())

    def _line_up(self, run: Run) -> None:
        """Behind any of its key that is in flight, and otherwise by its offset."""
        if not run.key:
            return
        lane = self._lanes.setdefault(run.key, [])
        if lane and run.start < lane[0] and self._runs[lane[0]].state is RunState.WAITING:
            _discard(self._ready, lane[0])
            lane.insert(0, run.start)
        else:
            insort(lane, run.start, lo=min(1, len(lane)))

    def _among(self, starts: list[int], start: int, end: int, limit: int) -> list[Run]:
        if start >= end:
            return []
        low = bisect_right(starts, start)
        if low and self._runs[starts[low - 1]].end > start:
            low -= 1
        high = min(bisect_left(starts, end), low + limit)
        return [self._runs[each] for each in starts[low:high]]

    def _put(self, run: Run) -> None:
        self._runs[run.start] = run
        insort(self._starts, run.start)
        self.counts[run.state] += run.end - run.start
        self.changed.add(run.start)
        if run.state is RunState.LEASED or run.until_ms > self._now_ms:
            heapq.heappush(self._times, (run.until_ms, run.start))
        else:
            self._offer(run)
        if len(self._times) > 2 * len(self._runs) + _SLACK_TIMES:
            self._times = sorted({each for each in self._times if self._is_pending(*each)})

    def _is_pending(self, until_ms: int, start: int) -> bool:
        return start in self._runs and self._runs[start].until_ms == until_ms

    def _take(self, run: Run) -> Run:
        del self._runs[run.start]
        _discard(self._starts, run.start)
        _discard(self._ready, run.start)
        self.counts[run.state] -= run.end - run.start
        self.changed.add(run.start)
        return run

    def _offer(self, run: Run) -> None:
        if run.state is RunState.WAITING and (not run.key or self._lanes[run.key][0] == run.start):
            _discard(self._ready, run.start)
            if run.until_ms <= self._now_ms:
                insort(self._ready, run.start)
            else:
                heapq.heappush(self._times, (run.until_ms, run.start))


def _discard(starts: list[int], start: int) -> None:
    index = bisect_left(starts, start)
    if index < len(starts) and starts[index] == start:
        del starts[index]
