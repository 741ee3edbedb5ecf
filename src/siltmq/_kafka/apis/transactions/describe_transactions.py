"""DescribeTransactions: the state and the partitions of some transactional ids."""

from dataclasses import dataclass, field

from siltmq._broker.access.caller import Caller, Operation
from siltmq._broker.core import BrokerCore
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka import rights
from siltmq._kafka.api import Context, api
from siltmq._kafka.codec import Int16, Int32, Int64, Name
from siltmq._kafka.rights import Rule, on_topic, on_transactional_id
from siltmq._loop.turns import Turns

_DESCRIBE_ID = on_transactional_id(Operation.DESCRIBE)
_DESCRIBE_TOPIC = on_topic(Operation.DESCRIBE)


@dataclass(slots=True)
class Request:
    transactional_ids: list[Name]


@dataclass(slots=True)
class ResponseTopic:
    topic: Name
    partitions: list[Int32]


@dataclass(slots=True, kw_only=True)
class Description:
    error_code: ErrorCode = ErrorCode.NONE
    transactional_id: Name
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
    65,
    "DescribeTransactions",
    versions=(0, 0),
    flexible_from=0,
    request=Request,
    response=Response,
    rule=Rule(each=[_DESCRIBE_ID, _DESCRIBE_TOPIC]),
)
async def describe_transactions(context: Context, request: Request, version: int) -> Response:
    found, turns = [], Turns()
    for name in dict.fromkeys(request.transactional_ids):
        found.append(await _describe(context.broker, context.caller, name, turns))
        await turns.step()
    return Response(transaction_states=found)


async def _describe(broker: BrokerCore, caller: Caller, name: str, turns: Turns) -> Description:
    try:
        rights.require(caller, _DESCRIBE_ID, name)
        transaction = broker.transactions.describe(name)
    except RefusedError as refusal:
        return Description(error_code=refusal.code, transactional_id=name)
    topics: dict[str, list[int]] = {}
    for queue in sorted(transaction.queues):
        if (place := broker.topics.locate(queue)) and rights.may(
            caller, _DESCRIBE_TOPIC, place[0].name
        ):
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
