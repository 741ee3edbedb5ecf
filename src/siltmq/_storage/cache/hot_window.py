"""The ends of the logs, which this process wrote and leaves in the page cache."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from siltmq._storage.disk.interface import File
from siltmq._storage.positions import offset_of, segment_of

_STEP_BYTES = 8 << 20
_CLAIM_BYTES = 1 << 20
# Each may have to open a file.
_WINDOWS_PER_STEP = 32
_TRUSTED_MS = 30_000
# The kernel caches files in folios of up to this size, and drops only whole ones.
_FOLIO_BYTES = 2 << 20


@dataclass(slots=True)
class _Claim:
    window: "HotWindow"
    size: int = 0


class HotBudget:
    """What all windows may keep together. The oldest bytes go first, whichever log they are in."""

    def __init__(self, size_bytes: int) -> None:
        self.used_bytes = 0
        self._limit_bytes = size_bytes
        self._claims: deque[_Claim] = deque()
        self._growing: dict[HotWindow, _Claim] = {}

    def charge(self, window: "HotWindow", size: int) -> None:
        claim = self._growing.get(window)
        if claim is None or claim.size >= _CLAIM_BYTES:
            claim = self._growing[window] = _Claim(window)
            self._claims.append(claim)
        claim.size += size
        self.used_bytes += size
        if self.used_bytes > self._limit_bytes + _STEP_BYTES:
            self._make_room()

    def _make_room(self) -> None:
        cuts: dict[HotWindow, int] = {}
        while self.used_bytes > self._limit_bytes and len(cuts) < _WINDOWS_PER_STEP:
            claim = self._claims[0]
            size = min(claim.size, self.used_bytes - self._limit_bytes)
            cuts[claim.window] = cuts.get(claim.window, 0) + size
            claim.size -= size
            self.used_bytes -= size
            if not claim.size:
                self._claims.popleft()
                if self._growing[claim.window] is claim:
                    del self._growing[claim.window]
        for window, size in cuts.items():
            window.shorten(size)


class HotWindow:
    """Drops the cache behind itself, since writes into reused pages are several times faster."""

    def __init__(self, open_segment: Callable[[int], File], start: int, budget: HotBudget) -> None:
        self.start = start
        """From here on the log is in memory, and was verified as it arrived."""
        self.kept_from = start
        """From here on it may still be in memory. What comes before is synced."""
        self._next_start, self._next_start_ms = start, 0
        self._open_segment: Callable[[int], File] | None = open_segment
        self._budget = budget
        self._ranges: deque[tuple[int, int]] = deque()

    def extend(self, start: int, end: int) -> None:
        """Add a range of one segment that is now synced."""
        size = end - start
        if self._ranges and self._ranges[-1][1] == start:
            start = self._ranges.pop()[0]
        self._ranges.append((start, end))
        self._budget.charge(self, size)

    def age(self, end: int, now_ms: int) -> None:
        """Stop vouching for old pages, which the kernel may have evicted. Call it regularly."""
        if abs(now_ms - self._next_start_ms) >= _TRUSTED_MS:
            self.start = max(self.start, self._next_start)
            self._next_start, self._next_start_ms = end, now_ms

    def shorten(self, size: int) -> None:
        while size and self._open_segment:
            start, end = self._ranges.popleft()
            cut = min(end, start + size)
            if cut < end:
                self._ranges.appendleft((cut, end))
            self.start, self.kept_from = max(self.start, cut), cut
            size -= cut - start
            offset = offset_of(start) - offset_of(start) % _FOLIO_BYTES
            with suppress(OSError):  # retention may have removed the segment
                self._open_segment(segment_of(start)).drop_cache(offset, offset_of(cut) - offset)

    def close(self) -> None:
        self._open_segment = None
