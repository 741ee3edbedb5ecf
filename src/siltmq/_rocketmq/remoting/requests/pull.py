"""Pulls, of push, pull and lite-pull consumers alike."""

import asyncio
from functools import partial

from siltmq._broker.access.caller import Caller
from siltmq._broker.messages.reading import Consumer, Excerpt, Selection, Want
from siltmq._broker.topics.topic import Topic
from siltmq._rocketmq import rights
from siltmq._rocketmq.pacing import fetch_room
from siltmq._rocketmq.remoting.codes import RemotingError, ResponseCode
from siltmq._rocketmq.remoting.command import Body, Command, Response
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.records import Source, encode_batches
from siltmq._rocketmq.remoting.requests.offsets import queue_in
from siltmq._rocketmq.remoting.rules import enforce
from siltmq._rocketmq.remoting.selections import language_of, selection_of

MAX_MESSAGES = 1024
MAX_BYTES = 4 << 20
_USUAL_BYTES = 1 << 20
_MAX_WAIT_MS = 120_000
_COMMITS, _WAITS, _HAS_SUBSCRIPTION, _HAS_CLASS_FILTER = 1, 2, 4, 8


async def pull(connection: Connection, request: Command) -> Response:
    core, caller, flags = connection.core, request.caller, request.integer("sysFlag")
    group = request.group()
    topic, partition = queue_in(connection, request)
    if flags & _COMMITS and (committed := request.integer("commitOffset")) >= 0:
        core.pulling.positions.note(group, topic, partition, committed)
    max_bytes = request.integer("maxMsgBytes", 0)
    want = Want(
        request.integer("queueOffset"),
        min(max(1, request.integer("maxMsgNums")), MAX_MESSAGES),
        min(max_bytes, MAX_BYTES) if max_bytes > 0 else _USUAL_BYTES,
        min(request.integer("suspendTimeoutMillis"), _MAX_WAIT_MS) if flags & _WAITS else 0,
        await _selection(connection, request, flags, group, topic),
        Consumer(group, connection.client_id, connection.client_host),
    )
    excerpt = await _read_now(connection, caller, topic, partition, want)
    if excerpt is None or (want.wait_ms > 0 and not (excerpt.records or excerpt.is_out_of_range)):
        async with rights.while_allowed(core, partial(enforce, request)):
            excerpt = await _wait(connection, caller, topic, partition, want, excerpt)
        # Or it would pass over messages that the consumer has subscribed to meanwhile.
        if want.selection != await _selection(connection, request, flags, group, topic):
            excerpt = excerpt._replace(batches=b"", records=0, next_offset=want.offset)
    if excerpt.records:
        enforce(request)  # the rules may have changed during the read
        figures = connection.lane, partition, excerpt.records, excerpt.next_offset
        connection.services.meters.note_pull(group, topic.name, *figures)
    source = Source.of(topic, partition, request.integer("queueId"), connection.store_host)
    return _response(source, want, excerpt)


async def _selection(
    connection: Connection, request: Command, flags: int, group: str, topic: Topic
) -> Selection:
    if flags & _HAS_CLASS_FILTER:
        raise RemotingError(ResponseCode.SUBSCRIPTION_PARSE_FAILED, "class filters are not served")
    members, client_id = connection.core.pulling.members, connection.client_id
    if flags & _HAS_SUBSCRIPTION:
        language = language_of(request.text("expressionType", ""))
        text, member = request.text("subscription", ""), members.here(group, client_id)
        # Go's push consumer calls every filter a list of tags here, and not in its heartbeat.
        if member and (own := member.subscriptions.get(topic.name)) and own.text == text:
            language = own.language if own.language == "sql" else language
        return selection_of(language, text)
    version = request.integer("subVersion", 0)
    if (found := await members.subscription(group, client_id, topic.name, version)) is None:
        why = "no heartbeat has named the consumer's subscription yet"
        raise RemotingError(ResponseCode.SUBSCRIPTION_NOT_EXIST, why)
    if found.version < version:
        why = "no heartbeat has named the consumer's latest subscription yet"
        raise RemotingError(ResponseCode.SUBSCRIPTION_NOT_LATEST, why)
    return selection_of(found.language, found.text)


async def _read_now(
    connection: Connection, caller: Caller, topic: Topic, partition: int, want: Want
) -> Excerpt | None:
    """None while the caller is over its rate."""
    core = connection.core
    async with connection.services.consumers.read_slots(connection):
        await connection.drained()
        allowed_bytes, wait_ms = core.limits.fetch_allowance(caller)
        if wait_ms:
            return None
        max_bytes = min(want.max_bytes, allowed_bytes, connection.budget.reply_allowance())
        now = Want(want.offset, want.max_records, max_bytes, 0, want.selection, want.consumer)
        excerpt = await core.reader.read(topic, partition, now)
    if excerpt.records:
        core.limits.note_fetched(caller, len(excerpt.batches), excerpt.records)
    return excerpt


async def _wait(
    connection: Connection,
    caller: Caller,
    topic: Topic,
    partition: int,
    want: Want,
    excerpt: Excerpt | None,
) -> Excerpt:
    """For a message, or for room in the rate. Thousands may wake at once, so it reads nothing."""
    core, now_s = connection.core, asyncio.get_running_loop().time
    deadline_s, offset = now_s() + want.wait_ms / 1000, want.offset
    while True:
        if excerpt is None:
            if not await fetch_room(core, caller, deadline_s):
                raise over_fetch_rate()
        else:
            # Short of the end it has searched for long enough, and the client asks for the rest.
            is_done = excerpt.records or excerpt.is_out_of_range
            offset, wait_ms = excerpt.next_offset, int((deadline_s - now_s()) * 1000)
            if is_done or offset < excerpt.end_offset or wait_ms <= 1:
                return excerpt
            excerpt = await core.reader.read(topic, partition, Want(offset, 0, 0, wait_ms))
            if offset >= excerpt.end_offset:
                continue
        excerpt = await _read_now(
            connection, caller, topic, partition, want._replace(offset=offset)
        )


def over_fetch_rate() -> RemotingError:
    return RemotingError(ResponseCode.FLOW_CONTROL, "the limit on fetching has no room yet")


def _response(source: Source, want: Want, excerpt: Excerpt) -> Response:
    body: Body = b""
    next_offset = excerpt.next_offset
    if excerpt.records:
        code, status = ResponseCode.SUCCESS, "FOUND"
        data, count, reached = encode_batches(
            source, excerpt.batches, want.offset, excerpt.records, 2 * MAX_BYTES
        )
        body, next_offset = [data], reached if count < excerpt.records else next_offset
    elif excerpt.is_out_of_range:
        code = ResponseCode.PULL_OFFSET_MOVED
        status = "OFFSET_TOO_SMALL" if want.offset < next_offset else "OFFSET_OVERFLOW_BADLY"
    elif next_offset > want.offset:
        code, status = ResponseCode.PULL_RETRY_IMMEDIATELY, "NO_MATCHED_MESSAGE"
    else:
        code = ResponseCode.PULL_NOT_FOUND
        status = "OFFSET_OVERFLOW_ONE" if excerpt.end_offset else "NO_MESSAGE_IN_QUEUE"
    fields = {
        "suggestWhichBrokerId": 0,
        "nextBeginOffset": next_offset,
        "minOffset": excerpt.start_offset,
        "maxOffset": excerpt.end_offset,
    }
    return Response(fields, body, code, status)
