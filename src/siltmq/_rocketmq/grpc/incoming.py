"""Checks a message that a producer has sent, and turns it into the neutral one."""

import hashlib
import zlib
from typing import NamedTuple

from siltmq._config.units import DAY_MS, KIB
from siltmq._rocketmq import names, system_properties
from siltmq._rocketmq.grpc.messages import parts
from siltmq._rocketmq.grpc.messages.enums import Code, DigestType, Encoding, MessageType
from siltmq._rocketmq.grpc.status import StatusError
from siltmq._rocketmq.message import Hold, Message

MAX_PROPERTIES_BYTES = 64 * KIB
"""Of all of a message but its body."""

_MAX_ID_CHARACTERS = 256
_MAX_DELAY_DAYS = 366
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS  # consumers take both, so producers may send both
_HASHES = {DigestType.MD5.value: "md5", DigestType.SHA1.value: "sha1"}
_TYPES, _ENCODINGS = frozenset(MessageType), frozenset(Encoding)


class Incoming(NamedTuple):
    topic: str
    """Our name for it, not qualified."""
    queue_id: int
    message: Message
    hold: Hold | None
    is_packed: bool
    """If so, the body is yet to be inflated."""


def read_message(data: bytes, now_ms: int, sender: str) -> Incoming:
    """Raises StatusError, RefusedError or DecodeError."""
    if len(data) > MAX_PROPERTIES_BYTES and (
        len(data) - len(parts.MessageBody.FromString(data).body) > MAX_PROPERTIES_BYTES
    ):
        why = f"apart from its body, a message has at most {MAX_PROPERTIES_BYTES:,} bytes"
        raise StatusError(Code.MESSAGE_PROPERTIES_TOO_LARGE, why)
    sent = parts.Message.FromString(data)
    topic, system = names.topic_of(sent.topic.name), sent.system_properties
    message = Message(
        sent.body,
        system.message_id,
        system.tag,
        " ".join(system.keys),
        system.message_group,
        born_ms=parts.to_ms(system.born_timestamp) or now_ms,
        born_host=system.born_host or sender,
        properties=dict(sent.user_properties),
    )
    _check(message, system)
    if system.trace_context:
        message.system[system_properties.TRACE_CONTEXT] = system.trace_context
    if system.message_type == MessageType.TRANSACTION:
        message.system[system_properties.IS_HALF] = "true"
    is_packed = system.body_encoding == Encoding.GZIP
    return Incoming(topic, system.queue_id, message, _hold_of(system, topic, now_ms), is_packed)


def inflate(messages: list[Incoming], max_bytes: int) -> bool:
    """All bodies, or none if together they would be longer. Raises StatusError."""
    packed, bodies = [each.message for each in messages if each.is_packed], []
    for message in packed:
        stream = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            bodies.append(stream.decompress(message.body, max_bytes + 1))
            if (max_bytes := max_bytes - len(bodies[-1])) < 0:
                return False
            if not stream.eof or stream.unused_data:
                raise zlib.error("it is not one whole stream")
        except zlib.error as error:
            why = f"the body is marked as gzip, and can't be inflated: {error}"
            raise StatusError(Code.MESSAGE_CORRUPTED, why) from None
    for message, body in zip(packed, bodies, strict=True):
        message.body = body
    return True


def _check(message: Message, system: parts.SystemProperties) -> None:
    if system.message_type not in _TYPES:
        why = "only normal, FIFO, delayed and transactional messages are implemented"
        raise StatusError(Code.NOT_IMPLEMENTED, why)
    if system.body_encoding not in _ENCODINGS:
        raise StatusError(Code.MESSAGE_CORRUPTED, "the body's encoding is unknown")
    if not message.id.strip() or len(message.id) > _MAX_ID_CHARACTERS:
        why = f"a message needs an id of at most {_MAX_ID_CHARACTERS} characters"
        raise StatusError(Code.ILLEGAL_MESSAGE_ID, why)
    if "|" in message.tag or message.tag.isspace():
        raise StatusError(Code.ILLEGAL_MESSAGE_TAG, "a tag can't be blank or have a |")
    if "" in message.properties:
        raise StatusError(Code.ILLEGAL_MESSAGE_PROPERTY_KEY, "a property needs a name")
    if system.HasField("body_digest") and not _is_intact(message.body, system.body_digest):
        raise StatusError(Code.MESSAGE_CORRUPTED, "the body does not match its digest")


def _is_intact(body: bytes, digest: parts.Digest) -> bool:
    checksum = digest.checksum.lower()
    if digest.type == DigestType.CRC32 and checksum:  # which clients spell in several ways
        crc = zlib.crc32(body)
        return checksum in (f"{crc:x}", f"{crc:08x}", str(crc))
    if digest.type in _HASHES and checksum:
        return (
            checksum == hashlib.new(_HASHES[digest.type], body, usedforsecurity=False).hexdigest()
        )
    return True


def _hold_of(system: parts.SystemProperties, topic: str, now_ms: int) -> Hold | None:
    kind, has_time = system.message_type, system.HasField("delivery_timestamp")
    if (kind == MessageType.DELAY and not has_time) or (
        kind == MessageType.FIFO and (has_time or not system.message_group)
    ):
        why = "a delayed message needs a time; a FIFO message needs a group, and has no time"
        raise StatusError(Code.MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, why)
    due_ms = parts.to_ms(system.delivery_timestamp) if has_time else now_ms
    check_ms = parts.to_ms(system.orphaned_transaction_recovery_duration)
    if max(due_ms - now_ms, check_ms) > _MAX_DELAY_DAYS * DAY_MS:
        why = f"a message can wait for at most {_MAX_DELAY_DAYS} days"
        raise StatusError(Code.ILLEGAL_DELIVERY_TIME, why)
    at_ms = due_ms if due_ms > now_ms else None
    if kind == MessageType.TRANSACTION:  # these producers have no group, so the topic's are one
        return Hold(None, at_ms, topic, check_ms if check_ms > 0 else None)
    return None if at_ms is None else Hold(deliver_at_ms=at_ms)
