"""The entry point for everything about groups. It ties membership to offsets.

Each operation checks and queues its writes without awaiting in between, and the journal keeps
their order. That settles every race, such as a commit against the deletion of its group or topic.
"""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from random import Random
from typing import Self

from siltmq._broker.access.names import strip
from siltmq._broker.groups.assigned.member import JOINING, Profile
from siltmq._broker.groups.assigned.messages import Answer, Heartbeat, check_heartbeat
from siltmq._broker.groups.attendance import Attendance
from siltmq._broker.groups.classic.admission import check_join
from siltmq._broker.groups.classic.group import ClassicGroup
from siltmq._broker.groups.classic.messages import Assigned, Join, Joined, Sync
from siltmq._broker.groups.consumer.group import ConsumerGroup, GroupOverrides
from siltmq._broker.groups.discarding import discard_groups
from siltmq._broker.groups.identity import Identity
from siltmq._broker.groups.offsets.consumed import survey_consumed
from siltmq._broker.groups.offsets.expiry import Expiry
from siltmq._broker.groups.offsets.position import (
    DEFAULT_RETENTION,
    Position,
    TopicPartition,
)
from siltmq._broker.groups.offsets.stored import StoredOffsets
from siltmq._broker.groups.queue_locks import QueueLocks
from siltmq._broker.groups.registry import Group, Registry, wrong_kind
from siltmq._broker.groups.share.group import ShareGroup
from siltmq._broker.groups.share.messages import check_share_heartbeat
from siltmq._broker.groups.store import GroupStore, Written, durable
from siltmq._broker.groups.subscribed import CONSUMER_PROTOCOL_TYPE, Subscribed
from siltmq._broker.journal import Journal, Record
from siltmq._broker.topics.service import Topics
from siltmq._broker.topics.topic import Topic
from siltmq._clock import Clock
from siltmq._config import Settings
from siltmq._errors import DamageError, ErrorCode, RefusedError
from siltmq._kernels.commits import Commits
from siltmq._kernels.ledger import Ledger
from siltmq._kernels.offsets import OffsetTable
from siltmq._kernels.policies import Policies
from siltmq._storage.policy import new_policies
from siltmq._storage.shard import Shard

log = logging.getLogger(__name__)


