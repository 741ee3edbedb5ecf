"""ConsumerGroupHeartbeat: join, stay in or leave a group, and learn of one's partitions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated
from uuid import UUID

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.groups.assigned.member import JOINING
from siltmq._broker.groups.assigned.messages import Answer, Heartbeat
from siltmq._broker.groups.assigned.partitions import find_queues, sort_by_topic
from siltmq._broker.topics.scoped import own_topic_with_id
from siltmq._broker.topics.service import Topics
from siltmq._errors import ErrorCode, RefusedError, invalid_request, reason_for_client
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import NO_UUID, Encoded, Int32, Name, Since, encode
from siltmq._kafka.long_array import LongArray
from siltmq._kafka.rights import Rule, on_group, on_topic
from siltmq._loop.steps import finish
from siltmq._loop.turns import Turns

_DESCRIBE_TOPIC = on_topic(Operation.DESCRIBE)
_UNCHANGED = -1
_NAMES_PER_TURN = 1024


@dataclass(slots=True, kw_only=True)
class TopicPartitions:
    topic_id: UUID
    partitions: list[Int32]


@dataclass(slots=True, kw_only=True)
class Request:
    group_id: Name
    member_id: str
    member_epoch: Int32
    instance_id: str | None
    rack_id: str | None
    rebalance_timeout_ms: Int32
    subscribed_topic_names: list[Name] | None
    subscribed_topic_regex: Annotated[str | None, Since(1)]
    server_assignor: str | None
    topic_partitions: list[TopicPartitions] | None


@dataclass(slots=True, kw_only=True)
class Assignment:
    topic_partitions: Sequence[TopicPartitions] | Encoded


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    member_id: str | None = None
    member_epoch: Int32 = 0
    heartbeat_interval_ms: Int32 = 0
    assignment: Assignment | None = None


@api(
    68,
    "ConsumerGroupHeartbeat",
    versions=(0, 1),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_group(Operation.READ)], each=[_DESCRIBE_TOPIC]),
    in_pieces=True,
)
async def consumer_group_heartbeat(context: Context, request: Request, version: int) -> Response:
    broker = context.broker
    try:
        beat = await _read(context, request, version)
        answer = await broker.groups.membership.consumer_heartbeat(request.group_id, beat)
    except RefusedError as refusal:
        return Response(error_code=refusal.code, error_message=reason_for_client(refusal))
    return await respond(broker.topics, answer, version)


async def check_subscription(caller: Caller, names: Sequence[str] | None) -> None:
    if names and not caller.is_admin:
        turns = Turns(_NAMES_PER_TURN)
        for name in names:
            rights.require(caller, _DESCRIBE_TOPIC, name)
            await turns.step()


async def respond(topics: Topics, answer: Answer, version: int) -> Response:
    response = Response(
        member_id=answer.member_id,
        member_epoch=answer.epoch,
        heartbeat_interval_ms=answer.interval_ms,
    )
    if answer.assigned is not None:
        response.assignment = await _assignment(topics, answer.assigned, version)
    return response


async def _read(context: Context, request: Request, version: int) -> Heartbeat:
    client_id, caller, owned = context.client_id, context.caller, None
    await check_subscription(caller, request.subscribed_topic_names)
    if version >= 1 and not request.member_id:
        raise invalid_request("a member must choose its own id")
    if request.member_epoch == JOINING and request.topic_partitions:
        raise invalid_request("a member that joins can't own partitions")
    if request.topic_partitions is not None:
        named = (
            (each.topic_id, each.partitions)
            if own_topic_with_id(context.broker, caller, each.topic_id)
            else (NO_UUID, ())
            for each in request.topic_partitions
        )
        owned = await finish(find_queues(context.broker.topics, named))
    timeout_ms = request.rebalance_timeout_ms
    return Heartbeat(
        member_id=request.member_id,
        epoch=request.member_epoch,
        instance_id=request.instance_id,
        rack_id=request.rack_id,
        client_id=client_id,
        client_host=context.client_host,
        rebalance_timeout_ms=None if timeout_ms == _UNCHANGED else timeout_ms,
        topic_names=request.subscribed_topic_names,
        pattern=request.subscribed_topic_regex,
        reach=caller.reach(Operation.DESCRIBE, Resource.TOPIC),
        assignor=request.server_assignor,
        owned=owned,
    )


async def _assignment(topics: Topics, queues: Collection[int], version: int) -> Assignment:
    listed, turns = LongArray(), Turns()
    for topic, partitions in await finish(sort_by_topic(topics, queues)):
        entry = TopicPartitions(topic_id=topic.id, partitions=partitions)
        listed.add(encode(entry, version, flexible=True))
        await turns.step(1 + len(partitions) // 64)
    return Assignment(topic_partitions=listed.finish())


API = consumer_group_heartbeat
