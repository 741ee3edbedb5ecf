"""Reads a send: requests 10, 310 and 320. `kernels/send_wire.pyx` does the same for plain ones."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from siltmq._config import Address, Settings
from siltmq._errors import ErrorCode, RefusedError
from siltmq._records.compression import scratch_buffer
from siltmq._rocketmq import delays, names, properties
from siltmq._rocketmq.message import Hold, Message
from siltmq._rocketmq.remoting.wire.bodies import COMPRESSED, inflate_body, inflate_quickly
from siltmq._rocketmq.remoting.wire.codes import RequestCode
from siltmq._rocketmq.remoting.wire.command import Command
from siltmq._rocketmq.system_properties import IS_HALF, PRODUCER_GROUP

MAX_BATCH_MESSAGES = 1 << 16

_LOOP_BATCH_BYTES = 32 << 10
# Request 310 has letters for request 10's names.
_NAMES = {
    "a": "producerGroup",
    "b": "topic",
    "d": "defaultTopicQueueNums",
    "e": "queueId",
    "f": "sysFlag",
    "g": "bornTimestamp",
    "h": "flag",
    "i": "properties",
    "j": "reconsumeTimes",
    "l": "maxReconsumeTimes",
    "m": "batch",
    "n": "bname",
}
# In a batch: three numbers that say nothing, the flag, and the body's size.
_INNER_HEAD = struct.Struct(">12xiI")
_PROPERTIES_SIZE = struct.Struct(">H")


class Sent(NamedTuple):
    message: Message
    hold: Hold | None


class SendRequest:
    """It and its methods raise RefusedError or RemotingError."""

    def __init__(self, request: Command, peer: Address) -> None:
        if request.code != RequestCode.SEND_MESSAGE:
            fields = {_NAMES[key]: text for key, text in request.fields.items() if key in _NAMES}
            request = Command(request.code, fields, request.body)
        self.header = request
        """With request 10's names."""
        self.wire_topic = request.text("topic")
        self.topic = names.topic_of(self.wire_topic)
        """Not qualified."""
        self.is_retry = self.wire_topic.startswith(names.WIRE_RETRY_PREFIX)
        self.queue_id = request.integer("queueId")
        self.is_batch = request.boolean("batch") or request.code == RequestCode.SEND_BATCH_MESSAGE
        self._system_flag = request.integer("sysFlag", 0)
        self.is_compressed = bool(self._system_flag & COMPRESSED)
        self._born = request.integer("bornTimestamp", 0), str(peer)
        self._flag = _int32(request, "flag")
        self._reconsume_times = _int32(request, "reconsumeTimes")

    def read_quickly(
        self, settings: Settings, now_ms: int, max_bytes: int, scratch: memoryview
    ) -> list[Sent] | None:
        """None if it would hold up the loop."""
        body: bytes | None = self.header.body
        if self.is_compressed:
            body = inflate_quickly(self.header.body, self._system_flag, max_bytes, scratch)
        if body is None or (self.is_batch and len(body) > _LOOP_BATCH_BYTES):
            return None
        return self._messages_in(body, settings, now_ms, max_bytes)

    def read(self, settings: Settings, now_ms: int, max_bytes: int) -> list[Sent]:
        """For a thread."""
        body: bytes | None = self.header.body
        if self.is_compressed:
            body = inflate_body(self.header.body, self._system_flag, max_bytes, scratch_buffer)
        return self._messages_in(body, settings, now_ms, max_bytes)

    def _messages_in(
        self, body: bytes | None, settings: Settings, now_ms: int, max_bytes: int
    ) -> list[Sent]:
        if body is None or len(body) > max_bytes:
            why = f"inflated, the body exceeds the topic's limit of {max_bytes} bytes"
            raise RefusedError(ErrorCode.MESSAGE_TOO_LARGE, why)
        single = self._flag, body, self.header.text("properties", "").encode()
        sent = []
        for flag, each_body, packed in _split_batch(body) if self.is_batch else [single]:
            if len(packed) > properties.MAX_BYTES:
                raise _illegal(f"a message's properties have at most {properties.MAX_BYTES} bytes")
            found = properties.parse_properties(packed.decode(errors="surrogateescape"))
            message = properties.message_of(found, each_body)
            message.flag, message.reconsume_times = flag, self._reconsume_times
            message.born_ms, message.born_host = self._born
            sent.append(Sent(message, self._hold_of(message, settings, now_ms)))
        return sent

    def _hold_of(self, message: Message, settings: Settings, now_ms: int) -> Hold | None:
        if not (system := message.system):
            return None
        hold = delays.delay_of(settings, system, now_ms)
        # It is not stored, or a consumer that sent the message on would prepare a half one.
        is_half = system.pop(IS_HALF, "").lower() == "true"
        # Old consumers leave that mark on what they send back.
        if not is_half or (self._reconsume_times > 0 and hold is not None):
            return hold
        if self.is_batch:
            raise _illegal("a batch can't have a transactional message")
        group = system.get(PRODUCER_GROUP) or self.header.text("producerGroup")
        system[PRODUCER_GROUP] = group
        immunity_s = delays.number_in(system, "CHECK_IMMUNITY_TIME_IN_SECONDS")
        first_check_ms = None if immunity_s is None or immunity_s < 0 else 1000 * immunity_s
        return (hold or Hold())._replace(
            half_group=names.group_of(group), first_check_ms=first_check_ms
        )


def _split_batch(body: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each message's flag, body and properties."""
    at = 0
    for _ in range(MAX_BATCH_MESSAGES):
        try:
            flag, size = _INNER_HEAD.unpack_from(body, at)
            start, end = at + _INNER_HEAD.size, at + _INNER_HEAD.size + size
            at = end + _PROPERTIES_SIZE.size + _PROPERTIES_SIZE.unpack_from(body, end)[0]
        except struct.error:
            at = len(body) + 1
        if at > len(body):
            raise _illegal("the batch is empty, or ends inside a message")
        yield flag, body[start:end], body[end + _PROPERTIES_SIZE.size : at]
        if at == len(body):
            return
    raise _illegal(f"a batch has at most {MAX_BATCH_MESSAGES} messages")


def _int32(request: Command, name: str) -> int:
    if not -(1 << 31) <= (number := request.integer(name, 0)) < 1 << 31:
        raise _illegal(f"{name} must fit 32 bits")
    return number


def _illegal(why: str) -> RefusedError:
    return RefusedError(ErrorCode.INVALID_RECORD, why)
