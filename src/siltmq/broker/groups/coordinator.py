"""The entry point for everything about groups. It ties membership to offsets.

Each operation checks and queues its writes without awaiting in between, and the journal keeps
their order. That settles every race, such as a commit against the deletion of its group or topic.
"""

import asyncio
import logging
import struct
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from random import Random
from typing import Self

from siltmq.broker.groups.classic import ClassicGroup, GroupState, Surroundings
from siltmq.broker.groups.consumed import survey_consumed
from siltmq.broker.groups.expiry import Expiry
from siltmq.broker.groups.ledger import Ledger, Written, durable
from siltmq.broker.groups.limits import check_join
from siltmq.broker.groups.messages import Assigned, Identity, Join, Joined, Sync
from siltmq.broker.groups.offsets import DEFAULT_RETENTION, NO_POSITION, STEP_ROWS, Position
from siltmq.broker.groups.registry import Registry
from siltmq.broker.groups.subscription import CONSUMER_PROTOCOL_TYPE
from siltmq.broker.journal import Journal, Record
from siltmq.broker.topic import Topic
from siltmq.broker.topics import Topics
from siltmq.clock import Clock
from siltmq.config import Settings
from siltmq.errors import DamageError, ErrorCode, RefusedError
from siltmq.kernels.commits import Commits
from siltmq.kernels.lag import LagSurvey, QueueBounds
from siltmq.kernels.ledger import Ledger as QueueLedger
from siltmq.kernels.offset_records import OffsetRecords
from siltmq.kernels.offsets import OffsetTable
from siltmq.kernels.policies import Policies
from siltmq.kernels.route import Route
from siltmq.storage.policy import new_policies
from siltmq.storage.shard import Shard
from siltmq.turns import Turns

log = logging.getLogger(__name__)

TopicPartition = tuple[str, int]

_QUEUE_RANGE = struct.Struct("<QQ")


