"""RecallMessage and EndTransaction."""

from siltmq._broker.holding import Event
from siltmq._rocketmq import rights
from siltmq._rocketmq.grpc.handles import HeldHandle
from siltmq._rocketmq.grpc.messages.enums import Code, TransactionResolution
from siltmq._rocketmq.grpc.messages.service import (
    EndTransactionRequest,
    RecallMessageRequest,
    RecallMessageResponse,
    StatusResponse,
)
from siltmq._rocketmq.grpc.peer import Call
from siltmq._rocketmq.grpc.status import OK, StatusError

_VERDICTS: dict[int, Event] = {
    TransactionResolution.COMMIT: Event.COMMITTED,
    TransactionResolution.ROLLBACK: Event.ROLLED_BACK,
}


async def recall(call: Call, request: RecallMessageRequest) -> RecallMessageResponse:
    topic = call.core.topics.require(rights.topic_of(call.caller, request.topic.name))
    if (held := HeldHandle.parse(request.recall_handle, topic)) is None:
        raise StatusError(Code.BAD_REQUEST, "this is not a recall handle of this topic")
    await call.core.holding.resolve(topic.name, held.partition, held.offset, Event.CANCELLED)
    return RecallMessageResponse(status=OK, message_id=held.message_id)


async def end_transaction(call: Call, request: EndTransactionRequest) -> StatusResponse:
    """Without a verdict, the message stays in doubt."""
    topic = call.core.topics.require(rights.topic_of(call.caller, request.topic.name))
    if (held := HeldHandle.parse(request.transaction_id, topic)) is None:
        raise StatusError(Code.INVALID_TRANSACTION_ID, "this is not a transaction of this topic")
    if (verdict := _VERDICTS.get(request.resolution)) is not None:
        group = topic.name.encode()
        await call.core.holding.resolve(topic.name, held.partition, held.offset, verdict, group)
    return StatusResponse(status=OK)
