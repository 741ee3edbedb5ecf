"""DescribeTransactions: the state and the partitions of some transactional ids."""

from dataclasses import dataclass, field

from siltmq.broker.core import BrokerCore
from siltmq.errors import ErrorCode, RefusedError
from siltmq.kafka.api import Context, api
from siltmq.kafka.codec import Int16, Int32, Int64
from siltmq.turns import Turns


@dataclass(slots=True)
class Request:
    transactional_ids: list[str]


@dataclass(slots=True)
class ResponseTopic:
    topic: str
    partitions: list[Int32]


@dataclass(slots=True, kw_only=True)
class Description:
    error_code: ErrorCode = ErrorCode.NONE
    transactional_id: str
    transaction_state: str = ""
    transaction_timeout_ms: Int32 = 0
    transaction_start_time_ms: Int64 = 0
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    topics: list[ResponseTopic] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    transaction_states: list[Description]


@api(
    65, "DescribeTransactions", versions=(0, 0), flexible_from=0, request=Request, response=Response
)
async def describe_transactions(context: Context, request: Request, version: int) -> Response:
    found, turns = [], Turns()
    for name in dict.fromkeys(request.transactional_ids):
        found.append(await _describe(context.broker, name, turns))
        await turns.step()
    return Response(transaction_states=found)


async def _describe(broker: BrokerCore, name: str, turns: Turns) -> Description:
    try:
        transaction = broker.transactions.describe(name)
    except RefusedError as refusal:
        return Description(error_code=refusal.code, transactional_id=name)
    topics: dict[str, list[int]] = {}
    for queue in sorted(transaction.queues):
        if place := broker.topics.locate(queue):
            topics.setdefault(place[0].name, []).append(place[1])
        await turns.step()
    return Description(
        transactional_id=name,
        transaction_state=transaction.state.value,
        transaction_timeout_ms=transaction.timeout_ms,
        transaction_start_time_ms=transaction.began_ms,
        producer_id=transaction.producer.id,
        producer_epoch=transaction.producer.epoch,
        topics=[ResponseTopic(*each) for each in topics.items()],
    )


API = describe_transactions
