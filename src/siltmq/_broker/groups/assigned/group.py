"""A group whose partitions the broker assigns.

A change of members, subscriptions or topics raises the group's epoch, and the next heartbeat starts
the planning of a target for that epoch. How a member gets there is up to the protocol.

A request changes the group at once, and is answered when `flush` says so.
"""

import logging
from abc import ABC, abstractmethod
from functools import partial

from siltmq._broker.groups.assigned.member import (
    Member,
    Profile,
)
from siltmq._broker.groups.assigned.messages import Answer, Heartbeat
from siltmq._broker.groups.assigned.planner import Planner
from siltmq._broker.groups.assigned.pools import Assignor
from siltmq._broker.groups.assigned.roster import Roster
from siltmq._broker.groups.assigned.saver import Saver
from siltmq._broker.groups.context import GroupContext
from siltmq._broker.groups.store import Written
from siltmq._broker.groups.subscribed import Subscribed
from siltmq._broker.journal import Record
from siltmq._errors import RefusedError
from siltmq._loop.steps import Steps, finish

log = logging.getLogger(__name__)

EAGER_INTERVAL_MS = 1000
"""Between the heartbeats of a member that waits for partitions."""


class AssignedGroup(ABC):
    type: str

    def __init__(self, group_id: str, context: GroupContext, epoch: int) -> None:
        self.id = group_id
        self.epoch = self.target_epoch = epoch
        self.members = Roster()
        self._context = context
        self._planner = Planner(group_id, context.topics)
        self._planning: Steps[None] | None = None
        self._saver = Saver(context.store.save)

    @abstractmethod
    def join(self, beat: Heartbeat, profile: Profile) -> Answer: ...

    @abstractmethod
    def heartbeat(self, beat: Heartbeat) -> Answer: ...

    @abstractmethod
    def save_summary(self) -> None: ...

    @abstractmethod
    def _removal_records(self, member_id: str) -> list[Record]: ...

    @abstractmethod
    def _session_timeout_ms(self) -> int: ...

    @abstractmethod
    def _choose_assignor(self) -> Assignor: ...

    def restore(self, member: Member) -> None:
        """A stored member goes on, with its timeouts counted from now."""
        self.members.add(member)
        self._renew_session(member)

    @property
    def is_empty(self) -> bool:
        return not self.members

    @property
    def is_vacant(self) -> bool:
        """It has no member, in the journal either."""
        return self.is_empty and self._saver.is_idle

    def flush(self) -> Written | None:
        """The write that must succeed before anyone is told of the group as it is now."""
        return self._saver.flush()

    async def find_subscribed(self) -> Subscribed:
        subscriptions = list(self.members.subscriptions)
        return Subscribed(await finish(self._planner.find_topics(subscriptions)), True)

    def close(self) -> None:
        for member in self.members:
            member.stop_timers()
        self.members = Roster()
        self._stop_planning()
        self._saver.close()

    # Members

    def _check_saving(self) -> None:
        """Before a join, or unsaved records would pile up."""
        if self._saver.failure:
            raise RefusedError(self._saver.failure)

    def _renew_session(self, member: Member) -> None:
        member.session.start(self._session_timeout_ms(), partial(self._expel, member, "timed out"))

    def _expel(self, member: Member, why: str) -> None:
        self._remove(member, why)
        self.flush()

    def _remove(self, member: Member, why: str) -> None:
        member.stop_timers()
        self.members.remove(member)
        self._saver.put(*self._removal_records(member.id))
        self._raise_epoch(f"{member.id!r} {why}")
        if not self.members:
            self._stop_planning()
            self.target_epoch = self.epoch

    # The target

    def _raise_epoch(self, reason: str) -> None:
        self.epoch += 1
        self.save_summary()
        log.info("%s group %r is at epoch %d: %s", self.type, self.id, self.epoch, reason)

    def _start_planning(self) -> None:
        jobs = self._context.jobs
        if (
            self.epoch > self.target_epoch or self._planner.is_behind
        ) and self._planning not in jobs:
            self._planning = self._plan()
            jobs.start(self._planning)

    def _stop_planning(self) -> None:
        if self._planning:
            self._context.jobs.cancel(self._planning)
        self._planning, self._planner = None, Planner(self.id, self._context.topics)

    def _plan(self) -> Steps[None]:
        """Members may come and go meanwhile. The result still serves, until the next is ready."""
        have_topics_changed = yield from self._planner.catch_up(list(self.members.subscriptions))
        epoch = self.epoch
        if epoch == self.target_epoch and not have_topics_changed:
            return
        allotments = yield from self._planner.plan(list(self.members), self._choose_assignor())
        if allotments and epoch == self.target_epoch:
            self._raise_epoch("its partitions have changed")
            self.flush()
            epoch += 1
        for member, subscription, target in allotments:
            if member.profile.subscription == subscription:
                member.target = target
        self.target_epoch = epoch
