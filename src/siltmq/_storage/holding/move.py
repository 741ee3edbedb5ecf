"""One frame that takes held messages from some places and puts them in others, all or nothing."""

from collections import defaultdict
from typing import TYPE_CHECKING

from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.frame import FrameBuffer
from siltmq._kernels.parcels import Parcels
from siltmq._kernels.writes import Writes
from siltmq._storage.holding.buckets import SIZE_TALLY, Bucket, Changes, Shelf, Slot
from siltmq._storage.holding.parcel import Event, Kind, Run, topic_bit
from siltmq._storage.holding.wheel import slot_for

if TYPE_CHECKING:
    from siltmq._storage.shard import Shard

# One message is read with its whole batch.
_BATCH_BYTES = 32 << 10
_MAX_PASSED_MARKS = 1024


def may_move(shard: "Shard") -> bool:
    standing = shard.standing
    is_held_up = standing.refusal or standing.is_stranded or shard.log.stall
    return standing.is_established and shard.writable and not is_held_up


def check_may_move(shard: "Shard") -> None:
    if not may_move(shard):
        code = shard.standing.refusal or ErrorCode.KAFKA_STORAGE_ERROR
        raise RefusedError(code, "the partition takes no writes for now")


class Move:
    """It is made and written in one turn of the loop, by the shard's leader."""

    def __init__(self, shard: "Shard", parcels: Parcels) -> None:
        shard.flush()
        self.parcels = parcels
        self.frame = FrameBuffer()
        self.now_ms = shard.environment.clock()
        self.events: list[tuple[Event, Run, bool]] = []
        """Each with whether it delivers."""
        self.first_offsets: dict[int, int] = {}
        """Of each queue's deliveries, once they are written."""
        self._shard = shard
        self._buckets = shard.state.buckets
        self._free_queues = self._buckets.free_queues()
        self._drafts: dict[Slot, Bucket] = {}
        self._arrivals: dict[Slot, list[tuple[int, int]]] = defaultdict(list)
        self._deliveries: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self._marks: list[tuple[int, int, int]] = []
        self._tallies: dict[tuple[int, int], int] = defaultdict(int)

    def is_dropped(self, queue: int) -> bool:
        """A queue that had a message held has given out an offset, so it has a row until then."""
        return not self._shard.ledger.bounds(queue)[1]

    def take(self, bucket: Bucket, offsets: range, first: int, end: int) -> list[Run]:
        """These parcels are all that is live at those offsets. What isn't put anywhere is gone."""
        draft = self._draft(bucket.slot)
        draft.live -= end - first
        if offsets.start > draft.front:
            self._marks.append((draft.queue, offsets.start, offsets.stop))
        else:
            draft.front = offsets.stop
            last = min(draft.end, draft.front + _MAX_PASSED_MARKS) if draft.live else 0
            while draft.front < last and not draft.holds(draft.front):
                draft.front += 1
        runs = self.parcels.runs(first, end)
        for start, stop, _, topic, _, kind in runs:
            self._tallies[topic, kind] -= (stop - start) * (kind != Kind.RECEIPT)
            self._weigh(draft, topic, -self.parcels.size_of(start, stop))
        return runs

    def discard(self, slot: Slot) -> None:
        """For receipts, which are not counted."""
        self._draft(slot).live = 0

    def put(self, run: Run, slot: Slot, event: Event | None = None) -> None:
        first, end, _, topic, _, kind = run
        draft = self._drafts.get(slot) or self._draft(slot, topic)
        draft.topic_bits |= topic_bit(topic, kind)
        draft.live += end - first
        self._tallies[topic, kind] += (end - first) * (kind != Kind.RECEIPT)
        self._weigh(draft, topic, self.parcels.size_of(first, end))
        self._arrivals[slot].append((first, end))
        if event is not None:
            self.events.append((event, run, False))

    def revised(self, index: int, at_ms: int, kind: Kind, checks: int) -> Run:
        copy = self.parcels.copy(index, at_ms, kind, checks)
        return self.parcels.runs(copy, copy + 1)[0]

    def deliver(self, run: Run, event: Event) -> None:
        self._deliveries[run[4]].append(run[:2])
        self.events.append((event, run, True))

    def write(self) -> None:
        """Raises RefusedError if the shard fails."""
        ledger, parcels = self._shard.ledger, self.parcels
        where = self.frame, self._shard.log.end, self.now_ms
        for slot, ranges in self._arrivals.items():
            draft = self._drafts[slot]
            for batch, count, _ in parcels.for_bucket(ranges, _BATCH_BYTES):
                offset = ledger.append(draft.queue, batch, 0, *where)
                draft.front, draft.end = draft.front if draft.end else offset, offset + count
        for queue, ranges in self._deliveries.items():
            for batch, _, tags in parcels.for_queue(ranges, _BATCH_BYTES, self.now_ms):
                self.first_offsets.setdefault(queue, ledger.append(queue, batch, tags, *where))
        if self._drafts or self.frame.count:
            changes = Changes(self._drafts.values(), self._marks, self._tallies)
            self._shard.write_move(self.frame, changes.encode())
            self._shard.environment.on_move(self._shard, self)

    def _weigh(self, draft: Bucket, topic: int, size_bytes: int) -> None:
        self._tallies[topic, SIZE_TALLY] += size_bytes
        if draft.slot[0] == Shelf.STAGED:  # an abort drops it unread
            self._tallies[draft.queue, SIZE_TALLY] += size_bytes

    def _draft(self, slot: Slot, topic: int = 0) -> Bucket:
        if slot not in self._drafts:
            known = self._buckets.by_slot.get(slot)
            draft = known.draft() if known else Bucket(next(self._free_queues), slot, topic)
            self._drafts[slot] = draft
        return self._drafts[slot]


def admit_holding(shard: "Shard", writes: Writes, parcels: Parcels, frame_limit: int) -> None:
    """A batch keeps its offsets and its producer's sequence, in one frame with what it holds."""
    index: int | None = 0
    while index is not None and shard.writable:
        move, start = Move(shard, parcels), index
        index = shard.ledger.admit(
            writes, start, shard.id, move.frame, frame_limit, shard.log.end, move.now_ms
        )
        for first, end, queue, offset, producer_id in writes.held(shard.id, start, index):
            parcels.address(first, end, shard.environment.policies.topic_of(queue), queue, offset)
            for run in parcels.runs(first, end):
                staged = None if producer_id is None else (Shelf.STAGED, producer_id, queue)
                move.put(run, staged or slot_for(run[2], move.now_ms), Event.HELD)
        move.write()
