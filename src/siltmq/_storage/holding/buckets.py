"""The part of a shard's state that says which held messages are where.

A bucket is a queue with a reserved id. Once it is empty its queue serves another bucket, and goes
on with its offsets, so a queue and an offset never name two messages.
"""

import struct
from bisect import bisect_left, insort
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from siltmq._kernels import Bytes
from siltmq._storage.holding.parcel import Kind
from siltmq._storage.policy import FIRST_BUCKET_QUEUE

_COUNTS = struct.Struct("<III")
_IMAGE = struct.Struct("<IBqIIQqqq")
_MARK = struct.Struct("<Iqq")
_TALLY = struct.Struct("<IBq")
_BITMAP = struct.Struct("<IqI")
_SPENT_MARK_BYTES = 4096
# Far more than fit in memory. They keep a wrong number on disk from asking for all of that.
_MAX_BUCKETS = 1 << 24
_MAX_MARKED_OFFSETS = 1 << 31
SIZE_TALLY = 255
"""In place of a kind: bytes, of a topic or of a staged bucket's queue."""


class Shelf(IntEnum):
    """A slot's key is, on the first three, the start of the time that it spans."""

    MILLISECONDS = 0
    SECONDS = 1
    HOURS = 2
    STAGED = 3
    """Of an open transaction. The key is its producer, and the lane its queue."""
    COMMITTED = 4
    """What was staged, and is yet to be sorted by time. The key is the marker's offset."""
    ASKING = 5
    """Half messages that wait for a producer of their group. The key is a hash of that."""
    PARKED = 6
    RECEIPTS = 7
    """The key is the time when they go."""


Slot = tuple[int, int, int]
"""A shelf, a key and a lane."""


