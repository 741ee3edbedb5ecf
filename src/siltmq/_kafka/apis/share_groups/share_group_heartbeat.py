"""ShareGroupHeartbeat: join, stay in or leave a share group, and learn of one's partitions."""

from dataclasses import dataclass

from siltmq._broker.access.caller import Operation
from siltmq._broker.groups.assigned.messages import Heartbeat
from siltmq._errors import RefusedError, reason_for_client
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.groups.consumer_group_heartbeat import Response, check_subscription, respond
from siltmq._kafka.codec import Int32, Name
from siltmq._kafka.rights import Rule, on_group, on_topic

_DESCRIBE_TOPIC = on_topic(Operation.DESCRIBE)


@dataclass(slots=True, kw_only=True)
class Request:
    group_id: Name
    member_id: str
    member_epoch: Int32
    rack_id: str | None
    subscribed_topic_names: list[Name] | None


@api(
    76,
    "ShareGroupHeartbeat",
    versions=(1, 1),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_group(Operation.READ)], each=[_DESCRIBE_TOPIC]),
    in_pieces=True,
)
async def share_group_heartbeat(context: Context, request: Request, version: int) -> Response:
    beat = Heartbeat(
        member_id=request.member_id,
        epoch=request.member_epoch,
        rack_id=request.rack_id,
        client_id=context.client_id,
        client_host=context.client_host,
        topic_names=request.subscribed_topic_names,
    )
    try:
        await check_subscription(context.caller, request.subscribed_topic_names)
        answer = await context.broker.groups.membership.share_heartbeat(request.group_id, beat)
    except RefusedError as refusal:
        return Response(error_code=refusal.code, error_message=reason_for_client(refusal))
    return await respond(context.broker.topics, answer, version)


API = share_group_heartbeat
