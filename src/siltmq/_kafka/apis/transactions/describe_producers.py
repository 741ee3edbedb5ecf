"""DescribeProducers: the idempotent and transactional producers that partitions remember."""

from dataclasses import dataclass, field

from siltmq._broker.access.caller import Operation
from siltmq._broker.topics.partitions import Partition
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int32, Int64, Name
from siltmq._kafka.rights import Rule, on_topic
from siltmq._loop.turns import Turns

_READ_TOPIC = on_topic(Operation.READ)


@dataclass(slots=True)
class RequestTopic:
    name: Name
    partition_indexes: list[Int32]


@dataclass(slots=True)
class Request:
    topics: list[RequestTopic]


@dataclass(slots=True)
class ActiveProducer:
    producer_id: Int64
    producer_epoch: Int32
    last_sequence: Int32
    last_timestamp: Int64
    coordinator_epoch: Int32
    current_txn_start_offset: Int64


@dataclass(slots=True)
class ResponsePartition:
    partition_index: Int32
    error_code: ErrorCode = ErrorCode.NONE
    error_message: str | None = None
    active_producers: list[ActiveProducer] = field(default_factory=list)


@dataclass(slots=True)
class ResponseTopic:
    name: Name
    partitions: list[ResponsePartition]


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    topics: list[ResponseTopic]


@api(
    61,
    "DescribeProducers",
    versions=(0, 0),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(each=[_READ_TOPIC]),
)
async def describe_producers(context: Context, request: Request, version: int) -> Response:
    broker, turns = context.broker, Turns()
    answers: dict[str, dict[int, ResponsePartition]] = {}
    partitions: list[Partition] = []
    by_queue: dict[int, ResponsePartition] = {}
    for topic in request.topics:
        for index in topic.partition_indexes:
            answer = answers.setdefault(topic.name, {})[index] = ResponsePartition(index)
            try:
                rights.require(context.caller, _READ_TOPIC, topic.name)
                partitions.append(
                    broker.partitions.require(broker.topics.require(topic.name), index)
                )
                by_queue[partitions[-1].queue] = answer
            except RefusedError as refusal:
                answer.error_code, answer.error_message = refusal.code, reason_for_client(refusal)
            await turns.step()
    async for queue, state in Partition.producers_of(partitions):
        by_queue[queue].active_producers.append(ActiveProducer(*state))
    return Response(
        topics=[ResponseTopic(name, [*each.values()]) for name, each in answers.items()]
    )


API = describe_producers
