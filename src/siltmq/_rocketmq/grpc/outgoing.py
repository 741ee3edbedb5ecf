"""Turns a record into the message that a consumer or a checker gets."""

import hashlib

from siltmq._broker.topics.topic import Topic
from siltmq._rocketmq import ids, names, system_properties
from siltmq._rocketmq.grpc.messages import parts
from siltmq._rocketmq.grpc.messages.enums import DigestType, Encoding, MessageType
from siltmq._rocketmq.message import Message, RecordLike, from_record

_DEAD_LETTER_SOURCE = "__dlq.errors.topic"


def show_record(
    record: RecordLike,
    topic: Topic,
    partition: int,
    offset: int,
    resource: parts.Resource,
    *,
    is_held: bool = False,
) -> parts.Message:
    """`resource` is the topic as the client has named it."""
    derived_id = ids.derived_id(topic, partition, offset)
    message = from_record(record, derived_id, is_classic=False, is_held=is_held)
    # Clients disagree on how a CRC is spelt.
    checksum = hashlib.md5(message.body, usedforsecurity=False).hexdigest().upper()
    shown = parts.Message(topic=resource, user_properties=message.properties, body=message.body)
    system = shown.system_properties
    system.message_id, system.born_host = message.id, message.born_host
    system.body_digest.type, system.body_digest.checksum = DigestType.MD5, checksum
    system.body_encoding = Encoding.IDENTITY
    system.message_type = MessageType.TRANSACTION if is_held else _type_of(message)
    system.queue_id, system.queue_offset = partition, offset
    parts.set_ms(system.born_timestamp, message.born_ms)
    parts.set_ms(system.store_timestamp, message.stored_ms)
    if message.tag:
        system.tag = message.tag
    if message.keys:
        system.keys.extend(filter(None, message.keys.split(" ")))
    if message.sharding_key:
        system.message_group = message.sharding_key
    if message.due_ms is not None and system.message_type == MessageType.DELAY:
        parts.set_ms(system.delivery_timestamp, message.due_ms)
    if context := message.system.get(system_properties.TRACE_CONTEXT):
        system.trace_context = context
    if source := message.properties.get(_DEAD_LETTER_SOURCE):
        system.dead_letter_queue.topic = names.wire_topic(source)
        system.dead_letter_queue.message_id = message.id
    return shown


def _type_of(message: Message) -> MessageType:
    if message.system.get(system_properties.IS_HALF) == "true":
        return MessageType.TRANSACTION
    if message.due_ms is not None:
        return MessageType.DELAY
    return MessageType.FIFO if message.sharding_key else MessageType.NORMAL
