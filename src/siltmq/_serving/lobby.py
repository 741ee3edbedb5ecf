"""Holds the connections that have not logged in, so that they can't crowd out those that have.

A newcomer is never refused, or idle connections could keep users and nodes out. It takes the place
of the oldest connection from the address that has the most.
"""

import asyncio
import logging
from collections.abc import Iterator
from typing import Protocol

from siltmq._config import Settings

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 16 << 10


class Stranger(Protocol):
    def close(self, reason: str | None = None) -> None: ...


class Lobby:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._hosts: dict[Stranger, str] = {}
        self._arrivals: dict[str, dict[Stranger, float]] = {}
        self._displaced = 0

    def __len__(self) -> int:
        return len(self._hosts)

    def __iter__(self) -> Iterator[Stranger]:
        return iter(self._hosts)

    def enter(self, connection: Stranger, host: str) -> None:
        arrivals, settings = self._arrivals, self._settings
        if len(arrivals.get(host, ())) >= settings.auth_max_pending_logins_per_ip:
            self._displace(host)
        elif len(self._hosts) >= settings.auth_max_pending_logins:
            self._displace(max(arrivals, key=lambda each: len(arrivals[each])))
        self._hosts[connection] = host
        arrivals.setdefault(host, {})[connection] = asyncio.get_running_loop().time()

    def leave(self, connection: Stranger) -> None:
        if (host := self._hosts.pop(connection, None)) is not None:
            del self._arrivals[host][connection]
            if not self._arrivals[host]:
                del self._arrivals[host]

    def sweep(self) -> None:
        due = asyncio.get_running_loop().time() - self._settings.auth_login_timeout_ms / 1000
        late = [each for each, host in self._hosts.items() if self._arrivals[host][each] <= due]
        for connection in late:
            self._send_away(connection)
        # One line for all, or anybody could fill the log.
        if late:
            log.warning("Connections closed by auth.login.timeout.ms: %d", len(late))
        if self._displaced:
            log.warning("Connections closed by auth.max.pending.logins: %d", self._displaced)
            self._displaced = 0

    def close(self) -> None:
        for connection in list(self._hosts):
            self._send_away(connection)

    def _displace(self, host: str) -> None:
        self._displaced += 1
        self._send_away(next(iter(self._arrivals[host])))

    def _send_away(self, connection: Stranger) -> None:
        self.leave(connection)
        connection.close()
