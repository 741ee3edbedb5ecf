"""Heartbeat: a member keeps its session, and learns whether it must rejoin."""

from dataclasses import dataclass
from typing import Annotated

from siltmq._broker.access.caller import Operation
from siltmq._broker.groups import Identity
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int32, Name, Since
from siltmq._kafka.rights import Rule, on_group


@dataclass(slots=True, kw_only=True)
class Request:
    group_id: Name
    generation_id: Int32
    member_id: str
    group_instance_id: Annotated[str | None, Since(3)]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    error_code: ErrorCode = ErrorCode.NONE


@api(
    12,
    "Heartbeat",
    versions=(0, 4),
    flexible_from=4,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_group(Operation.READ)]),
)
async def heartbeat(context: Context, request: Request, version: int) -> Response:
    identity = Identity(request.member_id, request.group_instance_id)
    try:
        context.broker.groups.membership.heartbeat(
            request.group_id, identity, request.generation_id
        )
    except RefusedError as refusal:
        return Response(error_code=refusal.code)
    return Response()


API = heartbeat
