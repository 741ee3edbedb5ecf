"""Counts a listener's connections, and closes those that are idle or stalled."""

import asyncio
import logging
from collections.abc import Iterator
from typing import Generic, NamedTuple, Protocol, TypeVar

from siltmq._broker.core import BrokerCore
from siltmq._serving.budget import Budget
from siltmq._serving.link import Link

log = logging.getLogger(__name__)

SWEEP_S = 0.5
# While memory is short, a connection that holds some has this long to make progress.
_PRESSED_STALL_MS = 1000
# Otherwise connections are looked at only so often within a timeout, since there may be very many.
_LOOKS_PER_TIMEOUT = 8


class Guest(Protocol):
    link: Link

    @property
    def is_busy(self) -> bool:
        """It has requests in flight."""

    def is_hoarding(self, half_sent: bool) -> bool:
        """Whether it holds memory by its client's doing. Waiting for the disk is not that."""

    def close(self, reason: str | None = None) -> None: ...


GuestT = TypeVar("GuestT", bound=Guest)


class _Seen(NamedTuple):
    """A connection's state at a sweep, and since when it has been that."""

    state: tuple[int, bool, bool, bool]
    since_s: float


class Crowd(Generic[GuestT]):
    def __init__(self, broker: BrokerCore, budget: Budget) -> None:
        self.turned_away = 0
        """Since the last sweep."""
        self._settings = broker.settings
        self._is_node_marooned = broker.is_marooned
        self._budget = budget
        self._connections: dict[GuestT, _Seen | None] = {}
        self._is_marooned = False
        timeouts_ms = (
            self._settings.request_stall_timeout_ms,
            self._settings.connections_max_idle_ms,
        )
        self._look_every_s = min(ms for ms in timeouts_ms if ms > 0) / 1000 / _LOOKS_PER_TIMEOUT
        self._next_look_s = 0.0

    def __len__(self) -> int:
        return len(self._connections)

    def __iter__(self) -> Iterator[GuestT]:
        return iter(list(self._connections))

    def admit(self, connection: GuestT) -> bool:
        if len(self._connections) >= self._settings.max_connections or self._is_marooned:
            return False
        self._connections[connection] = None
        return True

    def forget(self, connection: GuestT) -> None:
        self._connections.pop(connection, None)

    def sweep(self) -> None:
        if self.turned_away and not self._is_marooned:
            log.warning("Connections turned away by max.connections: %d", self.turned_away)
        self.turned_away = 0
        self._shed_clients_if_marooned()
        now_s = asyncio.get_running_loop().time()
        if now_s >= self._next_look_s or self._budget.may_press:
            self._next_look_s = now_s + self._look_every_s
            self._look_at_all(now_s)

    def _look_at_all(self, now_s: float) -> None:
        for connection, seen in list(self._connections.items()):
            half_sent = connection.link.is_reading and bool(connection.link.inbox)
            busy, congested = connection.is_busy, connection.link.outbox.congested
            state = connection.link.inbox.progress, half_sent, busy, congested
            if seen is None or seen.state != state:
                self._connections[connection] = _Seen(state, now_s)
            else:
                self._close_if_stuck(connection, half_sent, (now_s - seen.since_s) * 1000)

    def _shed_clients_if_marooned(self) -> None:
        """Nothing but a closed connection makes every client ask another node who leads."""
        was_marooned = self._is_marooned
        self._is_marooned = self._is_node_marooned()
        if self._is_marooned and not was_marooned:
            log.warning("Cut off from etcd and from most nodes, this node turns its clients away")
            for connection in self:
                connection.close()
        elif was_marooned and not self._is_marooned:
            log.warning("This node takes clients again")

    def _close_if_stuck(self, connection: GuestT, half_sent: bool, waited_ms: float) -> None:
        settings = self._settings
        share = connection.link.outbox.share
        pressed = waited_ms >= _PRESSED_STALL_MS and self._budget.presses(share)
        # While a socket is not read, there is no telling whether its client has left.
        awaited = connection.is_busy and connection.link.is_reading
        if pressed and connection.is_hoarding(half_sent):
            connection.close("it is stalled and holds memory that other clients need")
        elif half_sent and waited_ms >= settings.request_stall_timeout_ms:
            connection.close("its request stalled half-way")
        elif not awaited and 0 < settings.connections_max_idle_ms <= waited_ms:
            connection.close()
