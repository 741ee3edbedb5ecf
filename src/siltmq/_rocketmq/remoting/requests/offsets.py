"""A group's offset in a queue, and a queue's own: its first, its end, and that of a time."""

import asyncio

from siltmq._broker.topics.topic import Topic
from siltmq._errors import ErrorCode, RefusedError
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.wire.codes import RemotingError, ResponseCode, invalid_parameter
from siltmq._rocketmq.remoting.wire.command import Command, Response

YOUNG_BYTES = 1 << 30
"""Stands for what RocketMQ's broker takes to be still in its memory."""
SILENCE_S = 10.0
"""Clients give up on a group's offset after 5 s at most."""
_RETRY_S = 0.25
# A node may learn of a new queue a moment later than the one that gave out its route.
_LAG_S = 0.5


def queue_in(connection: Connection, request: Command) -> tuple[Topic, int]:
    """The topic and the partition that a request names. Raises RefusedError."""
    topic = connection.core.topics.require(request.topic())
    queue_id, broker_name = request.integer("queueId"), request.fields.get("bname")
    partition_of = connection.services.routes.partition_of
    return topic, partition_of(topic, connection.lane, queue_id, broker_name)


async def query_offset(connection: Connection, request: Command) -> Response:
    """Java's 4.9 client takes any error for "no offset", and skips to the queue's end.

    So it is told of a failure only when it has stopped listening, and then it asks again.
    """
    group, now_s = request.group(), asyncio.get_running_loop().time
    began_s = now_s()
    while True:
        try:
            return Response({"offset": await _offset_of(connection, request, group)})
        except RemotingError:
            raise
        except Exception as error:
            code = error.code if isinstance(error, RefusedError) else None
            waited_s = now_s() - began_s
            if code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION and waited_s >= _LAG_S:
                raise _no_offset() from None  # its end can't be asked for either
            is_lasting = code == ErrorCode.INVALID_TOPIC_EXCEPTION
            if is_lasting or waited_s >= SILENCE_S or connection.is_closed:
                raise
        await asyncio.sleep(_RETRY_S)


async def update_offset(connection: Connection, request: Command) -> Response:
    group = request.group()
    positions = connection.core.pulling.positions
    (topic, partition), offset = queue_in(connection, request), request.integer("commitOffset")
    if offset < 0:
        raise invalid_parameter("an offset can't be negative")
    if not request.is_one_way:
        await positions.store(group, {(topic.name, partition): offset})
    else:
        positions.note(group, topic, partition, offset, is_urgent=True)
    return Response()


async def search_offset(connection: Connection, request: Command) -> Response:
    """With the upper boundary, that of the last message up to the time."""
    reader, queue = connection.core.reader, queue_in(connection, request)
    time_ms = request.integer("timestamp")
    if request.text("boundaryType", "").upper() != "UPPER":
        return Response({"offset": await reader.offset_at(*queue, time_ms)})
    after = await reader.offset_at(*queue, min(time_ms + 1, (1 << 63) - 1))
    return Response({"offset": max(after - 1, (await reader.bounds(*queue)).start_offset)})


async def max_offset(connection: Connection, request: Command) -> Response:
    bounds = await connection.core.reader.bounds(*queue_in(connection, request))
    return Response({"offset": bounds.end_offset})


async def min_offset(connection: Connection, request: Command) -> Response:
    bounds = await connection.core.reader.bounds(*queue_in(connection, request))
    return Response({"offset": bounds.start_offset})


async def _offset_of(connection: Connection, request: Command, group: str) -> int:
    """As in RocketMQ, a new group reads all of a young queue, wherever it asks to start."""
    core, (topic, partition) = connection.core, queue_in(connection, request)
    if stored := await core.pulling.positions.fetch(group, topic, partition):
        return stored[topic.name, partition]
    if not request.boolean("setZeroIfNotFound", True):
        raise _no_offset()
    start = (await core.reader.bounds(topic, partition)).start_offset
    if topic.name == core.pulling.retries.topic_name(group):
        return start  # a consumer that starts at a time would skip its retries
    if start or await core.reader.size_bytes(topic, partition) > YOUNG_BYTES:
        raise _no_offset()
    return 0


def _no_offset() -> RemotingError:
    return RemotingError(ResponseCode.QUERY_NOT_FOUND, "the group has no offset in this queue")
