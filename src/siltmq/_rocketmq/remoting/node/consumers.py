"""Reaches a group's member on whichever node it is connected to."""

from typing import Any, NamedTuple

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.core import BrokerCore
from siltmq._broker.pulling import Member
from siltmq._rocketmq import names
from siltmq._rocketmq.remoting.connection import Connection
from siltmq._rocketmq.remoting.wire.codes import RemotingError, RequestCode, ResponseCode
from siltmq._rocketmq.remoting.wire.command import Command, Fields

_RELAY = "relay to consumer"


class Line(NamedTuple):
    connection: Connection
    caller: Caller

    def may_read(self, group: str) -> bool:
        """It may have lost that right since its last heartbeat."""
        return self.caller.may(Operation.READ, Resource.GROUP, self.caller.strip(group))

    def tell_change(self, group: str) -> None:
        if self.may_read(group):
            fields = {"consumerGroup": names.wire_group(group)}
            self.connection.notify(RequestCode.NOTIFY_CONSUMER_IDS_CHANGED, fields)


class Consumers:
    def __init__(self, core: BrokerCore) -> None:
        self._core = core
        self._members = core.pulling.members
        self._lines: dict[Connection, set[Line]] = {}
        core.leaders.serve(_RELAY, self._relay_here)

    def join(self, line: Line, group: str, member: Member) -> None:
        """Raises RefusedError."""
        line.connection.on_close(self._forget)
        self._lines.setdefault(line.connection, set()).add(line)
        self._members.join(line, group, member)

    async def ask(
        self, group: str, member: Member, code: int, fields: Fields, body: bytes = b""
    ) -> Command:
        """The member's response, whatever its code. Raises RemotingError or RefusedError."""
        code, answer, body, remark = await self._relay(group, member, code, fields, body, True)
        return Command(code, dict(answer), body, remark=remark)

    async def notify(
        self, group: str, member: Member, code: int, fields: Fields, body: bytes = b""
    ) -> None:
        """A one-way request. Raises as `ask` does."""
        await self._relay(group, member, code, fields, body, False)

    async def _relay(
        self, group: str, member: Member, code: int, fields: Fields, body: bytes, waits: bool
    ) -> Any:
        arguments = group, member.client_id, code, dict(fields), body, waits
        if told := await self._core.leaders.call(member.node, _RELAY, *arguments):
            return told
        why = f"the consumer {member.client_id} is not online, or did not answer"
        raise RemotingError(ResponseCode.CONSUMER_NOT_ONLINE, why)

    async def _relay_here(
        self, group: str, client_id: str, code: int, fields: Fields, body: bytes, waits: bool
    ) -> tuple[int, dict[str, str], bytes, str] | bool:
        line = self._members.line_to(group, client_id)
        if not (isinstance(line, Line) and line.may_read(group)):
            return False
        if not waits:
            return line.connection.notify(code, fields, body)
        try:
            response = await line.connection.ask(code, fields, body)
        except RemotingError:
            return False
        return response.code, response.fields, response.body, response.remark

    def _forget(self, connection: Connection) -> None:
        for line in self._lines.pop(connection, ()):
            self._members.hang_up(line)
