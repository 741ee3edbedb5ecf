"""Reads one partition by offset, from any node, for consumers that are given single messages."""

import asyncio
from collections.abc import Sequence
from functools import lru_cache, partial
from time import perf_counter
from typing import Any, NamedTuple

from siltmq._broker.leaders import TIMEOUT_S, led_here
from siltmq._broker.messages.read_ahead import Kept, Key, Windows
from siltmq._broker.parts import Parts
from siltmq._broker.topics.partitions import Partition
from siltmq._broker.topics.topic import Topic, unknown_topic
from siltmq._broker.tracing.events import MAX_TEXT_CHARACTERS, Detail, Step
from siltmq._broker.work.stored import unless_trimmed
from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.window import Window
from siltmq._records.batch import HEADER_BYTES, split_batches
from siltmq._records.filters import Filter, parse_tags
from siltmq._records.filters.selection import Selection as Selection
from siltmq._storage.cache.crowd import Crowd
from siltmq._storage.reading.batches import walk
from siltmq._storage.reading.filtering import read_inflated
from siltmq._storage.shard import Shard

_MIN_READ_BYTES, _MAX_READ_BYTES = 8 << 10, 1 << 20
_READS_AHEAD = 16
# A read that finds no match in so many steps ends, and its caller asks again.
_MAX_VAIN_STEPS = 16
_EVERYTHING = parse_tags("*")


class Consumer(NamedTuple):
    """For traces."""

    group: str
    client_id: str
    host: str


class Want(NamedTuple):
    offset: int
    max_records: int
    """With 0, it only waits until the queue goes on past the offset."""
    max_bytes: int
    """The first record may have any size."""
    wait_ms: int = 0
    """For a first match."""
    selection: Selection = Selection()
    consumer: Consumer | None = None


class Bounds(NamedTuple):
    start_offset: int
    end_offset: int
    """Open transactions begin here."""


class Excerpt(NamedTuple):
    batches: bytes
    """Uncompressed, and cut down to the records to deliver. With none, the queue may yet go on."""
    records: int
    next_offset: int
    start_offset: int
    end_offset: int
    is_out_of_range: bool = False
    """Then `next_offset` is the nearer bound."""


