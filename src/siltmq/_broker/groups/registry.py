"""The table of groups, of all protocols. One without members rests in a far smaller form.

A group without members takes the protocol of whoever joins it next, and keeps its offsets.
But a share group never becomes another kind, nor another kind a share group.
"""

from siltmq._broker.access.names import strip, tenant_of
from siltmq._broker.groups.attendance import Attendance
from siltmq._broker.groups.classic.generation import (
    Generation,
    decode_generation,
)
from siltmq._broker.groups.classic.group import ClassicGroup
from siltmq._broker.groups.consumer.group import ConsumerGroup
from siltmq._broker.groups.consumer.records import Summary, decode_summary, load_members
from siltmq._broker.groups.context import GroupContext
from siltmq._broker.groups.limits import check_group_id
from siltmq._broker.groups.share import records as share_records
from siltmq._broker.groups.share.group import ShareGroup
from siltmq._broker.groups.share.records import ShareSummary
from siltmq._broker.groups.store import RecordKind, Written
from siltmq._broker.limits.ceilings import TenantTally
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.steps import finish
from siltmq._loop.turns import Turns

Group = ClassicGroup | ConsumerGroup | ShareGroup
Resting = Generation | Summary | ShareSummary

_BLANK = Generation()
_GROUPS_PER_TURN = 64
_PARTITIONS_PER_STEP = 256


