"""OffsetFetch: read groups' offsets. A group or partition named twice is answered once."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated

from siltmq._broker.access.caller import Operation
from siltmq._broker.access.names import strip
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import (
    Encoded,
    Int32,
    Int64,
    Name,
    NullableSince,
    Since,
    Until,
    encode_in_pieces,
)
from siltmq._kafka.long_array import LongArray
from siltmq._kafka.rights import Rule, on_group, on_topic
from siltmq._kernels.position_wire import PositionWriter
from siltmq._loop.turns import Turns

_DESCRIBE_GROUP = on_group(Operation.DESCRIBE)
_DESCRIBE_TOPIC = on_topic(Operation.DESCRIBE)
_FLEXIBLE_FROM = 6
_UNSTABLE_FROM = 7
_NO_COORDINATOR = ErrorCode.NOT_COORDINATOR, ErrorCode.COORDINATOR_NOT_AVAILABLE


@dataclass(slots=True, kw_only=True)
class RequestTopic:
    name: Name
    partition_indexes: list[Int32]


@dataclass(slots=True, kw_only=True)
class RequestGroup:
    group_id: Name
    member_id: Annotated[str | None, Since(9)]
    member_epoch: Annotated[Int32, Since(9)] = -1
    topics: list[RequestTopic] | None


@dataclass(slots=True, kw_only=True)
class Request:
    group_id: Annotated[Name, Until(7)]
    topics: Annotated[list[RequestTopic] | None, NullableSince(2), Until(7)]
    groups: Annotated[list[RequestGroup], Since(8)]
    require_stable: Annotated[bool, Since(7)]


@dataclass(slots=True, kw_only=True)
class ResponsePartition:
    partition_index: Int32
    committed_offset: Int64
    committed_leader_epoch: Annotated[Int32, Since(5)] = -1
    metadata: str | None
    error_code: ErrorCode


@dataclass(slots=True, kw_only=True)
class ResponseTopic:
    name: Name
    partitions: list[ResponsePartition]


@dataclass(slots=True, kw_only=True)
class ResponseGroup:
    group_id: Name
    topics: Sequence[ResponseTopic] | Encoded = ()
    error_code: ErrorCode = ErrorCode.NONE


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Annotated[Int32, Since(3)] = 0
    topics: Annotated[Sequence[ResponseTopic] | Encoded, Until(7)] = ()
    error_code: Annotated[ErrorCode, Since(2), Until(7)] = ErrorCode.NONE
    groups: Annotated[Sequence[ResponseGroup] | Encoded, Since(8)] = ()


@api(
    9,
    "OffsetFetch",
    versions=(1, 9),
    flexible_from=_FLEXIBLE_FROM,
    request=Request,
    response=Response,
    rule=Rule(each=[_DESCRIBE_GROUP, _DESCRIBE_TOPIC]),
    in_pieces=True,
)
async def offset_fetch(context: Context, request: Request, version: int) -> Response:
    turns, stable = Turns(), request.require_stable
    if version >= 8:
        asked, listed = {group.group_id: group for group in request.groups}, LongArray()
        for wanted in asked.values():
            group = await _fetch(context, wanted, version, stable, turns)
            listed.add(*encode_in_pieces(group, version, flexible=True))
            await turns.step()
        return Response(groups=listed.finish())
    wanted = RequestGroup(group_id=request.group_id, member_id=None, topics=request.topics)
    group = await _fetch(context, wanted, version, stable, turns)
    if group.error_code and version < 2:
        # This version can report an error only partition by partition.
        return Response(topics=[_refuse(topic, group.error_code) for topic in request.topics or ()])
    return Response(topics=group.topics, error_code=group.error_code)


async def _fetch(
    context: Context,
    wanted: RequestGroup,
    version: int,
    require_stable: bool,
    turns: Turns,
) -> ResponseGroup:
    broker, caller, listed = context.broker, context.caller, LongArray()
    group_id, topics = wanted.group_id, wanted.topics
    try:
        rights.require(caller, _DESCRIBE_GROUP, group_id)
        broker.groups.offsets.allow_fetch(group_id, wanted.member_id, wanted.member_epoch)
        unstable: Collection[int] = ()
        if require_stable:
            await broker.groups.confirm()
            unstable = broker.transactions.unstable_queues(group_id)
        writer = PositionWriter(broker.groups.offsets.table(), group_id, version, unstable)
        if topics is None:
            async for topic in broker.groups.offsets.topics_of(group_id):
                is_seen = rights.may(caller, _DESCRIBE_TOPIC, topic.name)
                if is_seen and (stored := writer.stored(strip(topic.name), topic.route)):
                    listed.add(stored)
        for name, indexes in _merged(topics or []).items():
            if rights.allows(caller, _DESCRIBE_TOPIC, name):
                route = broker.topics.route_of(name)
                listed.add(writer.asked(strip(name), route, dict.fromkeys(indexes)))
            else:
                asked = RequestTopic(name=name, partition_indexes=indexes)
                denied = _refuse(asked, ErrorCode.TOPIC_AUTHORIZATION_FAILED)
                listed.add(*encode_in_pieces(denied, version, version >= _FLEXIBLE_FROM))
            await turns.step()
    except RefusedError as refusal:
        listed = LongArray()
        # After such an error librdkafka asks again only for the partitions that are unstable, and
        # never starts to read the others. Other clients go by the group's error.
        if refusal.code in _NO_COORDINATOR and version >= _UNSTABLE_FROM:
            for asked in topics or ():
                unstable_topic = _refuse(asked, ErrorCode.UNSTABLE_OFFSET_COMMIT)
                listed.add(*encode_in_pieces(unstable_topic, version, flexible=True))
                await turns.step()
        return ResponseGroup(group_id=group_id, topics=listed.finish(), error_code=refusal.code)
    return ResponseGroup(group_id=group_id, topics=listed.finish())


def _merged(topics: list[RequestTopic]) -> dict[str, list[int]]:
    merged: dict[str, list[int]] = {}
    for topic in topics:
        if topic.partition_indexes:
            merged.setdefault(topic.name, []).extend(topic.partition_indexes)
    return merged


def _refuse(topic: RequestTopic, code: ErrorCode) -> ResponseTopic:
    partitions = [
        ResponsePartition(partition_index=index, committed_offset=-1, metadata="", error_code=code)
        for index in dict.fromkeys(topic.partition_indexes)
    ]
    return ResponseTopic(name=topic.name, partitions=partitions)


API = offset_fetch
