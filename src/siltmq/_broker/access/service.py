"""`core.access`: the parts of access, put together."""

import asyncio
import logging
from pathlib import Path

from siltmq._broker.access import first_admin
from siltmq._broker.access.acls import Acls
from siltmq._broker.access.audit import Audit
from siltmq._broker.access.audit_file import AuditFile
from siltmq._broker.access.caller import Caller, Realm
from siltmq._broker.access.checks import plain_host
from siltmq._broker.access.credentials import Credentials
from siltmq._broker.access.editing import AccessEditor
from siltmq._broker.access.leftovers import Leftovers
from siltmq._broker.access.logins import Logins
from siltmq._broker.access.quotas import Quotas
from siltmq._broker.access.sealing import SETTING, Seals
from siltmq._broker.access.slowing import Slowing
from siltmq._broker.access.tenants import Tenants
from siltmq._broker.access.users import Users
from siltmq._broker.access.verifiers import Hasher
from siltmq._broker.access.watching import Callback, Watches
from siltmq._broker.parts import Parts
from siltmq._clock import Clock
from siltmq._config import Settings
from siltmq._errors import RefusedError, StartupError
from siltmq._figures import counted
from siltmq._loop.tasks import Chore

log = logging.getLogger(__name__)

_FIRST_PAUSE_S = 0.25
_MAX_PAUSE_S = 4.0


class Equipment:
    """What the settings name outside the catalog. It is checked before anything is recovered."""

    def __init__(self, settings: Settings) -> None:
        """Raises StartupError."""
        first_admin.check_settings(settings)
        self.seals = Seals(settings)
        limits = settings.audit_file_max_bytes, settings.audit_file_kept
        self.file = AuditFile(Path(settings.audit_file), *limits) if settings.audit_file else None


class Access:
    def __init__(
        self, settings: Settings, equipment: Equipment, parts: Parts, clock: Clock
    ) -> None:
        self.is_required = settings.auth_required
        self.audit = Audit(clock, equipment.file)
        self._settings = settings
        self._state = state = parts.catalog.access
        self.realm = realm = Realm(state, self.audit, clock, not self.is_required)
        self._editor = editor = AccessEditor(parts, settings.node_id)
        self._hasher = hasher = Hasher(settings.auth_scram_iterations)
        self._watches = Watches(realm)
        self.tenants = Tenants(state, editor, Leftovers(parts))
        self.users = Users(state, editor, hasher, clock)
        self.credentials = Credentials(state, editor, self.users, equipment.seals, clock)
        self.acls = Acls(state, editor)
        self.quotas = Quotas(state, editor)
        slowing = Slowing(clock, settings.auth_failure_delay_ms)
        self.logins = Logins(realm, hasher, equipment.seals, slowing)
        self._first_admin = first_admin.FirstAdmin(settings, realm, editor, self.users, hasher)
        self._faults: tuple[int, list[str]] = -1, []
        self._preparing = Chore(self._prepare_when_possible, self._fail)

    @property
    def generation(self) -> int:
        """It grows whenever a tenant, user, credential, rule or quota changes."""
        return self._state.generation

    def anonymous(self, host: str) -> Caller:
        """Who has not logged in: an administrator, or with `auth.required` one without rights."""
        return Caller(self.realm, plain_host(host))

    def watch(self, caller: Caller, end: Callback) -> Callback:
        """`end` is called once, when its user, credential or tenant goes or its token expires.

        Call what this returns when the connection closes.
        """
        return self._watches.watch(caller, end)

    def on_change(self, listener: Callback) -> Callback:
        """It is called on every node, in the turn after a change. Call the result to stop that."""
        return self._watches.on_change(listener)

    async def begin(self, is_catalog_current: bool = True) -> None:
        """Before clients are served. Raises StartupError."""
        settings = self._settings
        try:
            if is_catalog_current:
                await self._prepare()
            else:
                self._preparing.start()
        except RefusedError as refusal:
            log.warning("The settings auth.* can't be applied yet: %s", refusal)
            self._preparing.start()
        is_hopeless = is_catalog_current and not settings.auth_admin_password
        if self.is_required and is_hopeless and not self._state.has_admin():
            raise StartupError(
                "auth.required is set and there is no administrator;"
                " give auth.admin.user and auth.admin.password"
            )
        for problem in self.problems():
            log.error("Logins: %s", problem)

    async def close(self) -> None:
        await self._preparing.cancel()
        await self._editor.finish_changes()
        self._watches.close()
        self._hasher.close()
        await self.audit.close()

    def problems(self) -> list[str]:
        """Anybody may ask, so the users and keys are gone through only after a change."""
        if self._faults[0] != self.generation:
            self._faults = self.generation, self._find_faults()
        return self.audit.problems() + self._faults[1]

    def _find_faults(self) -> list[str]:
        found = []
        if keys := self.credentials.unreadable_keys():
            fault = "lacks" if self._settings.auth_secrets_key_file else "is not set to"
            found.append(
                f"{counted(len(keys), 'access key')} can't log in, since {SETTING} {fault}"
                " the key that sealed their secrets"
            )
        if self.is_required and not self._state.has_admin():
            found.append("there is no administrator yet")
        return found

    async def _prepare(self) -> None:
        await self._first_admin.apply()
        if resealed := self.credentials.resealing():
            await self._editor.change(self.credentials.resealing)
            log.info("Sealed the secrets of %s with the first key", counted(len(resealed), "user"))

    async def _prepare_when_possible(self) -> None:
        pause_s = _FIRST_PAUSE_S
        while True:
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _MAX_PAUSE_S)
            try:
                return await self._prepare()
            except RefusedError as refusal:
                log.debug("The settings auth.* can't be applied yet: %s", refusal)

    def _fail(self, error: Exception) -> None:
        log.error("The settings auth.* can't be applied", exc_info=error)
