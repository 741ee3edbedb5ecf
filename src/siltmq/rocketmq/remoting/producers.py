"""Which connections have producers of which groups, and the check-backs, 39, that go to them."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from siltmq.broker.core import BrokerCore
from siltmq.broker.holding import Held
from siltmq.errors import RefusedError
from siltmq.records.batch import NewRecord
from siltmq.rocketmq import ids, names
from siltmq.rocketmq.checks import Checks
from siltmq.rocketmq.remoting.codes import RequestCode
from siltmq.rocketmq.remoting.connection import Connection
from siltmq.rocketmq.remoting.records import PREPARED, Source, encode_message
from siltmq.rocketmq.remoting.send_request import IS_HALF, PRODUCER_GROUP

_MAX_GROUPS_PER_CONNECTION = 4096


@dataclass(eq=False)
class _Session:
    groups: set[str] = field(default_factory=set)
    ends_s: float = 0.0
    """A machine that has died closes no connection, and checks must not be spent on it."""


@dataclass(frozen=True)
class _Producer:
    connection: Connection
    session: _Session
    wire_group: str

    def is_ready(self) -> bool:
        is_alive = asyncio.get_running_loop().time() < self.session.ends_s
        return is_alive and not (self.connection.is_closed or self.connection.is_congested)

    def check(self, held: Held) -> None:
        connection = self.connection
        topic = connection.core.topics.get(held.topic)
        if topic is None or held.partition >= topic.partition_count:
            return
        broker_name, queue_id = connection.services.routes.queue_of(topic, held.partition)
        source = Source.of(topic, held.partition, queue_id, connection.store_host)
        record = NewRecord(held.sent_ms, held.key, held.value, held.headers)
        message = source.message(held.offset, record, is_held=True)
        message.system |= {IS_HALF: "true", PRODUCER_GROUP: self.wire_group}
        message.system["TRANSACTION_CHECK_TIMES"] = str(held.checks)
        physical = ids.physical_offset(source.queue, held.offset)
        fields: dict[str, str | int] = {
            "topic": source.wire_topic,
            "bname": broker_name,
            "tranStateTableOffset": held.offset,
            "commitLogOffset": physical,
            "msgId": message.id,
            "transactionId": message.id,
            "offsetMsgId": ids.offset_message_id(source.store_host, physical),
        }
        body = encode_message(source, held.offset, message, PREPARED)
        connection.notify(RequestCode.CHECK_TRANSACTION_STATE, fields, body)


class Producers:
    """Groups are named as on the wire."""

    def __init__(self, core: BrokerCore) -> None:
        self._checks = Checks(core)
        self._members: dict[str, dict[Connection, None]] = {}
        self._sessions: dict[Connection, _Session] = {}
        self._timeout_s = core.settings.rocketmq_session_timeout_ms / 1000

    async def close(self) -> None:
        await self._checks.close()

    def join(self, connection: Connection, groups: Iterable[str]) -> None:
        """A name that is not legal is passed over, since no half message can have it."""
        connection.on_close(self._forget)
        session = self._sessions.setdefault(connection, _Session())
        session.ends_s = asyncio.get_running_loop().time() + self._timeout_s
        for group in groups:
            if group not in session.groups and len(session.groups) < _MAX_GROUPS_PER_CONNECTION:
                with suppress(RefusedError):
                    self._checks.join(names.group_of(group), _Producer(connection, session, group))
                    session.groups.add(group)
                    self._members.setdefault(group, {})[connection] = None

    def leave(self, connection: Connection, group: str) -> None:
        if (session := self._sessions.get(connection)) and group in session.groups:
            session.groups.remove(group)
            self._checks.leave(names.group_of(group), _Producer(connection, session, group))
            del self._members[group][connection]
            if not self._members[group]:
                del self._members[group]

    def groups(self) -> list[str]:
        return list(self._members)

    def connections(self, group: str) -> list[Connection]:
        return list(self._members.get(group, ()))

    def _forget(self, connection: Connection) -> None:
        if session := self._sessions.get(connection):
            for group in list(session.groups):
                self.leave(connection, group)
            del self._sessions[connection]
