"""Each node's part of the figures of topics and partitions: that of the shards which it leads."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from siltmq.broker.access.names import prefix_of
from siltmq.broker.inventory.asking import Sight, ask_nodes, led_shards
from siltmq.broker.parts import Parts
from siltmq.broker.rate_window import RateWindow
from siltmq.broker.scoped import tenant_pages
from siltmq.cluster.local_shards import LocalShards
from siltmq.kernels.activity import Activity, Survey
from siltmq.kernels.route import Route
from siltmq.kernels.route_table import RouteTable
from siltmq.turns import Turns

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
    rows: Sequence[tuple[int, Sequence[int]]]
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
        self, sight: Sequence[Any], by_traffic: bool, keep: int, nodes: int
    ) -> Told:
        survey = Survey(
            self._activities(), keep=keep, by_traffic=by_traffic, by_partition=False, nodes=nodes
        )
        return await self._walk(survey, shown_pages(self._routes, Sight.carried(sight)))

    async def _sum_topics(self, first_queues: Sequence[int]) -> Told:
        keep = len(first_queues)
        survey = Survey(
            self._activities(), keep=keep, by_traffic=False, by_partition=False, nodes=1
        )
        starts = range(0, keep, _ROUTES_PER_TURN)
        pages = (routes_at(self._routes, first_queues[at : at + _ROUTES_PER_TURN]) for at in starts)
        return await self._walk(survey, pages)

    async def _survey_partitions(
        self, first_queue: int, by_traffic: bool, keep: int, first: int, end: int
    ) -> Told:
        survey = Survey(
            self._activities(), keep=keep, by_traffic=by_traffic, by_partition=True, nodes=1
        )
        routes = routes_at(self._routes, [first_queue])
        told = await self._walk(survey, [routes])
        listed = survey.partitions(routes[0], range(first, end)) if routes else []
        return told._replace(rows=[*told.rows, *listed])

    async def _walk(self, survey: Survey, pages: Iterable[list[Route]]) -> Told:
        for page in pages:
            survey.feed(page)
            has_more = True
            while has_more:
                has_more = survey.step(_STEP_PARTITIONS)
                await asyncio.sleep(0)
        span_s = self._window.span_s
        return Told(
            span_s, survey.kept(), survey.total, survey.visited, survey.cutoff, survey.peaks
        )

    def _activities(self) -> list[Activity | None]:
        activities: list[Activity | None] = [None] * len(self._shards.by_id)
        for shard in led_shards(self._shards):
            activities[shard.id] = shard.state.activity
        return activities


def routes_at(routes: RouteTable, first_queues: Iterable[int]) -> list[Route]:
    """Without those that have been deleted."""
    return [found[0] for found in map(routes.locate, first_queues) if found]


def shown_pages(routes: RouteTable, sight: Sight, first_name: str = "") -> Iterator[list[Route]]:
    """In name order. A page may be empty, so that its reader can give others a turn."""
    cut, search, reach = len(prefix_of(sight.tenant)), sight.search, sight.reach
    for page in tenant_pages(routes, sight.tenant, first_name):
        found = [route for route in page if search in route.name[cut:].lower()] if search else page
        yield found if reach.is_everything else [r for r in found if reach.covers(r.name[cut:])]
