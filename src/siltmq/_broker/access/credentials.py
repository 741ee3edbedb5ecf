"""Gives out and takes back users' API tokens and access keys. A secret is shown only once."""

import hashlib
import re
import secrets
from dataclasses import dataclass, field, replace

from siltmq._broker.access import checks
from siltmq._broker.access.acls import require_alter
from siltmq._broker.access.caller import Caller
from siltmq._broker.access.editing import AccessEditor
from siltmq._broker.access.model import AccessKey, Token, User
from siltmq._broker.access.records import user_record
from siltmq._broker.access.sealing import Seals
from siltmq._broker.access.state import AccessState
from siltmq._broker.access.users import Users
from siltmq._broker.journal import Record
from siltmq._clock import Clock
from siltmq._config.units import DAY_MS
from siltmq._errors import invalid_request

MAX_TOKENS = 32
MAX_KEYS = 8
TOKEN_PREFIX = "silt_"
_MAX_LIFETIME_MS = 100 * 365 * DAY_MS
_KEY_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,127}")
_MIN_SECRET_CHARACTERS = 8


@dataclass(frozen=True)
class Issued:
    id: str
    secret: str = field(repr=False)
    """The whole token, or the key's secret."""
    expires_ms: int | None = None


def token_digest(token: str) -> bytes:
    """Without salt or rounds, since a token is 256 random bits."""
    return hashlib.sha256(token.encode(errors="surrogatepass")).digest()


def token_id_of(token: str) -> str:
    return token.removeprefix(TOKEN_PREFIX).partition("_")[0]


def owner_of(user: User, key_id: str) -> str:
    """What a key's secret is sealed for."""
    return f"{user.id}/{key_id}"


class Credentials:
    def __init__(
        self, state: AccessState, editor: AccessEditor, users: Users, seals: Seals, clock: Clock
    ) -> None:
        self._state = state
        self._editor = editor
        self._users = users
        self._seals = seals
        self._clock = clock

    async def create_token(
        self, caller: Caller, user: str, lifetime_ms: int | None = None, label: str = ""
    ) -> Issued:
        """It has all of the user's rights. A user may make its own."""
        token_id, now_ms = secrets.token_hex(8), self._clock()
        text = f"{TOKEN_PREFIX}{token_id}_{secrets.token_urlsafe(32)}"
        expires_ms = None if lifetime_ms is None else now_ms + lifetime_ms
        token = Token(token_id, label, now_ms, expires_ms, token_digest(text))

        def plan() -> list[Record]:
            owner = self._users.changeable(caller, user, by_itself=True)
            live = {k: t for k, t in owner.tokens.items() if not t.has_expired(self._clock())}
            checks.check_room(len(live) + 1, MAX_TOKENS, "tokens for a user")
            return [user_record(replace(owner, tokens={**live, token_id: token}))]

        self._users.admit(caller, user, by_itself=True)
        with caller.act("create token", user, token=token_id, expires_ms=expires_ms):
            checks.check_text(label, "a token's label", min_characters=0)
            if lifetime_ms is not None and not 0 < lifetime_ms <= _MAX_LIFETIME_MS:
                raise invalid_request("a token lasts from a millisecond to 100 years, or for ever")
            await self._editor.change(plan)
        return Issued(token_id, text, expires_ms)

    async def remove_token(self, caller: Caller, user: str, token_id: str) -> None:
        def plan() -> list[Record]:
            owner = self._users.changeable(caller, user, by_itself=True)
            tokens = dict(owner.tokens)
            if tokens.pop(token_id, None) is None:
                raise checks.not_found("token")
            return [user_record(replace(owner, tokens=tokens))]

        self._users.admit(caller, user, by_itself=True)
        # Someone may give the whole token by mistake.
        with caller.act("remove token", user, token=token_id_of(token_id)[:16]):
            await self._editor.change(plan)

    async def create_key(
        self, caller: Caller, user: str, key_id: str | None = None, secret: str | None = None
    ) -> Issued:
        """For RocketMQ's clients. What isn't given is made up."""
        issued = Issued(
            f"AK{secrets.token_hex(9).upper()}" if key_id is None else key_id,
            secrets.token_urlsafe(32) if secret is None else secret,
        )

        def plan() -> list[Record]:
            owner = self._users.changeable(caller, user)
            if issued.id in self._state.key_owners:
                raise checks.taken(f"access key {issued.id}")
            checks.check_room(len(owner.keys) + 1, MAX_KEYS, "access keys for a user")
            sealed = self._seals.seal(issued.secret.encode(), owner_of(owner, issued.id))
            key = AccessKey(issued.id, self._clock(), sealed)
            return [user_record(replace(owner, keys={**owner.keys, key.id: key}))]

        require_alter(caller)
        with caller.act("create key", user, key=issued.id):
            if not _KEY_ID.fullmatch(issued.id):
                raise invalid_request(
                    "an access key has 1 to 128 ASCII letters, digits and . _ @ -,"
                    " and begins with a letter or digit"
                )
            checks.check_text(issued.secret, "a key's secret", _MIN_SECRET_CHARACTERS)
            await self._editor.change(plan)
        return issued

    async def remove_key(self, caller: Caller, user: str, key_id: str) -> None:
        def plan() -> list[Record]:
            owner = self._users.changeable(caller, user)
            keys = dict(owner.keys)
            if keys.pop(key_id, None) is None:
                raise checks.not_found("access key")
            return [user_record(replace(owner, keys=keys))]

        require_alter(caller)
        with caller.act("remove key", user, key=key_id):
            await self._editor.change(plan)

    def resealing(self) -> list[Record]:
        """A plan that puts every secret under the first key of the file."""
        changed = []
        for name in sorted(set(self._state.key_owners.values())):
            user = self._state.users[name]
            keys = {key.id: self._resealed(user, key) for key in user.keys.values()}
            if keys != user.keys:
                changed.append(user_record(replace(user, keys=keys)))
        return changed

    def unreadable_keys(self) -> list[str]:
        return sorted(
            key_id
            for key_id, name in self._state.key_owners.items()
            if not self._seals.has_key_of(self._state.users[name].keys[key_id].sealed_secret)
        )

    def _resealed(self, user: User, key: AccessKey) -> AccessKey:
        owner, sealed = owner_of(user, key.id), key.sealed_secret
        if self._seals.is_outdated(sealed) and (secret := self._seals.open(sealed, owner)):
            return replace(key, sealed_secret=self._seals.seal(secret, owner))
        return key
