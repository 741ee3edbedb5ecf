"""DeleteGroups: remove groups that have no members, with their offsets."""

from dataclasses import dataclass

from siltmq.errors import ErrorCode
from siltmq.kafka.api import Context, api
from siltmq.kafka.codec import Int32


@dataclass(slots=True, kw_only=True)
class Request:
    groups_names: list[str]


@dataclass(slots=True, kw_only=True)
class Result:
    group_id: str
    error_code: ErrorCode


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    results: list[Result]


@api(42, "DeleteGroups", versions=(0, 2), flexible_from=2, request=Request, response=Response)
async def delete_groups(context: Context, request: Request, version: int) -> Response:
    broker = context.broker
    share_groups = list(filter(broker.groups.is_share, dict.fromkeys(request.groups_names)))
    outcomes = await broker.groups.delete(request.groups_names)
    for group_id in share_groups:
        if not outcomes[group_id]:
            await broker.work.refresh(group_id)
    return Response(
        results=[Result(group_id=group_id, error_code=code) for group_id, code in outcomes.items()]
    )


API = delete_groups
