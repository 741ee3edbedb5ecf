"""Which connections have producers of which groups, so that a check-back can find one."""

from collections.abc import Iterable

from siltmq.rocketmq.remoting.connection import Connection

_MAX_GROUPS_PER_CONNECTION = 4096


class Producers:
    def __init__(self) -> None:
        self._members: dict[str, dict[Connection, None]] = {}
        self._groups: dict[Connection, set[str]] = {}

    def join(self, connection: Connection, groups: Iterable[str]) -> None:
        """The groups are named as on the wire."""
        connection.on_close(self._forget)
        joined = self._groups.setdefault(connection, set())
        for group in groups:
            if group not in joined and len(joined) < _MAX_GROUPS_PER_CONNECTION:
                joined.add(group)
                self._members.setdefault(group, {})[connection] = None

    def leave(self, connection: Connection, group: str) -> None:
        if group in (joined := self._groups.get(connection, set())):
            joined.remove(group)
            del self._members[group][connection]
            if not self._members[group]:
                del self._members[group]

    def groups(self) -> list[str]:
        return list(self._members)

    def connections(self, group: str) -> list[Connection]:
        return list(self._members.get(group, ()))

    def _forget(self, connection: Connection) -> None:
        for group in list(self._groups.get(connection, ())):
            self.leave(connection, group)
        self._groups.pop(connection, None)
