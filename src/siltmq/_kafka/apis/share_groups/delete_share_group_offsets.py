"""DeleteShareGroupOffsets: make a share group without members forget some topics."""

from dataclasses import dataclass, field
from uuid import UUID

from siltmq._broker.access.caller import Operation
from siltmq._broker.access.names import strip
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import NO_UUID, Int32, Name
from siltmq._kafka.rights import Rule, on_group, on_topic
from siltmq._loop.turns import Turns

_READ_TOPIC = on_topic(Operation.READ)


@dataclass(slots=True)
class RequestTopic:
    topic_name: Name


@dataclass(slots=True)
class Request:
    group_id: Name
    topics: list[RequestTopic]


@dataclass(slots=True)
class ResponseTopic:
    topic_name: Name
    topic_id: UUID = NO_UUID
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    responses: list[ResponseTopic] = field(default_factory=list)


@api(
    92,
    "DeleteShareGroupOffsets",
    versions=(0, 0),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_group(Operation.DELETE)], each=[_READ_TOPIC]),
)
async def delete_share_group_offsets(context: Context, request: Request, version: int) -> Response:
    broker, group_id = context.broker, request.group_id
    try:
        if not strip(group_id):
            raise RefusedError(ErrorCode.INVALID_GROUP_ID, "the group id is empty")
        broker.groups.require_share(group_id).check_empty()
        read = {topic.name async for topic in broker.groups.offsets.topics_of(group_id)}
    except RefusedError as refusal:
        return Response(error_code=refusal.code, error_message=reason_for_client(refusal))
    response, turns = Response(), Turns()
    for name in dict.fromkeys(each.topic_name for each in request.topics):
        try:
            rights.require(context.caller, _READ_TOPIC, name)
            topic = broker.topics.require(name)
            if name not in read:
                message = "the group has no offsets in this topic"
                raise RefusedError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
            await broker.work.forget(group_id, name)
            response.responses.append(ResponseTopic(name, topic.id))
        except RefusedError as refusal:
            response.responses.append(
                ResponseTopic(name, NO_UUID, refusal.code, reason_for_client(refusal))
            )
        await turns.step()
    return response


API = delete_share_group_offsets
