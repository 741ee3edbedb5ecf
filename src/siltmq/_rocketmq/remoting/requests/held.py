"""Ends the wait of a held message: a transaction's verdict, 37, or a recall, 370."""

from siltmq._broker.access.caller import Caller, Operation
from siltmq._broker.holding import Event
from siltmq._broker.topics.topic import Topic
from siltmq._errors import ErrorCode, RefusedError
from siltmq._rocketmq import ids, rights
from siltmq._rocketmq.finding import own_queue
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.wire.codes import RemotingError, ResponseCode, invalid_parameter
from siltmq._rocketmq.remoting.wire.command import Command, Response
from siltmq._rocketmq.remoting.wire.recall_handles import RecallHandle

_UNKNOWN = 0
_VERDICTS = {8: Event.COMMITTED, 12: Event.ROLLED_BACK}
_TOO_LATE = ErrorCode.RESOURCE_NOT_FOUND, ErrorCode.INVALID_TXN_STATE


async def end_transaction(connection: Connection, request: Command) -> Response:
    """Clients send it one-way. If it is lost or refused, a check-back asks them again."""
    if (wish := request.integer("commitOrRollback")) == _UNKNOWN:
        return Response()
    if wish not in _VERDICTS:
        raise invalid_parameter("commitOrRollback must be 0, 8 or 12")
    group = request.group("producerGroup").encode()
    place = request.integer("commitLogOffset"), request.integer("tranStateTableOffset")
    topic, partition, offset = _locate(connection, request.caller, *place)
    rights.require_topic(request.caller, Operation.WRITE, topic.name)
    await _resolve(connection, topic, partition, offset, _VERDICTS[wish], group)
    return Response()


async def recall(connection: Connection, request: Command) -> Response:
    handle = RecallHandle.read(request.text("recallHandle"))
    caller, place = request.caller, (handle.physical_offset, handle.offset)
    topic, partition, offset = _locate(connection, caller, *place)
    if not topic.name == request.topic() == rights.topic_of(caller, handle.wire_topic):
        raise RemotingError(ResponseCode.ILLEGAL_OPERATION, "the handle is of another topic")
    await _resolve(connection, topic, partition, offset, Event.CANCELLED)
    return Response({"msgId": handle.message_id})


def _locate(
    connection: Connection, caller: Caller, physical: int, offset: int
) -> tuple[Topic, int, int]:
    """The physical offset names the queue. It may have too few bits for the whole offset."""
    address = ids.address_of(physical)
    found = address and own_queue(connection.core, caller, address.queue)
    if not (address and found and 0 <= offset < 1 << 63) or (
        ids.physical_offset(address.queue, offset) != physical
    ):
        why = "no message has that place; its topic may have been deleted"
        raise RemotingError(ResponseCode.ILLEGAL_OPERATION, why)
    return *found, offset


async def _resolve(
    connection: Connection,
    topic: Topic,
    partition: int,
    offset: int,
    verdict: Event,
    group: bytes | None = None,
) -> None:
    try:
        await connection.core.holding.resolve(topic.name, partition, offset, verdict, group)
    except RefusedError as refusal:
        if refusal.code in _TOO_LATE:
            raise RemotingError(ResponseCode.ILLEGAL_OPERATION, str(refusal)) from None
        raise
