"""TxnOffsetCommit: offsets that count once their transaction commits."""

from dataclasses import dataclass
from typing import Annotated

from siltmq._broker.access.caller import Operation
from siltmq._broker.groups import Identity, Position
from siltmq._broker.transactions import Producer
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.transactions.partition_errors import (
    TopicErrors,
    by_topic,
    find_queues,
    refused_topic,
)
from siltmq._kafka.codec import Int16, Int32, Int64, Name, Since
from siltmq._kafka.rights import Rule, on_group, on_topic, on_transactional_id

_READ_TOPIC = on_topic(Operation.READ)
_KNOWN_TO_CLIENTS = {
    ErrorCode.PRODUCER_FENCED: ErrorCode.INVALID_PRODUCER_EPOCH,
    ErrorCode.CONCURRENT_TRANSACTIONS: ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
}


@dataclass(slots=True, kw_only=True)
class RequestPartition:
    partition_index: Int32
    committed_offset: Int64
    committed_leader_epoch: Annotated[Int32, Since(2)] = -1
    committed_metadata: str | None


@dataclass(slots=True)
class RequestTopic:
    name: Name
    partitions: list[RequestPartition]


@dataclass(slots=True, kw_only=True)
class Request:
    transactional_id: Name
    group_id: Name
    producer_id: Int64
    producer_epoch: Int16
    generation_id: Annotated[Int32, Since(3)] = -1
    member_id: Annotated[str, Since(3)] = ""
    group_instance_id: Annotated[str | None, Since(3)] = None
    topics: list[RequestTopic]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    topics: list[TopicErrors]


def _refuse_all(request: Request, why: RefusedError, version: int) -> Response:
    return Response(
        topics=[
            refused_topic(topic.name, (each.partition_index for each in topic.partitions), why.code)
            for topic in request.topics
        ]
    )


@api(
    28,
    "TxnOffsetCommit",
    versions=(0, 5),
    flexible_from=3,
    request=Request,
    response=Response,
    rule=Rule(
        whole=[on_transactional_id(Operation.WRITE), on_group(Operation.READ)], each=[_READ_TOPIC]
    ),
    refuse=_refuse_all,
)
async def txn_offset_commit(context: Context, request: Request, version: int) -> Response:
    broker = context.broker
    asked = {
        (topic.name, each.partition_index): each
        for topic in request.topics
        for each in topic.partitions
    }
    denied = await rights.denied_among(context.caller, _READ_TOPIC, (name for name, _ in asked))
    queues = await find_queues(broker.topics, (each for each in asked if each[0] not in denied))
    codes, positions = dict.fromkeys(asked, ErrorCode.NONE), {}
    for partition, each in asked.items():
        metadata = each.committed_metadata or ""
        if partition[0] in denied:
            codes[partition] = ErrorCode.TOPIC_AUTHORIZATION_FAILED
        elif (queue := queues[partition]) is None:
            codes[partition] = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
        elif len(metadata.encode()) > broker.settings.offset_metadata_max_bytes:
            codes[partition] = ErrorCode.OFFSET_METADATA_TOO_LARGE
        else:
            positions[queue] = Position(
                each.committed_offset, each.committed_leader_epoch, metadata
            )
    known = [partition for partition, queue in queues.items() if queue is not None]
    if known and (refusal := await _stage(context, request, positions, version)):
        codes |= dict.fromkeys(known, refusal)
    return Response(topics=await by_topic(codes))


async def _stage(
    context: Context, request: Request, positions: dict[int, Position], version: int
) -> ErrorCode:
    try:
        await context.broker.transactions.stage_offsets(
            request.transactional_id,
            Producer(request.producer_id, request.producer_epoch),
            request.group_id,
            (Identity(request.member_id, request.group_instance_id), request.generation_id),
            positions,
            adds_group=version >= 5,
        )
    except RefusedError as refusal:
        if refusal.code == ErrorCode.TRANSACTION_ABORTABLE and version < 4:
            return ErrorCode.INVALID_TXN_STATE
        return _KNOWN_TO_CLIENTS.get(refusal.code, refusal.code)
    return ErrorCode.NONE


API = txn_offset_commit
