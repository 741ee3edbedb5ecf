"""One group under the consumer protocol (KIP-848), in which the broker assigns the partitions.

Each member moves towards its target at its own heartbeats, and gets no partition that another
still holds.
"""

from collections.abc import Callable, Iterable
from enum import StrEnum
from functools import partial

from siltmq._broker.groups.assigned.group import EAGER_INTERVAL_MS, AssignedGroup
from siltmq._broker.groups.assigned.member import (
    AWAY,
    JOINING,
    LEAVING,
    Member,
    PartitionHolding,
    Profile,
)
from siltmq._broker.groups.assigned.messages import Answer, Heartbeat
from siltmq._broker.groups.assigned.pools import Assignor
from siltmq._broker.groups.consumer import range_assignor, records, uniform_assignor
from siltmq._broker.groups.consumer.reconciliation import next_holding
from siltmq._broker.groups.consumer.records import Summary
from siltmq._broker.groups.context import GroupContext
from siltmq._broker.groups.identity import Identity
from siltmq._broker.groups.store import RecordKind
from siltmq._broker.groups.subscribed import CONSUMER_PROTOCOL_TYPE
from siltmq._broker.journal import Record
from siltmq._config import GroupTiming, resolve_group_timing
from siltmq._errors import ErrorCode, RefusedError

ASSIGNORS: dict[str, Assignor] = {
    "uniform": uniform_assignor.assign,
    "range": range_assignor.assign,
}


class ConsumerState(StrEnum):
    EMPTY = "Empty"
    ASSIGNING = "Assigning"
    RECONCILING = "Reconciling"
    STABLE = "Stable"


