"""One group under Kafka's classic protocol, in which a member computes the assignment.

    Empty ──first join──▶ PreparingRebalance ──all have joined──▶ CompletingRebalance
      ▲                     │            ▲                          │         │ the leader's
      └───nobody is left────┘            │                          ▼         ▼ assignment is saved
                                         └──a member comes, goes or changes── Stable

A request changes the group at once and gets a future for its answer, so a
client that goes away can't leave a change half made. Eager and cooperative rebalancing differ
only in what members do between generations.
"""

import asyncio
import logging
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from random import Random

from siltmq._broker.groups.classic.consumer_format import find_subscribed
from siltmq._broker.groups.classic.generation import Generation
from siltmq._broker.groups.classic.messages import (
    Assigned,
    Join,
    Joined,
    MemberIdRequiredError,
    Sync,
)
from siltmq._broker.groups.classic.pending import PendingIds
from siltmq._broker.groups.classic.roster import ClassicMember, ClassicRoster
from siltmq._broker.groups.identity import Identity
from siltmq._broker.groups.limits import MAX_GROUP_BYTES, MAX_ID_BYTES
from siltmq._broker.groups.subscribed import CONSUMER_PROTOCOL_TYPE, Subscribed
from siltmq._broker.groups.waiting import Timer
from siltmq._broker.topics.service import Topics
from siltmq._clock import Clock
from siltmq._config import Settings
from siltmq._errors import ErrorCode, RefusedError

log = logging.getLogger(__name__)

NEW_MEMBER_TIMEOUT_MS = 300_000
_SHORTEST_POSTPONEMENT_MS = 1000


class GroupState(StrEnum):
    EMPTY = "Empty"
    PREPARING_REBALANCE = "PreparingRebalance"
    COMPLETING_REBALANCE = "CompletingRebalance"
    STABLE = "Stable"


@dataclass(frozen=True, slots=True)
class Surroundings:
    """All that a group needs from outside."""

    settings: Settings
    topics: Topics
    clock: Clock
    random: Random
    save: Callable[[str, Generation], asyncio.Future[ErrorCode]]


