"""AckMessage, ChangeInvisibleDuration and ForwardMessageToDeadLetterQueue."""

from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.work import MAX_DELAY_MS, MAX_LEASE_MS, MAX_MESSAGES, Verdict
from siltmq._broker.work.receipts import Receipt
from siltmq._errors import ErrorCode, RefusedError, reason_for_client
from siltmq._rocketmq import rights
from siltmq._rocketmq.finding import own_queue
from siltmq._rocketmq.grpc.handles import ReceiptHandle
from siltmq._rocketmq.grpc.messages.enums import Code
from siltmq._rocketmq.grpc.messages.parts import Status, to_ms
from siltmq._rocketmq.grpc.messages.service import (
    AckMessageRequest,
    AckMessageResponse,
    AckMessageResultEntry,
    ChangeInvisibleDurationRequest,
    ChangeInvisibleDurationResponse,
    ForwardMessageToDeadLetterQueueRequest,
    StatusResponse,
)
from siltmq._rocketmq.grpc.peer import Call
from siltmq._rocketmq.grpc.status import StatusError, overall, status_of


async def acknowledge(call: Call, request: AckMessageRequest) -> AckMessageResponse:
    if not 1 <= len(request.entries) <= MAX_MESSAGES:
        raise StatusError(Code.BAD_REQUEST, f"it takes 1 to {MAX_MESSAGES:,} receipt handles")
    group = rights.group_of(call.caller, request.group.name)
    receipts = [ReceiptHandle.parse(each.receipt_handle).receipt for each in request.entries]
    statuses = list(map(status_of, await _settle(call, group, receipts, Verdict.ACCEPT)))
    entries = [
        AckMessageResultEntry(
            message_id=each.message_id, receipt_handle=each.receipt_handle, status=status
        )
        for each, status in zip(request.entries, statuses, strict=True)
    ]
    return AckMessageResponse(status=overall(statuses), entries=entries)


async def postpone(
    call: Call, request: ChangeInvisibleDurationRequest
) -> ChangeInvisibleDurationResponse:
    """A simple consumer keeps its lease. From a push consumer, it means that the message failed."""
    refusal: StatusError | RefusedError | None
    try:
        group, handle = (
            rights.group_of(call.caller, request.group.name),
            ReceiptHandle.parse(request.receipt_handle),
        )
        time_ms = to_ms(request.invisible_duration)
        most_ms = MAX_DELAY_MS if handle.is_renewed else MAX_LEASE_MS
        if not 0 <= time_ms <= most_ms:
            raise StatusError(Code.ILLEGAL_INVISIBLE_TIME, f"it must be from 0 to {most_ms:,} ms")
        verdict = Verdict.RELEASE if handle.is_renewed or not time_ms else Verdict.RENEW
        [refusal] = await _settle(call, group, [handle.receipt], verdict, delay_ms=time_ms)
        if handle.is_renewed and refusal and refusal.code == ErrorCode.INVALID_RECORD_STATE:
            refusal = None  # it wanted to be rid of the message, and some would ask for ever
    except (StatusError, RefusedError) as error:
        refusal = error
    # Python's client takes the handle from the response, even from a refusal.
    return ChangeInvisibleDurationResponse(
        status=status_of(refusal), receipt_handle=request.receipt_handle
    )


async def reject(call: Call, request: ForwardMessageToDeadLetterQueueRequest) -> StatusResponse:
    group, handle = (
        rights.group_of(call.caller, request.group.name),
        ReceiptHandle.parse(request.receipt_handle),
    )
    reason = "its consumer has given up"
    [refusal] = await _settle(call, group, [handle.receipt], Verdict.REJECT, reason=reason)
    if refusal and refusal.code == ErrorCode.INVALID_RECORD_STATE:
        # Clients would ask for ever. The message is a dead letter already, or will come again.
        return StatusResponse(status=Status(code=Code.OK, message=reason_for_client(refusal)))
    return StatusResponse(status=status_of(refusal))


async def _settle(
    call: Call,
    group: str,
    receipts: list[str],
    verdict: Verdict,
    delay_ms: int | None = None,
    reason: str = "",
) -> list[RefusedError | None]:
    # Whatever the outcome, the consumer is done with them, and it may not ask again.
    call.client.tenure.drop(group, receipts)
    rights.require_group(call.caller, Operation.READ, group)
    if not call.caller.may_all(Operation.READ, Resource.TOPIC):
        for queue in {Receipt.parse(each).queue for each in receipts}:
            if located := own_queue(call.core, call.caller, queue):
                rights.require_topic(call.caller, Operation.READ, located[0].name)
    # Clients repeat an acknowledgement whose reply was lost, and some do until it succeeds.
    may_be_done = verdict is Verdict.ACCEPT
    return await call.core.work.settle(
        group, receipts, verdict, delay_ms=delay_ms, reason=reason, may_be_done=may_be_done
    )
