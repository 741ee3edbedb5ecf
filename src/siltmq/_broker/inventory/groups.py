"""Lists groups with their lag, and deletes them. The work is done on the coordinator's node."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import lru_cache
from typing import Any, get_args

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.access.names import qualify, strip
from siltmq._broker.groups.offsets.bookmarks import missing_group
from siltmq._broker.groups.offsets.position import STEP_ROWS
from siltmq._broker.groups.offsets.sweeps import bounds_of
from siltmq._broker.inventory.asking import Sight, covers_all_shards
from siltmq._broker.inventory.paging import (
    DEFAULT_LIMIT,
    MAX_RANKS,
    Slice,
    check_limit,
    check_order,
)
from siltmq._broker.inventory.shared_scans import Scanned, SharedScans
from siltmq._broker.inventory.values import GroupList, GroupOrder, GroupRow
from siltmq._broker.leaders import Method, deferring_to_next_coordinator, serve_as_coordinator
from siltmq._broker.limits.seats import Seats
from siltmq._broker.parts import Parts
from siltmq._cluster.local_shards import COORDINATOR_SHARD
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.lag import QueueBounds
from siltmq._kernels.ledger import Ledger
from siltmq._kernels.policies import Policies
from siltmq._loop.turns import Turns

GROUP_WORK = 16
"""What it takes to weigh one group, in the units of `Scanned`."""
SCANS_AT_ONCE = 2
_IDS_PER_TURN = 512
_REMEMBERED_TOPICS = 4096

Counts = Callable[[int], bool] | None
"""Picks topics by their first queues."""
_Ranking = tuple[list[tuple[str, int]], bool]
"""Names with their lag, and whether all shards were seen."""


def serve_confirmed(parts: Parts, name: str, method: Method) -> None:
    """On the coordinator, once a commit has shown that it still is that."""

    async def answer(*arguments: object) -> Any:
        await parts.groups.confirm()
        return await method(*arguments)

    serve_as_coordinator(parts.leaders, name, answer)


async def shown_groups(parts: Parts, sight: Sight) -> AsyncIterator[str]:
    ids = parts.groups.ids()
    for first in range(0, len(ids), _IDS_PER_TURN):
        await asyncio.sleep(0)
        for group_id in filter(sight.shows, ids[first : first + _IDS_PER_TURN]):
            yield group_id


class GroupListing:
    """All calls raise RefusedError."""

    def __init__(
        self, parts: Parts, policies: Policies, ledgers: Callable[[], Awaitable[dict[int, Ledger]]]
    ) -> None:
        self._parts = parts
        self._groups = parts.groups
        self._policies = policies
        self._ledgers = ledgers
        self._scans = SharedScans[_Ranking]()
        self._seats = Seats(SCANS_AT_ONCE)
        serve_confirmed(parts, "list groups", self._list_here)
        parts.leaders.serve("delete group", self._delete_here)

    async def groups(
        self,
        caller: Caller,
        *,
        search: str | None = "",
        order: GroupOrder = "name",
        after: str | None = None,
        limit: int = DEFAULT_LIMIT,
        topic: str | None = None,
    ) -> GroupList:
        """Those that the caller may describe. With a topic: those with an offset in it."""
        check_order(order, get_args(GroupOrder))
        check_limit(limit)
        if topic is not None:
            caller.require(Operation.DESCRIBE, Resource.TOPIC, topic)
            topic = self._parts.topics.require(caller.qualify(topic)).name
        by_lag = order == "lag"
        wanted = Slice.of(after, limit, MAX_RANKS) if by_lag else Slice.of(None, limit)
        sights = Sight.of(caller, Resource.GROUP, search), Sight.of(caller, Resource.TOPIC)
        told, is_complete = await self._parts.leaders.ask(
            *(COORDINATOR_SHARD, "list groups", *sights, topic),
            *(by_lag, None if by_lag else after, wanted.end + 1),
        )
        page, following = wanted.cut(told)
        rows = [
            GroupRow(name=name, type=kind, state=state, members=members, lag=lag)
            for name, kind, state, members, lag in page
        ]
        if following and not by_lag:
            following = rows[-1].name
        return GroupList(groups=rows, next=following, is_complete=is_complete)

    async def delete(self, caller: Caller, group: str) -> None:
        """With its offsets. It must have no members."""
        caller.require(Operation.DELETE, Resource.GROUP, group)
        with caller.act("delete group", group):
            await self._parts.leaders.ask(COORDINATOR_SHARD, "delete group", caller.qualify(group))

    async def _delete_here(self, group_id: str) -> None:
        with deferring_to_next_coordinator():
            await self._groups.confirm()
        is_share = self._groups.is_share(group_id)
        code = (await self._groups.membership.delete([group_id]))[group_id]
        if code == ErrorCode.GROUP_ID_NOT_FOUND:
            raise missing_group(group_id)
        if code == ErrorCode.NON_EMPTY_GROUP:
            raise RefusedError(code, f"group {strip(group_id)!r} has members; stop them first")
        if code:
            raise RefusedError(code, "the group may not have been deleted; try again")
        if is_share:
            await self._parts.work.refresh(group_id)

    async def _list_here(
        self,
        group_sight: Sequence[Any],
        topic_sight: Sequence[Any],
        topic: str | None,
        by_lag: bool,
        after: str | None,
        count: int,
    ) -> tuple[list[tuple[str, str, str, int, int]], bool]:
        sight, topics = Sight.carried(group_sight), Sight.carried(topic_sight)

        async def scan() -> Scanned[_Ranking]:
            async with self._seats.taken_for(qualify(sight.tenant, "")):
                return await self._rank(sight, topics, topic, by_lag, after, count)

        def has_no_deleted(ranking: _Ranking) -> bool:
            return all(
                self._groups.glance_at(qualify(sight.tenant, name)) for name, _ in ranking[0]
            )

        topic_id = topic and self._parts.topics.require(topic).id
        key = sight, topics, topic_id, by_lag, after, count
        ranked, is_complete = await self._scans.result(key, scan, has_no_deleted)
        rows, turns = [], Turns(256)
        for name, lag in ranked:
            if standing := self._groups.glance_at(qualify(sight.tenant, name)):
                rows.append((name, *standing, lag))
            await turns.step()
        return rows, is_complete

    async def _rank(
        self,
        sight: Sight,
        topics: Sight,
        topic: str | None,
        by_lag: bool,
        after: str | None,
        count: int,
    ) -> Scanned[_Ranking]:
        ledgers, node_of = await self._ledgers(), self._parts.leaders.node_of
        bounds = await bounds_of(ledgers.values())
        counts, turns = self._counted(topics, topic), Turns(STEP_ROWS, 16)
        # The tables of other nodes' shards may have had to be fetched.
        here, table = node_of(COORDINATOR_SHARD), self._groups.offsets.table()
        work = len(self._groups) + sum(len(t) for n, t in ledgers.items() if node_of(n) != here)
        best: list[tuple[int, str]] = []
        worst: tuple[int, str] | None = None
        async for group_id in shown_groups(self._parts, sight):
            name, lag = strip(group_id), 0
            if (after and name <= after) or (worst and not by_lag and name > worst[1]):
                continue
            if by_lag or topic:
                lag, offsets = await self._lag(group_id, bounds, counts, turns, topic is None)
                work += GROUP_WORK + table.count(group_id)
                if topic and not offsets:
                    continue
            if (rank := (-lag * by_lag, name)) < (worst or (1, "")):
                best.append(rank)
            if len(best) == 2 * count:
                best = sorted(best)[:count]
                worst = best[-1]
        rows = []
        for negated_lag, name in sorted(best)[:count]:
            group_id, lag = qualify(sight.tenant, name), -negated_lag
            if not by_lag:
                lag, _ = await self._lag(group_id, bounds, counts, turns, topic is None)
                work += GROUP_WORK + table.count(group_id)
            rows.append((name, lag))
            await turns.step(16)
        return Scanned((rows, covers_all_shards(self._parts, ledgers)), work)

    def _counted(self, sight: Sight, topic: str | None) -> Counts:
        if topic is not None:
            return {self._parts.topics.require(topic).route.first_queue}.__contains__
        if sight.reach.is_everything:
            return None

        @lru_cache(_REMEMBERED_TOPICS)
        def is_shown(first_queue: int) -> bool:
            found = self._parts.catalog.routes.locate(first_queue)
            return found is not None and sight.shows(found[0].name)

        return is_shown

    async def _lag(
        self, group_id: str, bounds: QueueBounds, counts: Counts, turns: Turns, is_overall: bool
    ) -> tuple[int, int]:
        """And the number of offsets that it comes from."""
        if is_overall and self._groups.is_share(group_id):
            counts = self._without_dead_letters(group_id, counts)
        table = self._groups.offsets.table()
        # A judge in Python may be asked about every row.
        step_rows = STEP_ROWS if counts is None else STEP_ROWS // 8
        walk, lag, offsets = table.walk(step_rows, group_id), 0, 0
        while not walk.done:
            self._groups.check_available()
            more_lag, more_offsets = bounds.lag(table, self._policies, walk, counts)
            lag, offsets = lag + more_lag, offsets + more_offsets
            await turns.step(min(table.count(group_id), step_rows) * (STEP_ROWS // step_rows))
        return lag, offsets

    def _without_dead_letters(self, group_id: str, counts: Counts) -> Counts:
        """A work queue's offsets there only say which have been resent."""
        route = self._parts.topics.route_of(self._parts.work.dead_letter_topic(group_id))
        if route is None:
            return counts
        return lambda queue: queue != route.first_queue and (counts is None or counts(queue))
