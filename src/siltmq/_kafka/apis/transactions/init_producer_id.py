"""InitProducerId: an id for an idempotent producer, or the next epoch of a transactional one."""

from dataclasses import dataclass
from typing import Annotated

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.transactions import Producer
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.transactions.fencing import code_for
from siltmq._kafka.codec import Int16, Int32, Int64, Name, Since
from siltmq._kafka.rights import Rule, on_cluster, on_transactional_id

_IDEMPOTENT_WRITE = on_cluster(Operation.IDEMPOTENT_WRITE)


@dataclass(slots=True, kw_only=True)
class Request:
    transactional_id: Name | None
    transaction_timeout_ms: Int32
    producer_id: Annotated[Int64, Since(3)] = -1
    producer_epoch: Annotated[Int16, Since(3)] = -1


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    producer_id: Int64 = -1
    producer_epoch: Int16 = -1


@api(
    22,
    "InitProducerId",
    versions=(0, 5),
    flexible_from=2,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_transactional_id(Operation.WRITE)], each=[_IDEMPOTENT_WRITE]),
)
async def init_producer_id(context: Context, request: Request, version: int) -> Response:
    broker, known = context.broker, Producer(request.producer_id, request.producer_epoch)
    if known.count(-1) == 1:
        return Response(error_code=ErrorCode.INVALID_REQUEST)
    try:
        if request.transactional_id is None:
            if not context.caller.may_some(Operation.WRITE, Resource.TOPIC):
                context.caller.require(_IDEMPOTENT_WRITE.operation, Resource.CLUSTER)
            producer = await broker.transactions.new_producer()
        else:
            producer = await broker.transactions.init(
                request.transactional_id,
                request.transaction_timeout_ms,
                None if known.id == -1 else known,
            )
    except RefusedError as refusal:
        return Response(error_code=code_for(refusal, knows_fenced=version >= 4))
    return Response(producer_id=producer.id, producer_epoch=producer.epoch)


API = init_producer_id
