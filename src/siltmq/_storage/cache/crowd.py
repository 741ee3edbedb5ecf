"""The queues whose backlogs are being read, and how large a block each may have."""

from siltmq._clock import Clock

_PERIOD_MS = 10_000
_LEAST_BLOCK_BYTES = 64 << 10
# Two at a reader's offset, and as many read ahead.
_BLOCKS_EACH = 4
_MAX_QUEUES = 1 << 14


class Crowd:
    """If their blocks didn't all fit, each would have to go before small fetches had used it."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._queues: set[int] = set()
        self._began_ms = 0
        self._last_count = 0

    def __len__(self) -> int:
        return max(self._last_count, len(self._queues))

    def note(self, queue: int) -> None:
        if (elapsed_ms := abs(self._clock() - self._began_ms)) >= _PERIOD_MS:
            self._last_count = len(self._queues) if elapsed_ms < 2 * _PERIOD_MS else 0
            self._queues, self._began_ms = set(), self._clock()
        if len(self._queues) < _MAX_QUEUES:
            self._queues.add(queue)

    def block_bytes(self, room_bytes: int) -> int:
        """A power of two."""
        count = max(1, len(self))
        return 1 << max(_LEAST_BLOCK_BYTES, room_bytes // count // _BLOCKS_EACH).bit_length() - 1
