"""ListOffsets: a partition's first or next offset, or the first at or after a time."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated

from siltmq._broker.access.caller import Operation
from siltmq._broker.core import BrokerCore
from siltmq._broker.topics.partitions import Found, Partition
from siltmq._errors import DamageError, ErrorCode, MalformedError, RefusedError
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int8, Int32, Int64, Name, Since
from siltmq._kafka.rights import Rule, on_topic
from siltmq._loop.turns import Turns

_DESCRIBE_TOPIC = on_topic(Operation.DESCRIBE)
_READ_UNCOMMITTED, _READ_COMMITTED = 0, 1
_LATEST = -1
_EARLIEST = -2
_MAX_TIMESTAMP = -3
# To a client, every tier is local.
_EARLIEST_LOCAL = -4
_LATEST_TIERED = -5
_FIRST_VERSIONS = {
    _LATEST: 0,
    _EARLIEST: 0,
    _MAX_TIMESTAMP: 7,
    _EARLIEST_LOCAL: 8,
    _LATEST_TIERED: 9,
}


@dataclass(slots=True, kw_only=True)
class RequestPartition:
    partition_index: Int32
    current_leader_epoch: Annotated[Int32, Since(4)] = -1
    timestamp: Int64


@dataclass(slots=True)
class RequestTopic:
    name: Name
    partitions: list[RequestPartition]


@dataclass(slots=True, kw_only=True)
class Request:
    replica_id: Int32
    isolation_level: Annotated[Int8, Since(2)] = 0
    topics: list[RequestTopic]
    timeout_ms: Annotated[Int32, Since(10)] = 0


@dataclass(slots=True)
class ResponsePartition:
    partition_index: Int32
    error_code: ErrorCode = ErrorCode.NONE
    timestamp: Int64 = -1
    offset: Int64 = -1
    leader_epoch: Annotated[Int32, Since(4)] = -1


@dataclass(slots=True)
class ResponseTopic:
    name: Name
    partitions: list[ResponsePartition]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Annotated[Int32, Since(2)] = 0
    topics: list[ResponseTopic]


@api(
    2,
    "ListOffsets",
    versions=(1, 10),
    flexible_from=6,
    request=Request,
    response=Response,
    rule=Rule(each=[_DESCRIBE_TOPIC]),
)
async def list_offsets(context: Context, request: Request, version: int) -> Response:
    if request.isolation_level not in (_READ_UNCOMMITTED, _READ_COMMITTED):
        raise MalformedError(f"there is no isolation level {request.isolation_level}")
    turns, topics, only_committed = Turns(), [], request.isolation_level == _READ_COMMITTED
    mentions = Counter(
        (topic.name, asked.partition_index)
        for topic in request.topics
        for asked in topic.partitions
    )
    for topic in request.topics:
        topics.append(ResponseTopic(topic.name, []))
        is_allowed = rights.allows(context.caller, _DESCRIBE_TOPIC, topic.name)
        for asked in topic.partitions:
            if not is_allowed:
                answer = ResponsePartition(
                    asked.partition_index, ErrorCode.TOPIC_AUTHORIZATION_FAILED
                )
            elif mentions[topic.name, asked.partition_index] > 1:
                answer = ResponsePartition(asked.partition_index, ErrorCode.INVALID_REQUEST)
            else:
                answer = await _answer(context.broker, topic.name, asked, version, only_committed)
            topics[-1].partitions.append(answer)
            await turns.step()
        await turns.step()
    return Response(topics=topics)


async def _answer(
    broker: BrokerCore, name: str, asked: RequestPartition, version: int, only_committed: bool
) -> ResponsePartition:
    index, timestamp = asked.partition_index, asked.timestamp
    if timestamp < 0 and version < _FIRST_VERSIONS.get(timestamp, version + 1):
        return ResponsePartition(index, ErrorCode.UNSUPPORTED_VERSION)
    try:
        partition = broker.partitions.require(broker.topics.require(name), index)
        partition.check_epoch(asked.current_leader_epoch)
        end_offset = partition.stable_offset if only_committed else partition.end_offset
        found = await _find(partition, timestamp, end_offset)
    except RefusedError as refusal:
        return ResponsePartition(index, refusal.code)
    except DamageError:
        return ResponsePartition(index, ErrorCode.CORRUPT_MESSAGE)
    if found is None:
        return ResponsePartition(index)
    return ResponsePartition(index, ErrorCode.NONE, found.timestamp, found.offset, found.epoch)


async def _find(partition: Partition, timestamp: int, end: int) -> Found | None:
    if timestamp == _LATEST_TIERED:
        return None
    if timestamp == _LATEST:
        return Found(end, -1, partition.epoch)
    if timestamp in (_EARLIEST, _EARLIEST_LOCAL):
        return Found(partition.start_offset, -1, await partition.epoch_at(partition.start_offset))
    if timestamp == _MAX_TIMESTAMP:
        found = await partition.newest()
    else:
        found = await partition.first_at_or_after(timestamp)
    return found if found and found.offset < end else None


API = list_offsets
