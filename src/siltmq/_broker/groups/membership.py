"""`core.groups.membership`: members come and go, and with them their groups.

Which protocol a request belongs to is decided here and in the registry.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence

from siltmq._broker.groups.assigned.group import AssignedGroup
from siltmq._broker.groups.assigned.member import JOINING, Profile
from siltmq._broker.groups.assigned.messages import Answer, Heartbeat
from siltmq._broker.groups.classic.admission import check_join
from siltmq._broker.groups.classic.group import ClassicGroup
from siltmq._broker.groups.classic.messages import Assigned, Join, Joined, Sync
from siltmq._broker.groups.consumer.admission import check_consumer_heartbeat
from siltmq._broker.groups.consumer.group import ConsumerGroup
from siltmq._broker.groups.identity import Identity
from siltmq._broker.groups.registry import Registry
from siltmq._broker.groups.share.admission import check_share_heartbeat
from siltmq._broker.groups.share.group import ShareGroup
from siltmq._broker.groups.store import durable
from siltmq._config import Settings
from siltmq._errors import ErrorCode, RefusedError


class Membership:
    """Unless a call returns codes, it raises RefusedError."""

    def __init__(self, groups: Registry, settings: Settings) -> None:
        self._groups = groups
        self._settings = settings

    async def join(self, group_id: str, request: Join) -> Joined:
        await self._await_departures(group_id)
        group = self._groups.find_named(group_id)
        check_join(request, self._settings)
        is_new = group is None or (isinstance(group, ConsumerGroup) and group.is_empty)
        if is_new and request.identity.member_id:
            raise RefusedError(ErrorCode.UNKNOWN_MEMBER_ID)
        return await self._groups.for_classic_join(group_id).join(request)

    async def sync(self, group_id: str, request: Sync) -> Assigned:
        return await self._require_classic(group_id).sync(request)

    def heartbeat(self, group_id: str, identity: Identity, generation: int) -> None:
        self._require_classic(group_id).heartbeat(identity, generation)

    async def consumer_heartbeat(self, group_id: str, beat: Heartbeat) -> Answer:
        """The one request of the consumer protocol. What it answers is durable."""
        check_consumer_heartbeat(group_id, beat, self._settings.group_consumer_assignors.split(","))
        groups = self._groups
        return await self._answer(group_id, beat, groups.for_consumer_join, groups.require_consumer)

    async def share_heartbeat(self, group_id: str, beat: Heartbeat) -> Answer:
        """What it answers is durable."""
        check_share_heartbeat(group_id, beat)
        groups = self._groups
        return await self._answer(group_id, beat, groups.for_share_join, groups.require_share)

    def leave(self, group_id: str, identities: Sequence[Identity]) -> list[ErrorCode]:
        if group := self._groups.find_named(group_id):
            return group.leave(identities)
        return [ErrorCode.UNKNOWN_MEMBER_ID] * len(identities)

    async def open_share(self, group_id: str) -> ShareGroup:
        """A share group that is durable, and was made if need be. Raises RefusedError."""
        self._groups.find_named(group_id)
        if written := self._groups.for_share_join(group_id).flush():
            await durable(written)
        return self._groups.require_share(group_id)

    async def delete(self, group_ids: Iterable[str]) -> dict[str, ErrorCode]:
        """Delete empty groups with their offsets, and say how each went."""
        outcomes, writes = dict.fromkeys(group_ids, ErrorCode.NONE), {}
        for group_id in outcomes:
            await self._await_departures(group_id)
            try:
                self._groups.refuse_if_pulled(group_id, ErrorCode.NON_EMPTY_GROUP)
                if (group := self._groups.find(group_id)) is None:
                    raise RefusedError(ErrorCode.GROUP_ID_NOT_FOUND)
                if not group.is_empty:
                    raise RefusedError(ErrorCode.NON_EMPTY_GROUP)
                writes[group_id] = self._groups.remove(group_id)
            except RefusedError as refusal:
                outcomes[group_id] = refusal.code
        for group_id, written in writes.items():
            outcomes[group_id] = await asyncio.shield(written)
        return outcomes

    async def _await_departures(self, group_id: str) -> None:
        group = self._groups.peek(group_id)
        if isinstance(group, AssignedGroup) and group.is_empty and (written := group.flush()):
            await asyncio.shield(written)

    def _require_classic(self, group_id: str) -> ClassicGroup:
        if isinstance(group := self._groups.find_named(group_id), ClassicGroup):
            return group
        raise RefusedError(ErrorCode.UNKNOWN_MEMBER_ID)

    async def _answer(
        self,
        group_id: str,
        beat: Heartbeat,
        for_join: Callable[[str], AssignedGroup],
        require: Callable[[str], AssignedGroup],
    ) -> Answer:
        if beat.epoch == JOINING:
            self._groups.check_open()
            profile = beat.revise(Profile())  # first, so that no group is made for a bad one
            group = for_join(group_id)
            answer = group.join(beat, profile)
        else:
            group = require(group_id)
            answer = group.heartbeat(beat)
        if written := group.flush():
            await durable(written)
        return answer
