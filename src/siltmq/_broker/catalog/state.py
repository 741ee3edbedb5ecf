"""The catalog's state: topics, shards and id counters, as its journal's records define them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from siltmq._broker.access.names import DEFAULT_TENANT, tenant_of
from siltmq._broker.access.state import AccessState
from siltmq._broker.catalog.partition_tally import PartitionTally
from siltmq._broker.catalog.records import (
    NEXT_PRODUCER,
    NEXT_QUEUE,
    Deleted,
    counter_record,
    doomed_record,
    group_record,
    shard_record,
)
from siltmq._broker.catalog.topic_changes import TopicChanges
from siltmq._broker.catalog.topic_records import TopicCodec
from siltmq._broker.journal import Record, in_batches
from siltmq._broker.limits.ceilings import Ceilings, TenantTally
from siltmq._broker.placement.predecessors import Predecessors
from siltmq._broker.record_format import require_known
from siltmq._broker.topics.topic import TRACES_TOPIC, Extent, Topic, source_name
from siltmq._cluster.local_shards import ShardEntry
from siltmq._config import Settings, TopicSettings
from siltmq._config.group import GROUP_SETTINGS
from siltmq._errors import MISFITS, unreadable
from siltmq._kernels.policies import Policies
from siltmq._kernels.route import Lens, Route
from siltmq._kernels.route_table import RouteTable
from siltmq._records.batch import Batch, build_batch

_PAGE_TOPICS = 1000


def pages(routes: RouteTable, first_name: str = "") -> Iterator[list[Route]]:
    """In name order. Between pages the table may change, and no name ever comes twice."""
    while page := routes.starting_at(first_name, _PAGE_TOPICS):
        yield page
        first_name = page[-1].name + "\0"


class TopicsByName(Mapping[str, Topic]):
    def __init__(self, routes: RouteTable) -> None:
        self._routes = routes

    def __getitem__(self, name: str) -> Topic:
        route = self._routes.get(name)
        if route is None:
            raise KeyError(name)
        return Topic(route)

    def __iter__(self) -> Iterator[str]:
        return (route.name for page in pages(self._routes) for route in page)

    def __len__(self) -> int:
        return len(self._routes)


class Catalog:
    def __init__(self, settings: Settings, policies: Policies) -> None:
        self.routes = RouteTable()
        self.topics = TopicsByName(self.routes)
        self.changes = TopicChanges()
        self.consumed_topics: set[str] = set()
        """The names of those whose retention depends on what groups have read."""
        self.traced_topics: set[str] = set()
        self.views: dict[str, set[str]] = {}
        """The names of each source's views."""
        self.deleted: dict[int, Deleted] = {}
        """By their first queue."""
        self.predecessors = Predecessors()
        self.shards: dict[int, ShardEntry] = {}
        self.shared_shards: dict[ShardEntry, set[int]] = {}
        self.directory_names: set[str] = set()
        """Of the dedicated shards, in lower case."""
        self.dedicated_partition_count = 0
        self.is_in_backup = False
        """No shard is removed meanwhile. Only the catalog's leader knows it."""
        self.tally = PartitionTally()
        self.group_overrides: dict[str, dict[str, str]] = {}
        self.access = AccessState()
        self.ceilings = Ceilings(self.access)
        self._tenants_queues = TenantTally()
        """Of all but the default one, which so costs nothing."""
        self.counters = {NEXT_QUEUE: 1, NEXT_PRODUCER: 0}
        self.codec = TopicCodec(settings)
        self._policies = policies
        self._loaded = False

    @property
    def partition_count(self) -> int:
        return self.routes.partition_count

    def queue_count_of(self, tenant: str) -> int:
        if tenant == DEFAULT_TENANT:
            return self.partition_count - self._tenants_queues.total()
        return self._tenants_queues[tenant]

    def locate(self, queue_id: int) -> tuple[Topic, int] | None:
        found = self.routes.locate(queue_id)
        return found and (Topic(found[0]), found[1])

    def dedicated_shards_of(self, extents: Iterable[Extent]) -> list[int]:
        """Those that these still have. The id of one that has gone may be reused."""
        return [
            shard_id
            for extent in extents
            for queue, shard_id in zip(extent.queues, extent.shards, strict=False)
            if (entry := self.shards.get(shard_id)) and entry.queue == queue
        ]

    def views_of(self, name: str) -> tuple[Topic, ...]:
        return tuple(self.topics[view] for view in sorted(self.views.get(name, ())))

    def topics_awaiting_groups(self) -> Iterator[Topic]:
        return filter(None, map(self.topics.get, list(self.consumed_topics)))

    def settings_for(self, overrides: Mapping[str, str]) -> TopicSettings:
        return self.codec.profile(overrides).settings

    def topic_record(self, route: Route) -> Record:
        return b"topic/" + route.name.encode(), self.codec.encode(route)

    def apply_batch(self, batch: Batch) -> None:
        for record in batch.records():
            key = record.key or b""
            try:
                self._apply(key, record.value)
            except MISFITS as misfit:
                what = f"the catalog's record {key.decode(errors='replace')!r}"
                raise unreadable(what, misfit) from None

    def dump(self) -> Iterator[bytes]:
        yield from in_batches([counter_record(*counter) for counter in self.counters.items()])
        yield from in_batches(shard_record(*shard) for shard in self.shards.copy().items())
        yield from in_batches(
            [doomed_record(extents, name) for name, extents in self.deleted.values()]
        )
        yield from in_batches(group_record(*each) for each in self.group_overrides.copy().items())
        yield from in_batches(self.access.dump())
        for page in pages(self.routes):
            yield build_batch([(b"topics/", self.codec.pack(page))], 0)

    def clear(self) -> None:
        for page in pages(self.routes):
            for route in page:
                self._remove_topic(route.name)
        for table in (self.deleted, self.shards, self.shared_shards):
            table.clear()
        self.group_overrides.clear()
        self.access.clear()
        self._loaded = False

    def finish_loading(self) -> None:
        """Hand over the policies in queue order, the only one in which that is quick."""
        queue = 0
        while ranges := self.routes.ranges_from(queue, _PAGE_TOPICS):
            for first_queue, size, route in ranges:
                self._note_extent(first_queue, size, route)
            queue = first_queue + size
        # Replay over a later snapshot may have freed a name that another shard has taken since.
        self.directory_names = {e.directory.lower() for e in self.shards.values() if e.directory}
        self.changes.note_all()
        self._loaded = True

    def _apply(self, key: bytes, value: bytes | None) -> None:
        kind, _, name = key.decode().partition("/")
        if kind == "topic":
            self._remove_topic(name)
            if value is not None:
                self._add_topic(self.codec.decode(name, value))
            return
        if kind == "topics" and value is not None:
            for route in self.codec.unpack(value):
                self._add_topic(route)
            return
        if kind == "access":
            self.access.apply(name, value)
            return
        fields: Any = None if value is None else json.loads(value)
        match kind:
            case "deleted" if fields is None:
                self.deleted.pop(int(name), None)
            case "deleted":
                topic_name, extents = fields
                self.deleted[int(name)] = Deleted(topic_name, list(map(Extent._make, extents)))
                self.predecessors.note(*self.deleted[int(name)])
            case "shard":
                self._set_shard(int(name), fields and ShardEntry(**fields))
            case "group" if fields is None:
                self.group_overrides.pop(name, None)
            case "group":
                require_known(fields, GROUP_SETTINGS)
                self.group_overrides[name] = fields
            case "next" if name in self.counters:
                self.counters[name] = max(self.counters[name], fields)
            case _:
                raise ValueError("unknown kind")

    def _set_shard(self, shard_id: int, entry: ShardEntry | None) -> None:
        if (old := self.shards.pop(shard_id, None)) and old.directory:
            self.directory_names.discard(old.directory.lower())
        elif old:
            self.shared_shards[old].discard(shard_id)
        if entry is None:
            return
        self.shards[shard_id] = entry
        if entry.directory:
            self.directory_names.add(entry.directory.lower())
        else:
            self.shared_shards.setdefault(entry, set()).add(shard_id)

    def _add_topic(self, route: Route) -> None:
        if route.name == TRACES_TOPIC:
            route.is_closed = True
        self.routes.add(route)
        self.tally.note(route, 1)
        if route.name[0] == "@":
            self._tenants_queues.note(route.name, len(route))
        if route.lens and (source := source_name(route)):
            self.views.setdefault(source, set()).add(route.name)
        if self.views:
            self._link_views(route)
        if self._loaded:
            self.changes.note(route.name)
            for first_queue, size, _ in route.extents():
                self._note_extent(first_queue, size, route)

    def _link_views(self, route: Route) -> None:
        """To or from a route that has come. A snapshot may list a view before its source."""
        if route.lens:
            if (source := self.routes.get(source_name(route) or "")) is not None:
                route.lens = Lens(source, route.profile.filter)
        elif route.name in self.views:
            for view in self.views_of(route.name):
                view.route.lens = Lens(route, view.filter)

    def _note_extent(self, first_queue: int, size: int, route: Route) -> None:
        profile = route.profile
        policy = profile.policy
        if route.name[0] == "@":
            policy = policy._replace(tenant=tenant_of(route.name))
        elif route.name == TRACES_TOPIC:  # all tenants add to it, so it counts for none
            policy = policy._replace(tenant=TRACES_TOPIC)
        self._policies.assign(first_queue, size, route.first_queue, policy)
        if route.lens and (
            place := route.lens.source.place(Topic(route).partition_of(first_queue) or 0)
        ):
            self._policies.alias(first_queue, place[1])
        if profile.settings.retention_consumed != "ignore":
            self.consumed_topics.add(route.name)
        if profile.settings.trace_enable:
            self.traced_topics.add(route.name)
        if profile.is_dedicated:
            self.dedicated_partition_count += size

    def _remove_topic(self, name: str) -> None:
        route = self.routes.pop(name)
        if route is not None:
            self.tally.note(route, -1)
            if name[0] == "@":
                self._tenants_queues.note(name, -len(route))
            if source := source_name(route):
                self.views[source].remove(name)
                if not self.views[source]:
                    del self.views[source]
        if route is not None and self._loaded:
            self.changes.note(name)
            self.consumed_topics.discard(name)
            self.traced_topics.discard(name)
            if route.profile.is_dedicated:
                self.dedicated_partition_count -= len(route)
            for first_queue, _, _ in route.extents():
                self._policies.forget(first_queue)
