"""JoinGroup: enter a group, or its next generation. The reply waits for the other members."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from siltmq._broker.access.caller import Operation
from siltmq._broker.groups import ClassicProfile, Identity, Join, MemberIdRequiredError
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int32, Name, NullableSince, Since
from siltmq._kafka.rights import Rule, on_group


@dataclass(slots=True, kw_only=True)
class Protocol:
    name: str
    metadata: bytes


@dataclass(slots=True, kw_only=True)
class Request:
    group_id: Name
    session_timeout_ms: Int32
    rebalance_timeout_ms: Annotated[Int32, Since(1)] = -1
    member_id: str
    group_instance_id: Annotated[str | None, Since(5)]
    protocol_type: str
    protocols: list[Protocol]
    reason: Annotated[str | None, Since(8)]


@dataclass(slots=True, kw_only=True)
class Member:
    member_id: str
    group_instance_id: Annotated[str | None, Since(5)]
    metadata: bytes


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Annotated[Int32, Since(2)] = 0
    error_code: ErrorCode = ErrorCode.NONE
    generation_id: Int32 = -1
    protocol_type: Annotated[str | None, Since(7)] = None
    protocol_name: Annotated[str | None, NullableSince(7)] = None
    leader: str = ""
    skip_assignment: Annotated[bool, Since(9)] = False
    member_id: str
    members: Sequence[Member] = ()


def _refuse_all(request: Request, why: RefusedError, version: int) -> Response:
    return Response(error_code=why.code, member_id=request.member_id)


@api(
    11,
    "JoinGroup",
    versions=(0, 9),
    flexible_from=6,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_group(Operation.READ)]),
    refuse=_refuse_all,
)
async def join_group(context: Context, request: Request, version: int) -> Response:
    join = Join(
        Identity(request.member_id, request.group_instance_id),
        request.protocol_type,
        _profile(context, request),
        confirms_member_id=version >= 4,
        can_skip_assignment=version >= 9,
    )
    try:
        joined = await context.broker.groups.membership.join(request.group_id, join)
    except MemberIdRequiredError as refusal:
        return Response(error_code=refusal.code, member_id=refusal.member_id)
    except RefusedError as refusal:
        return Response(error_code=refusal.code, member_id=request.member_id)
    return Response(
        generation_id=joined.generation,
        protocol_type=joined.protocol_type,
        protocol_name=joined.protocol,
        leader=joined.leader_id,
        skip_assignment=joined.skip_assignment,
        member_id=joined.member_id,
        members=[
            Member(member_id=member_id, group_instance_id=instance_id, metadata=metadata)
            for (member_id, instance_id), metadata in joined.members
        ],
    )


def _profile(context: Context, request: Request) -> ClassicProfile:
    session_ms, rebalance_ms = request.session_timeout_ms, request.rebalance_timeout_ms
    return ClassicProfile(
        client_id=context.client_id,
        client_host=context.client_host,
        session_timeout_ms=session_ms,
        rebalance_timeout_ms=session_ms if rebalance_ms < 0 else rebalance_ms,
        protocols={protocol.name: protocol.metadata for protocol in request.protocols},
    )


API = join_group
