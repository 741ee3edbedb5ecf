"""DescribeGroups: the state and members of classic groups. One named twice is described once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.access.names import strip
from siltmq._broker.groups import ClassicGroup, ConsumerGroup, GroupState, ShareGroup
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int32, Name, Since
from siltmq._kafka.rights import NOT_ASKED, Rule, on_group
from siltmq._loop.turns import Turns

_DESCRIBE_GROUP = on_group(Operation.DESCRIBE)


@dataclass(slots=True, kw_only=True)
class Request:
    groups: list[Name]
    include_authorized_operations: Annotated[bool, Since(3)]


@dataclass(slots=True, kw_only=True)
class Member:
    member_id: str
    group_instance_id: Annotated[str | None, Since(4)]
    client_id: str
    client_host: str
    member_metadata: bytes
    member_assignment: bytes


@dataclass(slots=True, kw_only=True)
class Group:
    error_code: ErrorCode = ErrorCode.NONE
    error_message: Annotated[str | None, Since(6)] = None
    group_id: Name
    group_state: str = ""
    protocol_type: str = ""
    protocol_data: str = ""
    members: Sequence[Member] = ()
    authorized_operations: Annotated[Int32, Since(3)] = NOT_ASKED


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    groups: list[Group]


@api(
    15,
    "DescribeGroups",
    versions=(0, 6),
    flexible_from=5,
    request=Request,
    response=Response,
    rule=Rule(each=[_DESCRIBE_GROUP]),
)
async def describe_groups(context: Context, request: Request, version: int) -> Response:
    caller, groups, turns = context.caller, [], Turns()
    for group_id in dict.fromkeys(request.groups):
        try:
            rights.require(caller, _DESCRIBE_GROUP, group_id)
            group = context.broker.groups.find(group_id)
        except RefusedError as refusal:
            entry = Group(error_code=refusal.code, group_id=group_id)
        else:
            entry = (
                _describe(group)
                if isinstance(group, ClassicGroup)
                else _absent(group_id, group, version)
            )
        if request.include_authorized_operations and not entry.error_code:
            entry.authorized_operations = rights.authorized_operations(
                caller, Resource.GROUP, group_id
            )
        groups.append(entry)
        await turns.step()
    return Response(groups=groups)


def _absent(group_id: str, other: ConsumerGroup | ShareGroup | None, version: int) -> Group:
    why = f"uses the {other.type} protocol" if other else "does not exist"
    return Group(
        error_code=ErrorCode.GROUP_ID_NOT_FOUND if version >= 6 else ErrorCode.NONE,
        error_message=f"group {strip(group_id)!r} {why}",
        group_id=group_id,
        group_state="Dead",
    )


def _describe(group: ClassicGroup) -> Group:
    # During a rebalance the protocol is in doubt, so it isn't shown.
    is_stable = group.state is GroupState.STABLE
    members = [
        Member(
            member_id=member.id,
            group_instance_id=member.identity.instance_id,
            client_id=member.profile.client_id,
            client_host=f"/{member.profile.client_host}",  # as Java prints an address
            member_metadata=member.profile.protocols[group.protocol] if is_stable else b"",
            member_assignment=member.assignment,
        )
        for member in group.members
    ]
    return Group(
        group_id=group.id,
        group_state=group.state,
        protocol_type=group.protocol_type,
        protocol_data=group.protocol if is_stable else "",
        members=members,
    )


API = describe_groups
