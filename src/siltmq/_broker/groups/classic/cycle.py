"""Takes a classic group from one generation to the next, and ends sessions that run out.

Empty ──first join──▶ PreparingRebalance ──all have joined──▶ CompletingRebalance
  ▲                     │            ▲                          │         │ the leader's
  └───nobody is left────┘            │                          ▼         ▼ assignment is saved
                                     └──a member comes, goes or changes── Stable
"""

import asyncio
import logging
from enum import StrEnum
from functools import partial

from siltmq._broker.groups.classic.generation import Generation, save_generation
from siltmq._broker.groups.classic.messages import (
    Assigned,
    Joined,
    Sync,
)
from siltmq._broker.groups.classic.pending import PendingIds
from siltmq._broker.groups.classic.roster import ClassicMember, ClassicRoster
from siltmq._broker.groups.context import GroupContext
from siltmq._broker.groups.limits import MAX_GROUP_BYTES
from siltmq._broker.groups.waiting import Timer
from siltmq._errors import ErrorCode, RefusedError

log = logging.getLogger(__name__)

_SHORTEST_POSTPONEMENT_MS = 1000


class GroupState(StrEnum):
    EMPTY = "Empty"
    PREPARING_REBALANCE = "PreparingRebalance"
    COMPLETING_REBALANCE = "CompletingRebalance"
    STABLE = "Stable"


