"""AlterShareGroupOffsets: restart a share group without members, which is made if need be."""

from dataclasses import dataclass, field
from uuid import UUID

from siltmq._broker.access.caller import Operation
from siltmq._broker.access.names import strip
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import NO_UUID, Int32, Int64, Name
from siltmq._kafka.rights import Rule, on_group, on_topic
from siltmq._loop.turns import Turns

_READ_TOPIC = on_topic(Operation.READ)


@dataclass(slots=True)
class RequestPartition:
    partition_index: Int32
    start_offset: Int64


@dataclass(slots=True)
class RequestTopic:
    topic_name: Name
    partitions: list[RequestPartition]


@dataclass(slots=True)
class Request:
    group_id: Name
    topics: list[RequestTopic]


@dataclass(slots=True)
class ResponsePartition:
    partition_index: Int32
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


@dataclass(slots=True)
class ResponseTopic:
    topic_name: Name
    topic_id: UUID
    partitions: list[ResponsePartition]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    responses: list[ResponseTopic] = field(default_factory=list)


@api(
    91,
    "AlterShareGroupOffsets",
    versions=(0, 0),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_group(Operation.READ)], each=[_READ_TOPIC]),
)
async def alter_share_group_offsets(context: Context, request: Request, version: int) -> Response:
    broker, group_id, turns = context.broker, request.group_id, Turns()
    try:
        (await broker.groups.membership.open_share(group_id)).check_empty()
    except RefusedError as refusal:
        return Response(error_code=refusal.code, error_message=reason_for_client(refusal))
    wanted: dict[str, dict[int, int]] = {}
    for topic in request.topics:
        offsets = {each.partition_index: each.start_offset for each in topic.partitions}
        wanted.setdefault(topic.topic_name, {}).update(offsets)
        await turns.step()
    return Response(
        responses=[await _alter(context, group_id, *each, turns) for each in wanted.items()]
    )


async def _alter(
    context: Context, group_id: str, name: str, offsets: dict[int, int], turns: Turns
) -> ResponseTopic:
    broker, caller = context.broker, context.caller
    try:
        rights.require(caller, _READ_TOPIC, name)
    except RefusedError as why:
        return ResponseTopic(
            name, NO_UUID, [ResponsePartition(n, why.code, reason_for_client(why)) for n in offsets]
        )
    topic, refused = broker.topics.get(name), dict[int, tuple[ErrorCode, str]]()
    for index, offset in offsets.items():
        if topic is None or topic.queue_id(index) is None:
            refused[index] = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, "no such partition exists"
        elif offset < 0:
            refused[index] = ErrorCode.INVALID_REQUEST, "an offset can't be negative"
        await turns.step()
    if accepted := {index: offset for index, offset in offsets.items() if index not in refused}:
        try:
            with caller.act("reset group", strip(group_id)):
                await broker.work.reset(group_id, name, accepted)
        except RefusedError as refusal:
            refused |= dict.fromkeys(accepted, (refusal.code, reason_for_client(refusal)))
    await turns.step()
    partitions = [ResponsePartition(index, *refused.get(index, ())) for index in offsets]
    return ResponseTopic(name, topic.id if topic else NO_UUID, partitions)


API = alter_share_group_offsets
