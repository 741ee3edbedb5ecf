"""Makes the administrator that `auth.admin.user` and `auth.admin.password` name.

Each pair of values is applied once. So a restart, or a node with older settings, doesn't undo what
was changed since, and an operator who is locked out starts a node with a new password.
"""

import hashlib
import logging
import secrets
from dataclasses import replace

from siltmq._broker.access import checks, records
from siltmq._broker.access.caller import Realm
from siltmq._broker.access.editing import AccessEditor
from siltmq._broker.access.model import Mechanism
from siltmq._broker.access.names import DEFAULT_TENANT
from siltmq._broker.access.users import Users
from siltmq._broker.access.verifiers import MAX_ITERATIONS, SALT_BYTES, Hasher
from siltmq._broker.journal import Record
from siltmq._config import Settings
from siltmq._errors import RefusedError, StartupError

log = logging.getLogger(__name__)

_KEPT_SEEDS = 16


class FirstAdmin:
    def __init__(
        self, settings: Settings, realm: Realm, editor: AccessEditor, users: Users, hasher: Hasher
    ) -> None:
        self._name = settings.auth_admin_user or ""
        self._password = settings.auth_admin_password or ""
        self._realm = realm
        self._editor = editor
        self._users = users
        self._hasher = hasher

    async def apply(self) -> None:
        """Raises RefusedError while the catalog can't be changed."""
        if not self._password:
            return
        state, name = self._realm.state, self._name
        await self._editor.catch_up()
        known = list(state.seeds)
        if state.has_admin() and await self._is_among(known):
            await self._warn_if_superseded()
            return
        seed = await self._seed(secrets.token_bytes(SALT_BYTES))
        verifiers = await self._hasher.new_verifiers(self._password, "")

        def plan() -> list[Record]:
            if state.seeds != known:  # another node came first, perhaps with the same values
                return []
            seeds = records.seeds_record([*known, seed][-_KEPT_SEEDS:])
            if user := state.users.get(name):
                if not user.is_admin:  # whoever holds its tokens and keys isn't made one too
                    user = replace(user, id=secrets.token_hex(8), tokens={}, keys={})
                user = replace(user, is_admin=True, verifiers=verifiers)
                return [seeds, records.user_record(user)]
            user = replace(self._users.draft(name, DEFAULT_TENANT, True), verifiers=verifiers)
            return [seeds, *self._users.creation(user)]

        await self._editor.change(plan)
        if state.seeds == known:
            return
        if seed not in state.seeds:
            await self.apply()
            return
        who = {"user": None, "tenant": None, "host": None, "name": name}
        self._realm.audit.write({"action": "set administrator", "outcome": "done", **who})

    async def _is_among(self, seeds: list[str]) -> bool:
        for seed in reversed(seeds):
            if await self._seed(bytes.fromhex(seed.partition(":")[0])) == seed:
                return True
        return False

    async def _seed(self, salt: bytes) -> str:
        salted = salt + hashlib.sha256(self._name.encode()).digest()
        mechanism = Mechanism.SCRAM_SHA_256
        verifier = await self._hasher.derive(mechanism, self._password, salted, MAX_ITERATIONS, "")
        return f"{salt.hex()}:{verifier.stored_key.hex()}"

    async def _warn_if_superseded(self) -> None:
        user = self._realm.state.users.get(self._name)
        if user and user.is_admin and user.verifiers:
            mechanism, kept = min(user.verifiers.items())
            parts = kept.salt, kept.iterations, ""
            if await self._hasher.derive(mechanism, self._password, *parts) == kept:
                return
        log.warning(
            "auth.admin.password has no effect, since user %s was changed after it was applied."
            " A password that this setting hasn't had before would be applied",
            self._name,
        )


def check_settings(settings: Settings) -> None:
    try:
        if settings.auth_admin_password:
            checks.check_user_name(settings.auth_admin_user or "")
            checks.check_password(settings.auth_admin_password)
    except RefusedError as refusal:
        raise StartupError(f"auth.admin.user and auth.admin.password: {refusal}") from None