class Reader:
    """It shows no markers, and no records of open or aborted transactions.

    All calls raise RefusedError.
    """

    def __init__(self, parts: Parts, shards: LocalShards) -> None:
        self.windows = Windows()
        self._topics = parts.topics
        self._messages = parts.messages
        self._leaders = parts.leaders
        self._tracer = parts.tracer
        self._shards = shards
        self._behind = Crowd(shards.environment.clock)
        self._watchers = shards.environment.watchers
        parts.leaders.serve("read", self._read_for_peer)
        parts.leaders.serve("readable bounds", self._tell_bounds)
        parts.leaders.serve("queue's size", self._tell_size)
        parts.leaders.serve("offset at time", self._tell_offset_at)

    def close(self) -> None:
        self.windows.close()

    async def read(self, topic: Topic, partition: int, want: Want) -> Excerpt:
        shard_id = topic.source_place(partition)[0]
        if (shard := self._shards.get(shard_id)) and shard.standing.is_established:
            try:
                return await self._read_here(topic, partition, want)
            except RefusedError as refusal:
                if refusal.code != ErrorCode.NOT_LEADER_OR_FOLLOWER:
                    raise
                want = want._replace(wait_ms=0)  # it has waited here, for a leadership that ended
        arguments, timeout_s = (topic.name, topic.route.id, partition, *want), want.wait_ms / 1000
        told = await self._leaders.ask(
            shard_id, "read", *arguments, timeout_s=timeout_s + TIMEOUT_S
        )
        return Excerpt._make(told)

    def read_at_hand(self, topic: Topic, partition: int, want: Want) -> Excerpt | None:
        """What `read` would give, if that has records which were read ahead."""
        shard_id, queue = topic.source_place(partition)
        if not ((shard := self._shards.get(shard_id)) and shard.standing.is_established):
            return None
        kept = self.windows.find(_key_of(topic, shard, queue, want.selection), want.offset)
        start, end = readable_bounds(shard, queue)
        if not (kept and want.max_records and start <= want.offset < end):
            return None
        began_s = perf_counter()
        excerpt = Excerpt(*self._cut(kept, want.offset, want), start, end)
        if not excerpt.records:
            return None
        self._note_delivered(topic, queue, excerpt, want, began_s)
        return excerpt

    async def bounds(self, topic: Topic, partition: int) -> Bounds:
        place = topic.source_place(partition)
        return Bounds._make(await self._leaders.ask(place[0], "readable bounds", *place))

    async def size_bytes(self, topic: Topic, partition: int) -> int:
        place = topic.source_place(partition)
        return int(await self._leaders.ask(place[0], "queue's size", *place))

    async def offset_at(self, topic: Topic, partition: int, time_ms: int) -> int:
        """Of the first record with at least this timestamp, or else the end."""
        place = topic.source_place(partition)
        return int(await self._leaders.ask(place[0], "offset at time", *place, time_ms))

    async def _tell_bounds(self, shard_id: int, queue: int) -> tuple[int, int]:
        return readable_bounds(led_here(self._shards, shard_id), queue)

    async def _tell_size(self, shard_id: int, queue: int) -> int:
        return led_here(self._shards, shard_id).ledger.size_bytes(queue)

    async def _tell_offset_at(self, shard_id: int, queue: int, time_ms: int) -> int:
        shard = led_here(self._shards, shard_id)
        end = readable_bounds(shard, queue)[1]  # first, or what arrives meanwhile could be skipped
        found = await Partition(shard, queue).first_at_or_after(time_ms)
        return min(found.offset, end) if found else end

    async def _read_for_peer(
        self, name: str, topic_id: bytes, partition: int, *fields: Any
    ) -> Sequence[object]:
        offset, max_records, max_bytes, wait_ms, (language, text, renames), consumer = fields
        selection = Selection(language, text, tuple(map(tuple, renames)))
        want = Want(
            offset, max_records, max_bytes, wait_ms, selection, consumer and Consumer(*consumer)
        )
        return tuple(await self._read_here(self._require(name, topic_id), partition, want))

    async def _read_here(self, topic: Topic, partition: int, want: Want) -> Excerpt:
        now_s = asyncio.get_running_loop().time
        deadline_s, offset, vain_steps = now_s() + want.wait_ms / 1000, want.offset, 0
        while True:
            shard_id, queue = topic.source_place(partition)
            shard = led_here(self._shards, shard_id)
            start, end = readable_bounds(shard, queue)
            if offset < start or (offset > end and offset > shard.ledger.bounds(queue)[1]):
                return Excerpt(b"", 0, max(start, min(offset, end)), start, end, True)
            if offset >= end:
                # The loop's timers count whole milliseconds, and may fire that much early.
                if (wait_s := deadline_s - now_s()) < 0.001:
                    return Excerpt(b"", 0, offset, start, end)
                await self._watchers.wait((queue,), wait_s)
                topic, vain_steps = self._require(topic.name, topic.route.id), 0
                continue
            if not want.max_records:
                return Excerpt(b"", 0, offset, start, end)
            key, began_s = _key_of(topic, shard, queue, want.selection), perf_counter()
            batches, records, offset = await self._take(key, offset, want, vain_steps)
            vain_steps += 1
            if records or vain_steps == _MAX_VAIN_STEPS:
                excerpt = Excerpt(batches, records, offset, *readable_bounds(shard, queue))
                self._note_delivered(topic, queue, excerpt, want, began_s)
                return excerpt

    async def _take(
        self, key: Key, offset: int, want: Want, vain_steps: int
    ) -> tuple[bytes, int, int]:
        """Batches, the number of their records, and the offset to go on from."""
        if not (kept := self.windows.find(key, offset)):
            shard, _, queue, wanted = key
            size_bytes = self._read_bytes(shard, queue, offset, want) << 2 * vain_steps
            size_bytes = min(size_bytes, _MAX_READ_BYTES)
            backlogs = max(1, len(self._behind))
            reading = read_inflated(shard, queue, offset, wanted, size_bytes, backlogs=backlogs)
            found = await unless_trimmed(shard, queue, offset, reading)
            if found is None:
                return b"", 0, offset
            batches, records, end = found
            if records <= 1 or (records <= want.max_records and len(batches) <= want.max_bytes):
                return found
            window = await walk(len(batches), partial(Window, batches))
            self.windows.keep(kept := Kept(key, range(offset, end), window, len(batches)))
        return self._cut(kept, offset, want)

    def _cut(self, kept: Kept, offset: int, want: Want) -> tuple[bytes, int, int]:
        batches, records, following = kept.window.cut(offset, want.max_records, want.max_bytes)
        if following is None:
            self.windows.drop(kept)
        return batches, records, kept.offsets.stop if following is None else following

    def _read_bytes(self, shard: Shard, queue: int, offset: int, want: Want) -> int:
        """For several calls, if the windows of all who are behind then fit together."""
        start, end = shard.ledger.bounds(queue)
        record_bytes = shard.ledger.size_bytes(queue) // max(1, end - start) + 1
        size_bytes = min(want.max_bytes, record_bytes * want.max_records)
        if 1 < want.max_records < end - offset:
            self._behind.note(queue)
        share_bytes = self.windows.share_bytes(len(self._behind))
        calls = min(_READS_AHEAD, share_bytes // max(1, size_bytes)) if want.max_records > 1 else 1
        return max(_MIN_READ_BYTES, size_bytes * max(1, calls))

    def _require(self, name: str, topic_id: bytes) -> Topic:
        topic = self._topics.require(name)
        if topic.route.id != topic_id:
            raise unknown_topic()
        return topic

    def _note_delivered(
        self, topic: Topic, queue: int, excerpt: Excerpt, want: Want, began_s: float
    ) -> None:
        self._messages.fetcher.note_fetched(excerpt.records, len(excerpt.batches), began_s)
        if want.consumer and (traced := self._tracer.topics) and topic.source.name in traced:
            self._trace(topic, queue, excerpt.batches, want.consumer)

    def _trace(self, topic: Topic, queue: int, batches: bytes, consumer: Consumer) -> None:
        group, client_id, host = (text[:MAX_TEXT_CHARACTERS] for text in consumer)
        detail = Detail(Step.DELIVERED, group, client_id, host).through(topic)
        now_ms = self._tracer.clock()
        for batch in split_batches(batches):
            for offset in _EVERYTHING.offsets_in(batch, batch.data[HEADER_BYTES:]):
                self._tracer.note((queue, offset, offset + 1, now_ms, detail))


def readable_bounds(shard: Shard, queue: int) -> tuple[int, int]:
    start = shard.ledger.bounds(queue)[0]
    return start, max(start, shard.ledger.stable_offset(queue))


def _key_of(topic: Topic, shard: Shard, queue: int, selection: Selection) -> Key:
    wanted = selection.compile()
    return shard, shard.ledger.epoch, queue, _both(own, wanted) if (own := topic.filter) else wanted


@lru_cache(1024)
def _both(one: Filter, other: Filter) -> Filter:
    """The same object each time, since it is a part of a window's key."""
    return one & other