class GroupCoordinator:
    def __init__(
        self,
        settings: Settings,
        topics: Topics,
        overrides: GroupOverrides,
        clock: Clock,
        random: Random,
    ) -> None:
        self.ceilings = topics.ceilings
        self._settings = settings
        self._topics = topics
        self._clock = clock
        self._policies = new_policies()
        self._is_clustered = False
        self._store = GroupStore(clock)
        self._groups = Registry(self._store, settings, topics, overrides, clock, random)
        self._offsets = StoredOffsets(self._groups, self._store, topics)
        self._locks: QueueLocks | None = None

    @classmethod
    async def open(
        cls,
        shard: Shard | None,
        settings: Settings,
        topics: Topics,
        overrides: GroupOverrides,
        clock: Clock,
        random: Random,
    ) -> Self:
        """Load the groups. If their journal is damaged, the result refuses every request."""
        self = cls(settings, topics, overrides, clock, random)
        if shard:
            self._policies = shard.environment.policies
        try:
            await self._store.load(shard)
        except DamageError as damage:
            log.error("consumer groups are unavailable: %s", damage)
            return self
        await self.load_groups()
        self.take_over()
        return self

    @property
    def journal(self) -> Journal | None:
        """None if it could not be loaded."""
        return self._store.journal

    @property
    def store(self) -> GroupStore:
        """Transactions share it, so that one record commits a transaction and its offsets."""
        return self._store

    @property
    def attendance(self) -> Attendance:
        """Another one in each term, as is the next. Both raise RefusedError."""
        self.check_available()
        return self._groups.attendance

    @property
    def locks(self) -> QueueLocks:
        self.check_available()
        assert self._locks
        return self._locks

    def count_of(self, tenant: str) -> int:
        """Its groups, if this node coordinates them."""
        return self._groups.tally[tenant]

    def follow(self, policies: Policies) -> Journal:
        """On a cluster. It serves nobody until `take_over`, and again after `close`."""
        self._policies, self._is_clustered = policies, True
        self._store.journal = Journal(self._store)
        return self._store.journal

    async def load_groups(self) -> None:
        """Members go on in their generation or epoch, with a full session from now."""
        await self._groups.load()

    def take_over(self) -> None:
        self._groups.is_open = True
        lease_ms = self._settings.rocketmq_lock_timeout_ms
        self._locks = QueueLocks(self._store, self.ceilings, lease_ms)

    async def confirm(self) -> None:
        """Raises RefusedError unless this node still is the coordinator, as a commit shows."""
        self.check_available()
        if self._is_clustered:
            assert self.journal
            try:
                await self.journal.confirm()
            except RefusedError:
                raise RefusedError(self._absence) from None
            self.check_available()

    def close(self) -> None:
        self._groups.close()
        if self._locks:
            self._locks.close()

    def __len__(self) -> int:
        return len(self._groups)

    @property
    def _absence(self) -> ErrorCode:
        if self._is_clustered:
            return ErrorCode.NOT_COORDINATOR
        return ErrorCode.COORDINATOR_NOT_AVAILABLE

    def check_available(self) -> None:
        if not self._groups.is_open:
            raise RefusedError(self._absence)

    def find(self, group_id: str) -> Group | None:
        self.check_available()
        return self._groups.find(group_id)

    def require_consumer(self, group_id: str) -> ConsumerGroup:
        if isinstance(group := self.find(group_id), ConsumerGroup):
            return group
        raise wrong_kind(group_id, f"uses the {group.type} protocol" if group else "does not exist")

    def is_share(self, group_id: str) -> bool:
        return self._groups.is_share(group_id)

    def count_pulling(self, group_id: str) -> int:
        """The members that have the group, if they divide its partitions among themselves."""
        is_pulled = self._groups.is_pulled(group_id)
        return len(list(self.attendance.members(group_id))) if is_pulled else 0

    def check_open_to_pulling(self, group_id: str) -> None:
        group = self.find(group_id)
        if isinstance(group, ShareGroup) or (group and not group.is_empty):
            what = "is a work queue" if isinstance(group, ShareGroup) else "has Kafka consumers"
            why = f"group {strip(group_id)!r} {what}; use another name"
            raise RefusedError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, why)

    def require_share(self, group_id: str) -> ShareGroup:
        if isinstance(group := self.find(group_id), ShareGroup):
            return group
        raise wrong_kind(group_id, "is not a share group" if group else "does not exist")

    async def open_share(self, group_id: str) -> ShareGroup:
        """A share group that is durable, and was made if need be. Raises RefusedError."""
        self._find_named(group_id)
        if written := self._groups.for_share_join(group_id).flush():
            await durable(written)
        return self.require_share(group_id)

    def all(self) -> Iterator[Group]:
        """Groups may come and go while this is read."""
        if self._is_clustered and not self._groups.is_open:
            return iter(())  # clients ask every node for its groups
        self.check_available()
        return filter(None, map(self._groups.find, self._groups.ids()))

    def ids(self) -> list[str]:
        """Also of the groups that have nothing but members who pull."""
        pulled, ids = filter(self._groups.is_pulled, self.attendance.groups()), self._groups.ids()
        ids += [each for each in pulled if each not in self._groups]
        return ids

    def active(self) -> list[Group]:
        """They include every group that has a member."""
        self.check_available()
        return self._groups.active()

    # Membership. Which protocol a request belongs to is decided here and in the registry.

    async def join(self, group_id: str, request: Join) -> Joined:
        await self._await_departures(group_id)
        group = self._find_named(group_id)
        check_join(request, self._settings)
        is_new = group is None or (isinstance(group, ConsumerGroup) and group.is_empty)
        if is_new and request.identity.member_id:
            raise RefusedError(ErrorCode.UNKNOWN_MEMBER_ID)
        return await self._groups.for_classic_join(group_id).join(request)

    async def sync(self, group_id: str, request: Sync) -> Assigned:
        return await self._require_classic(group_id).sync(request)

    def heartbeat(self, group_id: str, identity: Identity, generation: int) -> None:
        self._require_classic(group_id).heartbeat(identity, generation)

    async def consumer_heartbeat(self, group_id: str, beat: Heartbeat) -> Answer:
        """The one request of the consumer protocol. What it answers is durable."""
        check_heartbeat(group_id, beat, self._settings.group_consumer_assignors.split(","))
        if beat.epoch == JOINING:
            self.check_available()
            profile = beat.revise(Profile())
            group = self._groups.for_consumer_join(group_id)
            answer = group.join(beat, profile)
        else:
            group = self.require_consumer(group_id)
            answer = group.heartbeat(beat)
        if written := group.flush():
            await durable(written)
        return answer

    async def share_heartbeat(self, group_id: str, beat: Heartbeat) -> Answer:
        """What it answers is durable."""
        check_share_heartbeat(group_id, beat)
        if beat.epoch == JOINING:
            self.check_available()
            profile = beat.revise(Profile())
            group = self._groups.for_share_join(group_id)
            answer = group.join(beat, profile)
        else:
            group = self.require_share(group_id)
            answer = group.heartbeat(beat)
        if written := group.flush():
            await durable(written)
        return answer

    def leave(self, group_id: str, identities: Sequence[Identity]) -> list[ErrorCode]:
        if group := self._find_named(group_id):
            return group.leave(identities)
        return [ErrorCode.UNKNOWN_MEMBER_ID] * len(identities)

    async def delete(self, group_ids: Iterable[str]) -> dict[str, ErrorCode]:
        """Delete empty groups with their offsets, and say how each went."""
        outcomes, writes = dict.fromkeys(group_ids, ErrorCode.NONE), {}
        for group_id in outcomes:
            await self._await_departures(group_id)
            try:
                self._groups.refuse_if_pulled(group_id, ErrorCode.NON_EMPTY_GROUP)
                if (group := self.find(group_id)) is None:
                    raise RefusedError(ErrorCode.GROUP_ID_NOT_FOUND)
                if not group.is_empty:
                    raise RefusedError(ErrorCode.NON_EMPTY_GROUP)
                writes[group_id] = self._groups.remove(group_id)
            except RefusedError as refusal:
                outcomes[group_id] = refusal.code
        for group_id, written in writes.items():
            outcomes[group_id] = await asyncio.shield(written)
        return outcomes

    async def discard(self, is_doomed: Callable[[str], bool]) -> None:
        """Delete groups although they have members. Raises RefusedError."""
        await self.confirm()
        await discard_groups(self._groups, self._store, is_doomed)

    async def _await_departures(self, group_id: str) -> None:
        group = self._groups.peek(group_id)
        if (
            isinstance(group, ConsumerGroup | ShareGroup)
            and group.is_empty
            and (written := group.flush())
        ):
            await asyncio.shield(written)

    # Offsets

    async def commit(
        self,
        group_id: str,
        identity: Identity,
        generation: int,
        positions: Mapping[TopicPartition, Position],
        retention_ms: int = DEFAULT_RETENTION,
    ) -> dict[TopicPartition, ErrorCode]:
        """Store positions durably. Return the partitions that were refused, and why."""
        commits = Commits()
        for (name, index), position in positions.items():
            commits.add(name, index, *position)
        await self.commit_all(group_id, identity, generation, commits, retention_ms)
        return {partition: ErrorCode(code) for partition, code in commits.refusals().items()}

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
        self.check_open_to_pulling(group_id)
        commits = Commits()
        for (name, index), position in positions.items():
            commits.add(name, index, *position)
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
        self.require_share(group_id)
        commits = Commits()
        for (name, index), position in positions.items():
            commits.add(name, index, *position)
        if commits.route(self._topics.route_of, sys.maxsize):
            await durable(self._store.commit(group_id, commits, DEFAULT_RETENTION))
        return {partition: ErrorCode(code) for partition, code in commits.refusals().items()}

    async def delete_share_offsets(
        self, group_id: str, partitions: Iterable[TopicPartition]
    ) -> dict[TopicPartition, ErrorCode]:
        """Of a group without members. Return the partitions refused, and why."""
        self.require_share(group_id).check_empty()
        return await self._offsets.delete(group_id, partitions, Subscribed(set(), True))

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
        return self._offsets.commit_transaction(positions, decision)

    def fetch(
        self, group_id: str, partitions: Iterable[TopicPartition] | None = None
    ) -> dict[str, dict[int, Position]]:
        """A group's positions by topic and partition: those asked for, or else all it has."""
        self.check_available()
        return self._offsets.fetch(group_id, partitions)

    def allow_fetch(self, group_id: str, member_id: str | None, epoch: int) -> None:
        """Raises RefusedError. Only the consumer protocol checks who asks."""
        is_member = member_id is not None or epoch >= 0
        if is_member and isinstance(group := self.find(group_id), ConsumerGroup):
            group.allow_fetch(member_id or "", epoch)

    def offset_table(self) -> OffsetTable:
        """For a kernel that reads many positions. It must change nothing."""
        self.check_available()
        return self._store.offsets

    def topics_with_offsets(self, group_id: str) -> AsyncIterator[Topic]:
        self.check_available()
        return self._offsets.topics_of(group_id, self._policies)

    async def delete_offsets(
        self, group_id: str, partitions: Iterable[TopicPartition]
    ) -> dict[TopicPartition, ErrorCode]:
        """Drop offsets of topics that no member reads. Return the partitions refused, and why."""
        if (group := self._find_named(group_id)) is None or isinstance(group, ShareGroup):
            raise RefusedError(ErrorCode.GROUP_ID_NOT_FOUND)
        self._groups.refuse_if_pulled(group_id, ErrorCode.NON_EMPTY_GROUP)
        if not group.is_empty and group.protocol_type != CONSUMER_PROTOCOL_TYPE:
            raise RefusedError(ErrorCode.NON_EMPTY_GROUP)
        changes = group.members.changes
        subscribed = await group.find_subscribed()
        self.check_available()
        if group.members.changes != changes:
            raise RefusedError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)  # clients ask again
        return await self._offsets.delete(group_id, partitions, subscribed)

    async def largest_lags(
        self,
        ledgers: Iterable[Ledger],
        limit: int,
        is_wanted: Callable[[str], bool] | None = None,
    ) -> list[tuple[str, Topic, int]]:
        """For each group and topic, the messages past its offsets. The largest come first."""
        return (await self._offsets.survey_lags(ledgers, self._policies, limit, is_wanted))[0]

    async def survey_lags(
        self, ledgers: Iterable[Ledger], limit: int
    ) -> tuple[list[tuple[str, Topic, int]], dict[str, int]]:
        """The largest, and the sum of all by tenant. The default tenant's name is empty."""
        return await self._offsets.survey_lags(ledgers, self._policies, limit, None)

    async def consumed_offsets(self, topics: Iterable[Topic]) -> bytes:
        """Rows of (queue id u64, offset i64): how far every group of its topic has read a queue.

        A topic's groups are those with an offset in it, or with a member that subscribes to it.
        Of a queue without a row, nothing is consumed.
        """
        rows = await survey_consumed(
            topics, self._topics, self._groups, self._store, self._policies
        )
        return rows if self._groups.is_open else b""

    # Upkeep

    async def forget_queues(self, ranges: Sequence[range]) -> None:
        """Drop the offsets of deleted queues."""
        await self._offsets.forget_queues(ranges)

    async def clamp_offsets(
        self, ledgers: Iterable[Ledger], limit: Callable[[int], int | None]
    ) -> None:
        """Pull back offsets past the end of a queue, so that its next messages aren't skipped.

        `limit` gives the end of a queue that may have lost messages. It is asked only about
        offsets that lie past their queue's end in `ledgers`.
        """
        try:
            await self._offsets.clamp(ledgers, limit)
        except RefusedError:
            if self._is_clustered:
                raise  # the shard takes no writes until this has worked
            # Serving the offsets as they stand would make consumers skip messages.
            log.error("consumer groups are unavailable: their offsets could not be pulled back")
            self.close()

    async def expire(self) -> None:
        """Drop offsets past their retention, and groups with neither members nor offsets."""
        if not self._groups.is_open:
            return
        retention_ms = self._settings.offsets_retention_minutes * 60_000
        await Expiry(self._groups, self._store, self._policies, self._clock, retention_ms).run()
        await self.locks.expire()

    # Look-ups

    def _find_named(self, group_id: str) -> Group | None:
        """Like `find`, for the requests in which Kafka doesn't allow the empty group id."""
        group = self.find(group_id)
        if not strip(group_id):
            raise RefusedError(ErrorCode.INVALID_GROUP_ID)
        return group

    def _find_committing(self, group_id: str) -> ClassicGroup | ConsumerGroup | None:
        if isinstance(group := self.find(group_id), ShareGroup):
            raise wrong_kind(group_id, "is a share group, whose offsets the broker keeps")
        self._groups.refuse_if_pulled(group_id, ErrorCode.UNKNOWN_MEMBER_ID)
        return group

    def _require_classic(self, group_id: str) -> ClassicGroup:
        if isinstance(group := self._find_named(group_id), ClassicGroup):
            return group
        raise RefusedError(ErrorCode.UNKNOWN_MEMBER_ID)
