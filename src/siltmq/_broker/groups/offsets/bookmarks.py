"""Where a group of any kind stands in its topics, as seen from any node."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from siltmq._broker.access.names import strip
from siltmq._broker.access.reach import Reach
from siltmq._broker.groups import ShareGroup
from siltmq._broker.leaders import led_here, serve_as_coordinator
from siltmq._broker.parts import Parts
from siltmq._broker.topics.partitions import Partition
from siltmq._broker.topics.topic import Topic
from siltmq._cluster.local_shards import COORDINATOR_SHARD, LocalShards
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.turns import Turns

MAX_PARTITIONS = 10_000
"""Of one request."""
SHARE = "share"
_CALLS_AT_ONCE = 16


class Bookmark(NamedTuple):
    topic: str
    partition: int
    offset: int | None
    """The group is done with all before it. None if it has yet to start here."""
    start_offset: int
    end_offset: int
    time_offset: int
    """That of the first message at or after the time that was asked about, or else the end."""
    lag: int | None
    leased: int | None = None
    waiting: int | None = None


class Standing(NamedTuple):
    type: str
    """classic, consumer or share, and empty if the group does not exist."""
    state: str
    members: int
    bookmarks: list[Bookmark]


class Scope(NamedTuple):
    """Without a topic, all that the group has offsets in."""

    topic: str | None = None
    partitions: Sequence[int] | None = None
    reach: Reach | None = None
    """Without a topic, only these of them."""


class Bookmarks:
    def __init__(self, parts: Parts, shards: LocalShards) -> None:
        self._topics = parts.topics
        self._leaders = leaders = parts.leaders
        self._groups = parts.groups
        self._work = parts.work
        self._shards = shards
        serve_as_coordinator(leaders, "group's offsets", self._tell_offsets)
        leaders.serve("queues' bounds", self._tell_bounds)
        serve_as_coordinator(leaders, "topic's groups", self._tell_groups)
        serve_as_coordinator(leaders, "require share group", self._require_share_here)

    async def of(self, group_id: str, scope: Scope, time_ms: int | None = None) -> Standing:
        """In the order of topic and partition. Raises RefusedError."""
        if scope.topic is None and scope.partitions is not None:
            raise RefusedError(ErrorCode.INVALID_REQUEST, "partitions need a topic")
        kind, state, members, rows = await self._leaders.ask(
            COORDINATOR_SHARD, "group's offsets", group_id, scope.topic, scope.partitions
        )
        if scope.reach and not scope.reach.is_everything:
            covered = {name for name in {row[0] for row in rows} if scope.reach.covers(strip(name))}
            rows = [row for row in rows if row[0] in covered]
        bounds = await self._bounds([row[:4] for row in rows], time_ms)
        bookmarks, turns = [], Turns(1024)
        for name, index, _, queue, offset in rows:
            start, end, at_time = bounds[queue]
            lag = None if offset is None else max(0, end - max(offset, start))
            bookmarks.append(Bookmark(name, index, offset, start, end, at_time, lag))
            await turns.step()
        if kind == SHARE:
            bookmarks = await self._with_progress(group_id, scope, bookmarks)
        return Standing(kind, state, members, bookmarks)

    async def kind_of(self, group_id: str) -> Standing:
        """Without bookmarks, so for a group of any size. Raises RefusedError."""
        told = await self._leaders.ask(COORDINATOR_SHARD, "group's offsets", group_id, None, ())
        kind, state, members, _ = told
        return Standing(kind, state, members, [])

    async def groups_in(self, topic_name: str) -> Sequence[str]:
        """Those with an offset there. Raises RefusedError."""
        return list(await self._leaders.ask(COORDINATOR_SHARD, "topic's groups", topic_name))

    async def _tell_groups(self, topic_name: str) -> list[str]:
        await self._groups.confirm()
        found, turns = [], Turns()
        for group in self._groups.all():
            async for topic in self._groups.offsets.topics_of(group.id):
                if topic.name == topic_name:
                    found.append(group.id)
            await turns.step()
        return found

    async def require_share(self, group_id: str) -> None:
        """Raises RefusedError unless it is a share group."""
        await self._leaders.ask(COORDINATOR_SHARD, "require share group", group_id)

    async def _require_share_here(self, group_id: str) -> None:
        self._groups.require_share(group_id)

    async def _with_progress(
        self, group_id: str, scope: Scope, bookmarks: list[Bookmark]
    ) -> list[Bookmark]:
        """A share group's leaders are ahead of its coordinator."""
        reports = await self._work.progress(group_id, scope.topic)
        by_place = {(each.topic, each.partition): each for each in reports}

        def updated(bookmark: Bookmark) -> Bookmark:
            if (told := by_place.get((bookmark.topic, bookmark.partition))) is None:
                return bookmark._replace(leased=0, waiting=0)
            if told.lag < 0:  # its leader has just gone
                return bookmark
            return bookmark._replace(
                offset=told.start_offset, lag=told.lag, leased=told.leased, waiting=told.waiting
            )

        return list(map(updated, bookmarks))

    async def _bounds(
        self, places: Sequence[tuple[str, int, int, int]], time_ms: int | None
    ) -> dict[int, tuple[int, int, int]]:
        """By queue, for places that are a topic, a partition, its shard and its queue."""
        by_shard: dict[int, list[int]] = defaultdict(list)
        for _, _, shard_id, queue in places:
            by_shard[shard_id].append(queue)
        bounds: dict[int, tuple[int, int, int]] = {}
        unasked = iter(by_shard.items())

        async def ask_in_turn() -> None:
            for shard_id, queues in unasked:
                told = await self._leaders.ask(
                    shard_id, "queues' bounds", shard_id, queues, time_ms
                )
                bounds.update(zip(queues, told, strict=True))

        await asyncio.gather(*(ask_in_turn() for _ in range(_CALLS_AT_ONCE)))
        return bounds

    async def _tell_bounds(
        self, shard_id: int, queues: Sequence[int], time_ms: int | None
    ) -> list[tuple[int, int, int]]:
        told, turns = [], Turns()
        for queue in queues:
            partition = Partition(led_here(self._shards, shard_id), queue)
            found = None if time_ms is None else await partition.first_at_or_after(time_ms)
            end = partition.end_offset
            told.append((partition.start_offset, end, min(found.offset, end) if found else end))
            await turns.step()
        return told

    async def _tell_offsets(
        self, group_id: str, topic_name: str | None, partitions: Sequence[int] | None
    ) -> tuple[str, str, int, list[tuple[str, int, int, int, int | None]]]:
        await self._groups.confirm()
        rows = await self._rows(group_id, Scope(topic_name, partitions))
        return *(self._groups.glance_at(group_id) or ("", "", 0)), rows

    async def _rows(
        self, group_id: str, scope: Scope
    ) -> list[tuple[str, int, int, int, int | None]]:
        if scope.topic is None:
            topics = [topic async for topic in self._groups.offsets.topics_of(group_id)]
            if isinstance(self._groups.find(group_id), ShareGroup):
                # Its offsets there only say which dead letters have been resent.
                spared = self._work.dead_letter_topic(group_id)
                topics = [topic for topic in topics if topic.name != spared]
        else:
            topics = [self._topics.require(scope.topic)]
        if scope.partitions is None:
            count = sum(topic.partition_count for topic in topics)
        else:
            count = len(scope.partitions)
        if count > MAX_PARTITIONS:
            why = f"these are {count:,} partitions; name a topic, or {MAX_PARTITIONS:,} of its"
            raise RefusedError(ErrorCode.INVALID_REQUEST, f"{why} partitions at most")
        rows, turns = [], Turns(1024)
        for topic in sorted(topics, key=lambda topic: topic.name):
            every = range(topic.partition_count)
            for index in every if scope.partitions is None else sorted(set(scope.partitions)):
                stored = self._groups.offsets.fetch(group_id, [(topic.name, index)])[topic.name][
                    index
                ]
                offset = stored.offset if stored.offset >= 0 else None
                rows.append((topic.name, index, *_place(topic, index), offset))
                await turns.step(4)
        return rows


def missing_group(group_id: str) -> RefusedError:
    return RefusedError(ErrorCode.GROUP_ID_NOT_FOUND, f"group {strip(group_id)!r} does not exist")


def _place(topic: Topic, index: int) -> tuple[int, int]:
    if (place := topic.source.route.place(index)) is None:
        why = f"there is no partition {index}; {strip(topic.name)} has {topic.partition_count}"
        raise RefusedError(ErrorCode.INVALID_REQUEST, why)
    return place
