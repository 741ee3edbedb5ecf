"""ShareGroupDescribe: share groups and their members. One named twice is described once."""

from collections.abc import Sequence
from dataclasses import dataclass

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.access.names import strip
from siltmq._broker.groups import ShareGroup
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.groups.consumer_group_describe import (
    Assignment,
    Request,
    describe_assignment,
    describe_names,
)
from siltmq._kafka.codec import Encoded, Int32, Name, encode_in_pieces
from siltmq._kafka.long_array import LongArray
from siltmq._kafka.rights import NOT_ASKED, Rule, on_group, on_topic
from siltmq._loop.turns import Turns

_DESCRIBE_GROUP = on_group(Operation.DESCRIBE)
_DESCRIBE_TOPIC = on_topic(Operation.DESCRIBE)


@dataclass(slots=True, kw_only=True)
class Member:
    member_id: str
    rack_id: str | None
    member_epoch: Int32
    client_id: str
    client_host: str
    subscribed_topic_names: Sequence[Name] | Encoded
    assignment: Assignment


@dataclass(slots=True, kw_only=True)
class Group:
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    group_id: Name
    group_state: str = ""
    group_epoch: Int32 = 0
    assignment_epoch: Int32 = 0
    assignor_name: str = ""
    members: Sequence[Member] | Encoded = ()
    authorized_operations: Int32 = NOT_ASKED


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    groups: Sequence[Group] | Encoded


@api(
    77,
    "ShareGroupDescribe",
    versions=(1, 1),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(each=[_DESCRIBE_GROUP, _DESCRIBE_TOPIC]),
    in_pieces=True,
)
async def share_group_describe(context: Context, request: Request, version: int) -> Response:
    broker, listed, turns = context.broker, LongArray(), Turns()
    for group_id in dict.fromkeys(request.group_ids):
        try:
            rights.require(context.caller, _DESCRIBE_GROUP, group_id)
            if not strip(group_id):
                raise RefusedError(ErrorCode.INVALID_GROUP_ID, "the group id is empty")
            group = broker.groups.require_share(group_id)
            entry = await _describe(context, group, version, turns)
        except RefusedError as refusal:
            entry = Group(
                error_code=refusal.code, error_message=reason_for_client(refusal), group_id=group_id
            )
        else:
            if request.include_authorized_operations:
                entry.authorized_operations = rights.authorized_operations(
                    context.caller, Resource.GROUP, group_id
                )
        listed.add(*encode_in_pieces(entry, version, flexible=True))
        await turns.step()
    return Response(groups=listed.finish())


async def _describe(context: Context, group: ShareGroup, version: int, turns: Turns) -> Group:
    described = Group(
        group_id=group.id,
        group_state=group.state,
        group_epoch=group.epoch,
        assignment_epoch=group.target_epoch,
        assignor_name=group.assignor,
    )
    listed = LongArray()
    for member in list(group.members):
        profile, holding = member.profile, member.holding
        entry = Member(
            member_id=member.id,
            rack_id=profile.rack_id,
            member_epoch=holding.epoch,
            client_id=profile.client_id,
            client_host=f"/{profile.client_host}",  # as Java prints an address
            subscribed_topic_names=await describe_names(context, profile.subscription.names, turns),
            assignment=await describe_assignment(context, holding.assigned, version, turns),
        )
        listed.add(*encode_in_pieces(entry, version, flexible=True))
        await turns.step(4)
    described.members = listed.finish()
    return described


API = share_group_describe
