"""AddPartitionsToTxn: name the partitions that a transaction will write to, all or none.

Later versions are only for Kafka's brokers among themselves.
"""

from dataclasses import dataclass

from siltmq._broker.access.caller import Operation
from siltmq._broker.transactions import Producer
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.transactions.fencing import code_for
from siltmq._kafka.apis.transactions.partition_errors import (
    TopicErrors,
    by_topic,
    find_queues,
    refused_topic,
)
from siltmq._kafka.codec import Int16, Int32, Int64, Name
from siltmq._kafka.rights import Rule, on_topic, on_transactional_id

_WRITE_TOPIC = on_topic(Operation.WRITE)


@dataclass(slots=True)
class RequestTopic:
    name: Name
    partitions: list[Int32]


@dataclass(slots=True, kw_only=True)
class Request:
    transactional_id: Name
    producer_id: Int64
    producer_epoch: Int16
    topics: list[RequestTopic]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    results_by_topic: list[TopicErrors]


def _refuse_all(request: Request, why: RefusedError, version: int) -> Response:
    return Response(
        results_by_topic=[
            refused_topic(each.name, each.partitions, why.code) for each in request.topics
        ]
    )


@api(
    24,
    "AddPartitionsToTxn",
    versions=(0, 3),
    flexible_from=3,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_transactional_id(Operation.WRITE)], each=[_WRITE_TOPIC]),
    refuse=_refuse_all,
)
async def add_partitions_to_txn(context: Context, request: Request, version: int) -> Response:
    broker, code = context.broker, ErrorCode.NONE
    asked = ((topic.name, index) for topic in request.topics for index in topic.partitions)
    queues = await find_queues(broker.topics, asked)
    known = [queue for queue in queues.values() if queue is not None]
    denied = await rights.denied_among(
        context.caller, _WRITE_TOPIC, (each.name for each in request.topics)
    )
    if denied or len(known) < len(queues):
        code = ErrorCode.OPERATION_NOT_ATTEMPTED
    else:
        producer = Producer(request.producer_id, request.producer_epoch)
        try:
            await broker.transactions.add_queues(request.transactional_id, producer, known)
        except RefusedError as refusal:
            code = code_for(refusal, knows_fenced=version >= 2)
    unknown = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    codes = {partition: unknown if queue is None else code for partition, queue in queues.items()}
    codes |= {each: ErrorCode.TOPIC_AUTHORIZATION_FAILED for each in codes if each[0] in denied}
    return Response(results_by_topic=await by_topic(codes))


API = add_partitions_to_txn
