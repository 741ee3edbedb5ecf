"""LeaveGroup: a member goes without waiting for its session to end, or an operator removes some."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from siltmq._broker.access.caller import Operation
from siltmq._broker.groups import Identity
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int32, Name, Since, Until
from siltmq._kafka.rights import Rule, on_group


@dataclass(slots=True, kw_only=True)
class Leaver:
    member_id: str
    group_instance_id: str | None
    reason: Annotated[str | None, Since(5)]


@dataclass(slots=True, kw_only=True)
class Request:
    group_id: Name
    member_id: Annotated[str, Until(2)]
    members: Annotated[list[Leaver], Since(3)]


@dataclass(slots=True, kw_only=True)
class Outcome:
    member_id: str
    group_instance_id: str | None
    error_code: ErrorCode


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    error_code: ErrorCode = ErrorCode.NONE
    members: Annotated[Sequence[Outcome], Since(3)] = ()


@api(
    13,
    "LeaveGroup",
    versions=(0, 5),
    flexible_from=4,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_group(Operation.READ)]),
)
async def leave_group(context: Context, request: Request, version: int) -> Response:
    groups = context.broker.groups
    leavers = [Identity(leaver.member_id, leaver.group_instance_id) for leaver in request.members]
    try:
        if version < 3:
            (code,) = groups.membership.leave(request.group_id, [Identity(request.member_id)])
            return Response(error_code=code)
        codes = groups.membership.leave(request.group_id, leavers)
    except RefusedError as refusal:
        return Response(error_code=refusal.code)
    return Response(
        members=[
            Outcome(member_id=member_id, group_instance_id=instance_id, error_code=code)
            for (member_id, instance_id), code in zip(leavers, codes, strict=True)
        ]
    )


API = leave_group
