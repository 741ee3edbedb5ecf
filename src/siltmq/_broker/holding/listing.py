"""Lists one topic's held messages in the order of their times."""

from bisect import insort
from collections.abc import Sequence
from typing import NamedTuple, Self

from siltmq._broker.topics.topic import Topic
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.parcels import Parcels, word_of_key
from siltmq._loop.turns import Turns
from siltmq._storage.holding.buckets import Bucket, Shelf
from siltmq._storage.holding.finding import Search
from siltmq._storage.holding.loading import contents
from siltmq._storage.holding.parcel import Facts, Kind, id_key, keys_of, topic_bit
from siltmq._storage.holding.wheel import NEVER, times_of
from siltmq._storage.shard import Shard

DEFAULT_LIMIT = 100
MAX_LIMIT = 1000
PAGE_BYTES = 2 << 20
UNLISTED = Shelf.STAGED, Shelf.RECEIPTS
_HEADER_COST_BYTES = 128
# The first only learns which places are left. A key that stays busy is listed by a scan.
_KEY_SEARCHES = 3

Rank = tuple[int, int, int]
"""A time, a partition and an offset."""
_LAST: Rank = NEVER, 0, 0


class Held(NamedTuple):
    at_ms: int
    """When it is due, or its group is next asked, or it was parked."""
    partition: int
    offset: int
    """That its producer was told."""
    topic: str
    kind: int
    checks: int
    sent_ms: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[bytes, bytes | None]]

    @classmethod
    def of(cls, topic: Topic, parcels: Parcels, index: int) -> Self:
        facts = Facts(*parcels.facts(index))
        partition = topic.partition_of(facts.queue)
        assert partition is not None
        state = facts.kind, facts.checks, facts.sent_ms
        return cls(
            facts.at_ms, partition, facts.origin, topic.name, *state, *parcels.content(index)
        )

    @property
    def rank(self) -> Rank:
        return self.at_ms, self.partition, self.offset

    @property
    def size_bytes(self) -> int:
        fields = [(self.key or b"", self.value), *self.headers]
        return sum(_HEADER_COST_BYTES + len(name) + len(value or b"") for name, value in fields)


class HeldQuery(NamedTuple):
    kinds: Sequence[int]
    key: bytes | None = None
    after: Rank = (-NEVER, 0, 0)
    to_ms: int = NEVER - 1
    limit: int = DEFAULT_LIMIT


class Listing:
    """The first of the messages that it is offered, as many as fit a page."""

    def __init__(self, limit: int) -> None:
        self.messages: list[Held] = []
        self.cutoff = _LAST
        """The first that it had no room for."""
        self._limit = limit
        self._size_bytes = 0

    @property
    def has_more(self) -> bool:
        return self.cutoff != _LAST

    def offer(self, message: Held) -> None:
        if message.rank < self.cutoff:
            insort(self.messages, message, key=lambda each: each.rank)
            self._size_bytes += message.size_bytes
        while len(self.messages) > (1 if self._size_bytes > PAGE_BYTES else self._limit):
            self.cut(self.messages[-1].rank)

    def cut(self, rank: Rank) -> None:
        self.cutoff = min(self.cutoff, rank)
        while self.messages and self.messages[-1].rank >= rank:
            self._size_bytes -= self.messages.pop().size_bytes


async def find_in(shard: Shard, topic: Topic, queue: int, offset: int) -> Held | None:
    parcels, buckets, _ = await Search(shard, id_key(queue, offset)).find()
    for index, bucket in enumerate(buckets):
        facts = Facts(*parcels.facts(index))
        if (facts.queue, facts.origin) == (queue, offset) and bucket.slot[0] not in UNLISTED:
            return Held.of(topic, parcels, index)
    return None


async def list_in(shard: Shard, topic: Topic, selection: HeldQuery) -> Listing:
    if selection.key is not None:
        word = word_of_key(topic.route.first_queue, selection.key)
        search = Search(shard, word)
        for _ in range(_KEY_SEARCHES):
            parcels, buckets, has_more = await search.find_some()
            if not has_more:
                listing = Listing(selection.limit)
                for index, bucket in enumerate(buckets):
                    if bucket.slot[0] not in UNLISTED:
                        _offer(listing, topic, selection, parcels, range(index, index + 1))
                return listing
    while True:
        try:
            return await _scan(shard, topic, selection)
        except RefusedError as refusal:
            if refusal.code != ErrorCode.OFFSET_OUT_OF_RANGE:
                raise


async def _scan(shard: Shard, topic: Topic, selection: HeldQuery) -> Listing:
    """As of one moment, so that a message is listed once even if it moves meanwhile."""
    bit = topic_bit(topic.route.first_queue, Kind(selection.kinds[0]))
    drafts = [
        each.draft()
        for each in shard.state.buckets.by_queue.values()
        if each.topic_bits & bit and _may_have(each, selection)
    ]
    await shard.await_commit()
    listing, turns = Listing(selection.limit), Turns(16)
    for bucket in sorted(drafts, key=lambda each: times_of(each.slot)):
        if times_of(bucket.slot)[0] > listing.cutoff[0]:
            break
        async for parcels in contents(shard, bucket):
            _offer(listing, topic, selection, parcels, range(len(parcels)))
        await turns.step()
    return listing


def _may_have(bucket: Bucket, selection: HeldQuery) -> bool:
    shelf, (start_ms, end_ms) = bucket.slot[0], times_of(bucket.slot)
    kinds = [Kind.PARKED] if shelf == Shelf.PARKED else [Kind.DELAYED, Kind.HALF]
    is_in_range = start_ms <= selection.to_ms and selection.after[0] < end_ms
    return shelf not in UNLISTED and is_in_range and any(each in selection.kinds for each in kinds)


def _offer(
    listing: Listing, topic: Topic, selection: HeldQuery, parcels: Parcels, some: range
) -> None:
    for first, end, at_ms, _, queue, kind in parcels.runs(some.start, some.stop):
        if (
            selection.after[0] <= at_ms <= min(selection.to_ms, listing.cutoff[0])
            and kind in selection.kinds
            and (partition := topic.partition_of(queue)) is not None
        ):
            for index in range(first, end):
                rank = at_ms, partition, parcels.facts(index)[2]
                if selection.after < rank < listing.cutoff and (
                    selection.key is None or selection.key in keys_of(parcels, index)
                ):
                    listing.offer(Held.of(topic, parcels, index))
