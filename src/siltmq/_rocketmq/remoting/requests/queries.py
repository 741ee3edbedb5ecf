"""Finds messages by key, by unique id and by offset id."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from siltmq._broker.messages.lookup import Query
from siltmq._broker.topics.topic import Topic
from siltmq._rocketmq import finding
from siltmq._rocketmq.finding import Found
from siltmq._rocketmq.message import Message
from siltmq._rocketmq.pacing import fetch_room
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.wire.codes import (
    RemotingError,
    ResponseCode,
    invalid_parameter,
    over_fetch_rate,
)
from siltmq._rocketmq.remoting.wire.command import Command, Response
from siltmq._rocketmq.remoting.wire.records import MAX_BODY_BYTES, Source, encode_message

MAX_MESSAGES = 1000
# As in RocketMQ, whatever was asked.
_MAX_WITH_ONE_ID = 32
# Java's client waits 6 s, and reports a refused query as one that has found nothing.
_PATIENCE_S = 5.0


async def view_message(connection: Connection, request: Command) -> Response:
    """The request's topic doesn't count: a retried message is not where its topic says."""
    physical = request.integer("offset")
    await _wait_for_room(connection, request)
    if (found := await finding.message_sent_to(connection.core, request.caller, physical)) is None:
        raise RemotingError(ResponseCode.SYSTEM_ERROR, f"no message has the offset {physical}")
    source, message = _read(connection, found)
    body = encode_message(source, found.offset, message)
    connection.core.limits.note_fetched(request.caller, len(body), 1)
    return Response(body=body)


async def query_messages(connection: Connection, request: Command) -> Response:
    """A client asks every broker of the route and joins the answers, so each gives its own part."""
    topic = connection.core.topics.require(request.topic())
    await _wait_for_room(connection, request)
    key, index = request.text("key"), request.text("indexType", "K")
    if index not in ("K", "U"):
        raise invalid_parameter("only keys and ids are indexed")
    is_id = index == "U" or request.boolean("_UNIQUE_KEY_QUERY")
    limit = _MAX_WITH_ONE_ID if is_id else min(request.integer("maxNum"), MAX_MESSAGES)
    times = request.integer("beginTimestamp"), request.integer("endTimestamp")
    query = Query(
        key=key.encode(errors="surrogateescape"), from_ms=times[0], to_ms=times[1], limit=limit
    )
    routes, parts, size, count = connection.services.routes, list[bytes](), 0, 0
    async with aclosing(_candidates(connection, topic, key, query)) as candidates:
        async for found in candidates:
            source, message = _read(connection, found)
            if not (message.id == key or (not is_id and _show_key(message, found, key))):
                continue
            if routes.is_in_lane(topic, found.partition, connection.lane):
                part = encode_message(source, found.offset, message)
                if parts and size + len(part) > MAX_BODY_BYTES:
                    break
                parts.append(part)
                size += len(part)
            if (count := count + 1) == limit:
                break
    if not parts:
        raise RemotingError(ResponseCode.QUERY_NOT_FOUND, "no message has that key in that time")
    connection.core.limits.note_fetched(request.caller, size, len(parts))
    fields = {"indexLastUpdateTimestamp": connection.core.clock(), "indexLastUpdatePhyoffset": 0}
    return Response(fields, parts)


async def _wait_for_room(connection: Connection, request: Command) -> None:
    deadline_s = asyncio.get_running_loop().time() + _PATIENCE_S
    if not await fetch_room(connection.core, request.caller, deadline_s):
        raise over_fetch_rate()


async def _candidates(
    connection: Connection, topic: Topic, key: str, query: Query
) -> AsyncGenerator[Found, None]:
    # Whatever the range: Java's client of 4.x reads that out of the id, as if it had made it.
    origin = await finding.message_with_derived_id(connection.core, topic, key)
    if origin:
        yield origin
    if query.limit > 0 and query.from_ms <= query.to_ms:
        if origin and not topic.source.settings.index_keys:
            return
        async for found in finding.messages_matching(connection.core, topic, query):
            if not origin or found[1:3] != origin[1:3]:
                yield found


def _show_key(message: Message, found: Found, key: str) -> bool:
    """False if only RocketMQ's sharding key matches. Clients drop what lacks the key in KEYS."""
    if key in message.keys.split(" "):
        return True
    if key != message.sharding_key or any(name == b"silt-born" for name, _ in found.record.headers):
        return False
    message.keys = f"{message.keys} {key}"
    return True


def _read(connection: Connection, found: Found) -> tuple[Source, Message]:
    _, queue_id = connection.services.routes.queue_of(found.topic, found.partition)
    source = Source.of(found.topic, found.partition, queue_id, connection.store_host)
    return source, source.message(found.offset, found.record, is_held=found.is_held)