class ConsumerGroup(AssignedGroup):
    type = "consumer"
    protocol_type = CONSUMER_PROTOCOL_TYPE

    def __init__(self, group_id: str, context: GroupContext, saved: Summary) -> None:
        super().__init__(group_id, context, saved.epoch)
        self._emptied_ms = saved.time_ms

    @property
    def state(self) -> ConsumerState:
        if not self.members:
            return ConsumerState.EMPTY
        if self.epoch > self.target_epoch:
            return ConsumerState.ASSIGNING
        if all(member.has_reached(self.target_epoch) for member in self.members):
            return ConsumerState.STABLE
        return ConsumerState.RECONCILING

    @property
    def assignor(self) -> str:
        return self.members.elect_assignor(
            self._context.settings.group_consumer_assignors.split(",")
        )

    def restore(self, member: Member) -> None:
        """It stays in its epoch."""
        member.target = frozenset(member.holding.assigned)
        super().restore(member)
        self._watch_revocation(member)

    def join(self, beat: Heartbeat, profile: Profile) -> Answer:
        return self._answer(self._admit(beat, profile), beat)

    def heartbeat(self, beat: Heartbeat) -> Answer:
        if beat.epoch in (LEAVING, AWAY):
            return self._depart(beat)
        return self._answer(self._recognise(beat), beat)

    def leave(self, identities: Iterable[Identity]) -> list[ErrorCode]:
        """An operator removes members. An instance id is enough to name a static one."""
        outcomes = []
        for member_id, instance_id in identities:
            if not member_id and (static := self.members.with_instance_id(instance_id)):
                member_id = static.id
            try:
                self._remove(self.members.verify(Identity(member_id, instance_id)), "was removed")
                outcomes.append(ErrorCode.NONE)
            except RefusedError as refusal:
                outcomes.append(refusal.code)
        self.flush()
        return outcomes

    def allow_commit(
        self, member_id: str, epoch: int, queues: Callable[[], Iterable[int]], knows_epochs: bool
    ) -> None:
        """An earlier epoch will do for partitions that the member has had ever since."""
        if epoch < 0 and not self.members:
            return  # an operator, or a consumer that picks its own partitions
        holding = self.members.verify(Identity(member_id)).holding
        if not knows_epochs:
            raise RefusedError(ErrorCode.UNSUPPORTED_VERSION)
        if epoch > holding.epoch or (
            epoch < holding.epoch and not all(holding.has_had(queue, epoch) for queue in queues())
        ):
            raise RefusedError(ErrorCode.STALE_MEMBER_EPOCH)

    def allow_transactional_commit(
        self, identity: Identity, epoch: int, queues: Iterable[int]
    ) -> None:
        if epoch == -1 and identity == Identity():
            return
        try:
            self.allow_commit(identity.member_id, epoch, lambda: queues, knows_epochs=True)
        except RefusedError as refusal:
            if refusal.code is ErrorCode.STALE_MEMBER_EPOCH:  # which producers don't know
                raise RefusedError(ErrorCode.ILLEGAL_GENERATION) from None
            raise

    def allow_fetch(self, member_id: str, epoch: int) -> None:
        if epoch != self.members.verify(Identity(member_id)).holding.epoch:
            raise RefusedError(ErrorCode.STALE_MEMBER_EPOCH)

    def to_summary(self) -> Summary:
        return Summary(self.epoch, self._emptied_ms)

    def save_summary(self) -> None:
        self._saver.put(records.summary_record(self.id, self.to_summary()))

    def _removal_records(self, member_id: str) -> list[Record]:
        return records.removal_records(self.id, member_id)

    def _session_timeout_ms(self) -> int:
        return self._timing().session_timeout_ms

    def _choose_assignor(self) -> Assignor:
        return ASSIGNORS[self.assignor]

    def _timing(self) -> GroupTiming:
        context = self._context
        return resolve_group_timing(context.settings, context.overrides.get(self.id, {}))

    # Coming and going

    def _admit(self, beat: Heartbeat, profile: Profile) -> Member:
        """A member that joins owns nothing, even if the group knows it."""
        self._check_saving()
        member_id = beat.member_id or self._context.new_uuid()
        namesake, static = (
            self.members.get(member_id),
            self.members.with_instance_id(beat.instance_id),
        )
        if static and static is not namesake and static.holding.epoch != AWAY:
            message = f"member {static.id!r} still has the instance id {beat.instance_id!r}"
            raise RefusedError(ErrorCode.UNRELEASED_INSTANCE_ID, message)
        member = static or namesake
        self._check_room(profile, member)
        if namesake and namesake is not member:
            self._remove(namesake, "took over an instance id")
        if member is None:
            return self._add(Member(member_id, profile))
        if profile.subscription != member.profile.subscription:
            member.target = frozenset()
        self._update(member, member_id, profile)
        self._hold(member, PartitionHolding(assigned=member.holding.assigned))
        return member

    def _add(self, member: Member) -> Member:
        if not self.members:
            self._saver.put((RecordKind.GENERATION.key(self.id), None))  # it may have been classic
        self.members.add(member)
        self._saver.put(records.profile_record(self.id, member))
        self._raise_epoch(f"{member.id!r} joined")
        return member

    def _recognise(self, beat: Heartbeat) -> Member:
        member = self.members.verify(Identity(beat.member_id, beat.instance_id))
        holding = member.holding
        if beat.epoch != holding.epoch and not (
            beat.epoch == holding.previous_epoch
            and beat.owned is not None
            and all(map(holding.assigned.__contains__, beat.owned))
        ):
            message = f"the member is in epoch {holding.epoch}, not {beat.epoch}; it must rejoin"
            raise RefusedError(ErrorCode.FENCED_MEMBER_EPOCH, message)
        if (profile := beat.revise(member.profile)) != member.profile:
            self._check_room(profile, member)
            if profile.subscription != member.profile.subscription:
                member.target = frozenset(holding.assigned)  # until the next plan
            self._update(member, member.id, profile)
        return member

    def _check_room(self, profile: Profile, member: Member | None) -> None:
        max_size = self._context.settings.group_consumer_max_size
        self.members.check_room(profile, member.profile if member else None, max_size)

    def _update(self, member: Member, member_id: str, profile: Profile) -> None:
        assignor, subscription = self.assignor, member.profile.subscription
        if member_id != member.id:
            self._saver.put(*self._removal_records(member.id))
        self.members.update(member, member_id, profile)
        self._saver.put(records.profile_record(self.id, member))
        if profile.subscription != subscription or self.assignor != assignor:
            self._raise_epoch(f"{member.id!r} changed its subscription or assignor")

    def _depart(self, beat: Heartbeat) -> Answer:
        member = self.members.verify(Identity(beat.member_id, beat.instance_id))
        if beat.epoch == AWAY:
            self._hold(member, PartitionHolding(AWAY, AWAY, member.holding.assigned))
        else:
            self._remove(member, "left")
        return Answer(member.id, beat.epoch)

    def _remove(self, member: Member, why: str) -> None:
        if len(self.members) == 1:
            self._emptied_ms = self._context.clock()
        super()._remove(member, why)

    def _interval_ms(self, member: Member) -> int:
        interval_ms = self._timing().heartbeat_interval_ms
        holding, is_planned = member.holding, self.epoch == self.target_epoch
        waits = len(holding.assigned) < len(member.target) or not (is_planned or holding.assigned)
        return min(interval_ms, EAGER_INTERVAL_MS) if waits else interval_ms

    # Towards the target

    def _answer(self, member: Member, beat: Heartbeat) -> Answer:
        self._renew_session(member)
        self._start_planning()
        before = member.holding
        # What a member reports from an earlier epoch may be out of date.
        has_missed_reply = beat.epoch not in (JOINING, before.epoch)
        if not has_missed_reply and not member.has_reached(self.target_epoch):
            self._reconcile(member, beat)
        assigned = member.holding.assigned
        is_news = member.holding is not before and assigned.keys() != before.assigned.keys()
        tells = is_news or has_missed_reply or beat.is_full
        return Answer(
            member.id, member.holding.epoch, self._interval_ms(member), assigned if tells else None
        )

    def _reconcile(self, member: Member, beat: Heartbeat) -> None:
        exists = self._context.topics.has_queue
        holding = next_holding(member, self.target_epoch, beat.owned, self.members.held, exists)
        if holding is not member.holding:
            self._hold(member, holding)

    def _hold(self, member: Member, holding: PartitionHolding) -> None:
        self.members.hold(member, holding)
        self._saver.put(records.holding_record(self.id, member))
        self._watch_revocation(member)

    def _watch_revocation(self, member: Member) -> None:
        if member.holding.revoking:
            expel = partial(self._expel, member, "kept revoked partitions for too long")
            member.revocation.start(max(0, member.profile.rebalance_timeout_ms), expel)
        else:
            member.revocation.stop()
