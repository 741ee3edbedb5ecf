"""Reads a queue for a consumer, and leases what is free.

Reading waits, so whatever is decided afterwards asks the worklist afresh.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple

from siltmq._broker.work.desk import Desk
from siltmq._broker.work.places import WorkPlace
from siltmq._broker.work.receipts import Receipt
from siltmq._broker.work.rules import Rules
from siltmq._broker.work.stored import Stored, read_at, stored_at, unless_trimmed
from siltmq._broker.work.values import Acquired, Delivery, Receiver, Span, Verdict
from siltmq._broker.work.worklist import MAX_WAITING, Lease
from siltmq._errors import RefusedError
from siltmq._records.batch import Batch, most_bytes_of
from siltmq._records.filters import Filter
from siltmq._storage.reading.batches import record_turns, records_of
from siltmq._storage.reading.filtering import matching_offsets, narrow, read_matching

# A call that finds nothing to deliver in so much ends, and its caller asks again.
_MAX_SCAN_BYTES = 8 << 20
_MAX_SET_ASIDE = 1000
_FIRST_READ_BYTES = 16 << 10
_READ_BYTES = 1 << 20


@dataclass(slots=True)
class Order:
    """What a consumer still wants. It gets whole batches, unless it has a token for receipts."""

    holder: str
    token: int
    lease_ms: int
    records: int
    size_bytes: int
    is_strict: bool
    filter: Filter | None = None
    client: Receiver = field(default_factory=Receiver)
    has_any: bool = False
    leased: int = 0
    wasted_bytes: int = 0
    set_aside: int = 0
    """New messages that wait for others with their keys."""

    @property
    def is_open(self) -> bool:
        has_room = self.records > 0 and (self.size_bytes > 0 or not self.has_any)
        return has_room and self.wasted_bytes < _MAX_SCAN_BYTES and self.set_aside < _MAX_SET_ASIDE

    def admits(self, size_bytes: int) -> bool:
        """The first thing may have any size."""
        if self.has_any and size_bytes > self.size_bytes:
            self.size_bytes = 0
            return False
        return True


class _Read(NamedTuple):
    batches: list[Batch]
    end_offset: int
    """Before it, there is nothing else to deliver."""
    is_narrowed: bool = False


@dataclass(slots=True)
class Picker:
    desk: Desk
    place: WorkPlace
    rules: Rules
    order: Order
    acquired: Acquired = field(default_factory=lambda: Acquired([], []))
    deliveries: list[Delivery] = field(default_factory=list)
    _filter: Filter | None = field(init=False)
    _until_ms: int = 0
    """When its first lease ends. The desk's time stops short of that until `finish`."""

    def __post_init__(self) -> None:
        of_view, of_order = self.place.topic.filter, self.order.filter
        self._filter = of_view & of_order if of_view and of_order else of_view or of_order

    async def pick(self) -> RefusedError | None:
        """It may have leased some before it met an obstacle."""
        try:
            async with self.desk.picking:
                await self._pick()
        except RefusedError as refusal:
            return refusal
        return None

    def sent(self) -> tuple[int, int]:
        """The messages and the bytes that it has for the consumer."""
        if self.deliveries:
            return len(self.deliveries), sum(map(most_bytes_of, self.deliveries))
        batches, ranges = self.acquired
        return sum(span.end - span.start for span in ranges), sum(len(b.data) for b in batches)

    def is_half_spent(self, now_ms: int) -> bool:
        return 2 * (self._until_ms - now_ms) < self.order.lease_ms

    def renew(self) -> None:
        """Its leases begin again."""
        now_ms, lease_ms = self.desk.advance(self.rules), self.order.lease_ms
        for start, end in self._held():
            self.desk.worklist.settle(start, end, Verdict.RENEW, now_ms, self.rules, lease_ms)
        self.deliveries = [d._replace(leased_until_ms=now_ms + lease_ms) for d in self.deliveries]

    def give_back(self) -> None:
        for start, end in self._held():
            self.desk.worklist.give_back(start, end)

    def finish(self) -> None:
        """Its leases have been handed out or given back."""
        if self._until_ms:
            self.desk.unsent_ms.remove(self._until_ms)

    def _held(self) -> list[tuple[int, int]]:
        """A share consumer may have left meanwhile."""
        holds, order = self.desk.worklist.holds, self.order
        return [s[:2] for s in self.acquired.ranges if holds(*s[:2], order.holder, order.token)]

    async def _pick(self) -> None:
        desk, order, rules = self.desk, self.order, self.rules
        position, read_bytes = 0, _FIRST_READ_BYTES
        while order.is_open:
            desk.check_writable()
            desk.advance(rules)
            end = desk.end_offset(rules)
            if not (available := desk.worklist.first_available(position, end, rules)):
                return
            if available[0] > position:  # retries may lie far apart
                position, read_bytes = available[0], _FIRST_READ_BYTES
            if read := await self._read(position, end, read_bytes):
                position = await self._go_through(read, position)
                read_bytes = min(8 * read_bytes, _READ_BYTES)

    async def _read(self, offset: int, end: int, max_bytes: int) -> _Read | None:
        """None if it must be tried again."""
        shard, queue, only_committed = self.desk.shard, self.desk.source, self.rules.reads_committed
        if (wanted := self._filter) and offset == self.desk.worklist.next_offset:
            reading = read_matching(
                shard, queue, offset, wanted, max_bytes, only_committed=only_committed
            )
            if (found := await unless_trimmed(shard, queue, offset, reading)) is None:
                return None
            if found.next_offset > offset:
                self.order.wasted_bytes += 0 if found.batches else max_bytes
                return _Read(*found, is_narrowed=True)
        if (stored := await read_at(shard, queue, offset, max_bytes)) is None:
            return None
        stored = [each for each in stored if each[0].header.base_offset < end]
        batches = [
            batch
            for batch, is_committed in stored
            if is_committed or not (only_committed or batch.header.is_marker)
        ]
        self.order.wasted_bytes += 0 if batches else max_bytes
        return _Read(batches, stored[-1][0].header.end_offset if stored else end)

    async def _go_through(self, read: _Read, position: int) -> int:
        """Returns where to go on."""
        order, turns = self.order, record_turns()
        until_ms = self.desk.advance(self.rules) + order.lease_ms
        lease = Lease(order.holder, order.token, until_ms, order.client)
        for batch in read.batches:
            if not order.is_open:
                return position
            if batch.header.record_count:
                self._pass_over(position, batch.header.base_offset)
                start = max(position, batch.header.base_offset)
                if not await self._take(batch, start, lease, read.is_narrowed):
                    order.wasted_bytes += len(batch.data)
                position = batch.header.end_offset
            await turns.step(len(batch.data) // 4)
        self._pass_over(position, read.end_offset)
        return read.end_offset

    def _pass_over(self, start: int, end: int) -> None:
        """Unless new messages before these were left for lack of room."""
        if start <= self.desk.worklist.next_offset:
            self.desk.worklist.pass_over(start, end)

    async def _take(self, batch: Batch, start: int, lease: Lease, is_narrowed: bool) -> bool:
        """Returns whether anything of it is delivered."""
        order, worklist, end = self.order, self.desk.worklist, batch.header.end_offset
        if not worklist.first_available(start, end, self.rules):
            return False
        sent: Batch | None = batch
        # Whoever may read a view may not be allowed the rest of its source.
        if not (order.token or is_narrowed) and (wanted := self.place.topic.filter):
            sent = await narrow(batch, wanted, start)
        if not (order.token or order.admits(len(sent.data) if sent else 0)):
            return False
        matches = await self._matches(batch, start)
        needs_records = order.token or self.rules.is_ordered
        records = await records_of(batch) if needs_records else None
        self.desk.check_writable()
        self.desk.advance(self.rules)
        leased_before = order.leased
        while order.is_open and (available := worklist.first_available(start, end, self.rules)):
            start, stop = available
            if matches is not None and start == worklist.next_offset:
                first, stop = _first_stretch(matches, start, stop, order.records)
                worklist.pass_over(start, first)
                if (start := first) == stop:
                    break
            if self._must_go_alone(start):
                if order.has_any:
                    start = stop
                    continue
                stop, order.records = start + 1, 1
            if records is None:
                start = self._lease_whole(start, stop, lease)
            elif stored := stored_at(records, start):
                self._lease_one(stored, lease)
                start += 1
            else:
                worklist.pass_over(start, start := start + 1)
        if order.leased == leased_before:
            return False
        if sent and not order.token:
            self.acquired.batches.append(sent)
            order.size_bytes -= len(sent.data)
        return True

    async def _matches(self, batch: Batch, start: int) -> Sequence[int] | None:
        """None stands for all. What has been delivered before is not filtered again."""
        if self._filter and self.desk.worklist.next_offset < batch.header.end_offset:
            return await matching_offsets(batch, self._filter, start)
        return None

    def _must_go_alone(self, offset: int) -> bool:
        """On its last try, or a message that kills share consumers takes its batch with it."""
        last_but_one, worklist = self.rules.for_members.max_deliveries - 1, self.desk.worklist
        if self.order.token or offset == worklist.next_offset or last_but_one < 2:
            return False
        return worklist.outstanding.between(offset, offset + 1)[0].deliveries >= last_but_one

    def _lease_whole(self, start: int, end: int, lease: Lease) -> int:
        order, worklist = self.order, self.desk.worklist
        if order.is_strict:
            end = min(end, start + min(order.records, worklist.lease_room(self.rules)))
        end = min(end, start + MAX_WAITING)
        self._note(Span(start, end, worklist.lease(start, end, lease)), lease)
        return end

    def _lease_one(self, stored: Stored, lease: Lease) -> None:
        order, offset = self.order, stored.offset
        if order.token and not order.admits(size_bytes := most_bytes_of(stored)):
            return
        key = hash_key(stored.key) if self.rules.is_ordered else 0
        if not (count := self.desk.worklist.lease(offset, offset + 1, lease, key)):
            order.set_aside += 1
            return
        self._note(Span(offset, offset + 1, count), lease)
        if order.token:
            order.size_bytes -= size_bytes
            receipt = str(Receipt(self.place.queue, offset, order.token))
            self.deliveries.append(
                Delivery(self.place.partition, *stored, count, receipt, lease.until_ms)
            )

    def _note(self, span: Span, lease: Lease) -> None:
        if not self._until_ms:
            self._until_ms = lease.until_ms
            self.desk.unsent_ms.append(lease.until_ms)
        self.order.records -= span.end - span.start
        self.order.leased += span.end - span.start
        self.order.has_any, ranges = True, self.acquired.ranges
        if ranges and (ranges[-1].end, ranges[-1].deliveries) == (span.start, span.deliveries):
            span = span._replace(start=ranges.pop().start)
        ranges.append(span)


def hash_key(key: bytes | None) -> int:
    """Messages without a key have no order."""
    return 0 if key is None else int.from_bytes(blake2b(key, digest_size=8).digest()) or 1


def _first_stretch(matches: Sequence[int], start: int, end: int, limit: int) -> tuple[int, int]:
    """The first neighbouring matches in this range. Without any, both are `end`."""
    first = bisect_left(matches, start)
    if first == len(matches):
        return end, end
    # Offsets rise, so an offset less its index stays the same for as long as they are neighbours.
    indexes = range(first, min(len(matches), first + limit))
    size = bisect_left(indexes, matches[first] - first + 1, key=lambda i: matches[i] - i)
    return matches[first], matches[first] + size
