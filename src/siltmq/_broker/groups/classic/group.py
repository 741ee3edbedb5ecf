"""Answers the requests of one group under Kafka's classic protocol, where a member assigns.

A request changes the group at once and gets a future for its answer, so a
client that goes away can't leave a change half made. Eager and cooperative rebalancing differ
only in what members do between generations.
"""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from siltmq._broker.groups.classic.consumer_format import find_subscribed
from siltmq._broker.groups.classic.cycle import GroupState, RebalanceCycle
from siltmq._broker.groups.classic.generation import Generation
from siltmq._broker.groups.classic.messages import (
    Assigned,
    Join,
    Joined,
    MemberIdRequiredError,
    Sync,
)
from siltmq._broker.groups.classic.roster import ClassicMember
from siltmq._broker.groups.context import GroupContext
from siltmq._broker.groups.identity import Identity
from siltmq._broker.groups.limits import MAX_GROUP_BYTES, MAX_ID_BYTES
from siltmq._broker.groups.subscribed import CONSUMER_PROTOCOL_TYPE, Subscribed
from siltmq._errors import ErrorCode, RefusedError

NEW_MEMBER_TIMEOUT_MS = 300_000


class ClassicGroup:
    type = "classic"

    def __init__(self, group_id: str, context: GroupContext, saved: Generation) -> None:
        self.id = group_id
        self._context = context
        self._cycle = RebalanceCycle(group_id, context, saved)
        self.members = self._cycle.members

    @property
    def state(self) -> GroupState:
        return self._cycle.state

    @property
    def protocol_type(self) -> str:
        return self._cycle.protocol_type

    @property
    def protocol(self) -> str:
        return self._cycle.protocol

    @property
    def is_empty(self) -> bool:
        return self.state is GroupState.EMPTY

    @property
    def is_vacant(self) -> bool:
        return self.is_empty and not self._cycle.pending

    def join(self, request: Join) -> asyncio.Future[Joined]:
        self._check_room(request)
        self._check_protocols(request)
        member_id, instance_id = request.identity
        if instance_id is None and self._cycle.pending.take(member_id):
            return self._admit(request.identity, request)
        if member_id:
            return self._rejoin(self.members.verify(request.identity), request)

        identity = Identity(self._new_member_id(request), instance_id)
        if predecessor := self.members.find(request.identity):
            return self._replace(predecessor, identity, request)
        if instance_id is None and request.confirms_member_id:
            self._cycle.pending.add(identity.member_id, request.profile.session_timeout_ms)
            raise MemberIdRequiredError(identity.member_id)
        return self._admit(identity, request)

    def sync(self, request: Sync) -> asyncio.Future[Assigned]:
        member = self._verify(request.identity, request.generation)
        if request.protocol_type not in (None, self.protocol_type):
            raise RefusedError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        if request.protocol not in (None, self.protocol):
            raise RefusedError(ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
        return self._cycle.sync(member, request)

    def heartbeat(self, identity: Identity, generation: int) -> None:
        self._cycle.renew_session(self._verify(identity, generation))
        if self.state is GroupState.PREPARING_REBALANCE:
            raise RefusedError(ErrorCode.REBALANCE_IN_PROGRESS)

    def leave(self, identities: Iterable[Identity]) -> list[ErrorCode]:
        """Remove members in one rebalance. An instance id is enough to name a static one."""
        outcomes = [self._let_go(identity) for identity in identities]
        if ErrorCode.NONE in outcomes and not self.is_empty:
            self._cycle.rebalance("a member left")
        return outcomes

    def allow_commit(self, identity: Identity, generation: int) -> None:
        """Refuse a commit from anyone but a current member, for whom it is a heartbeat too."""
        if generation < 0 and self.state is GroupState.EMPTY:
            return  # an operator, or a consumer that picks its own partitions
        member = self._verify(identity, generation)
        if self.state is GroupState.COMPLETING_REBALANCE:
            raise RefusedError(ErrorCode.REBALANCE_IN_PROGRESS)
        self._cycle.renew_session(member)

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
        found = await find_subscribed(offered, self._context.topics, self.id)
        return Subscribed(found.topics, found.is_complete and is_known)

    def to_generation(self) -> Generation:
        return self._cycle.to_generation()

    def close(self) -> None:
        self._cycle.close()

    # Coming in

    def _check_room(self, request: Join) -> None:
        member = self.members.find(request.identity)
        # Seats go to those who rejoin first, which is how a group shrinks to a lowered limit.
        if self.state is GroupState.PREPARING_REBALANCE:
            is_seated, seats_taken = member in self._cycle.joined, len(self._cycle.joined)
        else:
            is_seated, seats_taken = member is not None, len(self.members)
        growth_bytes = request.profile.size_bytes - (member.profile.size_bytes if member else 0)
        has_seat = is_seated or seats_taken < self._context.settings.group_max_size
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
        return f"{prefix}-{self._context.new_uuid()}"

    def _admit(self, identity: Identity, request: Join) -> asyncio.Future[Joined]:
        member = ClassicMember(identity, request.profile, is_new=True)
        self._cycle.protocol_type = request.protocol_type
        self.members.add(member)
        member.session.start(NEW_MEMBER_TIMEOUT_MS, partial(self._cycle.on_session_timeout, member))
        return self._cycle.await_next_generation(member, "a member joined")

    def _rejoin(self, member: ClassicMember, request: Join) -> asyncio.Future[Joined]:
        is_changed = [*member.profile.protocols.items()] != [*request.profile.protocols.items()]
        # Rejoining is how a leader asks for a rebalance, as when a topic has grown.
        leader_asks = self.state is GroupState.STABLE and member.id == self._cycle.leader_id
        if is_changed or leader_asks or self.state is GroupState.PREPARING_REBALANCE:
            self.members.update(member, request.profile)
            return self._cycle.await_next_generation(member, "a member asked for it")
        # The member only missed its answer.
        reply = member.join_reply.park()
        member.join_reply.send(self._cycle.joined_answer(member))
        return reply

    def _replace(
        self, old: ClassicMember, identity: Identity, request: Join
    ) -> asyncio.Future[Joined]:
        """A static member has restarted: fence its old self, and hand over its assignment."""
        member = ClassicMember(identity, request.profile, old.assignment)
        self._cycle.remove(old, ErrorCode.FENCED_INSTANCE_ID)
        self.members.add(member)
        self._cycle.renew_session(member)
        former_leader_id = self._cycle.leader_id
        if former_leader_id == old.id:
            self._cycle.leader_id = member.id
        if self.state is not GroupState.STABLE or self.members.elect_protocol() != self.protocol:
            return self._cycle.await_next_generation(member, "a static member restarted")

        answer = self._cycle.joined_answer(member)
        if request.can_skip_assignment:
            answer = replace(answer, skip_assignment=member.id == self._cycle.leader_id)
        else:
            # An older client would compute an assignment if it knew that it leads.
            answer = replace(answer, leader_id=former_leader_id, members=())
        self._cycle.save().add_done_callback(partial(self._on_replacement_saved, member, answer))
        return member.join_reply.park()

    def _on_replacement_saved(
        self, member: ClassicMember, answer: Joined, saved: asyncio.Future[ErrorCode]
    ) -> None:
        if member in self._cycle.joined:
            return  # a rebalance began meanwhile, and will answer
        if saved.result():
            member.join_reply.refuse(saved.result())
        else:
            member.join_reply.send(answer)

    # Staying and going

    def _verify(self, identity: Identity, generation: int) -> ClassicMember:
        member = self.members.verify(identity)
        if generation != self._cycle.generation:
            raise RefusedError(ErrorCode.ILLEGAL_GENERATION)
        return member

    def _let_go(self, identity: Identity) -> ErrorCode:
        if self._cycle.pending.take(identity.member_id):
            return ErrorCode.NONE
        if not identity.member_id and (static := self.members.find(identity)):
            identity = static.identity
        try:
            self._cycle.remove(self.members.verify(identity))
        except RefusedError as refusal:
            return refusal.code
        return ErrorCode.NONE
