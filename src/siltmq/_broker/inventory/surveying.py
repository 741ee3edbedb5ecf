"""Each node's part of the figures of topics and partitions: that of the shards which it leads."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from siltmq._broker.access.names import prefix_of
from siltmq._broker.inventory.asking import Sight, ask_nodes, led_shards
from siltmq._broker.inventory.rate_window import RateWindow
from siltmq._broker.inventory.shared_scans import Scanned, SharedScans
from siltmq._broker.parts import Parts
from siltmq._broker.topics.scoped import tenant_pages
from siltmq._cluster.local_shards import LocalShards
from siltmq._kernels.activity import Activity, Survey
from siltmq._kernels.route import Route
from siltmq._kernels.route_table import RouteTable
from siltmq._loop.turns import Turns

PAGE_WORK = 256
"""What it takes to look at a page of the catalog's names, in the units of `Scanned`."""
_STEP_PARTITIONS = 1024
_ROUTES_PER_TURN = 256


class Figures(NamedTuple):
    """Of one partition, or the sums of several."""

    partitions: int = 0
    start_offset: int = 0
    end_offset: int = 0
    size_bytes: int = 0
    messages_per_s: float = 0.0
    bytes_per_s: float = 0.0

    @classmethod
    def over(cls, span_s: float, row: Sequence[int]) -> Self:
        return cls(row[0], row[1], row[2], row[3], row[4] / span_s, row[5] / span_s)

    @property
    def messages(self) -> int:
        return self.end_offset - self.start_offset

    def plus(self, other: "Figures") -> "Figures":
        return Figures._make(a + b for a, b in zip(self, other, strict=True))

    def rank(self, by_traffic: bool) -> tuple[float, int]:
        return self.messages_per_s if by_traffic else self.size_bytes, self.size_bytes


class Told(NamedTuple):
    """One node's survey, as the kernel has it."""

    span_s: float
    rows: Sequence[tuple[int, Sequence[Any]]]
    total: Sequence[int]
    visited: int
    cutoff: Sequence[int] | None
    peaks: Sequence[Sequence[int]]


