"""Whose each connection is. A stranger's waits in the lobby, and a user's has one of the seats."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from siltmq._broker.access.caller import Caller
from siltmq._broker.core import BrokerCore
from siltmq._errors import ErrorCode, RefusedError
from siltmq._http.admission.places import Places
from siltmq._serving.crowd import SWEEP_S
from siltmq._serving.lobby import Lobby

MAX_SEATS = 256
VISIT_KEY = "visit"
"""Under which a request's state has its connection's."""
_LAST_REPLY_S = 1.0


class Visits:
    def __init__(self, core: BrokerCore) -> None:
        self.core = core
        self.lobby = Lobby(core.settings) if core.access.is_required else None
        self.seats = Places(MAX_SEATS, Visit.dismiss)

    @property
    def max_tasks(self) -> int:
        """For the web server, which counts strangers too, and requests whose clients have left."""
        if self.lobby is None:
            return MAX_SEATS
        return 2 * MAX_SEATS + self.core.settings.auth_max_pending_logins

    async def sweep(self) -> None:
        while self.lobby is not None:
            await asyncio.sleep(SWEEP_S)
            self.lobby.sweep()


class Visit:
    """One connection. Each of its requests logs in anew, and through a proxy as anybody."""

    def __init__(
        self, visits: Visits, transport: asyncio.Transport, host: str, finish: Callable[[], None]
    ) -> None:
        """`finish` closes the connection once its reply is sent."""
        self.host = host
        self.anonymous = visits.core.access.anonymous(host)
        self._visits = visits
        self._transport = transport
        self._finish = finish
        self._caller: Caller | None = None
        self._releases: list[Callable[[], object]] = []
        self._login: asyncio.Timeout | None = None
        self._is_over = False
        if visits.lobby is not None:
            visits.lobby.enter(self, host)

    def seat(self, caller: Caller) -> None:
        """Raises RefusedError if there is no room."""
        if caller is self._caller or self._is_over:
            return
        self.unseat()
        visits = self._visits
        # An administrator must be able to raise the limit that it has run into.
        if not caller.is_admin:
            self._releases.append(visits.core.limits.admit(caller))
        if not visits.seats.take(caller.tenant, self):
            self._release()
            why = f"this node has {MAX_SEATS} connections over HTTP; try again"
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, why)
        self._caller = caller
        self._releases.append(visits.core.access.watch(caller, self.dismiss))
        if visits.lobby is not None:
            visits.lobby.leave(self)

    def unseat(self) -> None:
        was_seated = self._caller is not None
        self._release()
        if was_seated and self._visits.lobby is not None and not self._is_over:
            self._visits.lobby.enter(self, self.host)

    @asynccontextmanager
    async def logging_in(self) -> AsyncIterator[None]:
        """Raises TimeoutError once the connection has closed, or slowed logins could pile up."""
        try:
            async with asyncio.timeout(0 if self._is_over else None) as self._login:
                yield
        finally:
            self._login = None

    def dismiss(self) -> None:
        """A user who has just removed its own token is still told that this has worked."""
        self._finish()
        asyncio.get_running_loop().call_later(_LAST_REPLY_S, self.close)

    def close(self, reason: str | None = None) -> None:
        if not self._is_over:
            self._transport.abort()

    def end(self) -> None:
        """The connection has closed."""
        self._is_over = True
        self._release()
        if self._visits.lobby is not None:
            self._visits.lobby.leave(self)
        if self._login and not self._login.expired():
            self._login.reschedule(0)

    def _release(self) -> None:
        self._caller = None
        self._visits.seats.leave(self)
        while self._releases:
            self._releases.pop()()
