"""Creates, changes and deletes topics, on the node that writes the catalog."""

import asyncio
import logging
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import TypeVar
from uuid import UUID

from siltmq._broker.access.names import DEFAULT_TENANT, beside, strip, tenant_of
from siltmq._broker.catalog.records import deletion_records
from siltmq._broker.catalog.state import Catalog
from siltmq._broker.catalog.topic_records import FLUSH_MODE
from siltmq._broker.journal import JournalWriter
from siltmq._broker.placement.interfaces import Dedicating
from siltmq._broker.placement.nodes import Nodes
from siltmq._broker.topics import views
from siltmq._broker.topics.growth import Grower
from siltmq._broker.topics.purging import Purger
from siltmq._broker.topics.topic import (
    VIEW_SOURCE,
    Assignments,
    Change,
    Draft,
    Growth,
    Outcome,
    Topic,
    TopicProfile,
    check_name,
    existing_topic,
    new_route,
    only,
    source_name,
    unknown_topic,
)
from siltmq._config import Settings, normalize_topic_overrides
from siltmq._errors import ErrorCode, RefusedError
from siltmq._figures import counted
from siltmq._loop.tasks import ShieldedTasks

log = logging.getLogger(__name__)

T = TypeVar("T")
_Named = TypeVar("_Named", Draft, tuple[str, UUID | None])

# The topics of one wave share a commit, and the loop spends a few milliseconds on them.
_WAVE_TOPICS = 250
_LAYOUT = "storage.layout"
_LEAST_SEGMENT_BYTES = 1 << 20


def _named_source(item: object) -> str:
    if isinstance(item, Draft) and (source := (item.overrides.get(VIEW_SOURCE) or "").strip()):
        return beside(item.name, source)
    return ""


def _check_segments(name: str, profile: TopicProfile) -> None:
    """A segment is a file, and no limit of a tenant counts those."""
    is_small = profile.settings.segment_bytes < _LEAST_SEGMENT_BYTES
    if is_small and "segment.bytes" in profile.overrides and tenant_of(name) != DEFAULT_TENANT:
        raise RefusedError(ErrorCode.INVALID_CONFIG, "segment.bytes: it must be at least 1 MiB")


