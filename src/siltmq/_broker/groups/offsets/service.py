"""`core.groups.offsets`: commits, reads and deletes one group's offsets, on the coordinator."""

import asyncio
import sys
from collections.abc import AsyncIterator, Iterable, Mapping

from siltmq._broker.groups.classic.group import ClassicGroup
from siltmq._broker.groups.consumer.group import ConsumerGroup
from siltmq._broker.groups.context import GroupContext
from siltmq._broker.groups.identity import Identity
from siltmq._broker.groups.offsets.position import (
    DEFAULT_RETENTION,
    NO_POSITION,
    STEP_ROWS,
    Position,
    TopicPartition,
)
from siltmq._broker.groups.registry import Registry, wrong_kind
from siltmq._broker.groups.share.group import ShareGroup
from siltmq._broker.groups.store import Written, durable
from siltmq._broker.groups.subscribed import CONSUMER_PROTOCOL_TYPE, Subscribed
from siltmq._broker.journal import Record
from siltmq._broker.topics.topic import Topic
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.commits import Commits
from siltmq._kernels.offset_records import OffsetRecords
from siltmq._kernels.offsets import OffsetTable
from siltmq._kernels.policies import Policies
from siltmq._loop.turns import Turns


class GroupOffsets:
    def __init__(self, groups: Registry, context: GroupContext, policies: Policies) -> None:
        self._groups = groups
        self._settings = context.settings
        self._store = context.store
        self._topics = context.topics
        self._policies = policies

    # Committing

    async def commit(
        self,
        group_id: str,
        identity: Identity,
        generation: int,
        positions: Mapping[TopicPartition, Position],
        retention_ms: int = DEFAULT_RETENTION,
    ) -> dict[TopicPartition, ErrorCode]:
        """Store positions durably. Return the partitions that were refused, and why."""
        commits = _commits_of(positions)
        await self.commit_all(group_id, identity, generation, commits, retention_ms)
        return _refusals_in(commits)

    async def commit_all(
        self,
        group_id: str,
        identity: Identity,
        generation: int,
        commits: Commits,
        retention_ms: int,
        knows_epochs: bool = True,
    ) -> ErrorCode:
        """Like `commit`, with each refusal left in `commits`. Return any that hit them all."""
        accepted = commits.route(self._topics.route_of, self._settings.offset_metadata_max_bytes)
        try:
            group = self._find_committing(group_id)
            if isinstance(group, ConsumerGroup):
                group.allow_commit(identity.member_id, generation, commits.queues, knows_epochs)
            elif group is not None:
                group.allow_commit(identity, generation)
            elif generation >= 0:
                raise RefusedError(ErrorCode.GROUP_ID_NOT_FOUND)
            elif accepted:
                self._groups.create(group_id)
            if accepted:
                await durable(self._store.commit(group_id, commits, retention_ms))
        except RefusedError as refusal:
            commits.refuse(refusal.code)
            return refusal.code
        return ErrorCode.NONE

    async def commit_pulled(
        self, group_id: str, positions: Mapping[TopicPartition, Position]
    ) -> None:
        """For members that pull, who have no generation. Raises RefusedError."""
        self._groups.check_open_to_pulling(group_id)
        commits = _commits_of(positions)
        if commits.route(self._topics.route_of, sys.maxsize):
            if group_id not in self._groups:
                self._groups.create(group_id)
            await durable(self._store.commit(group_id, commits, DEFAULT_RETENTION))

    async def commit_share(
        self, group_id: str, positions: Mapping[TopicPartition, Position]
    ) -> dict[TopicPartition, ErrorCode]:
        """For a group that `open_share` has made. Return the partitions refused, and why.

        Raises RefusedError if the group has gone, or nothing could be stored.
        """
        self._groups.require_share(group_id)
        commits = _commits_of(positions)
        if commits.route(self._topics.route_of, sys.maxsize):
            await durable(self._store.commit(group_id, commits, DEFAULT_RETENTION))
        return _refusals_in(commits)

    def allow_transactional_commit(
        self, group_id: str, identity: Identity, generation: int, queue_ids: Iterable[int]
    ) -> None:
        """Raises RefusedError. A producer that names no member is fenced by its own epoch alone."""
        if isinstance(group := self._find_committing(group_id), ConsumerGroup):
            group.allow_transactional_commit(identity, generation, queue_ids)
        elif group is not None:
            group.allow_transactional_commit(identity, generation)
        elif generation >= 0:
            raise RefusedError(ErrorCode.ILLEGAL_GENERATION)
        else:
            self._groups.create(group_id)

    def commit_transaction(
        self, positions: Mapping[str, Mapping[int, Position]], decision: Record
    ) -> Written:
        """Store positions, by group and queue, in one batch with the record that commits them."""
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

    # Reading

    def fetch(
        self, group_id: str, partitions: Iterable[TopicPartition] | None = None
    ) -> dict[str, dict[int, Position]]:
        """A group's positions by topic and partition: those asked for, or else all it has."""
        offsets = self.table()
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

    def allow_fetch(self, group_id: str, member_id: str | None, epoch: int) -> None:
        """Raises RefusedError. Only the consumer protocol checks who asks."""
        is_member = member_id is not None or epoch >= 0
        if is_member and isinstance(group := self._groups.find(group_id), ConsumerGroup):
            group.allow_fetch(member_id or "", epoch)

    def table(self) -> OffsetTable:
        """For a kernel that reads many positions. It must change nothing."""
        self._groups.check_open()
        return self._store.offsets

    async def topics_of(self, group_id: str) -> AsyncIterator[Topic]:
        offsets, seen, turns = self.table(), set(), Turns()
        walk = offsets.walk(STEP_ROWS, group_id)
        while not walk.done:
            for first_queue in offsets.topics(walk, self._policies):
                if first_queue not in seen and (place := self._topics.locate(first_queue)):
                    seen.add(first_queue)
                    yield place[0]
                await turns.step()
            await asyncio.sleep(0)

    # Deleting

    async def delete(
        self, group_id: str, partitions: Iterable[TopicPartition]
    ) -> dict[TopicPartition, ErrorCode]:
        """Drop offsets of topics that no member reads. Return the partitions refused, and why."""
        if (group := self._groups.find_named(group_id)) is None or isinstance(group, ShareGroup):
            raise RefusedError(ErrorCode.GROUP_ID_NOT_FOUND)
        self._groups.refuse_if_pulled(group_id, ErrorCode.NON_EMPTY_GROUP)
        if not group.is_empty and group.protocol_type != CONSUMER_PROTOCOL_TYPE:
            raise RefusedError(ErrorCode.NON_EMPTY_GROUP)
        changes = group.members.changes
        subscribed = await group.find_subscribed()
        self._groups.check_open()
        if group.members.changes != changes:
            raise RefusedError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)  # clients ask again
        return await self._delete(group_id, partitions, subscribed)

    async def delete_share(
        self, group_id: str, partitions: Iterable[TopicPartition]
    ) -> dict[TopicPartition, ErrorCode]:
        """Of a group without members. Return the partitions refused, and why."""
        self._groups.require_share(group_id).check_empty()
        return await self._delete(group_id, partitions, Subscribed(set(), True))

    async def _delete(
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

    def _find_committing(self, group_id: str) -> ClassicGroup | ConsumerGroup | None:
        if isinstance(group := self._groups.find(group_id), ShareGroup):
            raise wrong_kind(group_id, "is a share group, whose offsets the broker keeps")
        self._groups.refuse_if_pulled(group_id, ErrorCode.UNKNOWN_MEMBER_ID)
        return group


def _commits_of(positions: Mapping[TopicPartition, Position]) -> Commits:
    commits = Commits()
    for (name, index), position in positions.items():
        commits.add(name, index, *position)
    return commits


def _refusals_in(commits: Commits) -> dict[TopicPartition, ErrorCode]:
    return {partition: ErrorCode(code) for partition, code in commits.refusals().items()}
