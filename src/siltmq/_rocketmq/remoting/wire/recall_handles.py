"""What a producer is given for a delayed message, and shows to take that message back.

It is RocketMQ's handle, which clients read, with the message's place added at its end.
"""

import base64
from typing import NamedTuple

from siltmq._rocketmq.remoting.wire.codes import RemotingError, ResponseCode

_VERSION = "v1"


class RecallHandle(NamedTuple):
    wire_topic: str
    broker_name: str
    due_ms: int
    message_id: str
    physical_offset: int
    offset: int

    def write(self) -> str:
        words = " ".join(map(str, (_VERSION, *self)))
        return base64.urlsafe_b64encode(words.encode()).decode()

    @classmethod
    def read(cls, text: str) -> "RecallHandle":
        try:
            words = base64.urlsafe_b64decode(text).decode().split(" ")
            version, topic, broker_name, due_ms, *message_id, physical, offset = words
            if version == _VERSION and message_id:
                place = int(physical), int(offset)
                return cls(topic, broker_name, int(due_ms), " ".join(message_id), *place)
        except ValueError:
            pass
        why = "this broker did not give out that recall handle"
        raise RemotingError(ResponseCode.ILLEGAL_OPERATION, why)
