"""DescribeQuorum: the catalog's replicas, which play the part of Kafka's controllers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated
from uuid import UUID

from siltmq._broker.access.caller import Operation
from siltmq._broker.catalog import quorum
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import NO_UUID, Int32, Int64, Since, UInt16
from siltmq._kafka.rights import Rule, on_broker

_METADATA_LOG = "__cluster_metadata", 0
_NEVER = -1


@dataclass(slots=True)
class RequestPartition:
    partition_index: Int32


@dataclass(slots=True, kw_only=True)
class RequestTopic:
    topic_name: str
    partitions: list[RequestPartition]


@dataclass(slots=True)
class Request:
    topics: list[RequestTopic]


@dataclass(slots=True, kw_only=True)
class Replica:
    replica_id: Int32
    replica_directory_id: Annotated[UUID, Since(2)] = NO_UUID
    log_end_offset: Int64
    last_fetch_timestamp: Annotated[Int64, Since(1)] = _NEVER
    last_caught_up_timestamp: Annotated[Int64, Since(1)] = _NEVER


@dataclass(slots=True, kw_only=True)
class Partition:
    partition_index: Int32
    error_code: ErrorCode = ErrorCode.NONE
    error_message: Annotated[str | None, Since(2)] = None
    leader_id: Int32 = 0
    leader_epoch: Int32 = 0
    high_watermark: Int64 = 0
    current_voters: list[Replica] = field(default_factory=list)
    observers: list[Replica] = field(default_factory=list)


@dataclass(slots=True)
class ResponseTopic:
    topic_name: str
    partitions: list[Partition]


@dataclass(slots=True)
class Listener:
    name: str
    host: str
    port: UInt16


@dataclass(slots=True)
class Node:
    node_id: Int32
    listeners: list[Listener]


@dataclass(slots=True, kw_only=True)
class Response:
    error_code: ErrorCode = ErrorCode.NONE
    error_message: Annotated[str | None, Since(2)] = None
    topics: list[ResponseTopic]
    nodes: Annotated[list[Node], Since(2)] = field(default_factory=list)


def _refuse_all(request: Request, why: RefusedError, version: int) -> Response:
    return Response(error_code=why.code, error_message=reason_for_client(why), topics=[])


@api(
    55,
    "DescribeQuorum",
    versions=(0, 2),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_broker(Operation.DESCRIBE)]),
    refuse=_refuse_all,
)
async def describe_quorum(context: Context, request: Request, version: int) -> Response:
    broker, (name, index) = context.broker, _METADATA_LOG
    try:
        if request.topics != [RequestTopic(topic_name=name, partitions=[RequestPartition(index)])]:
            why = f"only {name}-{index} can be described, and by itself"
            raise RefusedError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, why)
        found = await quorum.describe_quorum(broker)
    except RefusedError as error:
        return Response(topics=[_refused(topic, error) for topic in request.topics])

    def replicas(ends: Mapping[int, int]) -> list[Replica]:
        now_ms = broker.clock()
        return [
            Replica(
                replica_id=node,
                log_end_offset=end,
                last_fetch_timestamp=now_ms if end == found.end_offset else _NEVER,
                last_caught_up_timestamp=now_ms if end == found.end_offset else _NEVER,
            )
            for node, end in ends.items()
        ]

    partition = Partition(
        partition_index=index,
        leader_id=found.leader,
        leader_epoch=found.epoch,
        high_watermark=found.end_offset,
        current_voters=replicas(found.voters),
        observers=replicas(found.observers),
    )
    nodes = [
        Node(each.id, [Listener("PLAINTEXT", *context.address_of(each))])
        for each in (*broker.nodes.alive(), *broker.nodes.down())
        if each.id in found.voters
    ]
    return Response(topics=[ResponseTopic(name, [partition])], nodes=nodes)


def _refused(topic: RequestTopic, error: RefusedError) -> ResponseTopic:
    partitions = [
        Partition(
            partition_index=each.partition_index,
            error_code=error.code,
            error_message=reason_for_client(error),
        )
        for each in topic.partitions
    ]
    return ResponseTopic(topic.topic_name, partitions)


API = describe_quorum
