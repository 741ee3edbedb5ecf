"""ReceiveMessage. Whichever queue it names, it takes from every partition of the topic."""

import asyncio
from functools import partial

from siltmq._broker.work import EARLIEST_IF_WHOLE, MAX_LEASE_MS, MAX_MESSAGES, Delivery, Verdict
from siltmq._config.units import KIB, MIB
from siltmq._loop.turns import Turns
from siltmq._rocketmq import rights
from siltmq._rocketmq.grpc import rules
from siltmq._rocketmq.grpc.handles import ReceiptHandle
from siltmq._rocketmq.grpc.messages import parts
from siltmq._rocketmq.grpc.messages.enums import Code, FilterType
from siltmq._rocketmq.grpc.messages.service import ReceiveMessageRequest, ReceiveMessageResponse
from siltmq._rocketmq.grpc.outgoing import show_record
from siltmq._rocketmq.grpc.peer import Call
from siltmq._rocketmq.grpc.status import OK, StatusError
from siltmq._rocketmq.pacing import fetch_room
from siltmq._rocketmq.selections import Language, parse_selection

LONG_POLL_MS = 20_000
"""For a client that names no time."""

_MAX_POLL_MS = 60_000
# A reply must be there before the client's deadline, or its messages are leased to nobody.
_MARGIN_S = 1.0
_MIN_REPLY_BYTES, _MAX_REPLY_BYTES = 64 * KIB, 4 * MIB
_MAX_ATTEMPT_CHARACTERS = 100
_LANGUAGES: dict[int, Language] = {
    FilterType.FILTER_TYPE_UNSPECIFIED: "tags",
    FilterType.TAG: "tags",
    FilterType.SQL: "sql",
}
_OK = ReceiveMessageResponse(status=OK).SerializeToString()


async def receive(call: Call, request: ReceiveMessageRequest) -> None:
    stream, tenure = call.stream, call.client.tenure
    group, attempt = (
        rights.group_of(call.caller, request.group.name),
        request.attempt_id[:_MAX_ATTEMPT_CHARACTERS],
    )
    topic = rights.topic_of(call.caller, request.message_queue.topic.name)
    await tenure.recall(group, attempt)
    enforce = partial(rules.enforce, call.caller, "ReceiveMessage", request)
    async with rights.while_allowed(call.core, enforce):
        deliveries = await _take(call, request, group, topic)
    receipts, is_sent = [each.receipt for each in deliveries], False
    replies: list[bytes] = []
    try:
        replies = await _replies(call, request, topic, deliveries)
        if deliveries:
            call.core.limits.note_fetched(call.caller, sum(map(len, replies)), len(deliveries))
            enforce()
        if deliveries and call.peer.connection.room.free_reply_bytes < 0:
            raise StatusError(Code.TOO_MANY_REQUESTS, "too many replies are waiting to be read")
        if request.auto_renew and receipts:
            tenure.keep(group, receipts, attempt)
            call.peer.connection.watch_reply(stream.id, partial(tenure.doubt, group, receipts))
        await stream.write(replies)
        is_sent = stream.is_open
    finally:
        if receipts and not is_sent:
            tenure.drop(group, receipts)
            await _take_back(call, group, receipts, replies[1:-1])


async def _take_back(call: Call, group: str, receipts: list[str], messages: list[bytes]) -> None:
    """A client may break off at a message that is too large for it, which must not stay first."""
    if call.stream.has_replied:
        _, largest = max(zip(map(len, messages), receipts, strict=True))
        receipts = [each for each in receipts if each != largest]
        reason = "its consumer broke off the reply"
        await call.core.work.settle(group, [largest], Verdict.RELEASE, reason=reason)
    await call.core.work.give_back(group, receipts)


async def _take(
    call: Call, request: ReceiveMessageRequest, group: str, topic: str
) -> list[Delivery]:
    lease_ms = None if request.auto_renew else parts.to_ms(request.invisible_duration)
    if lease_ms is not None and not 1 <= lease_ms <= MAX_LEASE_MS:
        raise StatusError(Code.ILLEGAL_INVISIBLE_TIME, "it must be from 1 ms to 12 hours")
    text = request.filter_expression.expression
    if (language := _LANGUAGES.get(request.filter_expression.type)) is None:
        raise StatusError(Code.ILLEGAL_FILTER_EXPRESSION, "a filter is of tags or SQL")
    core, commons, polls = call.core, call.peer.commons, call.client.polls
    commons.receives += 1
    share_bytes = call.peer.connection.room.free_reply_bytes // commons.receives
    try:
        async with (poll := asyncio.timeout(None)):
            polls.add(poll)
            now_s = call.peer.connection.loop.time
            deadline_s = now_s() + _wait_ms(request, call.stream.timeout_s) / 1000
            if not (allowed_bytes := await fetch_room(core, call.caller, deadline_s)):
                raise StatusError(Code.TOO_MANY_REQUESTS, "the limit on fetching has no room yet")
            return await core.work.receive(
                group,
                topic,
                max_messages=min(request.batch_size, MAX_MESSAGES),
                max_bytes=min(max(share_bytes, _MIN_REPLY_BYTES), _MAX_REPLY_BYTES, allowed_bytes),
                wait_ms=max(0, round(1000 * (deadline_s - now_s()))),
                lease_ms=lease_ms,
                matching=parse_selection(language, text) if text else None,
                client=call.client.id,
                host=call.peer.address.host,
                start=core.work.start_or(group, EARLIEST_IF_WHOLE),
            )
    except TimeoutError:  # the client has said that it is leaving
        return []
    finally:
        polls.discard(poll)
        commons.receives -= 1


def _wait_ms(request: ReceiveMessageRequest, timeout_s: float | None) -> int:
    is_named = request.HasField("long_polling_timeout")
    wait_ms = (
        min(parts.to_ms(request.long_polling_timeout), _MAX_POLL_MS) if is_named else LONG_POLL_MS
    )
    if timeout_s is None:
        return wait_ms
    return min(wait_ms, int(1000 * max(timeout_s - _MARGIN_S, timeout_s / 2)))


async def _replies(
    call: Call, request: ReceiveMessageRequest, name: str, deliveries: list[Delivery]
) -> list[bytes]:
    """Without messages the status is OK too, since Python's client raises on any other."""
    replies, resource, turns = [_OK], parts.echo(request.message_queue.topic), Turns()
    topic = call.core.topics.require(name)  # it may have grown during the poll
    for each in deliveries:
        message = show_record(each, topic, each.partition, each.offset, resource)
        system = message.system_properties
        system.receipt_handle = str(ReceiptHandle(each.receipt, request.auto_renew))
        system.delivery_attempt = each.deliveries
        if not request.auto_renew:
            parts.set_ms(system.invisible_duration, parts.to_ms(request.invisible_duration))
        replies.append(ReceiveMessageResponse(message=message).SerializeToString())
        await turns.step()
    sent_at = ReceiveMessageResponse(delivery_timestamp=parts.from_ms(call.core.clock()))
    return [*replies, sent_at.SerializeToString()]
