"""Telemetry: a client's settings are answered here, and a producer gets its check-backs."""

import asyncio
from collections import deque
from contextlib import suppress

from siltmq._broker.access.caller import Operation
from siltmq._config.units import KIB, MIB
from siltmq._errors import RefusedError
from siltmq._rocketmq import names, rights
from siltmq._rocketmq.finding import Found
from siltmq._rocketmq.grpc.calls.receive import LONG_POLL_MS
from siltmq._rocketmq.grpc.handles import HeldHandle
from siltmq._rocketmq.grpc.messages import parts
from siltmq._rocketmq.grpc.messages.enums import ClientType, Code
from siltmq._rocketmq.grpc.messages.service import (
    RecoverOrphanedTransactionCommand,
    TelemetryCommand,
)
from siltmq._rocketmq.grpc.outgoing import show_record
from siltmq._rocketmq.grpc.peer import Call
from siltmq._rocketmq.grpc.status import OK, StatusError

_MAX_COMMAND_BYTES = MIB
_MAX_TOPICS = 4096
_USUAL_BODY_BYTES = 4 * MIB
_BESIDE_BODY_BYTES = 128 * KIB
_RECEIVE_BATCH = 32
# Clients send a heartbeat every 10 to 30 s. One that is frozen or cut off must use up no checks.
_MAX_SILENCE_S = 45.0
# As RocketMQ's proxy has it.
_SEND_RETRIES = parts.RetryPolicy(
    max_attempts=3,
    exponential_backoff=parts.ExponentialBackoff(
        initial=parts.from_ms(10), max=parts.from_ms(1000), multiplier=2
    ),
)


async def converse(call: Call) -> None:
    conversation = _Conversation(call)
    try:
        while await conversation.answer_next():
            pass
    finally:
        conversation.close()


class _Conversation:
    def __init__(self, call: Call) -> None:
        self.caller = call.caller
        self._call = call
        self._topics: set[str] = set()
        """A topic's producers are the group that is asked about its half messages."""
        self._doubts: deque[Found] = deque()
        self._asking: asyncio.Task[None] | None = None
        self._writing = asyncio.Lock()

    def close(self) -> None:
        if self._call.client.offer_checks == self._join:
            self._call.client.offer_checks = None
        self._call.peer.checked_topics -= len(self._topics)
        for topic in self._topics:
            self._call.peer.commons.checks.leave(topic, self)
        if self._asking:
            self._asking.cancel()

    def is_ready(self) -> bool:
        connection = self._call.peer.connection
        has_room = connection.room.free_reply_bytes > 0
        is_alive = connection.loop.time() - connection.heard_s < _MAX_SILENCE_S
        return self._call.stream.is_open and is_alive and has_room and not self._doubts

    def check(self, half: Found, checks: int) -> None:
        self._doubts.append(half)
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._ask())

    async def answer_next(self) -> bool:
        """False at the end. Other commands answer questions that are never asked."""
        if (data := await self._call.stream.read(_MAX_COMMAND_BYTES)) is None:
            return False
        if (command := TelemetryCommand.FromString(data)).HasField("settings"):
            async with self._writing:
                answer = TelemetryCommand(status=OK, settings=self._settings_for(command.settings))
                await self._call.stream.write([answer.SerializeToString()])
        await asyncio.sleep(0)
        return True

    def _settings_for(self, asked: parts.Settings) -> parts.Settings:
        kind, metric = asked.client_type, parts.Metric(on=False)
        if kind == ClientType.PRODUCER:
            publishing = self._publishing(asked.publishing)
            return parts.Settings(
                client_type=kind, backoff_policy=_SEND_RETRIES, publishing=publishing, metric=metric
            )
        if kind not in (ClientType.PUSH_CONSUMER, ClientType.SIMPLE_CONSUMER):
            why = "only producers, push consumers and simple consumers are implemented"
            raise StatusError(Code.UNRECOGNIZED_CLIENT_TYPE, why)
        group = rights.group_of(self.caller, asked.subscription.group.name)
        rights.require_group(self.caller, Operation.READ, group)
        rules = self._call.core.work.rules(group)
        tries, backoffs_ms = rules.for_receipts
        backoff = parts.CustomizedBackoff(next=list(map(parts.from_ms, backoffs_ms)))
        subscription = parts.Subscription(
            group=asked.subscription.group,
            fifo=rules.is_ordered,
            receive_batch_size=_RECEIVE_BATCH,
            long_polling_timeout=parts.from_ms(LONG_POLL_MS),
        )
        retries = parts.RetryPolicy(max_attempts=tries, customized_backoff=backoff)
        return parts.Settings(
            client_type=kind, backoff_policy=retries, subscription=subscription, metric=metric
        )

    def _publishing(self, asked: parts.Publishing) -> parts.Publishing:
        core, peer = self._call.core, self._call.peer
        self._call.client.offer_checks = self._join
        for resource in asked.topics[:_MAX_TOPICS]:
            with suppress(RefusedError):  # a send to it will say what is wrong
                name = rights.topic_of(self.caller, resource.name)
                if not rights.may_use(self.caller, Operation.WRITE, name):
                    continue
                self._join(name, is_proven=False)
                limit_bytes = core.topics.require(name).settings.max_message_bytes
                peer.max_send_bytes = max(peer.max_send_bytes, limit_bytes)
        most_bytes = peer.max_send_bytes
        body_bytes = max(most_bytes - _BESIDE_BODY_BYTES, min(most_bytes, _USUAL_BODY_BYTES))
        return parts.Publishing(max_body_size=body_bytes, validate_message_type=True)

    def _join(self, topic: str, is_proven: bool = True) -> None:
        """Any topic takes plain messages too, whose producers have no checker."""
        if topic not in self._topics and self._call.peer.checked_topics < _MAX_TOPICS:
            self._call.peer.checked_topics += 1
            self._topics.add(topic)
        if topic in self._topics:
            self._call.peer.commons.checks.join(topic, self, is_proven=is_proven)

    async def _ask(self) -> None:
        while self._doubts:
            command = _question_about(self._doubts[0])
            async with self._writing:
                await self._call.stream.write([command.SerializeToString()])
            self._doubts.popleft()


def _question_about(half: Found) -> TelemetryCommand:
    topic, partition, offset, record, _ = half
    resource = parts.Resource(name=names.wire_topic(topic.name))
    question = RecoverOrphanedTransactionCommand(
        message=show_record(record, topic, partition, offset, resource, is_held=True),
        transaction_id=HeldHandle(partition, offset).text_in(topic),
    )
    return TelemetryCommand(recover_orphaned_transaction_command=question)
