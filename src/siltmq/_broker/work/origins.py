"""The coordinator's part: where a group starts in each queue, and how far it has come.

Both are the group's ordinary offset. Its metadata holds a generation, which a reset changes. A
leader keeps its worklist for as long as that generation stands.
"""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from siltmq._broker.groups import Position
from siltmq._broker.groups.share.group import ShareGroup
from siltmq._broker.leaders import deferring_to_next_coordinator, led_here
from siltmq._broker.spreading import all_of, serve_spread, spread
from siltmq._broker.topics.topic import Topic
from siltmq._broker.work.parts import WorkParts
from siltmq._broker.work.places import locate, places_of
from siltmq._broker.work.values import EARLIEST_IF_WHOLE
from siltmq._config.share import parse_look_back_ms
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.tasks import ShieldedTasks
from siltmq._loop.turns import Turns
from siltmq._storage.reading import seeking


class Origin(NamedTuple):
    generation: int
    offset: int


class Origins:
    def __init__(self, parts: WorkParts) -> None:
        self._parts = parts
        self._groups = parts.groups
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._errands = ShieldedTasks()
        self._serve_in_turn("work origins", self._open)
        self._serve_in_turn("work report", self._report)
        self._serve_in_turn("work reset", self._reset)
        self._serve_in_turn("work forget", self._forget)
        self._serve_in_turn("work offsets", self._list)
        serve_spread(parts.leaders, "work starts", self._find_starts)

    def _serve_in_turn(self, name: str, method: Callable[..., Coroutine[None, None, Any]]) -> None:
        """Offsets show only once they are committed, so a group has one change at a time."""

        async def in_turn(group: str, *arguments: object) -> Any:
            async with self._locks.setdefault(group, asyncio.Lock()):
                return await method(group, *arguments)

        async def answer(*arguments: Any) -> Any:
            with deferring_to_next_coordinator():
                self._groups.check_available()
            return await self._errands.run(in_turn(*arguments))

        self._parts.leaders.serve(name, answer)

    async def _open(
        self, group: str, name: str, queues: Sequence[int], start: str | None, may_create: bool
    ) -> list[Origin]:
        if not may_create:
            self._groups.require_share(group)
        await self._groups.membership.open_share(group)
        topic = self._parts.topics.require(name)
        if not all(self._origin(group, queue) for queue in queues):
            await self._begin(group, topic, start, {})
        found = [self._origin(group, queue) for queue in queues]
        await self._groups.confirm()
        if origins := [each for each in found if each and all(found)]:
            return origins
        raise RefusedError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "the topic has been deleted")

    async def _reset(self, group: str, name: str, offsets: Sequence[tuple[int, int]]) -> None:
        await self._groups.membership.open_share(group)
        start = self._parts.start_or(group)
        await self._begin(group, self._parts.topics.require(name), start, dict(offsets))

    async def _begin(
        self, group: str, topic: Topic, start: str | None, offsets: dict[int, int]
    ) -> None:
        """Store `offsets`, and a start for every other partition that has none."""
        parts = self._parts
        places = places_of(topic)
        unused = [each for each in places if not self._origin(group, each.queue)]
        is_first_use = len(unused) == len(places)
        unused = [each for each in unused if each.partition not in offsets]
        start = start or parts.settings_of(group).auto_offset_reset
        if is_first_use and start != "earliest" and topic.name != parts.dead_letter_topic_of(group):
            back_ms = parse_look_back_ms(start)
            time_ms = None if back_ms is None else max(0, parts.now_ms() - back_ms)
            items = [(each.shard_id, each.queue) for each in unused]
            starts = all_of(await spread(parts.leaders, "work starts", items, time_ms, start))
        else:
            starts = [0] * len(unused)
        offsets |= {each.partition: offset for each, offset in zip(unused, starts, strict=True)}
        mark = f"{self._incarnation(group)}{parts.rng.getrandbits(63):x}"
        positions = {(topic.name, p): Position(offset, -1, mark) for p, offset in offsets.items()}
        if (now := parts.topics.get(topic.name)) and now.id == topic.id:
            await self._groups.offsets.commit_share(group, positions)

    async def _find_starts(
        self, queues: Sequence[int], time_ms: int | None, start: str = ""
    ) -> list[int | RefusedError]:
        """On their leader. The end is before any open transaction, which may yet commit."""
        starts, turns = list[int | RefusedError](), Turns()
        for queue in queues:
            try:
                place = locate(self._parts.topics, queue)
                shard = led_here(self._parts.shards, place.shard_id)
                end, found = shard.ledger.stable_offset(place.source), None
                if time_ms is not None:
                    found = await seeking.first_at_or_after(shard, place.source, time_ms)
                elif start == EARLIEST_IF_WHOLE:
                    first, _ = shard.ledger.bounds(place.source)
                    end = first and max(first, end - 1)
                starts.append(min(end, found.offset) if found else end)
            except RefusedError as refusal:
                starts.append(refusal)
            await turns.step()
        return starts

    async def _report(self, group: str, rows: Sequence[tuple[int, int, int]]) -> list[bool]:
        """Each is a queue, a generation and an offset. Says whether that generation stands."""
        standing, positions = [], {}
        for queue, generation, offset in rows:
            origin, found = self._origin(group, queue), self._parts.topics.locate(queue)
            standing.append(bool(found and origin and origin.generation == generation))
            if found and origin and standing[-1] and origin.offset != offset:
                mark = f"{self._incarnation(group)}{generation:x}"
                positions[found[0].name, found[1]] = Position(offset, -1, mark)
        if positions:
            await self._groups.offsets.commit_share(group, positions)
        if not all(standing):
            await self._groups.confirm()  # one that has been replaced may not know of it
        return standing

    async def _forget(self, group: str, name: str | None) -> None:
        self._groups.require_share(group)
        if name is not None:
            count = self._parts.topics.require(name).partition_count
            await self._groups.offsets.delete_share(group, [(name, p) for p in range(count)])
        elif code := (await self._groups.membership.delete([group]))[group]:
            raise RefusedError(code)

    async def _list(self, group: str, name: str | None) -> list[tuple[int, int, int]]:
        """The queue, generation and offset of every partition of the topics that it has used."""
        self._groups.require_share(group)
        parts, rows, turns = self._parts, [], Turns(1024)
        if name is None:
            spared = parts.dead_letter_topic_of(group)
            topics = [t async for t in self._groups.offsets.topics_of(group) if t.name != spared]
        else:
            topics = [parts.topics.require(name)]
        for topic in sorted(topics, key=lambda topic: topic.name):
            queues = [queue for extent in topic.extents for queue in extent.queues]
            origins = [self._origin(group, queue) for queue in queues]
            if any(origins):
                rows += [(q, *(each or (0, 0))) for q, each in zip(queues, origins, strict=True)]
            await turns.step(len(queues))
        return rows

    def _origin(self, group: str, queue: int) -> Origin | None:
        stored = self._groups.offsets.table().get(group, queue)
        if stored is None:
            return None
        incarnation, dot, generation = stored[2].partition(".")
        # The offsets of a deleted group show until that is committed.
        if incarnation + dot != self._incarnation(group):
            return None
        return Origin(int(generation, 16), stored[0])

    def _incarnation(self, group: str) -> str | None:
        found = self._groups.find(group)
        return f"{found.incarnation:x}." if isinstance(found, ShareGroup) else None
