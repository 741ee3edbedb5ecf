"""One share group: who its members are, and which partitions each is to ask for work.

Nothing has to be revoked first, so each member moves to a new assignment at its next heartbeat.
Receivers of other front ends use the group without being members.
"""

from collections.abc import Iterable
from enum import StrEnum

from siltmq._broker.access.names import strip
from siltmq._broker.groups.assigned.group import EAGER_INTERVAL_MS, AssignedGroup
from siltmq._broker.groups.assigned.member import (
    JOINING,
    LEAVING,
    Member,
    PartitionHolding,
    Profile,
)
from siltmq._broker.groups.assigned.messages import Answer, Heartbeat
from siltmq._broker.groups.assigned.pools import Assignor
from siltmq._broker.groups.context import GroupContext
from siltmq._broker.groups.identity import Identity
from siltmq._broker.groups.share import assignor, records
from siltmq._broker.groups.share.records import ShareSummary
from siltmq._broker.journal import Record
from siltmq._config import ShareSettings, resolve_share_settings
from siltmq._errors import ErrorCode, RefusedError


class ShareState(StrEnum):
    EMPTY = "Empty"
    STABLE = "Stable"


class ShareGroup(AssignedGroup):
    """A member's `holding` is what it was last told. One that was restored is in no epoch yet."""

    type = "share"
    protocol_type = "share"
    assignor = assignor.NAME

    def __init__(self, group_id: str, context: GroupContext, saved: ShareSummary) -> None:
        super().__init__(group_id, context, saved.epoch)
        self.incarnation = saved.incarnation

    @property
    def state(self) -> ShareState:
        return ShareState.STABLE if self.members else ShareState.EMPTY

    def save_summary(self) -> None:
        self._saver.put(records.summary_record(self.id, self.to_summary()))

    def join(self, beat: Heartbeat, profile: Profile) -> Answer:
        self._check_saving()
        if member := self.members.get(beat.member_id):
            self._revise(member, profile)
        else:
            self._check_room(profile, None)
            self.members.add(member := Member(beat.member_id, profile))
            self._saver.put(records.member_record(self.id, member))
            self._raise_epoch(f"{member.id!r} joined")
        return self._answer(member, beat)

    def heartbeat(self, beat: Heartbeat) -> Answer:
        member = self.members.verify(Identity(beat.member_id))
        if beat.epoch == LEAVING:
            self._remove(member, "left")
            return Answer(member.id, LEAVING)
        holding = member.holding
        is_restored = holding.epoch == JOINING and beat.epoch <= self.epoch
        if not is_restored and beat.epoch not in (holding.epoch, holding.previous_epoch):
            message = f"the member is in epoch {holding.epoch}, not {beat.epoch}; it must rejoin"
            raise RefusedError(ErrorCode.FENCED_MEMBER_EPOCH, message)
        self._revise(member, beat.revise(member.profile))
        return self._answer(member, beat)

    def leave(self, identities: Iterable[Identity]) -> list[ErrorCode]:
        """As in Kafka, only a member itself can end its membership."""
        raise RefusedError(ErrorCode.UNKNOWN_MEMBER_ID)

    def check_empty(self) -> None:
        if self.members:
            message = f"group {strip(self.id)!r} has members; stop them first"
            raise RefusedError(ErrorCode.NON_EMPTY_GROUP, message)

    def to_summary(self) -> ShareSummary:
        return ShareSummary(self.incarnation, self.epoch)

    def _removal_records(self, member_id: str) -> list[Record]:
        return [records.removal_record(self.id, member_id)]

    def _session_timeout_ms(self) -> int:
        return self._settings().session_timeout_ms

    def _choose_assignor(self) -> Assignor:
        return assignor.assign

    def _settings(self) -> ShareSettings:
        context = self._context
        return resolve_share_settings(context.settings, context.overrides.get(self.id, {}))

    def _check_room(self, profile: Profile, old: Profile | None) -> None:
        self.members.check_room(profile, old, self._context.settings.group_share_max_size)

    def _revise(self, member: Member, profile: Profile) -> None:
        if profile == (old := member.profile):
            return
        self._check_room(profile, old)
        self.members.update(member, member.id, profile)
        self._saver.put(records.member_record(self.id, member))
        if profile.subscription != old.subscription:
            member.target = frozenset()
            self._raise_epoch(f"{member.id!r} changed its subscription")

    def _answer(self, member: Member, beat: Heartbeat) -> Answer:
        settings, before = self._settings(), member.holding
        self._renew_session(member)
        self._start_planning()
        is_planning = self._planning in self._context.jobs
        eager_ms = min(settings.heartbeat_interval_ms, EAGER_INTERVAL_MS)
        if is_planning and before.epoch == JOINING != beat.epoch:
            return Answer(member.id, beat.epoch, eager_ms)  # restored, so it has partitions
        # A member that names its topics may have missed a reply.
        tells = beat.epoch != before.epoch or beat.topic_names is not None
        if before.epoch != self.target_epoch:
            assigned = dict.fromkeys(member.target, self.target_epoch)
            member.holding = PartitionHolding(self.target_epoch, beat.epoch, assigned)
            tells = tells or assigned.keys() != before.assigned.keys()
        holding = member.holding
        waits = is_planning and not holding.assigned
        interval_ms = eager_ms if waits else settings.heartbeat_interval_ms
        return Answer(member.id, holding.epoch, interval_ms, holding.assigned if tells else None)