class RebalanceCycle:
    def __init__(self, group_id: str, context: GroupContext, saved: Generation) -> None:
        self.id = group_id
        self.state = GroupState.STABLE if saved.members else GroupState.EMPTY
        self.generation = saved.number
        self.generation_time_ms = saved.time_ms
        self.protocol_type = saved.protocol_type
        self.protocol = saved.protocol
        self.leader_id = saved.leader_id
        self.members = ClassicRoster()
        self.pending = PendingIds(on_lapse=self._complete_join_if_ready)
        self.joined: set[ClassicMember] = set()
        """Those that wait for the next generation."""
        self._context = context
        self._unsynced: set[ClassicMember] = set()  # yet to ask for this generation's assignment
        self._is_gathering = False  # within the initial rebalance delay
        self._is_assigned = False  # this generation's leader has sent the assignment
        self._deadline = Timer()  # for joins while preparing, and for syncs after that
        for member in saved.members:
            self.members.add(member)
            self.renew_session(member)

    def to_generation(self) -> Generation:
        return Generation(
            self.generation,
            self.generation_time_ms,
            self.protocol_type,
            self.protocol,
            self.leader_id,
            tuple(self.members),
        )

    def close(self) -> None:
        """Stop every timer, and send waiting clients to look for the coordinator again."""
        self._deadline.stop()
        self.pending.clear()
        for member in list(self.members):
            self.remove(member, ErrorCode.NOT_COORDINATOR)
        self.state = GroupState.EMPTY

    def save(self) -> asyncio.Future[ErrorCode]:
        return save_generation(self._context.store, self.id, self.to_generation())

    # Sessions

    def renew_session(self, member: ClassicMember) -> None:
        timeout_ms = member.profile.session_timeout_ms
        member.session.start(timeout_ms, partial(self.on_session_timeout, member))

    def on_session_timeout(self, member: ClassicMember) -> None:
        # A parked request blocks the member's connection, so its silence means nothing.
        if not member.is_new and (member.join_reply.is_due or member.sync_reply.is_due):
            self.renew_session(member)
        else:
            self.remove(member)
            self.rebalance(f"the session of {member.id!r} timed out")

    def remove(self, member: ClassicMember, code: ErrorCode = ErrorCode.UNKNOWN_MEMBER_ID) -> None:
        member.dismiss(code)
        self.members.remove(member)
        self.joined.discard(member)
        self._unsynced.discard(member)

    # The join phase

    def await_next_generation(self, member: ClassicMember, reason: str) -> asyncio.Future[Joined]:
        reply = member.join_reply.park()
        self.joined.add(member)
        self.rebalance(reason)
        return reply

    def rebalance(self, reason: str) -> None:
        if self.state is not GroupState.PREPARING_REBALANCE:
            log.info("group %r is rebalancing: %s", self.id, reason)
            self._begin_join_phase()
        self._complete_join_if_ready()

    def joined_answer(self, member: ClassicMember) -> Joined:
        shown = self.members if member.id == self.leader_id else ()
        members = [(other.identity, other.profile.protocols[self.protocol]) for other in shown]
        return Joined(
            member.id, self.generation, self.protocol_type, self.protocol, self.leader_id, members
        )

    def _begin_join_phase(self) -> None:
        was_empty = self.state is GroupState.EMPTY
        was_completing = self.state is GroupState.COMPLETING_REBALANCE
        self.state = GroupState.PREPARING_REBALANCE
        for member in self.members:
            if was_completing:  # what it has is from an earlier generation, or was never sent
                member.assignment = b""
            self._refuse_sync(member, ErrorCode.REBALANCE_IN_PROGRESS)
            if member.join_reply.is_due:
                self.joined.add(member)
        if was_empty:
            self._gather(0, self.members.rebalance_timeout_ms())
        else:
            self._deadline.start(self.members.rebalance_timeout_ms(), self._complete_join)

    def _gather(self, size_before: int, remaining_ms: int) -> None:
        """Hold back an empty group's first generation for as long as members keep arriving."""
        delay_ms = min(self._context.settings.group_initial_rebalance_delay_ms, remaining_ms)
        size = len(self.members)
        self._is_gathering = size > size_before and delay_ms > 0
        if self._is_gathering:
            self._deadline.start(delay_ms, partial(self._gather, size, remaining_ms - delay_ms))
        else:
            self._complete_join()

    def _complete_join_if_ready(self) -> None:
        is_open = self.state is GroupState.PREPARING_REBALANCE and not self._is_gathering
        if is_open and len(self.joined) == len(self.members) and not self.pending:
            self._complete_join()

    def _complete_join(self) -> None:
        # An absent static member keeps its place until its session ends.
        for member in [m for m in self.members if m not in self.joined and not m.is_static]:
            self.remove(member)
        if not self.members:
            self._become_empty()
        elif self.joined:
            self._begin_sync_phase()
        else:
            delay_ms = max(self.members.rebalance_timeout_ms(), _SHORTEST_POSTPONEMENT_MS)
            self._deadline.start(delay_ms, self._complete_join)

    def _become_empty(self) -> None:
        self._next_generation(GroupState.EMPTY, protocol="", leader_id="")
        self._deadline.stop()
        self.save()  # if this is lost, a restart brings back members who then time out

    def _next_generation(self, state: GroupState, protocol: str, leader_id: str) -> None:
        self.state, self.protocol, self.leader_id = state, protocol, leader_id
        self.generation += 1
        self.generation_time_ms = self._context.clock()
        size = len(self.members)
        log.info("group %r is at generation %d with %d members", self.id, self.generation, size)

    # The sync phase

    def sync(self, member: ClassicMember, request: Sync) -> asyncio.Future[Assigned]:
        if self.state is GroupState.PREPARING_REBALANCE:
            raise RefusedError(ErrorCode.REBALANCE_IN_PROGRESS)

        is_stable = self.state is GroupState.STABLE
        if not is_stable and member.id == self.leader_id and not self._is_assigned:
            self._assign(request)
        self._unsynced.discard(member)
        reply = member.sync_reply.park()
        if is_stable:
            self._send_assignment(member)
        return reply

    def _begin_sync_phase(self) -> None:
        present = [member.id for member in self.members if member in self.joined]
        leader_id = self.leader_id if self.leader_id in present else present[0]
        protocol = self.members.elect_protocol()
        self._next_generation(GroupState.COMPLETING_REBALANCE, protocol, leader_id)
        self.joined.clear()
        self._unsynced = set(self.members)
        self._is_assigned = False
        self._deadline.start(self.members.rebalance_timeout_ms(), self._on_sync_timeout)
        for member in self.members:
            member.is_new = False
            member.join_reply.send(self.joined_answer(member))
            self.renew_session(member)

    def _on_sync_timeout(self) -> None:
        if self._unsynced:
            for member in list(self._unsynced):
                self.remove(member)
            self.rebalance("a member never asked for its assignment")

    def _assign(self, request: Sync) -> None:
        if sum(map(len, request.assignments.values())) > MAX_GROUP_BYTES:
            raise RefusedError(ErrorCode.INVALID_REQUEST)
        for member in self.members:
            member.assignment = request.assignments.get(member.id, b"")
        self._is_assigned = True
        self.save().add_done_callback(partial(self._on_assignment_saved, self.generation))

    def _on_assignment_saved(self, generation: int, saved: asyncio.Future[ErrorCode]) -> None:
        if self.state is not GroupState.COMPLETING_REBALANCE or generation != self.generation:
            return  # another rebalance began meanwhile
        if saved.result():
            for member in self.members:
                self._refuse_sync(member, saved.result())
            self.rebalance("its assignment could not be saved")
        else:
            self.state = GroupState.STABLE
            for member in self.members:
                self._send_assignment(member)

    def _send_assignment(self, member: ClassicMember) -> None:
        if member.sync_reply.is_due:
            member.sync_reply.send(Assigned(self.protocol_type, self.protocol, member.assignment))
            self.renew_session(member)

    def _refuse_sync(self, member: ClassicMember, code: ErrorCode) -> None:
        if member.sync_reply.is_due:
            member.sync_reply.refuse(code)
            self.renew_session(member)
