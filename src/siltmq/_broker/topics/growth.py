"""Gives topics partitions, their first or further ones: queue ids, shards, and then one commit."""

from collections import Counter
from collections.abc import Sequence

from siltmq._broker.access.names import tenant_of
from siltmq._broker.catalog.records import NEXT_QUEUE, counter_record
from siltmq._broker.catalog.state import Catalog
from siltmq._broker.journal import JournalWriter
from siltmq._broker.limits.ceilings import TenantTally
from siltmq._broker.placement.interfaces import Dedicating, Placing
from siltmq._broker.topics.topic import TRACES_TOPIC, Growth, Outcome, Topic
from siltmq._config import Settings
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.route import Route
from siltmq._loop.bounded import run_bounded
from siltmq._storage.policy import FIRST_BUCKET_QUEUE

# librdkafka rejects a Metadata reply with more, and so every topic in it.
MAX_TOPIC_PARTITIONS = 100_000
MAX_DEDICATED_PARTITIONS = 10_000
_DEDICATED_TOPICS_AT_ONCE = 8


def _added(growth: Growth) -> int:
    """Partitions, with those of its views."""
    return (growth.total - growth.present) * (1 + len(growth.views))


class Grower:
    def __init__(
        self,
        settings: Settings,
        catalog: Catalog,
        journal: JournalWriter,
        placement: Placing,
        dedicated: Dedicating,
    ) -> None:
        self._settings = settings
        self._catalog = catalog
        self._journal = journal
        self._placement = placement
        self._dedicated = dedicated
        self._next_queue = catalog.counters[NEXT_QUEUE]
        self._partitions_under_way = 0
        self._tenants_under_way = TenantTally()
        self._dedicated_under_way = 0
        self._turn = 0

    async def grow(self, growths: Sequence[Growth], validate_only: bool) -> list[Outcome]:
        """The caller keeps other changes away from these topics meanwhile."""
        outcomes: dict[int, Outcome] = {}
        shared: dict[int, range] = {}
        dedicated: dict[int, range] = {}
        for index, growth in enumerate(growths):
            try:
                queues = self._next_queues(growth)
            except RefusedError as refusal:
                outcomes[index] = refusal.with_traceback(None)
                continue
            if validate_only:
                outcomes[index] = growth.topic_with(queues, [0])
                continue
            self._next_queue = queues.stop
            self._note_under_way(growth, 1)
            if growth.profile.is_dedicated:
                dedicated[index] = queues
                self._dedicated_under_way += len(queues)
            else:
                shared[index] = queues

        async def dedicate(index: int) -> None:
            try:
                outcomes[index] = await self._dedicated.add(growths[index], dedicated[index])
            except RefusedError as refusal:
                outcomes[index] = refusal
            finally:
                self._note_under_way(growths[index], -1)
                self._dedicated_under_way -= len(dedicated[index])

        try:
            grown = await self._share([(growths[index], ids) for index, ids in shared.items()])
            outcomes.update(zip(shared, grown, strict=True))
        finally:
            for index in shared:
                self._note_under_way(growths[index], -1)
            await run_bounded(dedicate, dedicated, _DEDICATED_TOPICS_AT_ONCE)
        return [outcomes[index] for index in range(len(growths))]

    def _note_under_way(self, growth: Growth, sign: int) -> None:
        self._partitions_under_way += sign * _added(growth)
        self._tenants_under_way.note(growth.name, sign * _added(growth))

    def _check_tenants_limit(self, growth: Growth) -> None:
        """The topic of traces serves all tenants."""
        catalog, tenant = self._catalog, tenant_of(growth.name)
        if catalog.ceilings.limit(tenant, "queues") is not None and growth.name != TRACES_TOPIC:
            coming = _added(growth) + self._tenants_under_way[tenant]
            catalog.ceilings.check(tenant, "queues", catalog.queue_count_of(tenant) + coming)

    def _next_queues(self, growth: Growth) -> range:
        present, total = growth.present, growth.total
        if not present < total <= MAX_TOPIC_PARTITIONS:
            raise RefusedError(
                ErrorCode.INVALID_PARTITIONS,
                f"the number of partitions must be above {present}"
                f" and at most {MAX_TOPIC_PARTITIONS}, not {total}",
            )
        self._check_tenants_limit(growth)
        dedicated = self._catalog.dedicated_partition_count + self._dedicated_under_way
        if growth.profile.is_dedicated and dedicated + total - present > MAX_DEDICATED_PARTITIONS:
            raise RefusedError(
                ErrorCode.POLICY_VIOLATION,
                f"a broker has at most {MAX_DEDICATED_PARTITIONS} dedicated partitions;"
                " storage.layout=shared has no such limit",
            )
        coming = _added(growth) + self._partitions_under_way
        if self._catalog.partition_count + coming > self._settings.max_partitions:
            raise RefusedError(
                ErrorCode.POLICY_VIOLATION,
                f"this would pass max.partitions, which is {self._settings.max_partitions}",
            )
        end = self._next_queue + _added(growth)
        queues = range(end - (total - present), end)
        if queues.stop > FIRST_BUCKET_QUEUE:
            raise RefusedError(ErrorCode.POLICY_VIOLATION, "every queue id has been used")
        return queues

    async def _share(self, growths: list[tuple[Growth, range]]) -> list[Outcome]:
        choices: dict[object, list[int] | RefusedError] = {}
        outcomes: list[Outcome] = []
        views: list[Route] = []
        kinds = [
            (g.profile.settings.flush_mode, g.factor, tuple(g.assignments)) for g, _ in growths
        ]
        counts: Counter[object] = Counter()
        for kind, (growth, queues) in zip(kinds, growths, strict=True):
            counts[kind] += 0 if growth.source else len(queues)
        for kind, (growth, queues) in zip(kinds, growths, strict=True):
            if growth.source:
                outcomes.append(growth.view_with(queues))
                continue
            if kind not in choices:
                try:
                    choices[kind] = await self._placement.shards_for(growth, counts[kind])
                except RefusedError as refusal:
                    choices[kind] = refusal
            shards = choices[kind]
            if isinstance(shards, RefusedError):
                outcomes.append(shards)
                continue
            if growth.assignments:
                shards = shards[: len(queues)]
            else:
                # Each topic goes on where the last one stopped, so that small ones spread too.
                first, self._turn = self._turn % len(shards), self._turn + len(queues)
                shards = self._catalog.predecessors.deal(growth, shards[first:] + shards[:first])
            route, *grown_views = growth.routes_with(queues, shards)
            outcomes.append(Topic(route))
            views += grown_views
        return await self._commit(outcomes, views)

    async def _commit(self, outcomes: list[Outcome], views: list[Route]) -> list[Outcome]:
        routes = [outcome.route for outcome in outcomes if isinstance(outcome, Topic)] + views
        if not routes:
            return outcomes
        records = [counter_record(NEXT_QUEUE, self._next_queue)]
        try:
            await self._journal.append([*records, *map(self._catalog.topic_record, routes)])
        except RefusedError as refusal:
            return [refusal if isinstance(each, Topic) else each for each in outcomes]
        return [
            self._catalog.topics[each.name] if isinstance(each, Topic) else each
            for each in outcomes
        ]
