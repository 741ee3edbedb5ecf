"""Finds a topic's messages by key and by time, newest first."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from siltmq._broker.limits.seats import Seats
from siltmq._broker.topics.service import Topics
from siltmq._broker.topics.topic import Topic
from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import ErrorCode, RefusedError, invalid_request
from siltmq._storage.keys.by_key import KeySearch
from siltmq._storage.keys.by_time import TimeSearch
from siltmq._storage.keys.scope import EARLIEST, LATEST, Rank, Scope
from siltmq._storage.keys.upkeep import KeyUpkeep
from siltmq._storage.keys.verifying import Content, Verifier
from siltmq._storage.shard import Shard

__all__ = ["EARLIEST", "LATEST", "Content", "Lookup", "Message", "Page", "Place", "Query"]

DEFAULT_LIMIT = 100
MAX_LIMIT = 10_000
TIMEOUT_S = 30
PAGE_BYTES = 16 << 20
# Each may hold a page, and a batch of decompressed.max.bytes.
_MAX_AT_ONCE = 4
_HEADER_COST_BYTES = 128
_MAX_CANDIDATES = 4096


class Place(NamedTuple):
    """Messages are ordered by these fields."""

    timestamp: int
    partition: int
    offset: int


class Message(NamedTuple):
    place: Place
    content: Content


@dataclass(frozen=True, kw_only=True)
class Query:
    key: bytes | None = None
    from_ms: int = EARLIEST
    to_ms: int = LATEST
    """Both ends are included."""
    partition: int | None = None
    before: Place | None = None
    limit: int = DEFAULT_LIMIT
    exhaustive: bool = False
    """Without a key, read everything that is newer than the range, to miss no late record."""


@dataclass
class Page:
    messages: list[Message] = field(default_factory=list)
    size_bytes: int = 0
    has_more: bool = False
    exhaustive: bool = True


class Lookup:
    def __init__(self, topics: Topics, shards: LocalShards) -> None:
        self._topics = topics
        self._shards = shards
        self._seats = Seats(_MAX_AT_ONCE)
        self._upkeep = KeyUpkeep(shards.data_shards)

    async def close(self) -> None:
        await self._upkeep.close()

    def shards_to_search(self, topic: Topic, query: Query) -> list[int]:
        _check(topic.source, query)
        if query.partition is not None:
            return [topic.shard_id(query.partition)]
        return topic.distinct_shard_ids()

    async def find(self, topic_name: str, query: Query, shard_ids: Sequence[int] = ()) -> Page:
        """Raises RefusedError or DamageError, and never leaves out what it could not read."""
        topic = self._topics.require(topic_name)
        all_ids = self.shards_to_search(topic, query)
        scope = self._scope(topic.source, query.partition, shard_ids or all_ids)
        search: KeySearch | TimeSearch = (
            TimeSearch(scope, read_everything=query.exhaustive)
            if query.key is None
            else KeySearch(scope, query.key)
        )
        deadline, is_seated = asyncio.timeout(TIMEOUT_S), False
        try:
            async with deadline, self._seats.taken_for(topic.name):
                is_seated = True
                page = await _collect(topic, query, scope, search)
        except OSError as error:  # which a TimeoutError is, too
            if deadline.expired():
                raise _too_slow(is_seated, search.is_waiting_for_index) from None
            message = f"the messages cannot be read for now: {error.strerror or error}"
            raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, message) from error
        if self._topics.get_by_id(topic.id) is None:
            raise RefusedError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "the topic was just deleted")
        return page

    def _scope(self, topic: Topic, partition: int | None, shard_ids: Sequence[int]) -> Scope:
        extents, shards = topic.extents, dict[int, Shard]()
        for shard_id in shard_ids:
            if (shard := self._shards.get(shard_id)) is None:
                raise RefusedError(
                    ErrorCode.KAFKA_STORAGE_ERROR,
                    "a shard of this topic is offline; ask for a partition that is not on it",
                )
            shards[shard_id] = shard

        # Not `Topic.partition_of`, which lists every shard of a dedicated topic on each call.
        def partition_of(queue: int) -> int | None:
            before = 0
            for first_queue, size, _ in extents:
                if 0 <= queue - first_queue < size:
                    return before + queue - first_queue
                before += size
            return None

        only_queue = 0 if partition is None else _queue(topic, partition)
        return Scope(_queue(topic, 0), topic.route, shards, partition_of, only_queue)


def merge_pages(pages: Sequence[Page], limit: int) -> Page:
    """Of different shards. It ends where any of them might have had more."""
    ends = [page.messages[-1].place for page in pages if page.has_more and page.messages]
    merged = Page(has_more=bool(ends), exhaustive=all(page.exhaustive for page in pages))
    last = max(ends, default=None)
    messages = [message for page in pages for message in page.messages]
    for message in sorted(messages, key=lambda message: message.place, reverse=True):
        size = _size_of(message.content)
        is_full = len(merged.messages) == limit or merged.size_bytes + size > PAGE_BYTES
        if is_full or (last and message.place < last):
            merged.has_more = True
            break
        merged.messages.append(message)
        merged.size_bytes += size
    return merged


async def _collect(
    topic: Topic, query: Query, scope: Scope, search: KeySearch | TimeSearch
) -> Page:
    page, verifier, misses = Page(), Verifier(scope, query.key, topic.filter), 0
    before = Rank.above(query.to_ms)
    if query.before:
        timestamp, partition, offset = query.before
        before = min(before, Rank(timestamp, _queue(topic.source, partition), offset))
    while True:
        # One more than is wanted tells whether there is another page.
        wanted = query.limit + 1 - len(page.messages) + min(misses, _MAX_CANDIDATES)
        candidates = scope.shortlist(wanted, query.from_ms, before)
        await search.fill(candidates, before.timestamp, misses)
        page.exhaustive = search.exhaustive
        for timestamp, queue, offset, _ in candidates.ranked():
            before = Rank(timestamp, queue, offset)
            # A colliding hash may name a record of another topic.
            found_in = scope.partition_of(queue)
            if found_in is None or (content := await verifier.read(before)) is None:
                misses += 1
                continue
            size = _size_of(content)
            if len(page.messages) == query.limit or page.size_bytes + size > PAGE_BYTES:
                page.has_more = True
                return page
            page.messages.append(Message(Place(timestamp, found_in, offset), content))
            page.size_bytes += size
        if not candidates.full:
            return page


def _check(topic: Topic, query: Query) -> None:
    if not 1 <= query.limit <= MAX_LIMIT:
        raise invalid_request(f"limit must be from 1 to {MAX_LIMIT:,}")
    if query.from_ms > query.to_ms:
        raise invalid_request("from is later than to")
    if query.key is not None and not topic.settings.index_keys:
        raise invalid_request(
            "the topic has index.keys=false; set it to true, or search by time alone"
        )
    for partition in (query.partition, query.before and query.before.partition):
        if partition is not None and not 0 <= partition < topic.partition_count:
            raise invalid_request(f"the topic's partitions are 0 to {topic.partition_count - 1}")


def _queue(topic: Topic, partition: int) -> int:
    queue = topic.queue_id(partition)
    assert queue is not None
    return queue


def _size_of(content: Content) -> int:
    fields = [(content.key or b"", content.value), *content.headers]
    return sum(_HEADER_COST_BYTES + len(name) + len(value or b"") for name, value in fields)


def _too_slow(is_seated: bool, is_waiting_for_index: bool) -> RefusedError:
    if not is_seated:
        reason = "other look-ups are keeping the broker busy; try again"
    elif is_waiting_for_index:
        reason = "the topic's key index is still being built; try again"
    else:
        reason = "ask for one partition, a shorter range or fewer messages"
    return RefusedError(ErrorCode.REQUEST_TIMED_OUT, f"no answer within {TIMEOUT_S} s: {reason}")
