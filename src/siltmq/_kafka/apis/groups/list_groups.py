"""ListGroups: every group, or those of some states and types."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from siltmq._broker.access.caller import Operation, Resource
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Encoded, Int32, Name, Since, encode
from siltmq._kafka.long_array import LongArray
from siltmq._kafka.rights import Rule, on_group
from siltmq._loop.turns import Turns

_DESCRIBE_GROUP = on_group(Operation.DESCRIBE)
_FLEXIBLE_FROM = 3


@dataclass(slots=True, kw_only=True)
class Request:
    states_filter: Annotated[list[str], Since(4)]
    types_filter: Annotated[list[str], Since(5)]


@dataclass(slots=True, kw_only=True)
class Group:
    group_id: Name
    protocol_type: str
    group_state: Annotated[str, Since(4)]
    group_type: Annotated[str, Since(5)]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Annotated[Int32, Since(1)] = 0
    error_code: ErrorCode = ErrorCode.NONE
    groups: Sequence[Group] | Encoded = ()


@api(
    16,
    "ListGroups",
    versions=(0, 5),
    flexible_from=_FLEXIBLE_FROM,
    request=Request,
    response=Response,
    rule=Rule(each=[_DESCRIBE_GROUP]),
    in_pieces=True,
)
async def list_groups(context: Context, request: Request, version: int) -> Response:
    try:
        groups = context.broker.groups.all()
    except RefusedError as refusal:
        return Response(error_code=refusal.code)
    states, types = _choices(request.states_filter), _choices(request.types_filter)
    listed, turns = LongArray(), Turns()
    caller = context.caller
    sees_all = caller.may(Operation.DESCRIBE, Resource.CLUSTER)
    for group in groups:
        is_seen = (
            caller.owns(group.id) if sees_all else rights.may(caller, _DESCRIBE_GROUP, group.id)
        )
        state = group.state
        if (
            is_seen
            and (not states or state.lower() in states)
            and (not types or group.type in types)
        ):
            entry = Group(
                group_id=group.id,
                protocol_type=group.protocol_type,
                group_state=state,
                group_type=group.type,
            )
            listed.add(encode(entry, version, version >= _FLEXIBLE_FROM))
        await turns.step(1 + len(group.members) // 16)
    return Response(groups=listed.finish())


def _choices(wanted: list[str]) -> set[str]:
    return {choice.strip().lower() for choice in wanted}


API = list_groups
