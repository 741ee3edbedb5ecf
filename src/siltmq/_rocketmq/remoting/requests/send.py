"""Sends, 10, 310 and 320: those of one connection reach each queue in the order of their arrival.

A kernel takes the plain ones that arrive together. Any other goes into the log at once too, unless
it must wait for a topic or a thread. Then those behind it line up.
"""

import asyncio
from functools import partial

from siltmq._broker.access.caller import Caller
from siltmq._broker.messages.appending import Appender, Bundle, Outcome
from siltmq._broker.topics.topic import Topic
from siltmq._errors import ErrorCode, RefusedError
from siltmq._rocketmq import ids, names, rights
from siltmq._rocketmq.creation import auto_create
from siltmq._rocketmq.message import to_record
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.requests.send_back import store_resent
from siltmq._rocketmq.remoting.unstored import UnstoredBytes
from siltmq._rocketmq.remoting.wire.command import Command, Fields, Response, Rest
from siltmq._rocketmq.remoting.wire.recall_handles import RecallHandle
from siltmq._rocketmq.remoting.wire.records import MAX_BODY_BYTES
from siltmq._rocketmq.remoting.wire.send_request import SendRequest, Sent
from siltmq._rocketmq.system_properties import PRODUCER_GROUP


class Sends:
    def __init__(self, connection: Connection, scratch: memoryview) -> None:
        self.appender = Appender(connection.core, connection)
        self.unstored = UnstoredBytes(connection.budget)
        self._connection = connection
        self._core = connection.core
        self._scratch = scratch
        self._line = asyncio.Lock()
        self._in_line = 0

    @property
    def is_clear(self) -> bool:
        """No earlier send could be overtaken."""
        return not self._in_line and self.appender.is_ready

    def begin(self, request: Command, size_bytes: int) -> Rest:
        """Raises RefusedError or RemotingError. The rests must be started in order."""
        send, caller = SendRequest(request, self._connection.peer), request.caller
        self._core.limits.note_produced(caller, size_bytes)
        topic = None if send.is_retry else self._core.topics.get(caller.qualify(send.topic))
        if topic and self.is_clear and (sent := self._read_quickly(send, topic)):
            return self._store(caller, send, topic, sent, self._bundle_of(sent))
        self._in_line += 1
        return partial(self._send_in_turn, caller, send)

    async def _send_in_turn(self, caller: Caller, send: SendRequest) -> Response:
        try:
            async with self._line:
                if send.is_retry:
                    return await self._store_retry(caller, send)
                rest = await self._store_slowly(caller, send)
        finally:
            self._in_line -= 1
        return await rest()

    async def _store_slowly(self, caller: Caller, send: SendRequest) -> Rest:
        await self.unstored.room()
        core, name = self._core, caller.qualify(send.topic)
        asked_queues = send.header.integer("defaultTopicQueueNums", 0)
        topic = await auto_create(core, caller, name, asked_queues)
        if sent := self._read_quickly(send, topic):
            bundle = self._bundle_of(sent)
        else:
            limits = core.settings, core.clock(), self._max_bytes(topic)
            sent = await asyncio.to_thread(send.read, *limits)
            bundle = await asyncio.to_thread(self._bundle_of, sent)
        await self.appender.ready()
        return self._store(caller, send, core.topics.require(name), sent, bundle)

    async def _store_retry(self, caller: Caller, send: SendRequest) -> Response:
        """A consumer's own copy of a message that it could not handle."""
        core, connection = self._core, self._connection
        if send.is_batch:
            raise RefusedError(ErrorCode.INVALID_RECORD, "a batch can't go to a topic of retries")
        limits = core.settings, core.clock(), max(core.settings.message_max_bytes, MAX_BODY_BYTES)
        sent = send.read_quickly(*limits, self._scratch) or await asyncio.to_thread(
            send.read, *limits
        )
        has_limit = send.header.text("maxReconsumeTimes", "")
        max_times = send.header.integer("maxReconsumeTimes") if has_limit else None
        group = rights.group_of(caller, send.wire_topic.removeprefix(names.WIRE_RETRY_PREFIX))
        self._note_inflation(caller, send, sent)
        message = sent[0].message
        topic, partition, offset = await store_resent(connection, caller, group, message, max_times)
        return self._receipt(
            topic.source_place(partition)[1], offset, 1, {"queueId": send.queue_id}
        )

    def _read_quickly(self, send: SendRequest, topic: Topic) -> list[Sent] | None:
        core = self._core
        return send.read_quickly(core.settings, core.clock(), self._max_bytes(topic), self._scratch)

    def _note_inflation(self, caller: Caller, send: SendRequest, sent: list[Sent]) -> None:
        if send.is_compressed:
            self._core.limits.note_produced(caller, sum(len(each.message.body) for each in sent))

    def _max_bytes(self, topic: Topic) -> int:
        return min(topic.route.max_batch_bytes, self._core.settings.decompressed_max_bytes)

    def _bundle_of(self, sent: list[Sent]) -> Bundle:
        now_ms = self._core.clock()
        records = [to_record(message, now_ms, hold) for message, hold in sent]
        return Bundle.of(records, may_hold=any(hold for _, hold in sent))

    def _store(
        self, caller: Caller, send: SendRequest, topic: Topic, sent: list[Sent], bundle: Bundle
    ) -> Rest:
        connection, queue_id = self._connection, send.queue_id
        routes = connection.services.routes
        if queue_id < 0:
            partition = self._core.sender.partition_for(topic, None)
            queue_id = routes.queue_of(topic, partition)[1]
        else:
            broker_name = send.header.text("bname", "")
            partition = routes.partition_of(topic, connection.lane, queue_id, broker_name)
        message, hold = sent[0]
        fields: dict[str, str | int] = {"queueId": queue_id}
        handle = None
        if hold and hold.half_group:
            rights.require_transactions(caller, caller.qualify(hold.half_group))
            # Its first heartbeat may be half a minute away.
            connection.services.producers.join(connection, caller, [message.system[PRODUCER_GROUP]])
            fields["transactionId"] = message.id
        elif hold and not send.is_batch:
            due_ms = hold.deliver_at_ms or bundle.records[0].timestamp + (hold.delay_ms or 0)
            broker_name = routes.queue_of(topic, partition)[0]
            handle = RecallHandle(send.wire_topic, broker_name, due_ms, message.id or "-", 0, 0)
        self._note_inflation(caller, send, sent)
        stored = self.appender.append(topic, partition, bundle)
        queue = topic.source_place(partition)[1]
        self.unstored.add(size_bytes := len(bundle.batch))
        return partial(self._respond, stored, size_bytes, queue, len(sent), fields, handle)

    async def _respond(
        self,
        stored: asyncio.Future[Outcome],
        size_bytes: int,
        queue: int,
        count: int,
        fields: dict[str, str | int],
        handle: RecallHandle | None,
    ) -> Response:
        try:
            offset = await stored
        finally:
            self.unstored.remove(size_bytes)
        if isinstance(offset, RefusedError):
            return Response.refusing(offset)
        if handle:
            place = ids.physical_offset(queue, offset)
            fields["recallHandle"] = handle._replace(physical_offset=place, offset=offset).write()
        return self._receipt(queue, offset, count, fields)

    def _receipt(self, queue: int, offset: int, count: int, fields: Fields) -> Response:
        host = self._connection.store_host
        places = [ids.physical_offset(queue, each) for each in range(offset, offset + count)]
        message_ids = ",".join([ids.offset_message_id(host, place) for place in places])
        # Go's client traces a send only if it is told to.
        return Response({"msgId": message_ids, **fields, "queueOffset": offset, "TRACE_ON": True})