class TopicEditor:
    def __init__(
        self,
        settings: Settings,
        catalog: Catalog,
        journal: JournalWriter,
        nodes: Nodes,
        grower: Grower,
        dedicated: Dedicating,
        purger: Purger,
        rng: random.Random,
    ) -> None:
        self._settings = settings
        self._catalog = catalog
        self._journal = journal
        self._nodes = nodes
        self._grower = grower
        self._dedicated = dedicated
        self._purger = purger
        self._rng = rng
        self._changing: dict[str, asyncio.Event] = {}
        self._errands = ShieldedTasks()

    async def create(
        self, drafts: Sequence[Draft], validate_only: bool, may_exist: bool
    ) -> list[Outcome]:
        create = partial(self._create_wave, validate_only, may_exist)
        verb = None if validate_only else "Created"
        # Views go last, since their sources may be among these.
        is_view = [bool(_named_source(draft)) for draft in drafts]
        others = [draft for draft, is_late in zip(drafts, is_view, strict=True) if not is_late]
        early = iter(await self._in_waves(others, create, verb))
        late = iter(await self._in_waves(list(compress(drafts, is_view)), create, verb))
        return [next(late if is_late else early) for is_late in is_view]

    async def grow(
        self, name: str, count: int, assignments: Assignments, validate_only: bool
    ) -> None:
        async def grow() -> None:
            topic = self._require(name)
            topic.refuse_if_view(ErrorCode.INVALID_PARTITIONS)
            factor = self._nodes.factor_of(topic.shard_id(0))
            self._check_assignments(assignments, factor)
            parts = topic.route.id, topic.profile, topic.extents
            growth = Growth(name, *parts, count, factor, assignments, self._catalog.views_of(name))
            only(await self._grower.grow([growth], validate_only))

        await self._change([name], grow)

    async def configure(self, name: str, change: Change, validate_only: bool) -> None:
        async def configure() -> None:
            topic = self._require(name)
            profile = self._changed_profile(topic, change(topic.overrides))
            _check_segments(name, profile)
            route = new_route(profile, topic.extents)
            if not validate_only:
                route = route.copy_as(name, topic.route.id, route.first_queue)
                await self._journal.append([self._catalog.topic_record(route)])
                if profile.is_dedicated:
                    await self._dedicated.configure(Topic(route))

        await self._change([name], configure)

    async def delete(self, targets: Sequence[tuple[str, UUID | None]]) -> list[Outcome]:
        # Views go first, since a source stays while it has any.
        order = sorted(range(len(targets)), key=lambda at: not self._source_of(targets[at][0]))
        outcomes = await self._in_waves([targets[at] for at in order], self._delete_wave, "Deleted")
        return [outcome for _, outcome in sorted(zip(order, outcomes, strict=True))]

    async def finish_changes(self) -> None:
        await self._errands.finish()

    def _require(self, name: str) -> Topic:
        if topic := self._catalog.topics.get(name):
            return topic
        raise unknown_topic()

    def _source_of(self, name: str) -> str | None:
        topic = self._catalog.topics.get(name) if self._catalog.views else None
        return source_name(topic.route) if topic else None

    async def _in_waves(
        self,
        items: Sequence[_Named],
        work: Callable[[Sequence[_Named], list[Topic]], Awaitable[list[Outcome]]],
        verb: str | None,
    ) -> list[Outcome]:
        """`work` adds the topics that it changes to its list, which makes one line of the log."""
        outcomes: list[Outcome] = []
        changed: list[Topic] = []
        try:
            for start in range(0, len(items), _WAVE_TOPICS):
                wave = items[start : start + _WAVE_TOPICS]
                names = {item[0] for item in wave} | set(filter(None, map(_named_source, wave)))
                outcomes += await self._change(names, partial(work, wave, changed))
        finally:
            if verb and changed:
                others = f", and {len(changed) - 1} more" if len(changed) > 1 else ""
                name, count = changed[0].name, changed[0].partition_count
                log.info("%s topic %s with %s%s", verb, name, counted(count, "partition"), others)
        return outcomes

    async def _create_wave(
        self, validate_only: bool, may_exist: bool, drafts: Sequence[Draft], created: list[Topic]
    ) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        growths: dict[int, Growth] = {}
        names: set[str] = set()
        factors: dict[int | None, int] = {}
        profiles: dict[frozenset[tuple[str, str]], TopicProfile] = {}
        new_views: Counter[str] = Counter()
        still_served = await self._purger.still_served({draft.name for draft in drafts})
        for index, draft in enumerate(drafts):
            if may_exist and (topic := self._catalog.topics.get(draft.name)):
                outcomes[index] = topic
                continue
            try:
                self._check_name(draft, names)
                if draft.name in still_served:
                    message = f"topic {strip(draft.name)} is still being deleted"
                    raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, message)
                given = frozenset(draft.overrides.items())
                if given not in profiles:
                    overrides = normalize_topic_overrides(draft.overrides)
                    views.check_overrides(overrides)
                    profiles[given] = self._catalog.codec.profile(overrides)
                _check_segments(draft.name, profiles[given])
                source, factor = None, 1
                if spelled := profiles[given].settings.view_source:
                    name = beside(draft.name, spelled)
                    source = views.source_for(self._catalog, draft, name, new_views[name])
                    new_views[name] += 1
                else:
                    factor = self._factor_for(draft, factors)
            except RefusedError as refusal:
                outcomes[index] = refusal.with_traceback(None)
                continue
            topic_id = UUID(int=self._rng.getrandbits(128), version=4).bytes
            count = self._settings.num_partitions if draft.partitions is None else draft.partitions
            if source:  # whatever was asked, since many clients can't leave the number out
                count = source.partition_count
            growths[index] = Growth(
                draft.name,
                topic_id,
                profiles[given],
                (),
                count,
                factor,
                draft.assignments,
                source=source,
            )
            names.add(draft.name)
        grown = await self._grower.grow(list(growths.values()), validate_only)
        created += [outcome for outcome in grown if isinstance(outcome, Topic)]
        outcomes.update(zip(growths, grown, strict=True))
        return [outcomes[index] for index in range(len(drafts))]

    def _check_name(self, draft: Draft, coming: Collection[str]) -> None:
        check_name(draft.name)
        if not self._catalog.access.takes_topics(tenant_of(draft.name)):
            raise RefusedError(ErrorCode.POLICY_VIOLATION, "the tenant does not exist")
        if draft.name in coming or self._catalog.routes.get(draft.name):
            raise existing_topic(draft.name)

    def _factor_for(self, draft: Draft, checked: dict[int | None, int]) -> int:
        if draft.assignments:
            self._check_assignments(draft.assignments, len(draft.assignments[0]))
            return len(draft.assignments[0])
        if (given := draft.replication_factor) not in checked:
            factor = self._nodes.default_factor() if given is None else given
            self._nodes.check_factor(factor)
            checked[given] = factor
        return checked[given]

    def _check_assignments(self, assignments: Assignments, factor: int) -> None:
        for nodes in set(assignments):
            self._nodes.check_assignment(nodes)
            if len(nodes) != factor:
                message = f"every partition needs {counted(factor, 'replica')}, as the others have"
                raise RefusedError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)

    def _changed_profile(self, topic: Topic, given: Mapping[str, str]) -> TopicProfile:
        overrides = dict(views.changed_overrides(topic, normalize_topic_overrides(given)))
        defaults = self._catalog.settings_for({})
        for key, value, default in (
            (FLUSH_MODE, topic.settings.flush_mode, defaults.flush_mode),
            (_LAYOUT, topic.settings.storage_layout, defaults.storage_layout),
        ):
            if overrides.get(key, value) != value:
                message = f"{key} is fixed when a topic is created"
                raise RefusedError(ErrorCode.INVALID_CONFIG, message)
            if value != default:
                overrides[key] = value
        return self._catalog.codec.profile(overrides)

    async def _delete_wave(
        self, targets: Sequence[tuple[str, UUID | None]], deleted: list[Topic]
    ) -> list[Outcome]:
        outcomes: list[Outcome] = []
        doomed: dict[str, Topic] = {}
        for name, topic_id in targets:
            topic = self._catalog.topics.get(name)
            if topic is None or name in doomed:
                outcomes.append(unknown_topic())
            elif topic_id is not None and topic_id != topic.id:
                outcomes.append(RefusedError(ErrorCode.UNKNOWN_TOPIC_ID))
            elif refusal := views.refusal_to_delete(self._catalog, name, doomed):
                outcomes.append(refusal)
            else:
                outcomes.append(topic)
                doomed[name] = topic
        if doomed:
            records = [record for topic in doomed.values() for record in deletion_records(topic)]
            try:
                await self._journal.append(records)
            except RefusedError as failure:
                return [failure if isinstance(each, Topic) else each for each in outcomes]
            deleted += doomed.values()
            await self._purger.purge([topic.route.first_queue for topic in doomed.values()])
        return outcomes

    async def _change(self, names: Collection[str], work: Callable[[], Awaitable[T]]) -> T:
        """One change to a name at a time and to its end, so that each sees committed state.

        A change to a view counts as one to its source too.
        """

        async def alone() -> T:
            while True:
                held = {*names, *filter(None, map(self._source_of, names))}
                if not (busy := next(filter(None, map(self._changing.get, held)), None)):
                    break
                await busy.wait()
            done = asyncio.Event()
            self._changing.update(dict.fromkeys(held, done))
            try:
                return await work()
            finally:
                for name in held:
                    del self._changing[name]
                done.set()

        return await self._errands.run(alone())
