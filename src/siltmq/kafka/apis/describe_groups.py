"""DescribeGroups: the state and members of classic groups. One named twice is described once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from siltmq.broker.groups import ClassicGroup, ConsumerGroup, GroupState, ShareGroup
from siltmq.errors import ErrorCode, RefusedError
from siltmq.kafka.api import Context, api
from siltmq.kafka.codec import Int32, Since
from siltmq.kafka.rights import GROUP_OPERATIONS, NOT_ASKED


@dataclass(slots=True, kw_only=True)
class Request:
    groups: list[str]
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
    group_id: str
    group_state: str = ""
    protocol_type: str = ""
    protocol_data: str = ""
    members: Sequence[Member] = ()
    authorized_operations: Annotated[Int32, Since(3)] = NOT_ASKED


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    groups: list[Group]


@api(15, "DescribeGroups", versions=(0, 6), flexible_from=5, request=Request, response=Response)
async def describe_groups(context: Context, request: Request, version: int) -> Response:
    group_ids = dict.fromkeys(request.groups)
    try:
        found = {group_id: context.broker.groups.find(group_id) for group_id in group_ids}
    except RefusedError as refusal:
        return Response(groups=[Group(error_code=refusal.code, group_id=i) for i in group_ids])
    groups = [
        _describe(group) if isinstance(group, ClassicGroup) else _absent(group_id, group, version)
        for group_id, group in found.items()
    ]
    if request.include_authorized_operations:
        for described in groups:
            if not described.error_code:
                described.authorized_operations = GROUP_OPERATIONS
    return Response(groups=groups)


def _absent(group_id: str, other: ConsumerGroup | ShareGroup | None, version: int) -> Group:
    why = f"uses the {other.type} protocol" if other else "does not exist"
    return Group(
        error_code=ErrorCode.GROUP_ID_NOT_FOUND if version >= 6 else ErrorCode.NONE,
        error_message=f"group {group_id!r} {why}",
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
