"""Reads a partition from an offset or a time, and follows a topic, without joining a group."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from random import Random
from typing import Literal

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.inventory.paging import DEFAULT_LIMIT, check_limit
from siltmq._broker.inventory.values import Following, PartitionPage
from siltmq._broker.leaders import PATIENCE_S, led_here
from siltmq._broker.limits.service import Limiter
from siltmq._broker.messages.lookup import MAX_LIMIT, Content, Message, Place
from siltmq._broker.messages.reading import Excerpt, Reader, Want, readable_bounds
from siltmq._broker.parts import Parts
from siltmq._broker.spreading import serve_spread, spread
from siltmq._broker.topics.topic import Topic, unknown_topic
from siltmq._broker.work.stored import MAX_HEADERS as MAX_WHOLE_HEADERS
from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import ErrorCode, RefusedError, invalid_request
from siltmq._loop.bounded import run_bounded
from siltmq._loop.turns import Turns
from siltmq._records.batch import HEADER_BYTES, split_batches
from siltmq._records.filters import FilterError, parse_tags
from siltmq._records.filters.selection import Selection
from siltmq._storage.keys.verifying import MAX_FIELD_BYTES, MAX_HEADERS
from siltmq._storage.reading.batches import record_turns, records_of, walk

MAX_FOLLOWED = 10_000
"""Partitions, in one request."""
_PAGE_BYTES = 4 << 20
_WHOLE_BYTES = 1 << 40
# A filter may match nothing in a long queue. Then the reader is told how far it has got.
_SEARCH_S = 2.0
# Another node goes on waiting when its asker has been answered elsewhere, but only this long.
_WATCH_S = 2.0
_RETRY_S = 0.2
_CALLS_AT_ONCE = 16
_EVERYTHING = parse_tags("*")

Start = Literal["start", "end"] | int
"""A number is a time."""


class _Basket:
    """The messages of one reply."""

    def __init__(self, limit: int, max_bytes: int, selection: Selection, is_whole: bool) -> None:
        self.messages: list[Message] = []
        self.size_bytes = 0
        self._limit = limit
        self._max_bytes = max(1, min(max_bytes, _PAGE_BYTES))
        self._selection = selection
        self._cut = (
            (_WHOLE_BYTES, MAX_WHOLE_HEADERS) if is_whole else (MAX_FIELD_BYTES, MAX_HEADERS)
        )
        self._pace = record_turns()

    @property
    def is_full(self) -> bool:
        return len(self.messages) >= self._limit or self.size_bytes >= self._max_bytes

    def want(self, offset: int, shares: int = 1) -> Want:
        """For one of so many partitions that have yet to be read."""
        records = -(-(self._limit - len(self.messages)) // shares)
        return Want(offset, records, self._max_bytes - self.size_bytes, 0, self._selection)

    async def add(self, partition: int, excerpt: Excerpt) -> None:
        self.size_bytes += len(excerpt.batches)
        for batch in split_batches(excerpt.batches):
            records = await records_of(batch)
            listing = partial(_EVERYTHING.offsets_in, batch, batch.data[HEADER_BYTES:])
            for offset in await walk(records.size, listing):
                if found := records.record(offset, None, *self._cut):
                    place = Place(found[0], partition, offset)
                    self.messages.append(Message(place, Content(*found)))
                    await self._pace.step(found[4])


class Browsing:
    """It shows only committed messages. All calls raise RefusedError."""

    def __init__(
        self, parts: Parts, shards: LocalShards, reader: Reader, limits: Limiter, rng: Random
    ) -> None:
        self._topics = parts.topics
        self._leaders = parts.leaders
        self._shards = shards
        self._reader = reader
        self._limits = limits
        self._rng = rng
        self._now_s = asyncio.get_running_loop().time
        serve_spread(parts.leaders, "followed bounds", self._tell_bounds)
        parts.leaders.serve("await messages", self._await_here)

    async def read(
        self,
        caller: Caller,
        topic: str,
        partition: int,
        *,
        offset: int | None = None,
        time_ms: int | None = None,
        limit: int = DEFAULT_LIMIT,
        matching: str | None = None,
    ) -> PartitionPage:
        """From the start, unless told. A negative offset counts from the end.

        Keys, values and headers are cut as in a look-up.
        """
        found = self._open(caller, topic, [partition], limit)
        if offset is not None and time_ms is not None:
            raise invalid_request("give an offset or a time, not both")
        basket = _Basket(limit, self._allowance(caller), _selection(matching), is_whole=False)
        start, end = await self._reader.bounds(found, partition)
        if time_ms is not None:
            offset = await self._reader.offset_at(found, partition, time_ms)
        elif offset is not None and offset < 0:
            offset += end
        offset, deadline_s = max(start, min(offset or 0, end)), self._now_s() + _SEARCH_S
        while offset < end and not basket.is_full and self._now_s() < deadline_s:
            excerpt = await self._reader.read(found, partition, basket.want(offset))
            await basket.add(partition, excerpt)
            offset, start, end = excerpt.next_offset, excerpt.start_offset, excerpt.end_offset
            await asyncio.sleep(0)
        self._limits.note_fetched(caller, basket.size_bytes, len(basket.messages))
        return PartitionPage(
            messages=basket.messages,
            size_bytes=basket.size_bytes,
            next_offset=offset,
            start_offset=start,
            end_offset=end,
        )

    async def follow(
        self,
        caller: Caller,
        topic: str,
        *,
        positions: Mapping[int, int],
        default: Start = "start",
        partitions: Sequence[int] | None = None,
        wait_ms: int = 0,
        limit: int = DEFAULT_LIMIT,
        matching: str | None = None,
    ) -> Following:
        """Whole messages of all partitions, or those given.

        `default` is for those without a position. One without a leader keeps its position.
        """
        found = self._open(caller, topic, [*positions, *(partitions or ())], limit)
        basket = _Basket(limit, self._allowance(caller), _selection(matching), is_whole=True)
        at, deadline_s = dict(positions), self._now_s() + wait_ms / 1000
        moved = set[int]()
        while True:
            indexes = range(found.partition_count) if partitions is None else sorted({*partitions})
            if len(indexes) > MAX_FOLLOWED:
                raise invalid_request(
                    f"these are {len(indexes):,} partitions; name {MAX_FOLLOWED:,} at most"
                )
            before = dict(at)
            ends = await self._place(found, indexes, at, default)
            moved.update(index for index, offset in before.items() if at[index] != offset)
            await self._collect(found, at, ends, basket)
            # The loop's timers count whole milliseconds, and may fire that much early.
            if basket.messages or (wait_s := deadline_s - self._now_s()) < 0.001:
                break
            if all(at[index] >= end for index, end in ends.items()):
                await self._await_any(found, {index: at[index] for index in ends}, wait_s)
            await asyncio.sleep(0)
            if (current := self._topics.get_by_id(found.id)) is None:
                raise unknown_topic()
            found, default = current, "start"  # all that a new partition has is new
        self._limits.note_fetched(caller, basket.size_bytes, len(basket.messages))
        return Following(
            messages=basket.messages,
            size_bytes=basket.size_bytes,
            positions=at,
            end_offsets=ends,
            moved=sorted(moved),
            is_complete=len(ends) == len(indexes),
        )

    def _open(self, caller: Caller, name: str, partitions: Sequence[int], limit: int) -> Topic:
        caller.require(Operation.READ, Resource.TOPIC, name)
        check_limit(limit, MAX_LIMIT)
        topic = self._topics.require(caller.qualify(name))
        if partitions and not 0 <= min(partitions) <= max(partitions) < topic.partition_count:
            raise invalid_request(f"the topic's partitions are 0 to {topic.partition_count - 1}")
        return topic

    def _allowance(self, caller: Caller) -> int:
        max_bytes, wait_ms = self._limits.fetch_allowance(caller)
        if wait_ms:
            why = "this is reading faster than its limit allows; try again"
            raise RefusedError(ErrorCode.THROTTLING_QUOTA_EXCEEDED, why)
        return max_bytes

    async def _place(
        self, topic: Topic, indexes: Sequence[int], at: dict[int, int], default: Start
    ) -> dict[int, int]:
        """Give each partition a position within its bounds. Returns the ends that are known."""
        items, turns = list[tuple[int, object]](), Turns(256)
        for index in indexes:
            shard_id, queue = topic.source_place(index)
            items.append((shard_id, (shard_id, queue)))
            await turns.step()
        unplaced = [index for index in indexes if index not in at]
        patience_s = PATIENCE_S if unplaced else 0
        answers = await spread(self._leaders, "followed bounds", items, patience_s=patience_s)
        ends = {}
        for index, answer in zip(indexes, answers, strict=True):
            if not isinstance(answer, RefusedError):
                start, ends[index], written = answer
                position = at.get(index, start if default == "start" else ends[index])
                at[index] = max(start, position) if position <= written else ends[index]
            elif index not in at and default != "start":
                raise answer  # where it stands now could never be found out later
            else:
                at.setdefault(index, 0)
            await turns.step()

        async def seek(time_ms: int, index: int) -> None:
            at[index] = await self._reader.offset_at(topic, index, time_ms)

        if isinstance(default, int):
            await run_bounded(partial(seek, default), unplaced, _CALLS_AT_ONCE)
        return ends

    async def _collect(
        self, topic: Topic, at: dict[int, int], ends: dict[int, int], basket: _Basket
    ) -> None:
        """In a random order and in equal shares, so that no partition starves another."""
        behind = [index for index, end in ends.items() if at[index] < end]
        first = self._rng.randrange(len(behind)) if behind else 0
        deadline_s = self._now_s() + _SEARCH_S
        for turn, index in enumerate(behind[first:] + behind[:first]):
            if basket.is_full or self._now_s() > deadline_s:
                return
            want = basket.want(at[index], min(len(behind) - turn, _CALLS_AT_ONCE))
            try:
                excerpt = await self._reader.read(topic, index, want)
            except RefusedError:
                if basket.messages:
                    return  # a later request meets it again
                raise
            await basket.add(index, excerpt)
            at[index] = excerpt.next_offset
            await asyncio.sleep(0)

    async def _await_any(self, topic: Topic, at: Mapping[int, int], wait_s: float) -> None:
        """It may return early."""
        wait_s, turns = min(wait_s, _WATCH_S), Turns(256)
        by_node = defaultdict[int, list[tuple[int, int, int]]](list)
        for index, offset in at.items():
            shard_id, queue = topic.source_place(index)
            by_node[self._leaders.node_of(shard_id)].append((shard_id, queue, offset))
            await turns.step()

        async def watch(node: int, rows: list[tuple[int, int, int]]) -> None:
            with suppress(RefusedError):
                if node >= 0:
                    await self._leaders.call(node, "await messages", rows, wait_s)
                    return
            await asyncio.sleep(min(wait_s, _RETRY_S))

        tasks = [asyncio.create_task(watch(*each)) for each in by_node.items() or [(-1, [])]]
        try:
            await asyncio.wait(tasks, timeout=wait_s, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()

    # On the partitions' leader

    async def _tell_bounds(
        self, places: Sequence[tuple[int, int]]
    ) -> list[tuple[int, int, int] | RefusedError]:
        """The readable bounds, and the end with open transactions."""
        answers, turns = list[tuple[int, int, int] | RefusedError](), Turns(256)
        for shard_id, queue in places:
            try:
                shard = led_here(self._shards, shard_id)
                answers.append((*readable_bounds(shard, queue), shard.ledger.bounds(queue)[1]))
            except RefusedError as refusal:
                answers.append(refusal)
            await turns.step()
        return answers

    async def _await_here(self, rows: Sequence[tuple[int, int, int]], wait_s: float) -> None:
        ledgers = {n: led_here(self._shards, n).ledger for n in {row[0] for row in rows}}
        if all(ledgers[n].stable_offset(queue) <= offset for n, queue, offset in rows):
            await self._shards.environment.watchers.wait([row[1] for row in rows], wait_s)


def _selection(text: str | None) -> Selection:
    try:
        return Selection.of(text or "*")
    except FilterError as error:
        raise invalid_request(f"filter: {error}") from None
