"""Turns credentials into callers.

Every failure looks the same to the client: after a pause, RefusedError with
SASL_AUTHENTICATION_FAILED. Only the audit log tells the reason. REQUEST_TIMED_OUT means that the
attempt was not judged.
"""

import asyncio
import hashlib
import hmac
import secrets
from collections.abc import Callable

from siltmq._broker.access.caller import Caller, Realm
from siltmq._broker.access.checks import MAX_NAME_CHARACTERS, plain_host
from siltmq._broker.access.credentials import TOKEN_PREFIX, owner_of, token_digest, token_id_of
from siltmq._broker.access.decoys import Decoys
from siltmq._broker.access.model import Mechanism, Proof, User, Verifier
from siltmq._broker.access.recent import Recent
from siltmq._broker.access.scram import ScramExchange
from siltmq._broker.access.sealing import SETTING, Seals
from siltmq._broker.access.slowing import Slowing
from siltmq._broker.access.verifiers import Hasher
from siltmq._errors import ErrorCode, RefusedError

IsSignedBy = Callable[[bytes], bool]
"""Whether a request is signed with this secret. It must compare in constant time."""

REMEMBERED_MS = 300_000
"""How long a password is remembered after its last use, as a hash under this process's key."""
_PASSWORD = Proof("password")
_MAX_REMEMBERED = 10_000


