"""Lists topics and their partitions, with the figures that their leaders give."""

import asyncio
from collections.abc import Sequence
from typing import get_args

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.access.names import strip
from siltmq._broker.inventory.asking import Sight
from siltmq._broker.inventory.paging import (
    DEFAULT_LIMIT,
    MAX_RANKS,
    Slice,
    check_limit,
    check_order,
)
from siltmq._broker.inventory.shared_scans import Scanned, SharedScans
from siltmq._broker.inventory.surveying import (
    PAGE_WORK,
    Figures,
    Surveyor,
    Told,
    routes_at,
    shown_pages,
)
from siltmq._broker.inventory.values import (
    PartitionList,
    PartitionOrder,
    PartitionRow,
    PartitionSummary,
    TopicList,
    TopicOrder,
    TopicRow,
)
from siltmq._broker.limits.seats import Seats
from siltmq._broker.parts import Parts
from siltmq._broker.topics.topic import Topic, source_name
from siltmq._kernels.route import Route
from siltmq._loop.turns import Turns

_RANKINGS_AT_ONCE = 2
_ROWS_PER_TURN = 128
_DIGITS = 3


class TopicListing:
    """All calls raise RefusedError."""

    def __init__(self, parts: Parts, surveyor: Surveyor) -> None:
        self._parts = parts
        self._routes = parts.catalog.routes
        self._surveyor = surveyor
        self._seats = Seats(_RANKINGS_AT_ONCE)
        self._searches = SharedScans[list[Route]]()

    async def topics(
        self,
        caller: Caller,
        *,
        search: str | None = "",
        order: TopicOrder = "name",
        after: str | None = None,
        limit: int = DEFAULT_LIMIT,
    ) -> TopicList:
        """Those that the caller may describe. Of equally busy ones, the larger comes first."""
        check_order(order, get_args(TopicOrder))
        sight = Sight.of(caller, Resource.TOPIC, search)
        routes: Sequence[Route]
        if order == "name":
            check_limit(limit)
            found = await self._by_name(sight, caller.prefix + after + "\0" if after else "", limit)
            routes, following = found[:limit], None
            if len(found) > limit:
                following = strip(routes[-1].name)
            sums, is_complete = await self._surveyor.sum_topics(routes)
        else:
            wanted = Slice.of(after, limit, MAX_RANKS)
            async with self._seats.taken_for(caller.qualify("")):
                found, sums, is_complete = await self._rank(
                    sight, order == "busiest", wanted.end + 1
                )
            routes, following = wanted.cut(found)
        rows, turns = [], Turns(_ROWS_PER_TURN)
        for route in routes:
            rows.append(_topic_row(caller, route, sums[route.first_queue]))
            await turns.step()
        return TopicList(topics=rows, next=following, is_complete=is_complete)

    async def partitions(
        self,
        caller: Caller,
        topic: str,
        *,
        order: PartitionOrder = "index",
        after: str | None = None,
        limit: int = DEFAULT_LIMIT,
    ) -> PartitionList:
        """A view has those of its source."""
        caller.require(Operation.DESCRIBE, Resource.TOPIC, topic)
        check_order(order, get_args(PartitionOrder))
        source = self._parts.topics.require(caller.qualify(topic)).source
        route, every, by_traffic = source.route, range(source.partition_count), order == "busiest"
        if order == "index":
            wanted = Slice.of(after, limit)
            listed = every[wanted.first : wanted.end]
            answers = await self._surveyor.survey_partitions(route, by_traffic, 0, listed)
        else:
            wanted = Slice.of(after, limit, MAX_RANKS)
            answers = await self._surveyor.survey_partitions(route, by_traffic, wanted.end + 1)
        figures, rows, turns = dict[int, Figures](), [], Turns(_ROWS_PER_TURN)
        for told in answers:
            for index, row in told.rows:
                figures[index] = Figures.over(told.span_s, row)
                await turns.step()
        indexes, following = wanted.cut(
            every
            if order == "index"
            else sorted(sorted(figures), key=lambda n: figures[n].rank(by_traffic), reverse=True)
        )
        for index in indexes:
            rows.append(self._partition_row(source, index, figures.get(index)))
            await turns.step(2)
        return PartitionList(
            partitions=rows,
            next=following,
            summary=_summary(len(every), answers),
            is_complete=sum(told.total[0] for told in answers) >= len(every),
        )

    async def grow(self, caller: Caller, topic: str, count: int) -> None:
        """To `count` partitions in all."""
        caller.require(Operation.ALTER, Resource.TOPIC, topic)
        with caller.act("grow topic", topic, partitions=count):
            await self._parts.topics.grow(caller.qualify(topic), count)

    async def _by_name(self, sight: Sight, first_name: str, limit: int) -> list[Route]:
        """One more than the limit tells that there is another page."""

        async def scan() -> Scanned[list[Route]]:
            found, work = list[Route](), 0
            for page in shown_pages(self._routes, sight, first_name):
                found += page[: limit + 1 - len(found)]
                work += PAGE_WORK
                await asyncio.sleep(0)
                if len(found) > limit:
                    break
            return Scanned(found, work)

        def is_unchanged(found: list[Route]) -> bool:
            return found == routes_at(self._routes, (route.first_queue for route in found))

        key = sight, first_name, limit, len(self._routes)
        return await self._searches.result(key, scan, is_unchanged)

    async def _rank(
        self, sight: Sight, by_traffic: bool, count: int
    ) -> tuple[list[Route], dict[int, Figures], bool]:
        """The first so many or more, their sums, and whether all partitions were seen.

        Each node names candidates, as if every other had as much of a topic as itself. So none
        that was left out can beat a node's last candidate; if that is not enough, they name more.
        """
        for keep in (count, MAX_RANKS + 1):
            answers = await self._surveyor.rank_topics(sight, by_traffic, keep)
            routes, turns = list[Route](), Turns(4 * _ROWS_PER_TURN)
            for first_queue in {number for told in answers for number, _ in told.rows}:
                routes += routes_at(self._routes, [first_queue])
                await turns.step()
            sums, is_complete = await self._surveyor.sum_topics(routes)
            ranks = {queue: figures.rank(by_traffic) for queue, figures in sums.items()}
            await asyncio.sleep(0)
            routes.sort(key=lambda route: route.name)
            routes.sort(key=lambda route: ranks[route.first_queue], reverse=True)
            last = ranks[routes[:count][-1].first_queue] if routes else (0, 0)
            if len(answers) == 1 or not any(_may_hide(t, last, by_traffic) for t in answers):
                break
        seen = sum(told.total[0] for told in answers)
        is_complete &= bool(answers) and seen >= min(told.visited for told in answers)
        return routes, sums, is_complete

    def _partition_row(self, topic: Topic, index: int, figures: Figures | None) -> PartitionRow:
        replicas = self._parts.nodes.replicas_of(topic.shard_id(index))
        return PartitionRow(
            partition=index,
            leader=replicas.leader if replicas.leader >= 0 else None,
            replicas=list(replicas.assigned),
            in_sync=list(replicas.in_sync),
            start_offset=figures.start_offset if figures else None,
            end_offset=figures.end_offset if figures else None,
            size_bytes=figures.size_bytes if figures else None,
            messages_per_s=round(figures.messages_per_s, _DIGITS) if figures else None,
            bytes_per_s=round(figures.bytes_per_s, _DIGITS) if figures else None,
        )


