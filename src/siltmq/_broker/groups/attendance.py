"""The members of groups that divide their partitions among themselves, as the nodes report them.

None of it is stored: a member is there for as long as its connection is.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self


class Subscription(NamedTuple):
    language: Literal["tags", "sql"]
    text: str
    version: int
    """The client's own. A later one is greater."""


class Member(NamedTuple):
    client_id: str
    node: int
    host: str
    port: int
    language: str
    version: int
    is_broadcast: bool
    """It reads every partition, and keeps its offsets itself."""
    is_push: bool
    start: str
    """Where it says that it starts without an offset."""
    subscriptions: Mapping[str, Subscription]
    """By topic."""

    @classmethod
    def from_peer(cls, fields: Sequence[Any]) -> Self:
        subscriptions = {topic: Subscription(*each) for topic, each in fields[-1].items()}
        return cls._make([*fields[:-1], subscriptions])


Seat = tuple[str, str]
"""A group and a client id."""


class Attendance:
    def __init__(self) -> None:
        self.tokens: dict[int, int] = {}
        """Of each node's last report. The next one builds on it."""
        self._groups: dict[str, dict[str, dict[int, Member]]] = {}
        self._seats: dict[int, set[Seat]] = {}

    def put(self, group: str, member: Member) -> bool:
        """Returns whether the group's list of members has changed, as does the next."""
        nodes = self._groups.setdefault(group, {}).setdefault(member.client_id, {})
        is_new = not nodes
        nodes.pop(member.node, None)
        nodes[member.node] = member
        self._seats.setdefault(member.node, set()).add((group, member.client_id))
        return is_new

    def remove(self, node: int, group: str, client_id: str) -> bool:
        if (group, client_id) not in self._seats.get(node, ()):
            return False
        self._seats[node].remove((group, client_id))
        clients = self._groups[group]
        del clients[client_id][node]
        if clients[client_id]:
            return False
        del clients[client_id]
        if not clients:
            del self._groups[group]
        return True

    def groups(self) -> list[str]:
        return list(self._groups)

    def seats_at(self, node: int) -> list[Seat]:
        return list(self._seats.get(node, ()))

    def nodes_of(self, group: str, client_id: str | None = None) -> set[int]:
        clients = self._groups.get(group, {})
        if client_id is not None:
            return set(clients.get(client_id, ()))
        return {node for nodes in clients.values() for node in nodes}

    def members(self, group: str) -> Iterator[Member]:
        """Each as it was last reported."""
        return (next(reversed(nodes.values())) for nodes in self._groups.get(group, {}).values())

    def has_committers(self, group: str) -> bool:
        return group in self._groups and any(not each.is_broadcast for each in self.members(group))

    def committed_topics(self, group: str) -> set[str]:
        """Those that its members read with the group's offsets."""
        committers = (each for each in self.members(group) if not each.is_broadcast)
        return {topic for each in committers for topic in each.subscriptions}
