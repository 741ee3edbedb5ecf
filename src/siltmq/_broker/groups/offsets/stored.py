"""Reads, writes and tidies groups' offsets, once the coordinator has allowed it."""

import asyncio
import logging
import struct
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence

from siltmq._broker.groups.offsets.position import (
    DEFAULT_RETENTION,
    NO_POSITION,
    STEP_ROWS,
    Position,
    TopicPartition,
)
from siltmq._broker.groups.registry import Registry
from siltmq._broker.groups.store import GroupStore, Written, durable
from siltmq._broker.groups.subscribed import Subscribed
from siltmq._broker.journal import Record
from siltmq._broker.topics.service import Topics
from siltmq._broker.topics.topic import Topic
from siltmq._errors import ErrorCode
from siltmq._kernels.commits import Commits
from siltmq._kernels.lag import LagSurvey, QueueBounds
from siltmq._kernels.ledger import Ledger
from siltmq._kernels.offset_records import OffsetRecords
from siltmq._kernels.policies import Policies
from siltmq._loop.turns import Turns

log = logging.getLogger(__name__)

_QUEUE_RANGE = struct.Struct("<QQ")


class StoredOffsets:
    def __init__(self, groups: Registry, store: GroupStore, topics: Topics) -> None:
        self._groups = groups
        self._store = store
        self._topics = topics

    def commit_transaction(
        self, positions: Mapping[str, Mapping[int, Position]], decision: Record
    ) -> Written:
        by_group, records = dict[str, Commits](), OffsetRecords()
        for group_id, by_queue in positions.items():
            commits = Commits()
            for queue_id, position in by_queue.items():
                if place := self._topics.locate(queue_id):
                    commits.add(place[0].name, place[1], *position)
            # The group may have been deleted since, and its name given to a share group.
            is_routed = commits.route(self._topics.route_of, sys.maxsize)
            if is_routed and not self._groups.is_share(group_id):
                self._groups.ensure(group_id)
                by_group[group_id] = commits
        records.put(*decision)
        return self._store.commit_together(by_group, DEFAULT_RETENTION, records)

    def fetch(
        self, group_id: str, partitions: Iterable[TopicPartition] | None
    ) -> dict[str, dict[int, Position]]:
        offsets = self._store.offsets
        found: dict[str, dict[int, Position]] = {}
        if partitions is None:
            walk = offsets.walk(offsets.count(group_id), group_id)
            for queue_id, fields in offsets.positions(walk):
                if place := self._topics.locate(queue_id):
                    found.setdefault(place[0].name, {})[place[1]] = Position(*fields)
            return found
        for name, index in partitions:
            topic = self._topics.get(name)
            wanted = topic.queue_id(index) if topic else None
            stored = None if wanted is None else offsets.get(group_id, wanted)
            found.setdefault(name, {})[index] = Position(*stored) if stored else NO_POSITION
        return found

    async def topics_of(self, group_id: str, policies: Policies) -> AsyncIterator[Topic]:
        offsets, seen, turns = self._store.offsets, set(), Turns()
        walk = offsets.walk(STEP_ROWS, group_id)
        while not walk.done:
            for first_queue in offsets.topics(walk, policies):
                if first_queue not in seen and (place := self._topics.locate(first_queue)):
                    seen.add(first_queue)
                    yield place[0]
                await turns.step()
            await asyncio.sleep(0)

    async def delete(
        self, group_id: str, partitions: Iterable[TopicPartition], subscribed: Subscribed
    ) -> dict[TopicPartition, ErrorCode]:
        refused, doomed = {}, set()
        for name, index in partitions:
            topic = self._topics.get(name)
            if topic is None or (queue_id := topic.queue_id(index)) is None:
                refused[name, index] = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
            elif not subscribed.is_complete or topic.route.first_queue in subscribed.topics:
                refused[name, index] = ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC
            else:
                doomed.add(queue_id)
        offsets, in_flight = self._store.offsets, self._store.queues_in_flight(group_id)
        if doomed := {q for q in doomed if q in in_flight or offsets.get(group_id, q)}:
            await durable(self._store.remove_offsets(group_id, doomed))
        return refused

    async def forget_queues(self, ranges: Sequence[range]) -> None:
        await self._store.land_commits()
        doomed = b"".join(_QUEUE_RANGE.pack(*r) for r in sorted((r.start, r.stop) for r in ranges))
        walk = self._store.offsets.walk(STEP_ROWS)
        while self._groups.is_open and not walk.done:
            if records := self._store.offsets.removals(walk, doomed):
                await durable(self._store.write(records))
            await asyncio.sleep(0)

    async def survey_lags(
        self,
        ledgers: Iterable[Ledger],
        policies: Policies,
        limit: int,
        is_wanted: Callable[[str], bool] | None,
    ) -> tuple[list[tuple[str, Topic, int]], dict[str, int]]:
        bounds = await bounds_of(ledgers)
        survey = LagSurvey(self._store.offsets, policies, bounds, limit, STEP_ROWS, is_wanted)
        every_step = Turns(1)
        while self._groups.is_open and survey.step():
            await every_step.step()
        lags, turns = [], Turns()
        for group_id, first_queue, lag in survey.result():
            if group_id in self._groups and (place := self._topics.locate(first_queue)):
                lags.append((group_id, place[0], lag))
            await turns.step()
        return lags, survey.by_tenant()

    async def clamp(self, ledgers: Iterable[Ledger], limit: Callable[[int], int | None]) -> None:
        offsets, bounds = self._store.offsets, await bounds_of(ledgers)
        lowered: defaultdict[str, Commits] = defaultdict(Commits)
        walk = offsets.walk(STEP_ROWS)
        while self._groups.is_open and not walk.done:
            for group_id, queue_id in bounds.overrun(offsets, walk):
                end = limit(queue_id)
                if end is None or not (place := self._topics.locate(queue_id)):
                    continue
                offset, _, metadata = offsets.get(group_id, queue_id) or NO_POSITION
                if offset > end:
                    lowered[group_id].add(place[0].name, place[1], end, -1, metadata)
            await asyncio.sleep(0)
        writes = []
        for group_id, commits in lowered.items():
            count = commits.route(self._topics.route_of, sys.maxsize)
            log.warning("group %r was past the end of %d queues", group_id, count)
            writes.append(self._store.commit(group_id, commits, DEFAULT_RETENTION))
        await durable(*writes)


async def bounds_of(ledgers: Iterable[Ledger]) -> QueueBounds:
    bounds, turns = QueueBounds(), Turns(1024)
    for ledger in ledgers:
        bounds.add(ledger)
        await turns.step()
    return bounds
