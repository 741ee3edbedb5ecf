"""Work queues: a group's messages are leased one by one, retried, and at last dead-lettered."""

from siltmq._broker.work.parts import WorkParts
from siltmq._broker.work.queues import WorkFigures, WorkQueues
from siltmq._broker.work.renewing import Tenure
from siltmq._broker.work.rules import MAX_DELAY_MS, MAX_LEASE_MS, MAX_MESSAGES
from siltmq._broker.work.values import (
    EARLIEST_IF_WHOLE,
    Acknowledgement,
    Acquired,
    DeadLetter,
    Delivery,
    Partition,
    Progress,
    Resent,
    Span,
    Verdict,
)

__all__ = [
    "EARLIEST_IF_WHOLE",
    "MAX_DELAY_MS",
    "MAX_LEASE_MS",
    "MAX_MESSAGES",
    "Acknowledgement",
    "Acquired",
    "DeadLetter",
    "Delivery",
    "Partition",
    "Progress",
    "Resent",
    "Span",
    "Tenure",
    "Verdict",
    "WorkFigures",
    "WorkParts",
    "WorkQueues",
]