class Registry:
    def __init__(self, context: GroupContext) -> None:
        self.is_open = False
        self.absence = ErrorCode.COORDINATOR_NOT_AVAILABLE
        """What requests are told while it is not open."""
        self.attendance = Attendance()
        self.tally = TenantTally()
        self._context = context
        self._store = context.store
        self._active: dict[str, Group] = {}
        self._resting: dict[str, Resting] = {}

    async def load(self) -> None:
        """Before it is opened. A group that only ever committed offsets is a blank classic one."""
        turns, members = Turns(_GROUPS_PER_TURN), await finish(load_members(self._store))
        self._resting = dict.fromkeys(self._store.offsets.group_ids(), _BLANK)
        for group_id, value in dict(self._store.stored(RecordKind.GENERATION)).items():
            self._resting[group_id] = generation = decode_generation(value)
            if generation.members:
                self.for_classic_join(group_id)
            await turns.step()
        for group_id, value in dict(self._store.stored(RecordKind.CONSUMER_GROUP)).items():
            self._resting[group_id] = decode_summary(value)
            for member in members.get(group_id, ()):
                self.for_consumer_join(group_id).restore(member)
                await turns.step(1 + len(member.holding.assigned) // _PARTITIONS_PER_STEP)
            await turns.step()
        members = await finish(share_records.load_members(self._store))
        for group_id, value in dict(self._store.stored(RecordKind.SHARE_GROUP)).items():
            self._resting[group_id] = share_records.decode_summary(value)
            for member in members.get(group_id, ()):
                self.for_share_join(group_id).restore(member)
                await turns.step()
            await turns.step()
        self.tally = TenantTally(map(tenant_of, self.ids()))

    def close(self) -> None:
        self.tally.clear()
        self.is_open, self.attendance = False, Attendance()
        self._resting.clear()
        while self._active:
            self._active.popitem()[1].close()

    def __len__(self) -> int:
        return len(self._active) + len(self._resting)

    def __contains__(self, group_id: str) -> bool:
        return group_id in self._active or group_id in self._resting

    def ids(self) -> list[str]:
        return [*self._active, *self._resting]

    def active(self) -> list[Group]:
        """They include every group that has a member."""
        return list(self._active.values())

    def check_open(self) -> None:
        if not self.is_open:
            raise RefusedError(self.absence)

    def peek(self, group_id: str) -> Group | Resting | None:
        return self._active.get(group_id) or self._resting.get(group_id)

    def find(self, group_id: str) -> Group | None:
        """For anything but a join, which is all that can change a resting group.

        Raises RefusedError unless it is open, as do the next three.
        """
        self.check_open()
        found = self.peek(group_id)
        if isinstance(found, Generation):
            return ClassicGroup(group_id, self._context, found)
        if isinstance(found, Summary):
            return ConsumerGroup(group_id, self._context, found)
        if isinstance(found, ShareSummary):
            return ShareGroup(group_id, self._context, found)
        return found

    def find_named(self, group_id: str) -> Group | None:
        """Like `find`, for the requests in which Kafka doesn't allow the empty group id."""
        group = self.find(group_id)
        if not strip(group_id):
            raise RefusedError(ErrorCode.INVALID_GROUP_ID)
        return group

    def require_consumer(self, group_id: str) -> ConsumerGroup:
        if isinstance(group := self.find(group_id), ConsumerGroup):
            return group
        raise wrong_kind(group_id, f"uses the {group.type} protocol" if group else "does not exist")

    def require_share(self, group_id: str) -> ShareGroup:
        if isinstance(group := self.find(group_id), ShareGroup):
            return group
        raise wrong_kind(group_id, "is not a share group" if group else "does not exist")

    def is_share(self, group_id: str) -> bool:
        return isinstance(self.peek(group_id), ShareGroup | ShareSummary)

    def is_pulled(self, group_id: str) -> bool:
        """Its offsets belong to members that divide the partitions among themselves.

        Whichever kind of member comes first has the group, until the last of them has left.
        """
        if not self.attendance.has_committers(group_id) or self.is_share(group_id):
            return False
        return (group := self._active.get(group_id)) is None or group.is_empty

    def refuse_if_pulled(self, group_id: str, code: ErrorCode) -> None:
        if self.is_pulled(group_id):
            why = f"group {strip(group_id)!r} has RocketMQ consumers; stop them first"
            raise RefusedError(code, why)

    def check_open_to_pulling(self, group_id: str) -> None:
        group = self.find(group_id)
        if isinstance(group, ShareGroup) or (group and not group.is_empty):
            what = "is a work queue" if isinstance(group, ShareGroup) else "has Kafka consumers"
            why = f"group {strip(group_id)!r} {what}; use another name"
            raise RefusedError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL, why)

    def create(self, group_id: str) -> None:
        check_group_id(group_id)
        if len(self) >= self._context.settings.max_groups:
            raise RefusedError(ErrorCode.POLICY_VIOLATION, "the broker has max.groups groups")
        tenant = tenant_of(group_id)
        self._context.topics.ceilings.check(tenant, "groups", self.tally[tenant] + 1)
        self.ensure(group_id)

    def ensure(self, group_id: str) -> None:
        """For a group that was admitted once, and may have been deleted since."""
        if group_id not in self:
            self._resting[group_id] = _BLANK
            self.tally.note(group_id, 1)

    def for_classic_join(self, group_id: str) -> ClassicGroup:
        self.refuse_if_pulled(group_id, ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        group = self._active.get(group_id)
        if isinstance(group, ClassicGroup):
            return group
        if (group and not group.is_empty) or self.is_share(group_id):
            raise RefusedError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        saved = self._take(group_id)
        assert not isinstance(saved, ShareSummary)
        if isinstance(saved, Summary):
            saved = Generation(time_ms=saved.time_ms)
        self._active[group_id] = group = ClassicGroup(group_id, self._context, saved)
        return group

    def for_consumer_join(self, group_id: str) -> ConsumerGroup:
        self.refuse_if_pulled(group_id, ErrorCode.GROUP_ID_NOT_FOUND)
        group = self._active.get(group_id)
        if isinstance(group, ConsumerGroup):
            return group
        if self.is_share(group_id):
            raise wrong_kind(group_id, "is a share group")
        if group and not group.is_empty:
            raise RefusedError(
                ErrorCode.GROUP_ID_NOT_FOUND,
                f"group {strip(group_id)!r} has members of the classic protocol;"
                " stop them all before the first with group.protocol=consumer starts",
            )
        saved = self._take(group_id)
        assert not isinstance(saved, ShareSummary)
        if isinstance(saved, Generation):
            saved = Summary(time_ms=saved.time_ms)
        self._active[group_id] = group = ConsumerGroup(group_id, self._context, saved)
        return group

    def for_share_join(self, group_id: str) -> ShareGroup:
        """A new group is durable once it has been flushed."""
        self.refuse_if_pulled(group_id, ErrorCode.GROUP_ID_NOT_FOUND)
        found = self.peek(group_id)
        if isinstance(found, ShareGroup):
            return found
        if found is not None and not isinstance(found, ShareSummary):
            raise wrong_kind(group_id, "is not a share group; delete it, or use another name")
        self._take(group_id)
        saved = found or ShareSummary(self._context.random.getrandbits(63))
        self._active[group_id] = group = ShareGroup(group_id, self._context, saved)
        if found is None:
            group.save_summary()
        return group

    def rest_if_vacant(self, group_id: str) -> None:
        if (group := self._active.get(group_id)) and group.is_vacant:
            self._resting[group_id] = self._take(group_id)

    def remove(self, group_id: str) -> Written:
        """Free the id at once: whoever uses it next writes after the deletion, and starts anew."""
        saved = self._take(group_id)
        self.tally.note(group_id, -1)

        def restore_on_failure(written: Written) -> None:
            if written.result() and self.is_open and group_id not in self:
                self._resting[group_id] = saved
                self.tally.note(group_id, 1)

        written = self._store.remove_group(group_id)
        written.add_done_callback(restore_on_failure)
        return written

    def evict(self, group_id: str) -> Written:
        """Like `remove`, whatever members it has. Their records must have gone first."""
        if group := self._active.pop(group_id, None):
            group.close()
            self._resting[group_id] = _BLANK
        return self.remove(group_id)

    def _take(self, group_id: str) -> Resting:
        """Take a group without members out of the table, or make one."""
        if group_id not in self:
            self.create(group_id)
        if (group := self._active.get(group_id)) is None:
            return self._resting.pop(group_id)
        if not isinstance(group, ClassicGroup) and not group.is_vacant:
            # The journal still has members. Clients ask again after this.
            raise RefusedError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
        self._active.pop(group_id).close()
        return group.to_generation() if isinstance(group, ClassicGroup) else group.to_summary()


def wrong_kind(group_id: str, why: str) -> RefusedError:
    return RefusedError(ErrorCode.GROUP_ID_NOT_FOUND, f"group {strip(group_id)!r} {why}")