class ClassicGroup:
    type = "classic"

    def __init__(self, group_id: str, surroundings: Surroundings, saved: Generation) -> None:
        self.id = group_id
        self.state = GroupState.STABLE if saved.members else GroupState.EMPTY
        self.generation = saved.number
        self.generation_time_ms = saved.time_ms
        self.protocol_type = saved.protocol_type
        self.protocol = saved.protocol
        self.members = ClassicRoster()
        self._leader_id = saved.leader_id
        self._surroundings = surroundings
        self._pending = PendingIds(on_lapse=self._complete_join_if_ready)
        self._joined: set[ClassicMember] = set()  # those waiting for the next generation
        self._unsynced: set[ClassicMember] = set()
        self._is_gathering = False  # within the initial rebalance delay
        self._is_assigned = False  # this generation's leader has sent the assignment
        self._deadline = Timer()  # for joins while preparing, and for syncs after that
        for member in saved.members:
            self.members.add(member)
            self._renew_session(member)

    @property
    def is_empty(self) -> bool:
        return self.state is GroupState.EMPTY

    @property
    def is_vacant(self) -> bool:
        return self.is_empty and not self._pending

    def join(self, request: Join) -> asyncio.Future[Joined]:
        self._check_room(request)
        self._check_protocols(request)
        member_id, instance_id = request.identity
        if instance_id is None and self._pending.take(member_id):
            return self._admit(request.identity, request)
        if member_id:
            return self._rejoin(self.members.verify(request.identity), request)

        identity = Identity(self._new_member_id(request), instance_id)
        if predecessor := self.members.find(request.identity):
            return self._replace(predecessor, identity, request)
        if instance_id is None and request.confirms_member_id:
            self._pending.add(identity.member_id, request.profile.session_timeout_ms)
            raise MemberIdRequiredError(identity.member_id)
        return self._admit(identity, request)

    def sync(self, request: Sync) -> asyncio.Future[Assigned]:
        member = self._verify(request.identity, request.generation)
        if request.protocol_type not in (None, self.protocol_type):
            raise RefusedError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        if request.protocol not in (None, self.protocol):
            raise RefusedError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        if self.state is GroupState.PREPARING_REBALANCE:
            raise RefusedError(ErrorCode.REBALANCE_IN_PROGRESS)

        is_stable = self.state is GroupState.STABLE
        if not is_stable and member.id == self._leader_id and not self._is_assigned:
            self._assign(request)
        self._unsynced.discard(member)
        reply = member.sync_reply.park()
        if is_stable:
            self._send_assignment(member)
        return reply

    def heartbeat(self, identity: Identity, generation: int) -> None:
        self._renew_session(self._verify(identity, generation))
        if self.state is GroupState.PREPARING_REBALANCE:
            raise RefusedError(ErrorCode.REBALANCE_IN_PROGRESS)

    def leave(self, identities: Iterable[Identity]) -> list[ErrorCode]:
        """Remove members in one rebalance. An instance id is enough to name a static one."""
        outcomes = [self._let_go(identity) for identity in identities]
        if ErrorCode.NONE in outcomes and not self.is_empty:
            self._rebalance("a member left")
        return outcomes

    def allow_commit(self, identity: Identity, generation: int) -> None:
        """Refuse a commit from anyone but a current member, for whom it is a heartbeat too."""
        if generation < 0 and self.state is GroupState.EMPTY:
            return  # an operator, or a consumer that picks its own partitions
        member = self._verify(identity, generation)
        if self.state is GroupState.COMPLETING_REBALANCE:
            raise RefusedError(ErrorCode.REBALANCE_IN_PROGRESS)
        self._renew_session(member)

    def allow_transactional_commit(self, identity: Identity, generation: int) -> None:
        is_named = identity.member_id or identity.instance_id is not None
        if generation >= 0 or (is_named and self.state is not GroupState.EMPTY):
            self._verify(identity, generation)

    async def find_subscribed(self) -> Subscribed:
        """Under every protocol that a member speaks, since none may be elected yet."""
        if not self.members:
            return Subscribed(set(), True)
        offered = {each for member in self.members for each in member.profile.protocols.values()}
        is_known = self.protocol_type == CONSUMER_PROTOCOL_TYPE and self.protocol != ""
        found = await find_subscribed(offered, self._surroundings.topics, self.id)
        return Subscribed(found.topics, found.is_complete and is_known)

    def to_generation(self) -> Generation:
        return Generation(
            self.generation,
            self.generation_time_ms,
            self.protocol_type,
            self.protocol,
            self._leader_id,
            tuple(self.members),
        )

    def close(self) -> None:
        """Stop every timer, and send waiting clients to look for the coordinator again."""
        self._deadline.stop()
        self._pending.clear()
        for member in list(self.members):
            self._remove(member, ErrorCode.NOT_COORDINATOR)
        self.state = GroupState.EMPTY

    # Coming in

    def _check_room(self, request: Join) -> None:
        member = self.members.find(request.identity)
        # Seats go to those who rejoin first, which is how a group shrinks to a lowered limit.
        if self.state is GroupState.PREPARING_REBALANCE:
            is_seated, seats_taken = member in self._joined, len(self._joined)
        else:
            is_seated, seats_taken = member is not None, len(self.members)
        growth_bytes = request.profile.size_bytes - (member.profile.size_bytes if member else 0)
        has_seat = is_seated or seats_taken < self._surroundings.settings.group_max_size
        if not has_seat or self.members.size_bytes + growth_bytes > MAX_GROUP_BYTES:
            self.leave([request.identity])
            raise RefusedError(ErrorCode.GROUP_MAX_SIZE_REACHED)

    def _check_protocols(self, request: Join) -> None:
        if self.state is GroupState.EMPTY:
            return
        is_same_type = request.protocol_type == self.protocol_type
        if not is_same_type or not self.members.common(request.profile.protocols):
            raise RefusedError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)

    def _new_member_id(self, request: Join) -> str:
        prefix = request.identity.instance_id or request.profile.client_id[:MAX_ID_BYTES]
        return f"{prefix}-{uuid.UUID(int=self._surroundings.random.getrandbits(128), version=4)}"

    def _admit(self, identity: Identity, request: Join) -> asyncio.Future[Joined]:
        member = ClassicMember(identity, request.profile, is_new=True)
        self.protocol_type = request.protocol_type
        self.members.add(member)
        member.session.start(NEW_MEMBER_TIMEOUT_MS, partial(self._on_session_timeout, member))
        return self._await_next_generation(member, "a member joined")

    def _rejoin(self, member: ClassicMember, request: Join) -> asyncio.Future[Joined]:
        is_changed = [*member.profile.protocols.items()] != [*request.profile.protocols.items()]
        # Rejoining is how a leader asks for a rebalance, as when a topic has grown.
        leader_asks = self.state is GroupState.STABLE and member.id == self._leader_id
        if is_changed or leader_asks or self.state is GroupState.PREPARING_REBALANCE:
            self.members.update(member, request.profile)
            return self._await_next_generation(member, "a member asked for it")
        # The member only missed its answer.
        reply = member.join_reply.park()
        member.join_reply.send(self._joined_answer(member))
        return reply

    def _replace(
        self, old: ClassicMember, identity: Identity, request: Join
    ) -> asyncio.Future[Joined]:
        """A static member has restarted: fence its old self, and hand over its assignment."""
        member = ClassicMember(identity, request.profile, old.assignment)
        self._remove(old, ErrorCode.FENCED_INSTANCE_ID)
        self.members.add(member)
        self._renew_session(member)
        former_leader_id = self._leader_id
        if former_leader_id == old.id:
            self._leader_id = member.id
        if self.state is not GroupState.STABLE or self.members.elect_protocol() != self.protocol:
            return self._await_next_generation(member, "a static member restarted")

        answer = self._joined_answer(member)
        if request.can_skip_assignment:
            answer = replace(answer, skip_assignment=member.id == self._leader_id)
        else:
            # An older client would compute an assignment if it knew that it leads.
            answer = replace(answer, leader_id=former_leader_id, members=())
        self._save().add_done_callback(partial(self._on_replacement_saved, member, answer))
        return member.join_reply.park()

    def _on_replacement_saved(
        self, member: ClassicMember, answer: Joined, saved: asyncio.Future[ErrorCode]
    ) -> None:
        if member in self._joined:
            return  # a rebalance began meanwhile, and will answer
        if saved.result():
            member.join_reply.refuse(saved.result())
        else:
            member.join_reply.send(answer)

    # Staying and going

    def _verify(self, identity: Identity, generation: int) -> ClassicMember:
        member = self.members.verify(identity)
        if generation != self.generation:
            raise RefusedError(ErrorCode.ILLEGAL_GENERATION)
        return member

    def _renew_session(self, member: ClassicMember) -> None:
        timeout_ms = member.profile.session_timeout_ms
        member.session.start(timeout_ms, partial(self._on_session_timeout, member))

    def _on_session_timeout(self, member: ClassicMember) -> None:
        # A parked request blocks the member's connection, so its silence means nothing.
        if not member.is_new and (member.join_reply.is_due or member.sync_reply.is_due):
            self._renew_session(member)
        else:
            self._remove(member)
            self._rebalance(f"the session of {member.id!r} timed out")

    def _let_go(self, identity: Identity) -> ErrorCode:
        if self._pending.take(identity.member_id):
            return ErrorCode.NONE
        if not identity.member_id and (static := self.members.find(identity)):
            identity = static.identity
        try:
            self._remove(self.members.verify(identity))
        except RefusedError as refusal:
            return refusal.code
        return ErrorCode.NONE

    def _remove(self, member: ClassicMember, code: ErrorCode = ErrorCode.UNKNOWN_MEMBER_ID) -> None:
        member.dismiss(code)
        self.members.remove(member)
        self._joined.discard(member)
        self._unsynced.discard(member)

    # The join phase

    def _await_next_generation(self, member: ClassicMember, reason: str) -> asyncio.Future[Joined]:
        reply = member.join_reply.park()
        self._joined.add(member)
        self._rebalance(reason)
        return reply

    def _rebalance(self, reason: str) -> None:
        if self.state is not GroupState.PREPARING_REBALANCE:
            log.info("group %r is rebalancing: %s", self.id, reason)
            self._begin_join_phase()
        self._complete_join_if_ready()

    def _begin_join_phase(self) -> None:
        was_empty = self.state is GroupState.EMPTY
        was_completing = self.state is GroupState.COMPLETING_REBALANCE
        self.state = GroupState.PREPARING_REBALANCE
        for member in self.members:
            if was_completing:  # what it has is from an earlier generation, or was never sent
                member.assignment = b""
            self._refuse_sync(member, ErrorCode.REBALANCE_IN_PROGRESS)
            if member.join_reply.is_due:
                self._joined.add(member)
        if was_empty:
            self._gather(0, self.members.rebalance_timeout_ms())
        else:
            self._deadline.start(self.members.rebalance_timeout_ms(), self._complete_join)

    def _gather(self, size_before: int, remaining_ms: int) -> None:
        """Hold back an empty group's first generation for as long as members keep arriving."""
        delay_ms = min(self._surroundings.settings.group_initial_rebalance_delay_ms, remaining_ms)
        size = len(self.members)
        self._is_gathering = size > size_before and delay_ms > 0
        if self._is_gathering:
            self._deadline.start(delay_ms, partial(self._gather, size, remaining_ms - delay_ms))
        else:
            self._complete_join()

    def _complete_join_if_ready(self) -> None:
        is_open = self.state is GroupState.PREPARING_REBALANCE and not self._is_gathering
        if is_open and len(self._joined) == len(self.members) and not self._pending:
            self._complete_join()

    def _complete_join(self) -> None:
        # An absent static member keeps its place until its session ends.
        for member in [m for m in self.members if m not in self._joined and not m.is_static]:
            self._remove(member)
        if not self.members:
            self._become_empty()
        elif self._joined:
            self._begin_sync_phase()
        else:
            delay_ms = max(self.members.rebalance_timeout_ms(), _SHORTEST_POSTPONEMENT_MS)
            self._deadline.start(delay_ms, self._complete_join)

    def _become_empty(self) -> None:
        self._next_generation(GroupState.EMPTY, protocol="", leader_id="")
        self._deadline.stop()
        self._save()  # if this is lost, a restart brings back members who then time out

    def _next_generation(self, state: GroupState, protocol: str, leader_id: str) -> None:
        self.state, self.protocol, self._leader_id = state, protocol, leader_id
        self.generation += 1
        self.generation_time_ms = self._surroundings.clock()
        size = len(self.members)
        log.info("group %r is at generation %d with %d members", self.id, self.generation, size)

    def _joined_answer(self, member: ClassicMember) -> Joined:
        shown = self.members if member.id == self._leader_id else ()
        members = [(other.identity, other.profile.protocols[self.protocol]) for other in shown]
        return Joined(
            member.id, self.generation, self.protocol_type, self.protocol, self._leader_id, members
        )

    # The sync phase

    def _begin_sync_phase(self) -> None:
        present = [member.id for member in self.members if member in self._joined]
        leader_id = self._leader_id if self._leader_id in present else present[0]
        protocol = self.members.elect_protocol()
        self._next_generation(GroupState.COMPLETING_REBALANCE, protocol, leader_id)
        self._joined.clear()
        self._unsynced = set(self.members)
        self._is_assigned = False
        self._deadline.start(self.members.rebalance_timeout_ms(), self._on_sync_timeout)
        for member in self.members:
            member.is_new = False
            member.join_reply.send(self._joined_answer(member))
            self._renew_session(member)

    def _on_sync_timeout(self) -> None:
        if self._unsynced:
            for member in list(self._unsynced):
                self._remove(member)
            self._rebalance("a member never asked for its assignment")

    def _assign(self, request: Sync) -> None:
        if sum(map(len, request.assignments.values())) > MAX_GROUP_BYTES:
            raise RefusedError(ErrorCode.INVALID_REQUEST)
        for member in self.members:
            member.assignment = request.assignments.get(member.id, b"")
        self._is_assigned = True
        self._save().add_done_callback(partial(self._on_assignment_saved, self.generation))

    def _on_assignment_saved(self, generation: int, saved: asyncio.Future[ErrorCode]) -> None:
        if self.state is not GroupState.COMPLETING_REBALANCE or generation != self.generation:
            return  # another rebalance began meanwhile
        if saved.result():
            for member in self.members:
                self._refuse_sync(member, saved.result())
            self._rebalance("its assignment could not be saved")
        else:
            self.state = GroupState.STABLE
            for member in self.members:
                self._send_assignment(member)

    def _send_assignment(self, member: ClassicMember) -> None:
        if member.sync_reply.is_due:
            member.sync_reply.send(Assigned(self.protocol_type, self.protocol, member.assignment))
            self._renew_session(member)

    def _refuse_sync(self, member: ClassicMember, code: ErrorCode) -> None:
        if member.sync_reply.is_due:
            member.sync_reply.refuse(code)
            self._renew_session(member)

    def _save(self) -> asyncio.Future[ErrorCode]:
        return self._surroundings.save(self.id, self.to_generation())
