"""A topic: a passing view of its route, which is all that is kept of it."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple
from uuid import UUID

from siltmq._broker.access.names import beside, strip
from siltmq._config import TopicSettings
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.route import Lens, Route
from siltmq._records.filters import Filter
from siltmq._storage.policy import Policy

TRACES_TOPIC = "__silt_traces"
VIEW_SOURCE = "view.source"
VIEW_FILTER = "view.filter"
_MAX_NAME_CHARACTERS = 249
_LEGAL_NAME = re.compile(r"[a-zA-Z0-9._-]+")


class Extent(NamedTuple):
    """Partitions that were added together: consecutive queue ids, dealt over the shards in turn."""

    first_queue: int
    size: int
    shards: list[int]

    @property
    def queues(self) -> range:
        return range(self.first_queue, self.first_queue + self.size)


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class TopicProfile:
    """What all topics that are set up alike share."""

    overrides: Mapping[str, str]
    settings: TopicSettings
    policy: Policy
    is_dedicated: bool
    filter: Filter | None = None


@dataclass(frozen=True, slots=True)
class Topic:
    route: Route

    @property
    def name(self) -> str:
        return self.route.name

    @property
    def id(self) -> UUID:
        return UUID(bytes=self.route.id)

    @property
    def extents(self) -> tuple[Extent, ...]:
        return tuple(map(Extent._make, self.route.extents()))

    @property
    def profile(self) -> TopicProfile:
        profile: TopicProfile = self.route.profile
        return profile

    @property
    def overrides(self) -> Mapping[str, str]:
        return self.profile.overrides

    @property
    def settings(self) -> TopicSettings:
        return self.profile.settings

    @property
    def partition_count(self) -> int:
        return len(self.route)

    @property
    def is_view(self) -> bool:
        return self.route.lens is not None

    @property
    def source(self) -> "Topic":
        """The topic that holds the messages, which is this one unless it is a view."""
        lens = self.route.lens
        return Topic(lens.source) if lens and len(lens.source) else self

    @property
    def filter(self) -> Filter | None:
        """None if every message of the source is shown."""
        return self.profile.filter

    def source_place(self, partition: int) -> tuple[int, int]:
        """The shard and the queue that hold the partition's messages."""
        place = (lens.source if (lens := self.route.lens) else self.route).place(partition)
        if place is None:
            raise RefusedError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
        return place

    def refuse_if_view(self, code: ErrorCode) -> None:
        if self.is_view:
            name, source = strip(self.name), strip(self.source.name)
            message = f"{name} is a read-only view; do that to its source {source}"
            raise RefusedError(code, message)

    def queue_id(self, partition: int) -> int | None:
        """What groups' offsets are kept under. A view has ids of its own."""
        place = self.route.place(partition)
        return place[1] if place else None

    def shard_id(self, partition: int) -> int:
        place = self.route.place(partition)
        if place is None:
            raise RefusedError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
        return place[0]

    def shard_ids(self) -> list[int]:
        """One for each partition."""
        ids: list[int] = []
        for _, size, shard_ids in self.route.extents():
            ids += islice(cycle(shard_ids), size)
        return ids

    def distinct_shard_ids(self) -> list[int]:
        return sorted(
            {shard_id for _, size, ids in self.route.extents() for shard_id in ids[:size]}
        )

    def partition_of(self, queue_id: int) -> int | None:
        before = 0
        for first_queue, size, _ in self.route.extents():
            if 0 <= queue_id - first_queue < size:
                return before + queue_id - first_queue
            before += size
        return None


Outcome = Topic | RefusedError
Change = Callable[[Mapping[str, str]], Mapping[str, str]]
Assignments = Sequence[tuple[int, ...]]
"""The nodes that a client has chosen for each new partition, or none."""


class Draft(NamedTuple):
    """A topic to create. None stands for the broker's default."""

    name: str
    partitions: int | None = None
    replication_factor: int | None = None
    overrides: Mapping[str, str] = {}
    assignments: Assignments = ()


class Growth(NamedTuple):
    """A topic that is to have `total` partitions."""

    name: str
    topic_id: bytes
    profile: TopicProfile
    extents: tuple[Extent, ...]
    """Those that the topic has already."""
    total: int
    factor: int = 1
    assignments: Assignments = ()
    views: tuple[Topic, ...] = ()
    """They grow with it."""
    source: Topic | None = None
    """Of a new view."""

    @property
    def present(self) -> int:
        return sum(extent.size for extent in self.extents) if self.extents else 0

    def topic_with(self, queues: range, shards: list[int]) -> Topic:
        route = new_route(self.profile, (*self.extents, Extent(queues.start, len(queues), shards)))
        return Topic(route.copy_as(self.name, self.topic_id, route.first_queue))

    def view_with(self, queues: range) -> Topic:
        """A view's extents are those of its source, under other queue ids."""
        assert self.source
        route, first_queue = new_route(self.profile, ()), queues.start
        for _, size, shards in self.source.extents:
            route.extend(first_queue, size, shards)
            first_queue += size
        return Topic(route.copy_as(self.name, self.topic_id, route.first_queue))

    def routes_with(self, queues: range, shards: list[int]) -> list[Route]:
        """The topic's and its views', which take the queue ids just below `queues`."""
        routes = [self.topic_with(queues, shards).route]
        for view in self.views:
            queues = range(queues.start - len(queues), queues.start)
            growth = Growth(view.name, view.route.id, view.profile, view.extents, self.total)
            routes.append(growth.topic_with(queues, shards).route)
        return routes


def new_route(profile: TopicProfile, extents: Iterable[Extent]) -> Route:
    """It has no name yet; `copy_as` gives one."""
    route, settings = Route(), profile.settings
    route.profile = profile
    route.max_batch_bytes = settings.max_message_bytes
    route.stamps_append_time = settings.message_timestamp_type == "LogAppendTime"
    route.min_in_sync = settings.min_insync_replicas
    if settings.view_source:
        # It shows no partition until the catalog has linked it to its source.
        route.is_closed, route.lens = True, Lens(Route(), None)
    for extent in extents:
        route.extend(*extent)
    return route


def source_name(route: Route) -> str | None:
    """Of a view. Its setting spells the name as its tenant's clients do."""
    source = route.profile.settings.view_source
    return beside(route.name, source) if source else None


def check_name(qualified: str) -> None:
    """Kafka's rule for the client's part, which also makes it safe in a directory's name."""
    name = strip(qualified)
    if len(name) > _MAX_NAME_CHARACTERS or name in (".", "..") or not _LEGAL_NAME.fullmatch(name):
        raise RefusedError(
            ErrorCode.INVALID_TOPIC_EXCEPTION,
            f"a topic's name has 1 to {_MAX_NAME_CHARACTERS} ASCII letters, digits, dots,"
            " underscores and dashes, and is not '.' or '..'",
        )


def only(outcomes: list[Outcome]) -> Topic:
    (outcome,) = outcomes
    if isinstance(outcome, RefusedError):
        raise outcome
    return outcome


def existing_topic(name: str) -> RefusedError:
    return RefusedError(ErrorCode.TOPIC_ALREADY_EXISTS, f"topic {strip(name)} already exists")


def unknown_topic() -> RefusedError:
    return RefusedError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "the topic does not exist")
