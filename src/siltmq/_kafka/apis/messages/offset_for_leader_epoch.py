"""OffsetForLeaderEpoch: where an epoch ended, by which a consumer detects a lost tail."""

from dataclasses import dataclass
from typing import Annotated

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int32, Int64, Name, Since
from siltmq._kafka.rights import Rule, on_topic
from siltmq._loop.turns import Turns

_DESCRIBE_TOPIC = on_topic(Operation.DESCRIBE)


@dataclass(slots=True)
class RequestPartition:
    partition: Int32
    current_leader_epoch: Int32
    leader_epoch: Int32


@dataclass(slots=True)
class RequestTopic:
    topic: Name
    partitions: list[RequestPartition]


@dataclass(slots=True, kw_only=True)
class Request:
    replica_id: Annotated[Int32, Since(3)] = -2
    topics: list[RequestTopic]


@dataclass(slots=True)
class EpochEnd:
    error_code: ErrorCode
    partition: Int32
    leader_epoch: Int32 = -1
    end_offset: Int64 = -1


@dataclass(slots=True)
class ResponseTopic:
    topic: Name
    partitions: list[EpochEnd]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    topics: list[ResponseTopic]


@api(
    23,
    "OffsetForLeaderEpoch",
    versions=(2, 4),
    flexible_from=4,
    request=Request,
    response=Response,
    rule=Rule(each=[_DESCRIBE_TOPIC]),
)
async def offset_for_leader_epoch(context: Context, request: Request, version: int) -> Response:
    caller, turns, topics = context.caller, Turns(), []
    sees_all = caller.may(Operation.CLUSTER_ACTION, Resource.CLUSTER)
    for topic in request.topics:
        topics.append(ResponseTopic(topic.topic, []))
        is_allowed = sees_all or rights.allows(caller, _DESCRIBE_TOPIC, topic.topic)
        for asked in topic.partitions:
            if is_allowed:
                answer = await _answer(context.broker, topic.topic, asked)
            else:
                answer = EpochEnd(ErrorCode.TOPIC_AUTHORIZATION_FAILED, asked.partition)
            topics[-1].partitions.append(answer)
            await turns.step()
        await turns.step()
    return Response(topics=topics)


async def _answer(broker: BrokerCore, name: str, asked: RequestPartition) -> EpochEnd:
    index, epoch = asked.partition, asked.leader_epoch
    try:
        partition = broker.partitions.require(broker.topics.require(name), index)
        partition.check_epoch(asked.current_leader_epoch)
    except RefusedError as refusal:
        return EpochEnd(refusal.code, index)
    if not 0 <= epoch <= partition.epoch:
        return EpochEnd(ErrorCode.NONE, index)
    return EpochEnd(ErrorCode.NONE, index, epoch, await partition.end_of_epoch(epoch))


API = offset_for_leader_epoch
