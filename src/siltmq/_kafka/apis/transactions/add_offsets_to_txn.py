"""AddOffsetsToTxn: name a group whose offsets a transaction will commit."""

from dataclasses import dataclass

from siltmq._broker.access.caller import Operation
from siltmq._broker.transactions import Producer
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.api import Context, api
from siltmq._kafka.apis.transactions.fencing import code_for
from siltmq._kafka.codec import Int16, Int32, Int64, Name
from siltmq._kafka.rights import Rule, on_group, on_transactional_id


@dataclass(slots=True, kw_only=True)
class Request:
    transactional_id: Name
    producer_id: Int64
    producer_epoch: Int16
    group_id: Name


@dataclass(slots=True, kw_only=True)
class Response:
    throttle_time_ms: Int32 = 0
    error_code: ErrorCode = ErrorCode.NONE


@api(
    25,
    "AddOffsetsToTxn",
    versions=(0, 4),
    flexible_from=3,
    request=Request,
    response=Response,
    rule=Rule(whole=[on_transactional_id(Operation.WRITE), on_group(Operation.READ)]),
)
async def add_offsets_to_txn(context: Context, request: Request, version: int) -> Response:
    producer = Producer(request.producer_id, request.producer_epoch)
    try:
        await context.broker.transactions.add_group(
            request.transactional_id, producer, request.group_id
        )
    except RefusedError as refusal:
        return Response(error_code=code_for(refusal, knows_fenced=version >= 2))
    return Response()


API = add_offsets_to_txn
