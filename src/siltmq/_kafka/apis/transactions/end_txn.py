"""EndTxn: commit or abort. From version 5 the producer gets a new epoch each time (KIP-890)."""

from dataclasses import dataclass
from typing import Annotated

from siltmq._broker.access.caller import Operation
from siltmq._broker.transactions import Producer
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.transactions.fencing import code_for
from siltmq._kafka.codec import Int16, Int32, Int64, Name, Since
from siltmq._kafka.rights import Rule, on_transactional_id


@dataclass(slots=True, kw_only=True)
class Request:
    transactional_id: Name
    producer_id: Int64
    producer_epoch: Int16
    committed: bool


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE
    producer_id: Annotated[Int64, Since(5)] = -1
    producer_epoch: Annotated[Int16, Since(5)] = -1


@api(
    26,
    "EndTxn",
    versions=(0, 5),
    flexible_from=3,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_transactional_id(Operation.WRITE)]),
)
async def end_txn(context: Context, request: Request, version: int) -> Response:
    producer = Producer(request.producer_id, request.producer_epoch)
    try:
        producer = await context.broker.transactions.end(
            request.transactional_id, producer, request.committed, bumps=version >= 5
        )
    except RefusedError as refusal:
        return Response(error_code=code_for(refusal, knows_fenced=version >= 2))
    return Response(producer_id=producer.id, producer_epoch=producer.epoch)


API = end_txn