class GroupCoordinator:
    def __init__(self, settings: Settings, topics: Topics, clock: Clock, random: Random) -> None:
        self._settings = settings
        self._topics = topics
        self._clock = clock
        self._policies = new_policies()
        self._is_clustered = False
        self._ledger = Ledger(clock)
        surroundings = Surroundings(settings, clock, random, self._ledger.save_generation)
        self._groups = Registry(self._ledger, surroundings)

    @classmethod
    async def open(
        cls, shard: Shard | None, settings: Settings, topics: Topics, clock: Clock, random: Random
    ) -> Self:
        """Load the groups. If their journal is damaged, the result refuses every request."""
        self = cls(settings, topics, clock, random)
        if shard:
            self._policies = shard.environment.policies
        try:
            await self._ledger.load(shard)
        except DamageError as damage:
            log.error("consumer groups are unavailable: %s", damage)
            return self
        await self.load_groups()
        self.take_over()
        return self

    @property
    def journal(self) -> Journal | None:
        """None if it could not be loaded."""
        return self._ledger.journal

    @property
    def ledger(self) -> Ledger:
        """Transactions share it, so that one record commits a transaction and its offsets."""
        return self._ledger

    def follow(self, policies: Policies) -> Journal:
        """On a cluster. It serves nobody until `take_over`, and again after `close`."""
        self._policies, self._is_clustered = policies, True
        self._ledger.journal = Journal(self._ledger)
        return self._ledger.journal

    async def load_groups(self) -> None:
        """Members go on in their generation, with a full session from now."""
        await self._groups.load()

    def take_over(self) -> None:
        self._groups.is_open = True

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

    def find(self, group_id: str) -> ClassicGroup | None:
        self.check_available()
        return self._groups.find(group_id)

    def all(self) -> Iterator[ClassicGroup]:
        """Groups may come and go while this is read."""
        if self._is_clustered and not self._groups.is_open:
            return iter(())  # clients ask every node for its groups
        self.check_available()
        return filter(None, map(self._groups.find, self._groups.ids()))

    # Membership

    async def join(self, group_id: str, request: Join) -> Joined:
        group = self._find_named(group_id)
        check_join(request, self._settings)
        if group is None and request.identity.member_id:
            raise RefusedError(ErrorCode.UNKNOWN_MEMBER_ID)
        if group is None:
            self._groups.create(group_id)
        return await self._groups.activate(group_id).join(request)

    async def sync(self, group_id: str, request: Sync) -> Assigned:
        return await self._require(group_id, ErrorCode.UNKNOWN_MEMBER_ID).sync(request)

    def heartbeat(self, group_id: str, identity: Identity, generation: int) -> None:
        self._require(group_id, ErrorCode.UNKNOWN_MEMBER_ID).heartbeat(identity, generation)

    def leave(self, group_id: str, identities: Sequence[Identity]) -> list[ErrorCode]:
        if group := self._find_named(group_id):
            return group.leave(identities)
        return [ErrorCode.UNKNOWN_MEMBER_ID] * len(identities)

    async def delete(self, group_ids: Iterable[str]) -> dict[str, ErrorCode]:
        """Delete empty groups with their offsets, and say how each went."""
        outcomes, writes = {}, {}
        for group_id in dict.fromkeys(group_ids):
            if not self._groups.is_open:
                outcomes[group_id] = self._absence
            elif (group := self._groups.find(group_id)) is None:
                outcomes[group_id] = ErrorCode.GROUP_ID_NOT_FOUND
            elif group.state is not GroupState.EMPTY:
                outcomes[group_id] = ErrorCode.NON_EMPTY_GROUP
            else:
                outcomes[group_id] = ErrorCode.NONE
                writes[group_id] = self._groups.remove(group_id)
        for group_id, written in writes.items():
            outcomes[group_id] = await asyncio.shield(written)
        return outcomes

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
    ) -> ErrorCode:
        """Like `commit`, with each refusal left in `commits`. Return any that hit them all."""
        accepted = commits.route(self._route, self._settings.offset_metadata_max_bytes)
        try:
            group = self.find(group_id)
            if group is not None:
                group.allow_commit(identity, generation)
            elif generation >= 0:
                raise RefusedError(ErrorCode.GROUP_ID_NOT_FOUND)
            elif accepted:
                self._groups.create(group_id)
            if accepted:
                await durable(self._ledger.commit(group_id, commits, retention_ms))
        except RefusedError as refusal:
            commits.refuse(refusal.code)
            return refusal.code
        return ErrorCode.NONE

    def allow_transactional_commit(
        self, group_id: str, identity: Identity, generation: int
    ) -> None:
        """Raises RefusedError. A producer that names no member is fenced by its own epoch alone."""
        if (group := self.find(group_id)) is not None:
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
            if commits.route(self._route, sys.maxsize):
                self._groups.ensure(group_id)
                by_group[group_id] = commits
        records.put(*decision)
        return self._ledger.commit_together(by_group, DEFAULT_RETENTION, records)

    def fetch(
        self, group_id: str, partitions: Iterable[TopicPartition] | None = None
    ) -> dict[str, dict[int, Position]]:
        """A group's positions by topic and partition: those asked for, or else all it has."""
        self.check_available()
        offsets = self._ledger.offsets
        found: dict[str, dict[int, Position]] = {}
        if partitions is None:
            walk = offsets.walk(offsets.count(group_id), group_id)
            for queue_id, fields in offsets.positions(walk):
                if place := self._topics.locate(queue_id):
                    found.setdefault(place[0].name, {})[place[1]] = Position(*fields)
            return found
        for name, index in partitions:
            wanted = self._queue_id(name, index)
            stored = None if wanted is None else offsets.get(group_id, wanted)
            found.setdefault(name, {})[index] = Position(*stored) if stored else NO_POSITION
        return found

    def offset_table(self) -> OffsetTable:
        """For a kernel that reads many positions. It must change nothing."""
        self.check_available()
        return self._ledger.offsets

    async def topics_with_offsets(self, group_id: str) -> AsyncIterator[Topic]:
        offsets, seen, turns = self.offset_table(), set(), Turns()
        walk = offsets.walk(STEP_ROWS, group_id)
        while not walk.done:
            for first_queue in offsets.topics(walk, self._policies):
                if first_queue not in seen and (place := self._topics.locate(first_queue)):
                    seen.add(first_queue)
                    yield place[0]
                await turns.step()
            await asyncio.sleep(0)

    async def delete_offsets(
        self, group_id: str, partitions: Iterable[TopicPartition]
    ) -> dict[TopicPartition, ErrorCode]:
        """Drop offsets of topics that no member reads. Return the partitions refused, and why."""
        group = self._require(group_id, ErrorCode.GROUP_ID_NOT_FOUND)
        if group.state is not GroupState.EMPTY and group.protocol_type != CONSUMER_PROTOCOL_TYPE:
            raise RefusedError(ErrorCode.NON_EMPTY_GROUP)
        subscriptions = group.subscriptions()
        refused, doomed = {}, set()
        for name, index in partitions:
            if (queue_id := self._queue_id(name, index)) is None:
                refused[name, index] = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
            elif subscriptions is None or name in subscriptions:
                refused[name, index] = ErrorCode.GROUP_SUBSCRIBED_TO_TOPIC
            else:
                doomed.add(queue_id)
        offsets, in_flight = self._ledger.offsets, self._ledger.queues_in_flight(group_id)
        if doomed := {q for q in doomed if q in in_flight or offsets.get(group_id, q)}:
            await durable(self._ledger.remove_offsets(group_id, doomed))
        return refused

    async def largest_lags(
        self, ledgers: Iterable[QueueLedger], limit: int
    ) -> list[tuple[str, Topic, int]]:
        """For each group and topic, the messages past its offsets. The largest come first."""
        bounds = await _bounds_of(ledgers)
        survey = LagSurvey(self._ledger.offsets, self._policies, bounds, limit, STEP_ROWS)
        every_step = Turns(1)
        while self._groups.is_open and survey.step():
            await every_step.step()
        lags, turns = [], Turns()
        for group_id, first_queue, lag in survey.result():
            if group_id in self._groups and (place := self._topics.locate(first_queue)):
                lags.append((group_id, place[0], lag))
            await turns.step()
        return lags

    async def consumed_offsets(self, topics: Iterable[Topic]) -> bytes:
        """Rows of (queue id u64, offset i64): how far every group of its topic has read a queue.

        A topic's groups are those with an offset in it, or with a member that subscribes to it.
        Of a queue without a row, nothing is consumed.
        """
        rows = await survey_consumed(
            topics, self._groups, self._ledger, self._topics, self._policies
        )
        return rows if self._groups.is_open else b""

    # Upkeep

    async def forget_queues(self, ranges: Sequence[range]) -> None:
        """Drop the offsets of deleted queues."""
        await self._ledger.land_commits()
        doomed = b"".join(_QUEUE_RANGE.pack(*r) for r in sorted((r.start, r.stop) for r in ranges))
        walk = self._ledger.offsets.walk(STEP_ROWS)
        while self._groups.is_open and not walk.done:
            if records := self._ledger.offsets.removals(walk, doomed):
                await durable(self._ledger.write(records))
            await asyncio.sleep(0)

    async def clamp_offsets(
        self, ledgers: Iterable[QueueLedger], limit: Callable[[int], int | None]
    ) -> None:
        """Pull back offsets past the end of a queue, so that its next messages aren't skipped.

        `limit` gives the end of a queue that may have lost messages. It is asked only about
        offsets that lie past their queue's end in `ledgers`.
        """
        offsets, bounds = self._ledger.offsets, await _bounds_of(ledgers)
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
            count = commits.route(self._route, sys.maxsize)
            log.warning("group %r was past the end of %d queues", group_id, count)
            writes.append(self._ledger.commit(group_id, commits, DEFAULT_RETENTION))
        try:
            await durable(*writes)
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
        await Expiry(
            self._groups, self._ledger, self._topics, self._policies, self._clock, retention_ms
        ).run()

    # Look-ups

    def _find_named(self, group_id: str) -> ClassicGroup | None:
        """Like `find`, for the requests in which Kafka doesn't allow the empty group id."""
        group = self.find(group_id)
        if not group_id:
            raise RefusedError(ErrorCode.INVALID_GROUP_ID)
        return group

    def _require(self, group_id: str, if_missing: ErrorCode) -> ClassicGroup:
        if group := self._find_named(group_id):
            return group
        raise RefusedError(if_missing)

    def _route(self, topic_name: str) -> Route | None:
        topic = self._topics.get(topic_name)
        return None if topic is None else topic.route

    def _queue_id(self, topic_name: str, partition: int) -> int | None:
        topic = self._topics.get(topic_name)
        return None if topic is None else topic.queue_id(partition)


async def _bounds_of(ledgers: Iterable[QueueLedger]) -> QueueBounds:
    bounds, turns = QueueBounds(), Turns(1024)
    for ledger in ledgers:
        bounds.add(ledger)
        await turns.step()
    return bounds
