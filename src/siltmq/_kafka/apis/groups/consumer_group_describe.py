"""ConsumerGroupDescribe: groups of the consumer protocol. One named twice is described once."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated
from uuid import UUID

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.access.names import strip
from siltmq._broker.groups import ConsumerGroup
from siltmq._broker.groups.assigned.partitions import sort_by_topic
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import (
    Encoded,
    Int8,
    Int32,
    Name,
    Since,
    encode,
    encode_in_pieces,
    encode_name,
)
from siltmq._kafka.long_array import LongArray
from siltmq._kafka.rights import NOT_ASKED, Rule, on_group, on_topic
from siltmq._loop.steps import finish
from siltmq._loop.turns import Turns

_DESCRIBE_GROUP = on_group(Operation.DESCRIBE)
_DESCRIBE_TOPIC = on_topic(Operation.DESCRIBE)
_CONSUMER_MEMBER = 1


@dataclass(slots=True, kw_only=True)
class Request:
    group_ids: list[Name]
    include_authorized_operations: bool


@dataclass(slots=True, kw_only=True)
class TopicPartitions:
    topic_id: UUID
    topic_name: Name
    partitions: list[Int32]


@dataclass(slots=True, kw_only=True)
class Assignment:
    topic_partitions: Sequence[TopicPartitions] | Encoded


@dataclass(slots=True, kw_only=True)
class Member:
    member_id: str
    instance_id: str | None
    rack_id: str | None
    member_epoch: Int32
    client_id: str
    client_host: str
    subscribed_topic_names: Sequence[Name] | Encoded
    subscribed_topic_regex: str | None
    assignment: Assignment
    target_assignment: Assignment
    member_type: Annotated[Int8, Since(1)] = -1


@dataclass(slots=True, kw_only=True)
class Group:
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    group_id: Name
    group_state: str = ""
    group_epoch: Int32 = 0
    assignment_epoch: Int32 = 0
    assignor_name: str = ""
    members: Sequence[Member] | Encoded = ()
    authorized_operations: Int32 = NOT_ASKED


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    groups: Sequence[Group] | Encoded


@api(
    69,
    "ConsumerGroupDescribe",
    versions=(0, 1),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(each=[_DESCRIBE_GROUP, _DESCRIBE_TOPIC]),
    in_pieces=True,
)
async def consumer_group_describe(context: Context, request: Request, version: int) -> Response:
    broker, listed, turns = context.broker, LongArray(), Turns()
    for group_id in dict.fromkeys(request.group_ids):
        try:
            rights.require(context.caller, _DESCRIBE_GROUP, group_id)
            if not strip(group_id):
                raise RefusedError(ErrorCode.INVALID_GROUP_ID, "the group id is empty")
            group = broker.groups.require_consumer(group_id)
            entry = await _describe(context, group, version, turns)
        except RefusedError as refusal:
            entry = Group(
                error_code=refusal.code, error_message=reason_for_client(refusal), group_id=group_id
            )
        else:
            if request.include_authorized_operations:
                entry.authorized_operations = rights.authorized_operations(
                    context.caller, Resource.GROUP, group_id
                )
        listed.add(*encode_in_pieces(entry, version, flexible=True))
        await turns.step()
    return Response(groups=listed.finish())


async def _describe(context: Context, group: ConsumerGroup, version: int, turns: Turns) -> Group:
    described = Group(
        group_id=group.id,
        group_state=group.state,
        group_epoch=group.epoch,
        assignment_epoch=group.target_epoch,
        assignor_name=group.assignor,
    )
    # As they are at this moment, or a partition could show up with two of them.
    members = [(each.id, each.profile, each.holding, each.target) for each in group.members]
    listed = LongArray()
    for member_id, profile, holding, target in members:
        owned = [*holding.assigned, *holding.revoking]
        member = Member(
            member_id=member_id,
            instance_id=profile.instance_id,
            rack_id=profile.rack_id,
            member_epoch=holding.epoch,
            client_id=profile.client_id,
            client_host=f"/{profile.client_host}",  # as Java prints an address
            subscribed_topic_names=await describe_names(context, profile.subscription.names, turns),
            subscribed_topic_regex=profile.subscription.pattern,
            assignment=await describe_assignment(context, owned, version, turns),
            target_assignment=await describe_assignment(context, target, version, turns),
            member_type=_CONSUMER_MEMBER,
        )
        listed.add(*encode_in_pieces(member, version, flexible=True))
        await turns.step(4)
    described.members = listed.finish()
    return described


async def describe_names(context: Context, names: Collection[str], turns: Turns) -> Encoded:
    listed = LongArray()
    for name in sorted(names):
        _require_topic(context.caller, name)
        listed.add(encode_name(name, flexible=True))
        await turns.step()
    return listed.finish()


async def describe_assignment(
    context: Context, queues: Collection[int], version: int, turns: Turns
) -> Assignment:
    listed = LongArray()
    for topic, partitions in await finish(sort_by_topic(context.broker.topics, queues)):
        _require_topic(context.caller, topic.name)
        entry = TopicPartitions(topic_id=topic.id, topic_name=topic.name, partitions=partitions)
        listed.add(encode(entry, version, flexible=True))
        await turns.step(1 + len(partitions) // 8)
    return Assignment(topic_partitions=listed.finish())


def _require_topic(caller: Caller, name: str) -> None:
    """A group is described whole or not at all, since a part would look like a faulty one."""
    if not rights.allows(caller, _DESCRIBE_TOPIC, name):
        why = "not authorized: the group reads a topic on which this needs the right Describe"
        raise RefusedError(ErrorCode.TOPIC_AUTHORIZATION_FAILED, why)


API = consumer_group_describe
