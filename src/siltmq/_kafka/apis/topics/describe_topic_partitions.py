"""DescribeTopicPartitions: what Metadata says of topics, in name order and a page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.placement.nodes import Replicas
from siltmq._broker.topics.scoped import described_pages
from siltmq._broker.topics.topic import TRACES_TOPIC, check_name
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import NO_UUID, Int32, Name, Numbered
from siltmq._kafka.rights import NOT_ASKED, Rule, on_topic
from siltmq._loop.turns import Turns

_DESCRIBE_TOPIC = on_topic(Operation.DESCRIBE)

# Kafka's default for `max.request.partition.size.limit`.
_MAX_PAGE_PARTITIONS = 2_000


@dataclass(slots=True)
class Cursor:
    topic_name: Name
    partition_index: Int32


@dataclass(slots=True, kw_only=True)
class RequestTopic:
    name: Name


@dataclass(slots=True, kw_only=True)
class Request:
    topics: list[RequestTopic]
    response_partition_limit: Int32
    cursor: Cursor | None


@dataclass(slots=True, kw_only=True)
class Partition:
    error_code: ErrorCode = ErrorCode.NONE
    partition_index: Int32 = 0
    leader_id: Int32
    leader_epoch: Int32
    replica_nodes: list[Int32]
    isr_nodes: list[Int32]
    eligible_leader_replicas: Sequence[Int32] | None = ()
    last_known_elr: Sequence[Int32] | None = ()
    offline_replicas: list[Int32]


@dataclass(slots=True, kw_only=True)
class ResponseTopic:
    error_code: ErrorCode = ErrorCode.NONE
    name: Name | None
    topic_id: UUID = NO_UUID
    is_internal: bool = False
    partitions: Sequence[Partition] | Numbered[Partition] = ()
    topic_authorized_operations: Int32 = NOT_ASKED


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    topics: list[ResponseTopic]
    next_cursor: Cursor | None = None


@api(
    75,
    "DescribeTopicPartitions",
    versions=(0, 0),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(each=[_DESCRIBE_TOPIC]),
)
async def describe_topic_partitions(context: Context, request: Request, version: int) -> Response:
    named = {topic.name for topic in request.topics}
    cursor = request.cursor
    if cursor and (cursor.partition_index < 0 or (named and cursor.topic_name not in named)):
        code = ErrorCode.INVALID_REQUEST
        return Response(topics=[_refused(context.caller, name, code) for name in named])
    start = cursor or Cursor("", 0)
    room = max(1, min(request.response_partition_limit, _MAX_PAGE_PARTITIONS))
    if named:
        names = sorted(name for name in named if name >= start.topic_name)
    else:
        # The cursor's own topic may have no partition left, and one more names the next page.
        names = []
        async for routes in described_pages(context.broker, context.caller, start.topic_name):
            names += [route.name for route in routes]
            if len(names) >= room + 2:
                break
    return await _page(context, names, start, room)


async def _page(context: Context, names: list[str], start: Cursor, room: int) -> Response:
    topics: list[ResponseTopic] = []
    broker, caller, turns = context.broker, context.caller, Turns()
    for name in names:
        await turns.step()
        if room == 0:
            return Response(topics=topics, next_cursor=Cursor(name, 0))
        try:
            rights.require(caller, _DESCRIBE_TOPIC, name)
            check_name(name)
            topic = broker.topics.require(name)
        except RefusedError as error:
            topics.append(_refused(caller, name, error.code))
            continue
        first = start.partition_index if name == start.topic_name else 0
        shard_ids = topic.shard_ids()[first : first + room]
        templates = {n: _partition(broker.nodes.replicas_of(n)) for n in set(shard_ids)}
        partitions = Numbered(templates, shard_ids, first)
        topics.append(
            ResponseTopic(
                name=name,
                topic_id=topic.id,
                is_internal=name == TRACES_TOPIC,
                partitions=partitions,
                topic_authorized_operations=rights.authorized_operations(
                    caller, Resource.TOPIC, name
                ),
            )
        )
        if first + room < topic.partition_count:
            return Response(topics=topics, next_cursor=Cursor(name, first + room))
        room -= len(shard_ids)
    return Response(topics=topics)


def _refused(caller: Caller, name: str, code: ErrorCode) -> ResponseTopic:
    topic = ResponseTopic(error_code=code, name=name)
    if code != ErrorCode.TOPIC_AUTHORIZATION_FAILED:
        topic.topic_authorized_operations = rights.authorized_operations(
            caller, Resource.TOPIC, name
        )
    return topic


def _partition(replicas: Replicas) -> Partition:
    return Partition(
        leader_id=replicas.leader,
        leader_epoch=replicas.epoch,
        replica_nodes=replicas.assigned,
        isr_nodes=replicas.in_sync,
        offline_replicas=replicas.offline,
    )


API = describe_topic_partitions