def _may_hide(told: Told, rank: tuple[float, int], by_traffic: bool) -> bool:
    """A topic that the node has left out could rank higher."""
    if told.cutoff is None:
        return False
    major, minor = told.cutoff
    return (major / told.span_s if by_traffic else major, minor) > rank


def _topic_row(caller: Caller, route: Route, figures: Figures) -> TopicRow:
    if source := source_name(route):
        source = strip(source) if caller.sees(Resource.TOPIC, source) else ""
    return TopicRow(
        name=strip(route.name),
        partitions=len(route),
        messages=figures.messages,
        size_bytes=figures.size_bytes,
        messages_per_s=round(figures.messages_per_s, _DIGITS),
        bytes_per_s=round(figures.bytes_per_s, _DIGITS),
        view_of=source,
    )


def _summary(partitions: int, answers: Sequence[Told]) -> PartitionSummary:
    total = Figures()
    for told in answers:
        total = total.plus(Figures.over(told.span_s, told.total))
    rate, busiest = max(
        ((told.peaks[0][0] / told.span_s, told.peaks[0][1]) for told in answers), default=(0, 0)
    )
    size, largest = max((tuple(told.peaks[1]) for told in answers), default=(0, 0))

    def skew(greatest: float, whole: float) -> float | None:
        return round(greatest * total.partitions / whole, _DIGITS) if whole else None

    return PartitionSummary(
        partitions=partitions,
        messages=total.messages,
        size_bytes=total.size_bytes,
        messages_per_s=round(total.messages_per_s, _DIGITS),
        bytes_per_s=round(total.bytes_per_s, _DIGITS),
        window_s=round(max((told.span_s for told in answers), default=0), _DIGITS),
        rate_skew=skew(rate, total.messages_per_s),
        busiest_partition=busiest if rate else None,
        size_skew=skew(size, total.size_bytes),
        largest_partition=largest if size else None,
    )
