"""DeleteRecords: move the first offset of partitions forward."""

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from siltmq._broker.access.caller import Operation
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int32, Int64, Name
from siltmq._kafka.outcomes import run_each
from siltmq._kafka.rights import Rule, on_topic

_DELETE_TOPIC = on_topic(Operation.DELETE)


@dataclass(slots=True, kw_only=True)
class RequestPartition:
    partition_index: Int32
    offset: Int64


@dataclass(slots=True, kw_only=True)
class RequestTopic:
    name: Name
    partitions: list[RequestPartition]


@dataclass(slots=True, kw_only=True)
class Request:
    topics: list[RequestTopic]
    timeout_ms: Int32


@dataclass(slots=True, kw_only=True)
class ResponsePartition:
    partition_index: Int32
    low_watermark: Int64 = -1
    error_code: ErrorCode = ErrorCode.NONE


@dataclass(slots=True, kw_only=True)
class ResponseTopic:
    name: Name
    partitions: list[ResponsePartition]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    topics: list[ResponseTopic]


class _Trim(NamedTuple):
    topic_name: str
    partition: int
    offset: int


@api(
    21,
    "DeleteRecords",
    versions=(0, 2),
    flexible_from=2,
    request=Request,
    response=Response,
    rule=Rule(each=[_DELETE_TOPIC]),
)
async def delete_records(context: Context, request: Request, version: int) -> Response:
    broker, names = context.broker, (topic.name for topic in request.topics)
    denied = await rights.denied_among(context.caller, _DELETE_TOPIC, names)

    async def delete(trim: _Trim) -> ResponsePartition:
        if trim.topic_name in denied:
            raise RefusedError(ErrorCode.TOPIC_AUTHORIZATION_FAILED)
        topic = broker.topics.require(trim.topic_name)
        topic.refuse_if_view(ErrorCode.POLICY_VIOLATION)
        partition = broker.partitions.require(topic, trim.partition)
        if "delete" not in topic.settings.cleanup_policy:
            raise RefusedError(ErrorCode.POLICY_VIOLATION)
        low_watermark = await partition.delete_before(trim.offset)
        return ResponsePartition(partition_index=trim.partition, low_watermark=low_watermark)

    # One flat list, so that the partitions of different topics share an fsync too.
    trims = [
        _Trim(topic.name, partition.partition_index, partition.offset)
        for topic in request.topics
        for partition in topic.partitions
    ]
    results = iter(await run_each(trims, delete, _refused))
    return Response(
        topics=[
            ResponseTopic(name=topic.name, partitions=list(islice(results, len(topic.partitions))))
            for topic in request.topics
        ]
    )


def _refused(trim: _Trim, error: RefusedError) -> ResponsePartition:
    return ResponsePartition(partition_index=trim.partition, error_code=error.code)


API = delete_records
