"""Who speaks over one connection. Each request says so for itself, by its signature.

A signature never vouches for another request. One without it is of the user that the client's
certificate names, or else of nobody.
"""

import hashlib
import hmac
from collections.abc import Callable
from typing import NamedTuple, Protocol

from siltmq._broker.access.caller import Caller
from siltmq._broker.access.names import DEFAULT_TENANT
from siltmq._broker.core import BrokerCore
from siltmq._errors import ErrorCode, RefusedError

_MAX_KEYS = 256
_UNSIGNED = ""


class Signer:
    """HMAC-SHA1 under one secret, which both protocols use."""

    def __init__(self, secret: bytes) -> None:
        self._keyed = hmac.new(secret, digestmod=hashlib.sha1)

    def digest(self, content: bytes) -> bytes:
        mac = self._keyed.copy()
        mac.update(content)
        return mac.digest()


class Signature(Protocol):
    @property
    def key_id(self) -> str: ...

    def is_by(self, signer: Signer) -> bool: ...


class Login(NamedTuple):
    caller: Caller
    signer: Signer | None


class Callers:
    def __init__(
        self,
        core: BrokerCore,
        host: str,
        certificate_name: str | None,
        close: Callable[[str | None], None],
    ) -> None:
        self.caller = self._nobody = core.access.anonymous(host)
        """Of the latest request. For scheduling, and never for a decision."""
        self._core = core
        self._host = host
        self._certificate_name = certificate_name
        self._close = close
        self._logins: dict[str, Login] = {}
        self._tenants: set[str] = set()
        self._endings: list[Callable[[], object]] = []
        self._is_closed = False

    @property
    def is_proven(self) -> bool:
        """Some request has been let in."""
        return bool(self._logins)

    def close(self) -> None:
        self._is_closed = True
        while self._endings:
            self._endings.pop()()

    def heeds(self, key_id: str | bytes) -> bool:
        """Like RocketMQ without ACLs, an open broker that has no keys or tenants ignores a key."""
        if not key_id:
            return False
        state = self._core.catalog.access
        is_plain = not state.key_owners and state.tenants.keys() <= {DEFAULT_TENANT}
        return self._core.access.is_required or not is_plain

    def might_log_in(self, key_id: str) -> bool:
        """For a request whose signature can't be checked before more of it has come."""
        state = self._core.catalog.access
        return key_id in state.key_owners if key_id else self._certificate_name in state.users

    def login_of(self, key_id: str) -> Login | None:
        """Of a key that has been proven here, or with none of the unsigned requests."""
        login = self._logins.get(key_id)
        return login if login and login.caller.is_valid else None

    def identify(self, signature: Signature | None) -> Caller | None:
        """After None, call `identify_slowly`. Both raise RefusedError."""
        if signature is None:
            login = self.login_of(_UNSIGNED)
            return self._note(login.caller) if login else self._let_in_unsigned()
        if (login := self.login_of(signature.key_id)) and login.signer:
            return self._note(login.caller) if signature.is_by(login.signer) else None
        attempt = _Attempt(signature)
        caller = self._core.access.logins.signed(signature.key_id, attempt, self._host)
        return caller and self._let_in(signature.key_id, Login(caller, attempt.signer))

    async def identify_slowly(self, signature: Signature) -> Caller:
        attempt, logins = _Attempt(signature), self._core.access.logins
        try:
            caller = await logins.with_signature(signature.key_id, attempt, self._host)
        except RefusedError as refusal:
            if refusal.code != ErrorCode.SASL_AUTHENTICATION_FAILED:
                raise
            raise RefusedError(refusal.code, "the access key or its signature is wrong") from None
        return self._let_in(signature.key_id, Login(caller, attempt.signer))

    def refuse(self, why: str) -> RefusedError:
        """Record a request that proves nothing. Returns what to raise."""
        self._nobody.deny("login", why)
        return RefusedError(ErrorCode.SASL_AUTHENTICATION_FAILED, why)

    def _let_in_unsigned(self) -> Caller:
        name, logins = self._certificate_name, self._core.access.logins
        caller = (name and logins.with_certificate(name, self._host)) or self._nobody
        if not caller.is_valid:
            raise self.refuse("this broker needs requests to be signed with an access key")
        return self._let_in(_UNSIGNED, Login(caller, None))

    def _let_in(self, key_id: str, login: Login) -> Caller:
        core, caller = self._core, login.caller
        if len(self._logins) >= _MAX_KEYS:
            raise self.refuse(f"a connection may use {_MAX_KEYS} access keys")
        if caller.tenant not in self._tenants:
            self._endings.append(core.limits.admit(caller))
            self._tenants.add(caller.tenant)
        if caller.user is not None:
            self._endings.append(core.access.watch(caller, self._end))
        self._logins[key_id] = login
        if self._is_closed:
            self.close()
        return self._note(caller)

    def _note(self, caller: Caller) -> Caller:
        self.caller = caller
        return caller

    def _end(self) -> None:
        self._close("its user or access key has been removed")


class _Attempt:
    """It keeps the signer, so that later requests cost one HMAC and no look-up."""

    def __init__(self, signature: Signature) -> None:
        self.signer: Signer | None = None
        self._signature = signature

    def __call__(self, secret: bytes) -> bool:
        self.signer = Signer(secret)
        return self._signature.is_by(self.signer)