class Logins:
    def __init__(self, realm: Realm, hasher: Hasher, seals: Seals, slowing: Slowing) -> None:
        self._realm = realm
        self._state = realm.state
        self._hasher = hasher
        self._seals = seals
        self._slowing = slowing
        self._decoys = Decoys(realm.state, hasher.iterations)
        self._key = secrets.token_bytes(32)
        self._remembered: Recent[bytes, tuple[Verifier, int]] = Recent(_MAX_REMEMBERED)
        self._checking: dict[bytes, asyncio.Event] = {}
        self._callers: Recent[tuple[str, Proof, str], Caller] = Recent(_MAX_REMEMBERED)
        self._secrets: Recent[bytes, bytes] = Recent(_MAX_REMEMBERED)

    async def with_password(self, name: str, password: str, host: str) -> Caller:
        """For PLAIN and Basic. One of the user's tokens will do as its password."""
        host, name = plain_host(host), name[: MAX_NAME_CHARACTERS + 1]
        if (caller := self._by_token(password, host)) and caller.user == name:
            return caller
        told = repr((host, name, password)).encode(errors="backslashreplace")
        fingerprint = hmac.digest(self._key, told, hashlib.sha256)
        if checking := self._checking.get(fingerprint):  # so that a burst is hashed once
            await checking.wait()
        if caller := self._by_memory(fingerprint, name, host):
            return caller
        checking = self._checking[fingerprint] = asyncio.Event()
        try:
            return await self._check_password(name, password, host, fingerprint)
        finally:
            checking.set()
            self._checking.pop(fingerprint, None)

    async def with_token(self, token: str, host: str) -> Caller:
        """A token can't be guessed, so a good one never waits."""
        host = plain_host(host)
        if caller := self._by_token(token, host):
            return caller
        raise await self._failure("", host, "token", "unknown or expired token")

    def with_certificate(self, name: str, host: str) -> Caller | None:
        """For the name in a certificate that was verified. None if there is no such user."""
        host = plain_host(host)
        if user := self._state.users.get(name):
            return self._caller(user, Proof("certificate"), host)
        self._record(name, host, "certificate", "unknown user")
        return None

    def signed(self, key_id: str, is_signed_by: IsSignedBy, host: str) -> Caller | None:
        """For each request, and quick. After None, call `with_signature`."""
        if self._is_judged_at_once(host := plain_host(host), key_id[:256]):
            return self._by_signature(key_id, is_signed_by, host)
        return None

    def note_wrong_signature(self, key_id: str, host: str) -> None:
        """In the place of `with_signature`, for a request that is turned away at once."""
        if self._is_judged_at_once(host := plain_host(host), key_id := key_id[:256]):
            self._record(key_id, host, "key", "wrong signature or unknown access key")
            self._slowing.note_failure(host, key_id)

    async def with_signature(self, key_id: str, is_signed_by: IsSignedBy, host: str) -> Caller:
        host, key_id = plain_host(host), key_id[:256]
        await self._admit(key_id, host, "key")
        if caller := self._by_signature(key_id, is_signed_by, host):
            return caller
        if (user := self._state.users.get(self._state.key_owners.get(key_id, ""))) is None:
            why = "unknown access key"
        elif self._secret_of(user, key_id) is None:
            why = f"{SETTING} lacks the key that sealed its secret"
        else:
            why = "wrong signature"
        raise await self._failure(key_id, host, "key", why)

    def scram(self, mechanism: Mechanism, host: str) -> ScramExchange:
        host = plain_host(host)

        async def judge(name: str, verifier: Verifier | None, is_proven: bool) -> Caller:
            name, way = name[: MAX_NAME_CHARACTERS + 1], mechanism.sasl_name
            await self._admit(name, host, way)
            if verifier is None:
                raise await self._failure(name, host, way, "malformed message")
            return await self._conclude(name, host, way, verifier, is_proven)

        return ScramExchange(mechanism, lambda name: self._verifier(name, mechanism), judge)

    async def _check_password(self, name: str, password: str, host: str, memo: bytes) -> Caller:
        has_waited = await self._admit(name, host, "password")
        user, mechanism = self._state.users.get(name), self._decoys.mechanism_of(name)
        mechanism = min(user.verifiers) if user and user.verifiers else mechanism
        verifier = self._verifier(name, mechanism)
        parts = verifier.salt, verifier.iterations, host
        derived = await self._hasher.derive(mechanism, password, *parts)
        if not has_waited:  # it may be one of a burst, whose first failures are known by now
            await self._admit(name, host, "password")
        # HMAC pads its key with NUL, so a password that ends in some would match too.
        is_proven = hmac.compare_digest(derived.stored_key, verifier.stored_key)
        is_proven &= "\0" not in password
        caller = await self._conclude(name, host, "password", verifier, is_proven)
        self._remembered.put(memo, (verifier, self._realm.clock()))
        return caller

    async def _conclude(
        self, name: str, host: str, way: str, verifier: Verifier, is_proven: bool
    ) -> Caller:
        """The user or its password may have changed since `verifier` was looked up."""
        user = self._state.users.get(name)
        if not (is_proven and user and verifier in user.verifiers.values()):
            raise await self._failure(name, host, way, "wrong password" if user else "unknown user")
        self._slowing.note_success(host, name)
        return self._caller(user, _PASSWORD, host)

    def _verifier(self, name: str, mechanism: Mechanism) -> Verifier:
        decoy = self._decoys.verifier_of(name, mechanism)  # for all, so that it takes as long
        user = self._state.users.get(name)
        return user.verifiers.get(mechanism, decoy) if user else decoy

    def _by_memory(self, fingerprint: bytes, name: str, host: str) -> Caller | None:
        user, remembered = self._state.users.get(name), self._remembered.get(fingerprint)
        if not (remembered and user):
            return None
        (verifier, used_ms), now_ms = remembered, self._realm.clock()
        if abs(now_ms - used_ms) > REMEMBERED_MS or verifier not in user.verifiers.values():
            return None
        self._remembered.put(fingerprint, (verifier, now_ms))
        self._slowing.note_success(host, name)
        return self._caller(user, _PASSWORD, host)

    def _by_token(self, text: str, host: str) -> Caller | None:
        if not text.startswith(TOKEN_PREFIX):
            return None
        token_id, digest = token_id_of(text), token_digest(text)
        user = self._state.users.get(self._state.token_owners.get(token_id, ""))
        if user is None or (token := user.tokens[token_id]).has_expired(self._realm.clock()):
            return None
        is_proven = hmac.compare_digest(digest, token.digest)
        return self._caller(user, Proof("token", token_id), host) if is_proven else None

    def _is_judged_at_once(self, host: str, key_id: str) -> bool:
        return self._slowing.is_familiar(host, key_id) or not self._slowing.delay_s(host, key_id)

    def _by_signature(self, key_id: str, is_signed_by: IsSignedBy, host: str) -> Caller | None:
        user = self._state.users.get(self._state.key_owners.get(key_id, ""))
        secret = self._secret_of(user, key_id) if user else None
        if not (is_signed_by(secret or self._key) and secret and user):
            return None
        self._slowing.note_success(host, key_id)
        return self._caller(user, Proof("key", key_id), host)

    def _secret_of(self, user: User, key_id: str) -> bytes | None:
        sealed = user.keys[key_id].sealed_secret
        secret = self._secrets.get(sealed)
        if secret is None and (secret := self._seals.open(sealed, owner_of(user, key_id))):
            self._secrets.put(sealed, secret)
        return secret

    def _caller(self, user: User, proof: Proof, host: str) -> Caller:
        """Mostly the same object, so that its rights needn't be found for each request."""
        caller = self._callers.get(key := (user.id, proof, host))
        if caller is None or not caller.is_valid:
            caller = Caller(self._realm, host, user, proof)
            self._callers.put(key, caller)
        return caller

    async def _admit(self, name: str, host: str, way: str) -> bool:
        """Wait for as long as earlier failures call for, and return whether they did."""
        wait_s = self._slowing.take_turn(host, name)
        if wait_s is None:
            self._record(name, host, way, "too many attempts")
            await self._slowing.pause()
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, "too many failed logins; try later")
        if wait_s:
            await asyncio.sleep(wait_s)
        return wait_s > 0

    async def _failure(self, name: str, host: str, way: str, why: str) -> RefusedError:
        if not (self._state.users or self._realm.is_open):
            # A new node, without even an administrator. Kafka's clients give up after a failure.
            await self._slowing.pause()
            return RefusedError(ErrorCode.REQUEST_TIMED_OUT, "no users are known yet; try later")
        self._record(name, host, way, why)
        self._slowing.note_failure(host, name)
        await self._slowing.pause()
        return RefusedError(ErrorCode.SASL_AUTHENTICATION_FAILED, "invalid credentials")

    def _record(self, name: str, host: str, way: str, why: str) -> None:
        """A name that nobody has is left out, since it may be a secret in the wrong field."""
        owner = self._state.key_owners.get(name, "") if way == "key" else name
        user = self._state.users.get(owner)
        who = {"user": user and user.name, "tenant": user and user.tenant, "host": host}
        shown = name if user or way == "certificate" else None
        event = {"action": "login", "outcome": "failed", **who, "name": shown}
        self._realm.audit.fold({**event, "way": way, "why": why})
