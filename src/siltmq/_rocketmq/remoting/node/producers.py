"""Which connections have producers of which groups, and the check-backs, 39, that go to them."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from siltmq._broker.access.caller import Caller
from siltmq._broker.core import BrokerCore
from siltmq._errors import RefusedError
from siltmq._rocketmq import ids, rights
from siltmq._rocketmq.checks import Checks
from siltmq._rocketmq.finding import Found
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.wire.codes import RequestCode
from siltmq._rocketmq.remoting.wire.records import PREPARED, Source, encode_message
from siltmq._rocketmq.system_properties import IS_HALF, PRODUCER_GROUP

_MAX_GROUPS_PER_CONNECTION = 4096


@dataclass(eq=False)
class _Session:
    producers: set["_Producer"] = field(default_factory=set)
    ends_s: float = 0.0
    """A machine that has died closes no connection, and checks must not be spent on it."""


@dataclass(frozen=True)
class _Producer:
    connection: Connection
    session: _Session
    caller: Caller
    wire_group: str

    @property
    def group(self) -> str:
        return rights.group_of(self.caller, self.wire_group)

    def is_ready(self) -> bool:
        is_alive = asyncio.get_running_loop().time() < self.session.ends_s
        return is_alive and not (self.connection.is_closed or self.connection.is_congested)

    def check(self, half: Found, checks: int) -> None:
        connection, (topic, partition, offset, record, _) = self.connection, half
        broker_name, queue_id = connection.services.routes.queue_of(topic, partition)
        source = Source.of(topic, partition, queue_id, connection.store_host)
        message = source.message(offset, record, is_held=True)
        message.system |= {IS_HALF: "true", PRODUCER_GROUP: self.wire_group}
        message.system["TRANSACTION_CHECK_TIMES"] = str(checks)
        physical = ids.physical_offset(source.queue, offset)
        fields: dict[str, str | int] = {
            "topic": source.wire_topic,
            "bname": broker_name,
            "tranStateTableOffset": offset,
            "commitLogOffset": physical,
            "msgId": message.id,
            "transactionId": message.id,
            "offsetMsgId": ids.offset_message_id(source.store_host, physical),
        }
        body = encode_message(source, offset, message, PREPARED)
        connection.notify(RequestCode.CHECK_TRANSACTION_STATE, fields, body)


class Producers:
    """Any user's producers are listed, and `Checks` asks only those that have the right."""

    def __init__(self, core: BrokerCore) -> None:
        self._checks = Checks(core)
        self._members: dict[str, dict[_Producer, None]] = {}
        self._sessions: dict[Connection, _Session] = {}
        self._timeout_s = core.settings.rocketmq_session_timeout_ms / 1000

    async def close(self) -> None:
        await self._checks.close()

    def join(self, connection: Connection, caller: Caller, wire_groups: Iterable[str]) -> None:
        """A name that is not legal is passed over, since no half message can have it."""
        connection.on_close(self._forget)
        session = self._sessions.setdefault(connection, _Session())
        session.ends_s = asyncio.get_running_loop().time() + self._timeout_s
        joined = session.producers
        for wire_group in wire_groups:
            producer = _Producer(connection, session, caller, wire_group)
            if producer not in joined and len(joined) < _MAX_GROUPS_PER_CONNECTION:
                with suppress(RefusedError):
                    self._checks.join(producer.group, producer)
                    joined.add(producer)
                    self._members.setdefault(producer.group, {})[producer] = None

    def leave(self, connection: Connection, caller: Caller, wire_group: str) -> None:
        if session := self._sessions.get(connection):
            producer = _Producer(connection, session, caller, wire_group)
            if producer in session.producers:
                self._remove(producer)

    def connections(self, group: str) -> list[Connection]:
        return [each.connection for each in self._members.get(group, ())]

    def _remove(self, producer: _Producer) -> None:
        producer.session.producers.remove(producer)
        self._checks.leave(group := producer.group, producer)
        del self._members[group][producer]
        if not self._members[group]:
            del self._members[group]

    def _forget(self, connection: Connection) -> None:
        if session := self._sessions.pop(connection, None):
            for producer in list(session.producers):
                self._remove(producer)
