"""DeleteGroups: remove groups that have no members, with their offsets."""

from dataclasses import dataclass

from siltmq._broker.access.caller import Operation
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int32, Name
from siltmq._kafka.rights import Rule, on_group
from siltmq._loop.turns import Turns

_DELETE_GROUP = on_group(Operation.DELETE)


@dataclass(slots=True, kw_only=True)
class Request:
    groups_names: list[Name]


@dataclass(slots=True, kw_only=True)
class Result:
    group_id: Name
    error_code: ErrorCode


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    results: list[Result]


@api(
    42,
    "DeleteGroups",
    versions=(0, 2),
    flexible_from=2,
    request=Request,
    response=Response,
    rule=Rule(each=[_DELETE_GROUP]),
)
async def delete_groups(context: Context, request: Request, version: int) -> Response:
    broker = context.broker
    outcomes = dict.fromkeys(request.groups_names, ErrorCode.GROUP_AUTHORIZATION_FAILED)
    denied = await rights.denied_among(context.caller, _DELETE_GROUP, outcomes)
    allowed = [group_id for group_id in outcomes if group_id not in denied]
    share_groups = list(filter(broker.groups.is_share, allowed))
    outcomes |= await broker.groups.membership.delete(allowed)
    for group_id in share_groups:
        if not outcomes[group_id]:
            await broker.work.refresh(group_id)
    turns = Turns()
    for group_id, code in outcomes.items():
        refusal = RefusedError(code) if code else None
        rights.record_outcome(context.caller, "delete group", group_id, refusal)
        await turns.step()
    return Response(
        results=[Result(group_id=group_id, error_code=code) for group_id, code in outcomes.items()]
    )


API = delete_groups