@dataclass(slots=True)
class Bucket:
    queue: int
    slot: Slot
    topic: int = 0
    """Of its first message, which is that of all if it is staged."""
    topic_bits: int = 0
    front: int = 0
    end: int = 0
    live: int = 0
    marks: bytearray | None = None
    """A bit for each offset from `marks_start`, set if it is done with though past the front."""
    marks_start: int = 0
    detour: int = 0
    """Where checks go on if the front is damaged. It is this replica's own, and is not stored."""

    def holds(self, offset: int) -> bool:
        byte, bit = divmod(offset - self.marks_start, 8)
        marks = self.marks or b""
        return self.front <= offset < self.end and not (
            byte < len(marks) and marks[byte] >> bit & 1
        )

    def draft(self) -> "Bucket":
        """It shares the marks."""
        fields = self.topic, self.topic_bits, self.front, self.end, self.live
        return Bucket(self.queue, self.slot, *fields, self.marks, self.marks_start)

    def mark(self, first: int, end: int) -> None:
        if self.marks is None:
            self.marks, self.marks_start = bytearray(), self.front
        elif (spent := (self.front - self.marks_start) // 8) >= _SPENT_MARK_BYTES:
            self.marks, self.marks_start = self.marks[spent:], self.marks_start + 8 * spent
        first, end = max(first, self.front) - self.marks_start, end - self.marks_start
        if first < 0 or end > _MAX_MARKED_OFFSETS:
            raise ValueError("a mark lies outside its bucket")
        if first < end:
            start, stop = first // 8, (end + 7) // 8
            self.marks += bytes(max(0, stop - len(self.marks)))
            bits = int.from_bytes(self.marks[start:stop], "little")
            bits |= (1 << end - first) - 1 << first % 8
            self.marks[start:stop] = bits.to_bytes(stop - start, "little")


class Changes(NamedTuple):
    """What one frame does to the buckets."""

    images: Collection[Bucket]
    """As they are afterwards. One with nothing live is gone."""
    marks: Sequence[tuple[int, int, int]]
    """A queue and a range of its offsets."""
    tallies: Mapping[tuple[int, int], int]
    """By topic and kind, how many more there are."""

    def encode(self) -> bytes:
        tallies = [_TALLY.pack(*key, change) for key, change in self.tallies.items() if change]
        rows = [_COUNTS.pack(len(self.images), len(self.marks), len(tallies))]
        rows += [
            _IMAGE.pack(b.queue, *b.slot, b.topic, b.topic_bits, b.front, b.end, b.live)
            for b in self.images
        ]
        return b"".join([*rows, *(_MARK.pack(*mark) for mark in self.marks), *tallies])


Rows = Iterator[tuple[int, ...]]


def rows_in(changes: Bytes) -> tuple[Rows, Rows, Rows, int]:
    """The images, marks and tallies, and where they end."""
    rows, at = [], _COUNTS.size
    for layout, count in zip((_IMAGE, _MARK, _TALLY), _COUNTS.unpack_from(changes), strict=True):
        rows.append(layout.iter_unpack(memoryview(changes)[at : at + count * layout.size]))
        at += count * layout.size
    return rows[0], rows[1], rows[2], at


class Buckets:
    def __init__(self) -> None:
        self.by_slot: dict[Slot, Bucket] = {}
        self.by_queue: dict[int, Bucket] = {}
        self.shelves: list[list[Slot]] = [[] for _ in Shelf]
        """Each in order."""
        self.tallies: dict[tuple[int, int], int] = {}
        """By topic and kind."""
        self.sizes: dict[int, int] = {}
        """The bytes of the held records, by topic, and again by the queue of a staged bucket."""
        self._is_taken = bytearray()

    def __len__(self) -> int:
        return len(self.by_queue)

    @property
    def queues(self) -> range:
        """All that have ever been a bucket."""
        return range(FIRST_BUCKET_QUEUE, FIRST_BUCKET_QUEUE + len(self._is_taken))

    def free_queues(self) -> Iterator[int]:
        index = -1
        while (index := self._is_taken.find(0, index + 1)) >= 0:
            yield FIRST_BUCKET_QUEUE + index
        yield from range(self.queues.stop, FIRST_BUCKET_QUEUE + _MAX_BUCKETS)

    def holding(self, queue: int, offset: int) -> Bucket | None:
        bucket = self.by_queue.get(queue)
        return bucket if bucket and bucket.holds(offset) else None

    def apply(self, changes: Bytes) -> int:
        """Returns the size of what it has read."""
        images, marks, tallies, size = rows_in(changes)
        for queue, shelf, key, lane, topic, topic_bits, front, end, live in images:
            bucket = self.by_queue.get(queue) or self._add(Bucket(queue, (shelf, key, lane), topic))
            bucket.topic_bits, bucket.front, bucket.end, bucket.live = topic_bits, front, end, live
            if not live:
                self._remove(bucket)
        for queue, first, end in marks:
            if queue in self.by_queue:
                self.by_queue[queue].mark(first, end)
        for topic, kind, change in tallies:
            self._tally(topic, kind, change)
        return size

    def end_transaction(self, queue: int, producer_id: int, offset: int, commits: bool) -> None:
        """The verdict is kept here, since the queue forgets it long before a year is over."""
        if bucket := self.by_slot.get((Shelf.STAGED, producer_id, queue)):
            self._remove(bucket)
            size = self.sizes.pop(bucket.queue, 0)
            if commits:
                bucket.slot = Shelf.COMMITTED, offset, queue
                self._add(bucket)
            else:
                self._tally(bucket.topic, Kind.DELAYED, -bucket.live)
                self._tally(bucket.topic, SIZE_TALLY, -size)

    def dump(self) -> bytes:
        buckets = list(self.by_queue.values())
        # An empty image of the last queue keeps the count of those that retention has to trim.
        if self.queues and self.queues[-1] not in self.by_queue:
            buckets.append(Bucket(self.queues[-1], (Shelf.MILLISECONDS, -1, 0)))
        bitmaps = [
            _BITMAP.pack(each.queue, each.marks_start, len(each.marks)) + each.marks
            for each in buckets
            if each.marks
        ]
        sizes = {(topic, SIZE_TALLY): size for topic, size in self.sizes.items()}
        return b"".join([Changes(buckets, (), self.tallies | sizes).encode(), *bitmaps])

    def load(self, data: memoryview) -> None:
        at = self.apply(data)
        while at < len(data):
            queue, start, size = _BITMAP.unpack_from(data, at)
            at += _BITMAP.size + size
            bucket = self.by_queue[queue]
            bucket.marks, bucket.marks_start = bytearray(data[at - size : at]), start

    def _add(self, bucket: Bucket) -> Bucket:
        if not 0 <= (index := bucket.queue - FIRST_BUCKET_QUEUE) < _MAX_BUCKETS:
            raise ValueError(f"queue {bucket.queue} can't be a bucket")
        self.by_slot[bucket.slot] = self.by_queue[bucket.queue] = bucket
        insort(self.shelves[bucket.slot[0]], bucket.slot)
        self._is_taken += bytes(max(0, index + 1 - len(self._is_taken)))
        self._is_taken[index] = True
        return bucket

    def _remove(self, bucket: Bucket) -> None:
        del self.by_slot[bucket.slot], self.by_queue[bucket.queue]
        slots = self.shelves[bucket.slot[0]]
        del slots[bisect_left(slots, bucket.slot)]
        self._is_taken[bucket.queue - FIRST_BUCKET_QUEUE] = False

    def _tally(self, topic: int, kind: int, change: int) -> None:
        if kind == SIZE_TALLY:
            # A message that was held without a tally of its size takes it no lower than zero.
            if (size := self.sizes.pop(topic, 0) + change) > 0:
                self.sizes[topic] = size
        elif total := self.tallies.pop((topic, kind), 0) + change:
            self.tallies[topic, kind] = total
