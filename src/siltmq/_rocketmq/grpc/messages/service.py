"""Requests and responses."""

from siltmq._rocketmq.grpc.messages.declaring import Proto, declare, field
from siltmq._rocketmq.grpc.messages.parts import (
    Assignment,
    Endpoints,
    FilterExpression,
    Message,
    MessageQueue,
    Resource,
    Settings,
    Status,
    Time,
)


@declare
class StatusResponse(Proto):
    """Every response begins like this, so it can stand for any."""

    status: Status = field(1)


@declare
class QueryRouteRequest(Proto):
    topic: Resource = field(1)
    endpoints: Endpoints = field(2)


@declare
class QueryRouteResponse(Proto):
    status: Status = field(1)
    message_queues: list[MessageQueue] = field(2)


@declare
class QueryAssignmentRequest(Proto):
    topic: Resource = field(1)
    group: Resource = field(2)
    endpoints: Endpoints = field(3)


@declare
class QueryAssignmentResponse(Proto):
    status: Status = field(1)
    assignments: list[Assignment] = field(2)


@declare
class HeartbeatRequest(Proto):
    client_type: int = field(2)


@declare
class NotifyClientTerminationRequest(Proto):
    group: Resource = field(1)


@declare
class SendMessageRequest(Proto):
    messages: list[bytes] = field(1)
    """Unparsed until they are counted, since an empty one swells a hundredfold."""


@declare
class SendResultEntry(Proto):
    status: Status = field(1)
    message_id: str = field(2)
    transaction_id: str = field(3)
    offset: int = field(4, is_wide=True)
    recall_handle: str = field(5)


@declare
class SendMessageResponse(Proto):
    status: Status = field(1)
    entries: list[SendResultEntry] = field(2)


@declare
class RecallMessageRequest(Proto):
    topic: Resource = field(1)
    recall_handle: str = field(2)


@declare
class RecallMessageResponse(Proto):
    status: Status = field(1)
    message_id: str = field(2)


@declare
class EndTransactionRequest(Proto):
    topic: Resource = field(1)
    transaction_id: str = field(3)
    resolution: int = field(4)


@declare
class ReceiveMessageRequest(Proto):
    group: Resource = field(1)
    message_queue: MessageQueue = field(2)
    filter_expression: FilterExpression = field(3)
    batch_size: int = field(4)
    invisible_duration: Time = field(5)
    auto_renew: bool = field(6)
    long_polling_timeout: Time = field(7)
    attempt_id: str = field(8, is_optional=True)


@declare
class ReceiveMessageResponse(Proto):
    """It has one of these."""

    status: Status = field(1)
    message: Message = field(2)
    delivery_timestamp: Time = field(3)


@declare
class AckMessageEntry(Proto):
    message_id: str = field(1)
    receipt_handle: str = field(2)


@declare
class AckMessageRequest(Proto):
    group: Resource = field(1)
    entries: list[AckMessageEntry] = field(3)


@declare
class AckMessageResultEntry(Proto):
    message_id: str = field(1)
    receipt_handle: str = field(2)
    status: Status = field(3)


@declare
class AckMessageResponse(Proto):
    status: Status = field(1)
    entries: list[AckMessageResultEntry] = field(2)


@declare
class ChangeInvisibleDurationRequest(Proto):
    group: Resource = field(1)
    receipt_handle: str = field(3)
    invisible_duration: Time = field(4)


@declare
class ChangeInvisibleDurationResponse(Proto):
    status: Status = field(1)
    receipt_handle: str = field(2)


@declare
class ForwardMessageToDeadLetterQueueRequest(Proto):
    group: Resource = field(1)
    receipt_handle: str = field(3)


@declare
class RecoverOrphanedTransactionCommand(Proto):
    message: Message = field(1)
    transaction_id: str = field(2)


@declare
class TelemetryCommand(Proto):
    status: Status = field(1)
    settings: Settings = field(2)
    recover_orphaned_transaction_command: RecoverOrphanedTransactionCommand = field(5)
