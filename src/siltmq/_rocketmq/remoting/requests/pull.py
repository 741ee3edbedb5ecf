"""Pulls, of push, pull and lite-pull consumers alike."""

import asyncio
from functools import partial

from siltmq._broker.messages.reading import Consumer, Excerpt, Selection, Want
from siltmq._broker.pulling import Subscription
from siltmq._rocketmq import rights
from siltmq._rocketmq.pacing import fetch_room
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.rules import enforce
from siltmq._rocketmq.remoting.wire.codes import RemotingError, ResponseCode, over_fetch_rate
from siltmq._rocketmq.remoting.wire.command import Body, Command, Response
from siltmq._rocketmq.remoting.wire.records import Source, encode_batches
from siltmq._rocketmq.remoting.wire.selections import language_of, selection_of

MAX_MESSAGES = 1024
MAX_BYTES = 4 << 20
_USUAL_BYTES = 1 << 20
_MAX_WAIT_MS = 120_000
_COMMITS, _WAITS, _HAS_SUBSCRIPTION, _HAS_CLASS_FILTER = 1, 2, 4, 8


class Pull:
    """It and its methods raise RefusedError or RemotingError."""

    def __init__(self, connection: Connection, request: Command) -> None:
        self.request = request
        self._connection, self._core = connection, connection.core
        self._flags = flags = request.integer("sysFlag")
        self._group = request.group()
        self._topic = self._core.topics.require(request.topic())
        committed = request.integer("commitOffset") if flags & _COMMITS else -1
        self.aim(request.integer("queueId"), request.integer("queueOffset"), committed)
        self._max_records = min(max(1, request.integer("maxMsgNums")), MAX_MESSAGES)
        max_bytes = request.integer("maxMsgBytes", 0)
        self._max_bytes = min(max_bytes, MAX_BYTES) if max_bytes > 0 else _USUAL_BYTES
        self._wait_ms = request.integer("suspendTimeoutMillis") if flags & _WAITS else 0
        self._consumer = Consumer(self._group, connection.client_id, connection.client_host)
        self._known_selection = self._selection_at_hand()

    def aim(self, queue_id: int, offset: int, committed: int) -> None:
        """Once it is answered, it may stand for another that differs only in these."""
        connection, broker_name = self._connection, self.request.fields.get("bname")
        routes = connection.services.routes
        self._partition = routes.partition_of(self._topic, connection.lane, queue_id, broker_name)
        self._queue_id, self._offset = queue_id, offset
        if self._flags & _COMMITS and committed >= 0:
            self._core.pulling.positions.note(self._group, self._topic, self._partition, committed)

    def read_at_hand(self) -> Excerpt | None:
        """Most pulls of a backlog find their messages read already, and need no task."""
        if (selection := self._known_selection) and (want := self._want(self._offset, selection)):
            excerpt = self._core.reader.read_at_hand(self._topic, self._partition, want)
            return excerpt and self._charged(excerpt)
        return None

    async def answer(self) -> Response:
        selection = self._known_selection or await self._selection()
        excerpt = await self._read(self._offset, selection)
        if excerpt is None or (self._wait_ms > 0 and not _is_final(excerpt)):
            async with rights.while_allowed(self._core, partial(enforce, self.request)):
                excerpt = await self._wait(selection, excerpt)
            # Or it would pass over messages that the consumer has subscribed to meanwhile.
            if selection != (self._selection_at_hand() or await self._selection()):
                excerpt = excerpt._replace(batches=b"", records=0, next_offset=self._offset)
        if excerpt.records:
            enforce(self.request)  # the rules may have changed during the read
        return self.respond(excerpt)

    def respond(self, excerpt: Excerpt) -> Response:
        body: Body = b""
        next_offset = excerpt.next_offset
        if excerpt.records:
            code, status = ResponseCode.SUCCESS, "FOUND"
            data, next_offset = self.deliver(excerpt)
            body = [data]
        elif excerpt.is_out_of_range:
            code = ResponseCode.PULL_OFFSET_MOVED
            status = "OFFSET_TOO_SMALL" if self._offset < next_offset else "OFFSET_OVERFLOW_BADLY"
        elif next_offset > self._offset:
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

    def deliver(self, excerpt: Excerpt) -> tuple[memoryview, int]:
        """The messages, and the offset to go on from. Encoded, they may not all fit."""
        connection, topic, partition = self._connection, self._topic, self._partition
        source = Source.of(topic, partition, self._queue_id, connection.store_host)
        data, count, reached = encode_batches(
            source, excerpt.batches, self._offset, excerpt.records, 2 * MAX_BYTES
        )
        next_offset = reached if count < excerpt.records else excerpt.next_offset
        meters = connection.services.meters
        meters.note_pull(self._group, topic.name, connection.lane, partition, count, next_offset)
        return data, next_offset

    def _selection_at_hand(self) -> Selection | None:
        """The request's own, or that of this client's heartbeat unless it is outdated."""
        request = self.request
        if self._flags & _HAS_CLASS_FILTER:
            why = "class filters are not served"
            raise RemotingError(ResponseCode.SUBSCRIPTION_PARSE_FAILED, why)
        own = self._own_subscription()
        if self._flags & _HAS_SUBSCRIPTION:
            language = language_of(request.text("expressionType", ""))
            text = request.text("subscription", "")
            # Go's push consumer calls every filter a list of tags here, and not in its heartbeat.
            is_sql = own and own.text == text and own.language == "sql"
            return selection_of("sql" if is_sql else language, text)
        if own and own.version >= request.integer("subVersion", 0):
            return selection_of(own.language, own.text)
        return None

    def _own_subscription(self) -> Subscription | None:
        member = self._core.pulling.members.here(self._group, self._connection.client_id)
        return member.subscriptions.get(self._topic.name) if member else None

    async def _selection(self) -> Selection:
        """That of a heartbeat which is yet to come, or has gone to another node."""
        version, client_id = self.request.integer("subVersion", 0), self._connection.client_id
        members = self._core.pulling.members
        found = await members.subscription(self._group, client_id, self._topic.name, version)
        if found is None:
            why = "no heartbeat has named the consumer's subscription yet"
            raise RemotingError(ResponseCode.SUBSCRIPTION_NOT_EXIST, why)
        if found.version < version:
            why = "no heartbeat has named the consumer's latest subscription yet"
            raise RemotingError(ResponseCode.SUBSCRIPTION_NOT_LATEST, why)
        return selection_of(found.language, found.text)

    def _want(self, offset: int, selection: Selection) -> Want | None:
        """As much as the caller may have now. None while it is over its rate."""
        connection = self._connection
        allowed_bytes, wait_ms = self._core.limits.fetch_allowance(self.request.caller)
        if wait_ms:
            return None
        max_bytes = min(self._max_bytes, allowed_bytes, connection.budget.reply_allowance())
        return Want(offset, self._max_records, max_bytes, 0, selection, self._consumer)

    async def _read(self, offset: int, selection: Selection) -> Excerpt | None:
        """None while the caller is over its rate."""
        async with self._connection.pull_slots:
            await self._connection.drained()
            if (want := self._want(offset, selection)) is None:
                return None
            return self._charged(await self._core.reader.read(self._topic, self._partition, want))

    def _charged(self, excerpt: Excerpt) -> Excerpt:
        if excerpt.records:
            caller = self.request.caller
            self._core.limits.note_fetched(caller, len(excerpt.batches), excerpt.records)
        return excerpt

    async def _wait(self, selection: Selection, excerpt: Excerpt | None) -> Excerpt:
        """For a message, or for room in the rate.

        Thousands may wake at once, so the wait itself reads nothing.
        """
        core, now_s = self._core, asyncio.get_running_loop().time
        deadline_s, offset = now_s() + min(self._wait_ms, _MAX_WAIT_MS) / 1000, self._offset
        while True:
            if excerpt is None:
                if not await fetch_room(core, self.request.caller, deadline_s):
                    raise over_fetch_rate()
            else:
                offset, wait_ms = excerpt.next_offset, int((deadline_s - now_s()) * 1000)
                # Short of the end it has searched for long enough, and the client asks again.
                if _is_final(excerpt) or offset < excerpt.end_offset or wait_ms <= 1:
                    return excerpt
                growth = Want(offset, 0, 0, wait_ms)
                excerpt = await core.reader.read(self._topic, self._partition, growth)
                if offset >= excerpt.end_offset:
                    continue
            excerpt = await self._read(offset, selection)


def _is_final(excerpt: Excerpt) -> bool:
    """No wait would give a better answer."""
    return bool(excerpt.records) or excerpt.is_out_of_range
