"""Follows each replayed message from its sending to its reading.

Nothing is added to a message. It is known again by the offset in its acknowledgement, and a
checksum shows if that offset has gone to another message since.
"""

from collections import Counter, deque
from zlib import crc32

from siltmq._traffic.replay.timeline import Timeline

_MAX_KINDS_OF_ERROR = 20


def fingerprint(key: bytes | None, value: bytes | None) -> int:
    return crc32(value or b"", crc32(key or b""))


class Lane:
    """One partition. An acknowledgement may come before or after its message is read."""

    __slots__ = ("in_flight", "unclaimed", "unread")

    def __init__(self) -> None:
        self.in_flight = 0
        self.unread: deque[tuple[int, int, float]] = deque()
        """Offsets and fingerprints, with the time when each was due."""
        self.unclaimed: deque[tuple[int, int, float]] = deque()
        """The same, with the time when each was read."""


class Ledger:
    """Times are in seconds from the start."""

    def __init__(self) -> None:
        self.timeline = Timeline()
        self.sent = self.acknowledged = self.consumed = self.failed = 0
        self.missing = 0
        """Acknowledged, but the consumer went past them or found something else."""
        self.untraceable = 0
        """Acknowledged without an offset, as a retry may be."""
        self.strangers = 0
        """Read, but not ours: duplicates, or another producer's."""
        self.errors: Counter[str] = Counter()
        self.last_acknowledged_s = self.last_progress_s = 0.0

    @property
    def outstanding(self) -> int:
        return self.sent - self.failed - self.consumed - self.missing - self.untraceable

    def send(self, lane: Lane, due_s: float, replayer_delay_s: float, now_s: float) -> None:
        if not self.outstanding:
            self.last_progress_s = now_s
        self.sent += 1
        lane.in_flight += 1
        step = self.timeline.at(due_s)
        step.scheduled += 1
        step.replayer_delay.add(replayer_delay_s)

    def fail(self, lane: Lane, why: str) -> None:
        self.failed += 1
        lane.in_flight -= 1
        is_listed = why in self.errors or len(self.errors) < _MAX_KINDS_OF_ERROR
        self.errors[why if is_listed else "other errors"] += 1
        self._match(lane)

    def acknowledge(
        self, lane: Lane, offset: int | None, mark: int, size_bytes: int, due_s: float, now_s: float
    ) -> None:
        self.acknowledged += 1
        self.last_acknowledged_s = self.last_progress_s = now_s
        lane.in_flight -= 1
        step = self.timeline.at(now_s)
        step.acknowledged += 1
        step.acknowledged_bytes += size_bytes
        self.timeline.at(due_s).produce.add(now_s - due_s)
        if offset is None or offset < 0:
            self.untraceable += 1
        else:
            lane.unread.append((offset, mark, due_s))
        if lane.unclaimed:
            self._match(lane)

    def read(self, lane: Lane, offset: int, mark: int, now_s: float) -> None:
        lane.unclaimed.append((offset, mark, now_s))
        self._match(lane)

    def _match(self, lane: Lane) -> None:
        unread, unclaimed = lane.unread, lane.unclaimed
        while unread and unclaimed:
            offset, mark, due_s = unread[0]
            read_offset, read_mark, read_s = unclaimed[0]
            if read_offset < offset:
                unclaimed.popleft()
                self.strangers += 1
                continue
            unread.popleft()
            if read_offset == offset and read_mark == mark:
                unclaimed.popleft()
                self.consumed += 1
                self.last_progress_s = max(self.last_progress_s, read_s)
                self.timeline.at(read_s).consumed += 1
                self.timeline.at(due_s).end_to_end.add(read_s - due_s)
            else:
                self.missing += 1
        if not lane.in_flight and unclaimed:
            self.strangers += len(unclaimed)
            unclaimed.clear()
