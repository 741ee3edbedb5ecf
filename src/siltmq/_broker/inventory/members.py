"""Lists the members of a group of any kind, with their partitions."""

from collections.abc import AsyncIterator, Collection, Sequence
from typing import Any, NamedTuple

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.access.names import beside, strip
from siltmq._broker.groups import ClassicGroup
from siltmq._broker.groups.assigned.partitions import sort_by_topic
from siltmq._broker.groups.classic.consumer_format import assigned_partitions
from siltmq._broker.groups.offsets.bookmarks import missing_group
from siltmq._broker.groups.subscribed import CONSUMER_PROTOCOL_TYPE
from siltmq._broker.inventory.asking import Sight
from siltmq._broker.inventory.groups import serve_confirmed
from siltmq._broker.inventory.paging import DEFAULT_LIMIT, check_limit
from siltmq._broker.inventory.values import Assignment, MemberList, MemberRow
from siltmq._broker.parts import Parts
from siltmq._cluster.local_shards import COORDINATOR_SHARD
from siltmq._loop.steps import finish
from siltmq._loop.turns import Turns

_MAX_TOPICS = 100
_MAX_PARTITIONS = 1000
_PAGE_PARTITIONS = 20_000
_TOPIC_COST_PARTITIONS = 10

_Share = tuple[str, Sequence[int], int]
"""A topic, its first few partitions, and the number of all."""


class _Seat(NamedTuple):
    id: str
    instance_id: str | None
    client_id: str
    host: str
    assignment: bytes = b""
    """As the leader of a classic group has written it."""
    queues: Collection[int] = ()
    topics: Collection[str] = ()


class MemberListing:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        serve_confirmed(parts, "list members", self._list_here)

    async def members(
        self, caller: Caller, group: str, *, after: str | None = None, limit: int = DEFAULT_LIMIT
    ) -> MemberList:
        """In the order of their ids. Raises RefusedError."""
        caller.require(Operation.DESCRIBE, Resource.GROUP, group)
        check_limit(limit)
        arguments = caller.qualify(group), Sight.of(caller, Resource.TOPIC), after, limit
        told, following = await self._parts.leaders.ask(
            COORDINATOR_SHARD, "list members", *arguments
        )
        rows, turns = [], Turns(256)
        for member_id, instance_id, client_id, host, shares in told:
            assignment = [
                Assignment(topic=topic, partitions=list(partitions), partition_count=count)
                for topic, partitions, count in shares
            ]
            names = {"id": member_id, "client_id": client_id, "host": host}
            rows.append(MemberRow(**names, instance_id=instance_id, assignment=assignment))
            await turns.step(1 + len(shares))
        return MemberList(members=rows, next=following)

    async def _list_here(
        self, group_id: str, carried: Sequence[Any], after: str | None, limit: int
    ) -> tuple[list[tuple[object, ...]], str | None]:
        seats = [seat for seat in self._seats(group_id) if not after or seat.id > after]
        seats.sort(key=lambda seat: seat.id)
        sight, rows, listed, turns = Sight.carried(carried), list[Any](), 0, Turns()
        for seat in seats:
            if len(rows) == limit or listed >= _PAGE_PARTITIONS:
                return rows, rows[-1][0]
            shares: list[_Share] = []
            async for topic, partitions, count in self._shares(group_id, seat):
                if len(shares) == _MAX_TOPICS:
                    break
                if sight.shows(topic):
                    shares.append((strip(topic), partitions, count))
                    listed += _TOPIC_COST_PARTITIONS + len(partitions)
                await turns.step()
            rows.append((*seat[:4], sorted(shares)))
            await turns.step()
        return rows, None

    def _seats(self, group_id: str) -> list[_Seat]:
        groups = self._parts.groups
        if groups.count_pulling(group_id):
            return [
                _Seat(each.client_id, None, each.client_id, each.host, topics=each.subscriptions)
                for each in groups.attendance.members(group_id)
            ]
        if (group := groups.find(group_id)) is None:
            raise missing_group(group_id)
        if isinstance(group, ClassicGroup):
            is_known = group.protocol_type == CONSUMER_PROTOCOL_TYPE  # Connect has its own format
            return [
                _Seat(
                    *(each.id, each.identity.instance_id),
                    *(each.profile.client_id, each.profile.client_host),
                    assignment=each.assignment if is_known else b"",
                )
                for each in group.members
            ]
        return [
            _Seat(
                *(each.id, each.profile.instance_id),
                *(each.profile.client_id, each.profile.client_host),
                queues=each.holding.assigned,
            )
            for each in group.members
        ]

    async def _shares(self, group_id: str, seat: _Seat) -> AsyncIterator[_Share]:
        for name in list(seat.topics):
            yield name, [], 0
        for topic, partitions in await finish(sort_by_topic(self._parts.topics, seat.queues)):
            yield topic.name, sorted(partitions)[:_MAX_PARTITIONS], len(partitions)
        for name, indexes in assigned_partitions(seat.assignment):
            yield beside(group_id, name), sorted(indexes[:_MAX_PARTITIONS]), len(indexes)
