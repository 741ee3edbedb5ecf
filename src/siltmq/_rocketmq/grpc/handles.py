"""What clients are given to hand back. Any node can read these, also after a restart."""

import re
from typing import NamedTuple, Self

from siltmq._broker.topics.topic import Topic
from siltmq._broker.work.receipts import Receipt
from siltmq._errors import RefusedError
from siltmq._rocketmq.grpc.messages.enums import Code
from siltmq._rocketmq.grpc.status import StatusError

_RENEWED = "+"
_HELD = re.compile(r"([0-9]{1,10})-([0-9]{1,18})(?:-(.+))?", re.DOTALL)


class ReceiptHandle(NamedTuple):
    receipt: str
    is_renewed: bool
    """By the broker, for a push consumer."""

    def __str__(self) -> str:
        return self.receipt + _RENEWED * self.is_renewed

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises StatusError."""
        try:
            Receipt.parse(receipt := text.removesuffix(_RENEWED))
        except RefusedError:
            raise StatusError(Code.INVALID_RECEIPT_HANDLE, "this is not a receipt handle") from None
        return cls(receipt, receipt != text)


class HeldHandle(NamedTuple):
    """A transaction's id, or with the message's id a recall handle."""

    partition: int
    offset: int
    message_id: str = ""

    def text_in(self, topic: Topic) -> str:
        """It has the queue's id, so it fits no other topic, nor a later one of that name."""
        place = f"{topic.queue_id(self.partition)}-{self.offset}"
        return f"{place}-{self.message_id}" if self.message_id else place

    @classmethod
    def parse(cls, text: str, topic: Topic) -> Self | None:
        match = _HELD.fullmatch(text)
        if not match or int(match[1]) >> 31:
            return None
        partition = topic.partition_of(int(match[1]))
        return None if partition is None else cls(partition, int(match[2]), match[3] or "")
