"""SyncGroup: the leader hands in the assignment, and each member collects its share."""

from dataclasses import dataclass
from typing import Annotated

from siltmq._broker.access.caller import Operation
from siltmq._broker.groups import Identity, Sync
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int32, Name, Since
from siltmq._kafka.rights import Rule, on_group


@dataclass(slots=True, kw_only=True)
class Assignment:
    member_id: str
    assignment: bytes


@dataclass(slots=True, kw_only=True)
class Request:
    group_id: Name
    generation_id: Int32
    member_id: str
    group_instance_id: Annotated[str | None, Since(3)]
    protocol_type: Annotated[str | None, Since(5)]
    protocol_name: Annotated[str | None, Since(5)]
    assignments: list[Assignment]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    error_code: ErrorCode = ErrorCode.NONE
    protocol_type: Annotated[str | None, Since(5)] = None
    protocol_name: Annotated[str | None, Since(5)] = None
    assignment: bytes = b""


@api(
    14,
    "SyncGroup",
    versions=(0, 5),
    flexible_from=4,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_group(Operation.READ)]),
)
async def sync_group(context: Context, request: Request, version: int) -> Response:
    if version >= 5 and None in (request.protocol_type, request.protocol_name):
        return Response(error_code=ErrorCode.INCONSISTENT_GROUP_PROTOCOL)
    sync = Sync(
        Identity(request.member_id, request.group_instance_id),
        request.generation_id,
        {share.member_id: share.assignment for share in request.assignments},
        request.protocol_type,
        request.protocol_name,
    )
    try:
        assigned = await context.broker.groups.membership.sync(request.group_id, sync)
    except RefusedError as refusal:
        return Response(error_code=refusal.code)
    return Response(
        protocol_type=assigned.protocol_type,
        protocol_name=assigned.protocol,
        assignment=assigned.assignment,
    )


API = sync_group