class Surveyor:
    def __init__(self, parts: Parts, shards: LocalShards, window: RateWindow) -> None:
        self._parts = parts
        self._routes = parts.catalog.routes
        self._shards = shards
        self._window = window
        self._scans = SharedScans[Told]()
        parts.leaders.serve("rank topics", self._rank_topics)
        parts.leaders.serve("sum topics", self._sum_topics)
        parts.leaders.serve("survey partitions", self._survey_partitions)

    async def rank_topics(self, sight: Sight, by_traffic: bool, keep: int) -> list[Told]:
        nodes = len(self._parts.nodes.alive())
        return await self._ask("rank topics", sight, by_traffic, keep, nodes)

    async def sum_topics(self, routes: Sequence[Route]) -> tuple[dict[int, Figures], bool]:
        """By their first queues, and whether no partition is missing from the sums."""
        sums, turns = {route.first_queue: Figures() for route in routes}, Turns()
        for told in await self._ask("sum topics", list(sums)) if routes else ():
            for first_queue, row in told.rows:
                if row[0] and first_queue in sums:
                    sums[first_queue] = sums[first_queue].plus(Figures.over(told.span_s, row))
                await turns.step()
        return sums, all(r.lens or sums[r.first_queue].partitions >= len(r) for r in routes)

    async def survey_partitions(
        self, route: Route, by_traffic: bool, keep: int, listed: range = range(0)
    ) -> list[Told]:
        """Each node's rows are its `keep` first in rank, and those of `listed` that it leads."""
        arguments = route.first_queue, by_traffic, keep, listed.start, listed.stop
        return await self._ask("survey partitions", *arguments)

    async def _ask(self, name: str, *arguments: object) -> list[Told]:
        return list(map(Told._make, (await ask_nodes(self._parts, name, *arguments)).values()))

    async def _rank_topics(
        self, carried: Sequence[Any], by_traffic: bool, keep: int, nodes: int
    ) -> Told:
        sight = Sight.carried(carried)

        async def scan() -> Scanned[Told]:
            survey = survey_of(self._shards, keep, by_traffic=by_traffic, nodes=nodes)
            return await self._walk(survey, shown_pages(self._routes, sight))

        def has_no_deleted(told: Told) -> bool:
            return all(self._routes.locate(first_queue) for first_queue, _ in told.rows)

        key = "rank", sight, by_traffic, keep, nodes
        return await self._share(key, scan, has_no_deleted)

    async def _sum_topics(self, first_queues: Sequence[int]) -> Told:
        pages = []
        for at in range(0, len(first_queues), _ROUTES_PER_TURN):
            pages.append(routes_at(self._routes, first_queues[at : at + _ROUTES_PER_TURN]))
            await asyncio.sleep(0)

        async def scan() -> Scanned[Told]:
            return await self._walk(survey_of(self._shards, len(first_queues)), pages)

        partitions = sum(len(route) for page in pages for route in page)
        return await self._share(("sum", frozenset(first_queues), partitions), scan)

    async def _survey_partitions(
        self, first_queue: int, by_traffic: bool, keep: int, first: int, end: int
    ) -> Told:
        routes = routes_at(self._routes, [first_queue])

        async def scan() -> Scanned[Told]:
            survey = survey_of(self._shards, keep, by_traffic=by_traffic, by_partition=True)
            return await self._walk(survey, [routes])

        key = "partitions", first_queue, sum(map(len, routes)), by_traffic, keep
        told = await self._share(key, scan)
        if not routes:
            return told
        listed = survey_of(self._shards, 0).partitions(routes[0], range(first, end))
        # The summary may be older than these, and so its rates may be over another span.
        scale = told.span_s / self._window.span_s
        rows = [(n, (*row[:4], row[4] * scale, row[5] * scale)) for n, row in listed]
        return told._replace(rows=[*told.rows, *rows])

    async def _share(
        self,
        key: tuple[object, ...],
        scan: Callable[[], Awaitable[Scanned[Told]]],
        still_holds: Callable[[Told], bool] = lambda _: True,
    ) -> Told:
        # After a failover, two nodes would otherwise count a shard, or none.
        led = tuple(shard.id for shard in led_shards(self._shards))
        return await self._scans.result((*key, led), scan, still_holds)

    async def _walk(self, survey: Survey, pages: Iterable[list[Route]]) -> Scanned[Told]:
        work, span_s = await walk_surveys([survey], pages), self._window.span_s
        told = Told(
            span_s, survey.kept(), survey.total, survey.visited, survey.cutoff, survey.peaks
        )
        return Scanned(told, work)


def survey_of(
    shards: LocalShards,
    keep: int,
    *,
    by_traffic: bool = False,
    by_partition: bool = False,
    nodes: int = 1,
) -> Survey:
    """Of the shards that this node leads."""
    activities: list[Activity | None] = [None] * len(shards.by_id)
    for shard in led_shards(shards):
        activities[shard.id] = shard.state.activity
    return Survey(
        activities, keep=keep, by_traffic=by_traffic, by_partition=by_partition, nodes=nodes
    )


async def walk_surveys(surveys: Sequence[Survey], pages: Iterable[list[Route]]) -> int:
    """Returns the work that it took."""
    work = 0
    for page in pages:
        work += PAGE_WORK
        for survey in surveys:
            survey.feed(page)
            has_more = True
            while has_more:
                has_more = survey.step(_STEP_PARTITIONS)
                await asyncio.sleep(0)
    return work + sum(survey.visited for survey in surveys)


def routes_at(routes: RouteTable, first_queues: Iterable[int]) -> list[Route]:
    """Without those that have been deleted."""
    return [found[0] for found in map(routes.locate, first_queues) if found]


def shown_pages(routes: RouteTable, sight: Sight, first_name: str = "") -> Iterator[list[Route]]:
    """In name order. A page may be empty, so that its reader can give others a turn."""
    cut, search, reach = len(prefix_of(sight.tenant)), sight.search, sight.reach
    for page in tenant_pages(routes, sight.tenant, first_name):
        found = [route for route in page if search in route.name[cut:].lower()] if search else page
        yield found if reach.is_everything else [r for r in found if reach.covers(r.name[cut:])]
