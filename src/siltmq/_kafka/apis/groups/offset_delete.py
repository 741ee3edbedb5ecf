"""OffsetDelete: drop a group's offsets for topics that it no longer reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from siltmq._broker.access.caller import Operation
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int32, Name
from siltmq._kafka.rights import Rule, on_group, on_topic

_READ_TOPIC = on_topic(Operation.READ)


@dataclass(slots=True, kw_only=True)
class RequestPartition:
    partition_index: Int32


@dataclass(slots=True, kw_only=True)
class RequestTopic:
    name: Name
    partitions: list[RequestPartition]


@dataclass(slots=True, kw_only=True)
class Request:
    group_id: Name
    topics: list[RequestTopic]


@dataclass(slots=True, kw_only=True)
class ResponsePartition:
    partition_index: Int32
    error_code: ErrorCode


@dataclass(slots=True, kw_only=True)
class ResponseTopic:
    name: Name
    partitions: list[ResponsePartition]


@dataclass(slots=True, kw_only=True)
class Response:
    error_code: ErrorCode = ErrorCode.NONE
    throttle_time_ms: Int32 = 0
    topics: Sequence[ResponseTopic] = ()


@api(
    47,
    "OffsetDelete",
    versions=(0, 0),
    flexible_from=None,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_group(Operation.DELETE)], each=[_READ_TOPIC]),
)
async def offset_delete(context: Context, request: Request, version: int) -> Response:
    names = (topic.name for topic in request.topics)
    denied = await rights.denied_among(context.caller, _READ_TOPIC, names)
    partitions = (
        (topic.name, partition.partition_index)
        for topic in request.topics
        if topic.name not in denied
        for partition in topic.partitions
    )
    try:
        refused = await context.broker.groups.offsets.delete(request.group_id, partitions)
    except RefusedError as refusal:
        return Response(error_code=refusal.code)
    return Response(
        topics=[_answer(topic, refused, topic.name in denied) for topic in request.topics]
    )


def _answer(
    topic: RequestTopic, refused: Mapping[tuple[str, int], ErrorCode], is_denied: bool
) -> ResponseTopic:
    usual = ErrorCode.TOPIC_AUTHORIZATION_FAILED if is_denied else ErrorCode.NONE
    partitions = [
        ResponsePartition(
            partition_index=partition.partition_index,
            error_code=refused.get((topic.name, partition.partition_index), usual),
        )
        for partition in topic.partitions
    ]
    return ResponseTopic(name=topic.name, partitions=partitions)


API = offset_delete
