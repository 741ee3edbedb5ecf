"""SendMessage. Nothing is stored unless every message of the request is sound."""

import asyncio
import math
from collections import defaultdict

from siltmq._broker.access.caller import Operation
from siltmq._broker.messages.sending import Author
from siltmq._broker.topics.topic import Topic
from siltmq._errors import RefusedError
from siltmq._loop.turns import Turns
from siltmq._rocketmq import rights
from siltmq._rocketmq.creation import auto_create
from siltmq._rocketmq.grpc.calls.routes import MAX_QUEUES
from siltmq._rocketmq.grpc.handles import HeldHandle
from siltmq._rocketmq.grpc.incoming import MAX_PROPERTIES_BYTES, Incoming, inflate, read_message
from siltmq._rocketmq.grpc.messages.enums import Code
from siltmq._rocketmq.grpc.messages.service import (
    SendMessageRequest,
    SendMessageResponse,
    SendResultEntry,
)
from siltmq._rocketmq.grpc.peer import Call, Peer
from siltmq._rocketmq.grpc.status import OK, StatusError, overall, status_of
from siltmq._rocketmq.message import to_record

_MAX_MESSAGES = 1024
_PATIENCE_S = 1.0
# Inflating more is left to a thread, and to a few requests at a time.
_QUICK_INFLATION_BYTES = 64 << 10


def max_request_bytes(peer: Peer) -> int:
    return peer.max_send_bytes + MAX_PROPERTIES_BYTES


async def send(call: Call, request: SendMessageRequest) -> SendMessageResponse:
    if not 1 <= len(request.messages) <= _MAX_MESSAGES:
        raise StatusError(Code.BAD_REQUEST, f"a send has 1 to {_MAX_MESSAGES:,} messages")
    now_ms, sender, turns = call.core.clock(), str(call.peer.address), Turns()
    messages = []
    for data in request.messages:
        messages.append(read_message(data, now_ms, sender))
        await turns.step()
    if any(each.topic != messages[0].topic for each in messages):
        raise StatusError(Code.MESSAGE_CORRUPTED, "the messages of a send must have one topic")
    name = call.caller.qualify(messages[0].topic)
    rights.require_topic(call.caller, Operation.WRITE, name)
    if any(each.hold and each.hold.half_group for each in messages):
        rights.require_transactions(call.caller, name)
    if call.peer.send_line.locked() or call.core.limits.produce_wait_ms(call.caller):
        await _wait_for_room(call)
    call.core.limits.note_produced(call.caller, sum(map(len, request.messages)))
    if inflate(messages, _QUICK_INFLATION_BYTES):
        return await _store(call, name, messages)
    topic = call.core.topics.get(name)
    max_bytes = topic.settings.max_message_bytes if topic else call.core.settings.message_max_bytes
    async with call.peer.commons.inflations.taken_for(name):
        if await asyncio.to_thread(inflate, messages, max_bytes):
            return await _store(call, name, messages)
    why = f"inflated, this is over the topic's limit of {max_bytes:,} bytes"
    raise StatusError(Code.MESSAGE_BODY_TOO_LARGE, why)


async def _wait_for_room(call: Call) -> None:
    """Clients back off for only some milliseconds, and give up after three tries."""
    now_s = call.peer.connection.loop.time
    deadline_s = now_s() + min(_PATIENCE_S, (call.stream.timeout_s or math.inf) / 3)
    async with call.peer.send_line:
        while wait_ms := call.core.limits.produce_wait_ms(call.caller):
            if (left_s := deadline_s - now_s()) <= 0:
                why = f"the limit on sending has no room for {wait_ms} ms"
                raise StatusError(Code.TOO_MANY_REQUESTS, why)
            await asyncio.sleep(min(wait_ms / 1000, left_s))


async def _store(call: Call, name: str, messages: list[Incoming]) -> SendMessageResponse:
    """Those for one partition are one batch."""
    core, batches = call.core, defaultdict[int, list[int]](list)
    if inflated_bytes := sum(len(each.message.body) for each in messages if each.is_packed):
        core.limits.note_produced(call.caller, inflated_bytes)
    topic = await auto_create(core, call.caller, name)
    chosen = _chosen_partition(call, topic, messages[0].queue_id)
    for index, each in enumerate(messages):
        group = each.message.sharding_key.encode()
        batches[core.sender.partition_for(topic, group) if group else chosen].append(index)
        if each.hold and each.hold.half_group and call.client.offer_checks:
            call.client.offer_checks(name)
    entries, client = dict[int, SendResultEntry](), Author(call.client.id, call.peer.address.host)

    async def store(partition: int, indexes: list[int]) -> None:
        batch, now_ms = [messages[index] for index in indexes], core.clock()
        records = [to_record(each.message, now_ms, each.hold) for each in batch]
        try:
            may_hold = any(each.hold for each in batch)
            first = await core.sender.send(
                topic, partition, records, may_hold=may_hold, client=client
            )
        except RefusedError as refusal:
            entries.update(dict.fromkeys(indexes, SendResultEntry(status=status_of(refusal))))
        else:
            for offset, index in enumerate(indexes, first):
                entries[index] = _receipt(messages[index], topic, partition, offset)

    if len(batches) == 1:
        await store(*batches.popitem())
    else:
        await asyncio.gather(*(store(*each) for each in batches.items()))
    results = [entries[index] for index in range(len(messages))]
    return SendMessageResponse(status=overall([each.status for each in results]), entries=results)


def _chosen_partition(call: Call, topic: Topic, queue_id: int) -> int:
    """For messages without a group. The client's choice counts, as it has come to that leader."""
    call.client.names_queues |= queue_id > 0
    if call.client.names_queues and 0 <= queue_id < topic.partition_count <= MAX_QUEUES:
        return queue_id
    return call.core.rng.randrange(topic.partition_count)


def _receipt(sent: Incoming, topic: Topic, partition: int, offset: int) -> SendResultEntry:
    entry = SendResultEntry(status=OK, message_id=sent.message.id, offset=offset)
    if sent.hold and sent.hold.half_group:
        entry.transaction_id = HeldHandle(partition, offset).text_in(topic)
    if sent.hold and sent.hold.deliver_at_ms:
        entry.recall_handle = HeldHandle(partition, offset, sent.message.id).text_in(topic)
    return entry
