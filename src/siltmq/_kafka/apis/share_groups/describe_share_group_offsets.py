"""DescribeShareGroupOffsets: where share groups stand in each partition, and what is left."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated
from uuid import UUID

from siltmq._broker.access.caller import Operation
from siltmq._broker.groups import ShareGroup
from siltmq._broker.work import Progress
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import (
    NO_UUID,
    Encoded,
    Int32,
    Int64,
    Name,
    Since,
    encode,
    encode_in_pieces,
)
from siltmq._kafka.long_array import LongArray
from siltmq._kafka.rights import Rule, on_group, on_topic
from siltmq._loop.turns import Turns

_DESCRIBE_GROUP = on_group(Operation.DESCRIBE)
_DESCRIBE_TOPIC = on_topic(Operation.DESCRIBE)


@dataclass(slots=True)
class RequestTopic:
    topic_name: Name
    partitions: list[Int32]


@dataclass(slots=True)
class RequestGroup:
    group_id: Name
    topics: list[RequestTopic] | None


@dataclass(slots=True)
class Request:
    groups: list[RequestGroup]


@dataclass(slots=True)
class ResponsePartition:
    partition_index: Int32
    start_offset: Int64 = -1
    leader_epoch: Int32 = 0
    lag: Annotated[Int64, Since(1)] = -1
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


@dataclass(slots=True)
class ResponseTopic:
    topic_name: Name
    topic_id: UUID
    partitions: Sequence[ResponsePartition] | Encoded


@dataclass(slots=True)
class ResponseGroup:
    group_id: Name
    topics: Sequence[ResponseTopic] | Encoded = ()
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    groups: Sequence[ResponseGroup] | Encoded


@api(
    90,
    "DescribeShareGroupOffsets",
    versions=(0, 1),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(each=[_DESCRIBE_GROUP, _DESCRIBE_TOPIC]),
    in_pieces=True,
)
async def describe_share_group_offsets(
    context: Context, request: Request, version: int
) -> Response:
    listed, turns = LongArray(), Turns()
    for group_id, wanted in {each.group_id: each.topics for each in request.groups}.items():
        try:
            rights.require(context.caller, _DESCRIBE_GROUP, group_id)
            topics = await _describe(context, group_id, wanted, version, turns)
            entry = ResponseGroup(group_id, topics)
        except RefusedError as refusal:
            entry = ResponseGroup(
                group_id, (), _group_code(refusal.code), reason_for_client(refusal)
            )
        listed.add(*encode_in_pieces(entry, version, flexible=True))
        await turns.step()
    return Response(groups=listed.finish())


async def _describe(
    context: Context, group_id: str, wanted: list[RequestTopic] | None, version: int, turns: Turns
) -> Encoded:
    """As in Kafka, a group or partition that doesn't exist just has no offset."""
    broker, caller = context.broker, context.caller
    known: dict[str, dict[int, Progress]] = {}
    if isinstance(broker.groups.find(group_id), ShareGroup):
        for progress in await broker.work.progress(group_id):
            if rights.may(caller, _DESCRIBE_TOPIC, progress.topic):
                known.setdefault(progress.topic, {})[progress.partition] = progress
            await turns.step()
    asked: Mapping[str, Iterable[int]] = known if wanted is None else _merged(wanted)
    topics = LongArray()
    for name, indexes in asked.items():
        is_allowed, partitions = rights.allows(caller, _DESCRIBE_TOPIC, name), LongArray()
        topic = broker.topics.get(name) if is_allowed else None
        for index in indexes:
            entry = ResponsePartition(index)
            if not is_allowed:
                entry.error_code = ErrorCode.TOPIC_AUTHORIZATION_FAILED
            elif topic and (found := known.get(name, {}).get(index)):
                entry.start_offset, entry.lag = found.start_offset, found.lag
                entry.leader_epoch = broker.nodes.replicas_of(topic.shard_id(index)).epoch
            partitions.add(encode(entry, version, flexible=True))
            await turns.step()
        described = ResponseTopic(name, topic.id if topic else NO_UUID, partitions.finish())
        topics.add(*encode_in_pieces(described, version, flexible=True))
        await turns.step()
    return topics.finish()


def _merged(topics: list[RequestTopic]) -> dict[str, dict[int, None]]:
    merged: dict[str, dict[int, None]] = {}
    for topic in topics:
        merged.setdefault(topic.topic_name, {}).update(dict.fromkeys(topic.partitions))
    return merged


def _group_code(code: ErrorCode) -> ErrorCode:
    """An admin client asks again after a coordinator's code, but not after a leader's."""
    is_passing = code in (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.REQUEST_TIMED_OUT)
    return ErrorCode.COORDINATOR_LOAD_IN_PROGRESS if is_passing else code


API = describe_share_group_offsets
