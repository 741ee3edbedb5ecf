"""One share group: who its members are, and which partitions each is to ask for work.

A change of members, subscriptions or topics raises the group's epoch. Nothing has to be revoked
first, so each member moves to the new assignment at its next heartbeat. Receivers of other front
ends use the group without being members.

A request changes the group at once, and is answered when `flush` says so.
"""

import logging
from collections.abc import Iterable
from enum import StrEnum
from functools import partial

from siltmq._broker.access.names import strip
from siltmq._broker.groups.assigned.member import (
    JOINING,
    LEAVING,
    Member,
    PartitionHolding,
    Profile,
)
from siltmq._broker.groups.assigned.messages import Answer, Heartbeat
from siltmq._broker.groups.assigned.planner import Planner
from siltmq._broker.groups.assigned.roster import Roster
from siltmq._broker.groups.assigned.saver import Saver
from siltmq._broker.groups.consumer.group import EAGER_INTERVAL_MS, Surroundings
from siltmq._broker.groups.identity import Identity
from siltmq._broker.groups.share import assignor, records
from siltmq._broker.groups.share.records import ShareSummary
from siltmq._broker.groups.store import Written
from siltmq._broker.groups.subscribed import Subscribed
from siltmq._config import ShareSettings, resolve_share_settings
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.steps import Steps, finish

log = logging.getLogger(__name__)


class ShareState(StrEnum):
    EMPTY = "Empty"
    STABLE = "Stable"


class ShareGroup:
    """A member's `holding` is what it was last told. One that was restored is in no epoch yet."""

    type = "share"
    protocol_type = "share"
    assignor = assignor.NAME

    def __init__(self, group_id: str, surroundings: Surroundings, saved: ShareSummary) -> None:
        self.id = group_id
        self.incarnation = saved.incarnation
        self.epoch = self.target_epoch = saved.epoch
        self.members = Roster()
        self._surroundings = surroundings
        self._planner = Planner(group_id, surroundings.topics)
        self._planning: Steps[None] | None = None
        self._saver = Saver(surroundings.store.save)

    @property
    def state(self) -> ShareState:
        return ShareState.STABLE if self.members else ShareState.EMPTY

    @property
    def is_empty(self) -> bool:
        return not self.members

    @property
    def is_vacant(self) -> bool:
        """It has no member, in the journal either."""
        return self.is_empty and self._saver.is_idle

    def save_summary(self) -> None:
        self._saver.put(records.summary_record(self.id, self.to_summary()))

    def restore(self, member: Member) -> None:
        """A stored member goes on, with a full session from now."""
        self.members.add(member)
        self._renew_session(member, self._settings())

    def join(self, beat: Heartbeat, profile: Profile) -> Answer:
        if self._saver.failure:
            raise RefusedError(self._saver.failure)  # or unsaved records would pile up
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

    def flush(self) -> Written | None:
        """The write that must succeed before anyone is told of the group as it is now."""
        return self._saver.flush()

    def check_empty(self) -> None:
        if self.members:
            message = f"group {strip(self.id)!r} has members; stop them first"
            raise RefusedError(ErrorCode.NON_EMPTY_GROUP, message)

    async def find_subscribed(self) -> Subscribed:
        subscriptions = list(self.members.subscriptions)
        return Subscribed(await finish(self._planner.find_topics(subscriptions)), True)

    def to_summary(self) -> ShareSummary:
        return ShareSummary(self.incarnation, self.epoch)

    def close(self) -> None:
        for member in self.members:
            member.stop_timers()
        self.members = Roster()
        self._stop_planning()
        self._saver.close()

    def _settings(self) -> ShareSettings:
        surroundings = self._surroundings
        return resolve_share_settings(
            surroundings.settings, surroundings.overrides.get(self.id, {})
        )

    def _check_room(self, profile: Profile, old: Profile | None) -> None:
        self.members.check_room(profile, old, self._surroundings.settings.group_share_max_size)

    def _revise(self, member: Member, profile: Profile) -> None:
        if profile == (old := member.profile):
            return
        self._check_room(profile, old)
        self.members.update(member, member.id, profile)
        self._saver.put(records.member_record(self.id, member))
        if profile.subscription != old.subscription:
            member.target = frozenset()
            self._raise_epoch(f"{member.id!r} changed its subscription")

    def _renew_session(self, member: Member, settings: ShareSettings) -> None:
        member.session.start(settings.session_timeout_ms, partial(self._expel, member))

    def _expel(self, member: Member) -> None:
        self._remove(member, "timed out")
        self.flush()

    def _remove(self, member: Member, why: str) -> None:
        member.stop_timers()
        self.members.remove(member)
        self._saver.put(records.removal_record(self.id, member.id))
        self._raise_epoch(f"{member.id!r} {why}")
        if not self.members:
            self._stop_planning()
            self.target_epoch = self.epoch

    def _raise_epoch(self, reason: str) -> None:
        self.epoch += 1
        self.save_summary()
        log.info("share group %r is at epoch %d: %s", self.id, self.epoch, reason)

    def _start_planning(self) -> None:
        jobs = self._surroundings.jobs
        is_due = self.epoch > self.target_epoch or self._planner.is_behind
        if is_due and self._planning not in jobs:
            self._planning = self._plan()
            jobs.start(self._planning)

    def _stop_planning(self) -> None:
        if self._planning:
            self._surroundings.jobs.cancel(self._planning)
        self._planning, self._planner = None, Planner(self.id, self._surroundings.topics)

    def _plan(self) -> Steps[None]:
        """Members may come and go meanwhile. The result still serves, until the next is ready."""
        have_topics_changed = yield from self._planner.catch_up(list(self.members.subscriptions))
        epoch = self.epoch
        if epoch == self.target_epoch and not have_topics_changed:
            return
        shares = yield from self._planner.plan(list(self.members), assignor.assign)
        if shares and epoch == self.target_epoch:
            self._raise_epoch("its partitions have changed")
            self.flush()
            epoch += 1
        for member, subscription, target in shares:
            if member.profile.subscription == subscription:
                member.target = target
        self.target_epoch = epoch

    def _answer(self, member: Member, beat: Heartbeat) -> Answer:
        settings, before = self._settings(), member.holding
        self._renew_session(member, settings)
        self._start_planning()
        is_planning = self._planning in self._surroundings.jobs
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
