"""The entry point for everything about groups, on the node that coordinates them.

Each operation checks and queues its writes without awaiting in between, and the journal keeps
their order. That settles every race, such as a commit against the deletion of its group or topic.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from random import Random
from typing import NamedTuple

from siltmq._broker.groups.attendance import Attendance
from siltmq._broker.groups.classic.cycle import GroupState
from siltmq._broker.groups.classic.group import ClassicGroup
from siltmq._broker.groups.consumer.group import ConsumerGroup
from siltmq._broker.groups.context import GroupContext, GroupOverrides
from siltmq._broker.groups.discarding import discard_groups
from siltmq._broker.groups.membership import Membership
from siltmq._broker.groups.offsets.consumed import survey_consumed
from siltmq._broker.groups.offsets.expiry import Expiry
from siltmq._broker.groups.offsets.service import GroupOffsets
from siltmq._broker.groups.offsets.sweeps import OffsetSweeps
from siltmq._broker.groups.queue_locks import QueueLocks
from siltmq._broker.groups.registry import Group, Registry
from siltmq._broker.groups.share.group import ShareGroup
from siltmq._broker.groups.store import A_RECORD, GroupStore
from siltmq._broker.journal import Journal
from siltmq._broker.topics.service import Topics
from siltmq._broker.topics.topic import Topic
from siltmq._config import Settings
from siltmq._errors import DamageError, ErrorCode, RefusedError, decoding
from siltmq._kernels.ledger import Ledger
from siltmq._storage.options import Environment
from siltmq._storage.shard import Shard

log = logging.getLogger(__name__)


class Glance(NamedTuple):
    type: str
    state: str
    members: int


class GroupCoordinator:
    def __init__(
        self,
        settings: Settings,
        topics: Topics,
        overrides: GroupOverrides,
        environment: Environment,
        random: Random,
    ) -> None:
        self.ceilings = topics.ceilings
        self.store = GroupStore(environment.clock)
        """Transactions share it, so that one record commits a transaction and its offsets."""
        context = GroupContext(settings, topics, overrides, self.store, environment.clock, random)
        self._settings = settings
        self._topics = topics
        self._clock = environment.clock
        self._policies = environment.policies
        self._is_clustered = False
        self._groups = Registry(context)
        self._sweeps = OffsetSweeps(self._groups, context, self._policies)
        self._locks: QueueLocks | None = None
        self.membership = Membership(self._groups, settings)
        self.offsets = GroupOffsets(self._groups, context, self._policies)

    @property
    def journal(self) -> Journal | None:
        """None if it could not be loaded."""
        return self.store.journal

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

    # Terms

    async def open(self, shard: Shard | None) -> None:
        """On a single node. If the journal is damaged, every request is refused."""
        try:
            await self.store.load(shard)
            await self.load_groups()
        except DamageError as damage:
            log.error("consumer groups are unavailable: %s", damage)
            self.store.journal = None
            self.close()
        else:
            self.take_over()

    def follow(self) -> Journal:
        """On a cluster. It serves nobody until `take_over`, and again after `close`."""
        self._is_clustered, self._groups.absence = True, ErrorCode.NOT_COORDINATOR
        self.store.journal = Journal(self.store)
        return self.store.journal

    async def load_groups(self) -> None:
        """Members go on in their generation or epoch, with a full session from now.

        Raises DamageError.
        """
        with decoding(A_RECORD):
            await self._groups.load()

    def take_over(self) -> None:
        self._groups.is_open = True
        lease_ms = self._settings.rocketmq_lock_timeout_ms
        self._locks = QueueLocks(self.store, self.ceilings, lease_ms)

    async def confirm(self) -> None:
        """Raises RefusedError unless this node still is the coordinator, as a commit shows."""
        self.check_available()
        if self._is_clustered:
            assert self.journal
            try:
                await self.journal.confirm()
            except RefusedError:
                raise RefusedError(self._groups.absence) from None
            self.check_available()

    def close(self) -> None:
        self._groups.close()
        if self._locks:
            self._locks.close()

    def check_available(self) -> None:
        self._groups.check_open()

    # Which groups there are

    def __len__(self) -> int:
        return len(self._groups)

    def count_of(self, tenant: str) -> int:
        """Its groups, if this node coordinates them."""
        return self._groups.tally[tenant]

    def find(self, group_id: str) -> Group | None:
        return self._groups.find(group_id)

    def glance_at(self, group_id: str) -> Glance | None:
        """Members that pull show as a classic group's."""
        if pulling := self.count_pulling(group_id):
            return Glance(ClassicGroup.type, GroupState.STABLE.value, pulling)
        group = self.find(group_id)
        return Glance(group.type, group.state.value, len(group.members)) if group else None

    def require_consumer(self, group_id: str) -> ConsumerGroup:
        return self._groups.require_consumer(group_id)

    def is_share(self, group_id: str) -> bool:
        return self._groups.is_share(group_id)

    def count_pulling(self, group_id: str) -> int:
        """The members that have the group, if they divide its partitions among themselves."""
        is_pulled = self._groups.is_pulled(group_id)
        return len(list(self.attendance.members(group_id))) if is_pulled else 0

    def check_open_to_pulling(self, group_id: str) -> None:
        self._groups.check_open_to_pulling(group_id)

    def require_share(self, group_id: str) -> ShareGroup:
        return self._groups.require_share(group_id)

    def all(self) -> Iterator[Group]:
        """Groups may come and go while this is read."""
        if self._is_clustered and not self._groups.is_open:
            return iter(())  # clients ask every node for its groups
        self.check_available()
        return filter(None, map(self.find, filter(self._groups.__contains__, self._groups.ids())))

    def ids(self) -> list[str]:
        """Also of the groups that have nothing but members who pull."""
        pulled, ids = filter(self._groups.is_pulled, self.attendance.groups()), self._groups.ids()
        ids += [each for each in pulled if each not in self._groups]
        return ids

    def active(self) -> list[Group]:
        """They include every group that has a member."""
        self.check_available()
        return self._groups.active()

    # Work on all groups

    async def discard(self, is_doomed: Callable[[str], bool]) -> None:
        """Delete groups although they have members. Raises RefusedError."""
        await self.confirm()
        await discard_groups(self._groups, self.store, is_doomed)

    async def largest_lags(
        self,
        ledgers: Iterable[Ledger],
        limit: int,
        is_wanted: Callable[[str], bool] | None = None,
    ) -> list[tuple[str, Topic, int]]:
        """For each group and topic, the messages past its offsets. The largest come first."""
        return (await self._sweeps.survey_lags(ledgers, limit, is_wanted))[0]

    async def lag_by_tenant(self, ledgers: Iterable[Ledger]) -> dict[str, int]:
        """The default tenant's name is empty."""
        return (await self._sweeps.survey_lags(ledgers, 1, None))[1]

    async def consumed_offsets(self, topics: Iterable[Topic]) -> bytes:
        """Rows of (queue id u64, offset i64): how far every group of its topic has read a queue.

        A topic's groups are those with an offset in it, or with a member that subscribes to it.
        Of a queue without a row, nothing is consumed.
        """
        rows = await survey_consumed(topics, self._topics, self._groups, self.store, self._policies)
        return rows if self._groups.is_open else b""

    async def forget_queues(self, ranges: Sequence[range]) -> None:
        """Drop the offsets of deleted queues."""
        await self._sweeps.forget_queues(ranges)

    async def clamp_offsets(
        self, ledgers: Iterable[Ledger], limit: Callable[[int], int | None]
    ) -> None:
        """Pull back offsets past the end of a queue, so that its next messages aren't skipped.

        `limit` gives the end of a queue that may have lost messages. It is asked only about
        offsets that lie past their queue's end in `ledgers`.
        """
        try:
            await self._sweeps.clamp(ledgers, limit)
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
        await Expiry(self._groups, self.store, self._policies, self._clock, retention_ms).run()
        await self.locks.expire()
