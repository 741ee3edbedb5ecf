"""The rights that each call needs. One that has no rule here is denied.

They are those of Kafka's nearest request. What only a handler can tell is checked there, as noted.
"""

from collections.abc import Callable
from typing import Any

from siltmq._broker.access.caller import Caller, Operation, Resource, refusal
from siltmq._rocketmq import rights
from siltmq._rocketmq.grpc.messages.declaring import Proto
from siltmq._rocketmq.grpc.messages.service import EndTransactionRequest, ReceiveMessageRequest

Need = Callable[[Caller, Any], None]
"""Takes the request. Raises RefusedError."""

_ANY_USER: tuple[Need, ...] = ()


def _topic(operation: Operation) -> Need:
    return lambda caller, request: rights.require_topic(
        caller, operation, rights.topic_of(caller, request.topic.name)
    )


def _group(operation: Operation) -> Need:
    return lambda caller, request: rights.require_group(
        caller, operation, rights.group_of(caller, request.group.name)
    )


def _read_queue(caller: Caller, request: ReceiveMessageRequest) -> None:
    _topic(Operation.READ)(caller, request.message_queue)


def _transactions(caller: Caller, request: EndTransactionRequest) -> None:
    """These producers have no group, so the topic's name stands for one."""
    rights.require_transactions(caller, rights.topic_of(caller, request.topic.name))


RULES: dict[str, tuple[Need, ...]] = {
    "QueryRoute": (_topic(Operation.DESCRIBE),),  # and Create
    "QueryAssignment": (_group(Operation.DESCRIBE), _topic(Operation.DESCRIBE)),
    "Telemetry": _ANY_USER,  # Read on a consumer's group, and a sender's rights for check-backs
    "Heartbeat": _ANY_USER,
    "NotifyClientTermination": _ANY_USER,  # it concerns only that user's client
    "SendMessage": _ANY_USER,  # Write on the topic, Create, and Write on a half message's group
    "RecallMessage": (_topic(Operation.WRITE),),
    "EndTransaction": (_transactions, _topic(Operation.WRITE)),
    "ReceiveMessage": (_group(Operation.READ), _read_queue),
    "AckMessage": _ANY_USER,  # for these three, Read on the group and on each receipt's topic
    "ChangeInvisibleDuration": _ANY_USER,
    "ForwardMessageToDeadLetterQueue": _ANY_USER,
    "PullMessage": _ANY_USER,  # these five are not implemented
    "UpdateOffset": _ANY_USER,
    "GetOffset": _ANY_USER,
    "QueryOffset": _ANY_USER,
    "SyncLiteSubscription": _ANY_USER,
}


def enforce(caller: Caller, method: str, request: Proto | None) -> None:
    """Raises RefusedError."""
    if (needs := RULES.get(method)) is None:
        raise refusal(Resource.CLUSTER)
    for need in needs:
        need(caller, request)
