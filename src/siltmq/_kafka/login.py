"""Who a connection is: by SASL, by its certificate, or nobody on a broker that requires no login.

That is settled by its first request other than ApiVersions and SASL's. From then on it may log in
again, but only as the same user.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Protocol

from siltmq._broker.access.caller import Caller
from siltmq._broker.access.logins import Logins
from siltmq._broker.access.model import Mechanism
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.rights import BEFORE_LOGIN

if TYPE_CHECKING:
    from siltmq._kafka.api import Api, Context

_SCRAM = {each.sasl_name: each for each in Mechanism}
_AUTHENTICATE = 36
_MAX_REQUESTS_OF_STRANGER = 16
# kafka-python drops a reply that arrives together with the connection's end.
_LINGER_S = 0.2


class _Exchange(Protocol):
    caller: Caller | None

    async def step(self, message: bytes) -> bytes: ...


class _PlainExchange:
    """RFC 4616."""

    def __init__(self, logins: Logins, host: str) -> None:
        self.caller: Caller | None = None
        self._logins = logins
        self._host = host

    async def step(self, message: bytes) -> bytes:
        parts = message.decode(errors="surrogateescape").split("\0", 3)
        # Nobody acts for another. What is malformed fails as an unknown user does, and as slowly.
        is_sound = len(parts) == 3 and parts[0] in ("", parts[1])
        name, password = parts[1:] if is_sound else ("", "")
        self.caller = await self._logins.with_password(name, password, self._host)
        return b""


class Login:
    def __init__(self, context: Context) -> None:
        self.is_watchful = True
        """Each request must pass `check`."""
        self.expects_raw_token = False
        self.has_failed = False
        """Nothing more may start, and the connection is about to end."""
        self.certified: Caller | None = None
        """The user that its certificate names. SASL, if it comes in time, takes precedence."""
        self.let_in: Callable[[], None] = lambda: None
        """Lifts the limits on strangers. Raises RefusedError if there is no room."""
        self.end: Callable[[str | None], None] = lambda reason: None
        self._context = context
        self._access = context.broker.access
        self._exchange: _Exchange | None = None
        self._is_in = self._is_settled = self._has_expired = False
        self._requests_left = _MAX_REQUESTS_OF_STRANGER
        self._uncount: Callable[[], object] = lambda: None
        self._unwatch: Callable[[], object] = lambda: None
        self._expiry: asyncio.TimerHandle | None = None

    @property
    def lifetime_ms(self) -> int:
        """Of a login by SASL that has just succeeded; 0 is for ever."""
        return 0 if self._exchange else self._context.broker.settings.connections_max_reauth_ms

    @property
    def mechanisms(self) -> tuple[str, ...]:
        return tuple(self._context.broker.settings.sasl_enabled_mechanisms.split(","))

    def check(self, api: Api) -> None:
        """Raises RefusedError if the request is to close the connection."""
        if self._exchange and api.key != _AUTHENTICATE:
            raise _illegal(f"{api.name} came in the middle of a login")
        if certified := self.certified:
            self.certified = None
            self._become(certified)
        is_stranger = self._access.is_required and not self._is_in
        if api.rule is BEFORE_LOGIN:
            self._requests_left -= is_stranger
            if self._requests_left < 0:
                raise _illegal("it made too many requests without logging in")
        elif is_stranger:
            why = f"{api.name} needs a login, since auth.required is set"
            self._context.caller.deny("login", why)
            raise _illegal(why)
        elif self._has_expired:
            raise _illegal("its login is older than connections.max.reauth.ms")
        else:
            if not self._is_in:
                self._become(self._context.caller)
            self._is_settled, self.is_watchful = True, False

    def begin(self, mechanism: str, with_raw_tokens: bool) -> None:
        """Raises RefusedError."""
        if self._is_settled and self._context.caller.user is None:
            raise _illegal("a login must come before any other request")
        self.is_watchful = True
        logins, host = self._access.logins, self._context.client_host
        if mechanism not in self.mechanisms:
            self._context.caller.deny("login", "its mechanism is not enabled")
            self._fail()
            raise RefusedError(ErrorCode.UNSUPPORTED_SASL_MECHANISM)
        scram = _SCRAM.get(mechanism)
        self._exchange = logins.scram(scram, host) if scram else _PlainExchange(logins, host)
        self.expects_raw_token = with_raw_tokens

    async def step(self, token: bytes) -> bytes:
        """Raises RefusedError."""
        if (exchange := self._exchange) is None:
            raise _illegal("SaslHandshake must come first")
        try:
            answer = await exchange.step(token)
            if exchange.caller:
                self._succeed(exchange.caller)
        except RefusedError:
            self._fail()
            raise
        return answer

    def close(self) -> None:
        self._stop_counting()
        self._stop_watching()

    def _succeed(self, caller: Caller) -> None:
        if self._is_settled and caller.user != self._context.caller.user:
            why = "a connection may log in again only as the same user"
            self._context.caller.deny("log in again", why, caller.user)
            raise RefusedError(ErrorCode.SASL_AUTHENTICATION_FAILED, why)
        if self._context.is_closed:
            return
        self._become(caller)
        self._exchange, self.expects_raw_token = None, False
        self._is_settled, self._has_expired = True, False
        if lifetime_ms := self.lifetime_ms:
            self._expiry = asyncio.get_running_loop().call_later(lifetime_ms / 1000, self._expire)

    def _fail(self) -> None:
        self.has_failed = True
        asyncio.get_running_loop().call_later(_LINGER_S, self.end, None)

    def _become(self, caller: Caller) -> None:
        context = self._context
        self._stop_watching()
        if not self._is_settled:  # or it stays counted, though its tenant's limit may have fallen
            self._stop_counting()
            self._uncount = context.broker.limits.admit(caller)
        if not self._is_in:
            self.let_in()
        context.caller, self._is_in = caller, True
        if caller.user is not None:
            self._unwatch = self._access.watch(caller, partial(self.end, "its login is gone"))

    def _stop_counting(self) -> None:
        uncount, self._uncount = self._uncount, lambda: None
        uncount()

    def _stop_watching(self) -> None:
        self._unwatch()
        if self._expiry:
            self._expiry.cancel()

    def _expire(self) -> None:
        self._has_expired = self.is_watchful = True


def _illegal(why: str) -> RefusedError:
    return RefusedError(ErrorCode.ILLEGAL_SASL_STATE, why)
