"""Makes, changes and removes tenants. Only administrators may."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, fields, replace
from functools import partial
from itertools import islice
from typing import Any

from siltmq._broker.access import checks, records
from siltmq._broker.access.acls import WAVE_RULES
from siltmq._broker.access.caller import Caller
from siltmq._broker.access.editing import AccessEditor
from siltmq._broker.access.leftovers import Leftovers
from siltmq._broker.access.model import Tenant
from siltmq._broker.access.names import DEFAULT_TENANT
from siltmq._broker.access.rules import Permission
from siltmq._broker.access.state import AccessState
from siltmq._broker.journal import Record
from siltmq._errors import ErrorCode, RefusedError, invalid_request

MAX_TENANTS = 10_000
CHANGEABLE = tuple(each.name for each in fields(Tenant) if each.name not in ("name", "id"))


class Tenants:
    def __init__(self, state: AccessState, editor: AccessEditor, leftovers: Leftovers) -> None:
        self._state = state
        self._editor = editor
        self._leftovers = leftovers

    @property
    def by_name(self) -> Mapping[str, Tenant]:
        """For the broker's own use. Don't keep it, since it may be replaced."""
        return self._state.tenants

    def describe_all(self, caller: Caller) -> list[Tenant]:
        caller.require_admin("list tenants")
        return sorted(self._state.tenants.values(), key=lambda tenant: tenant.name)

    def describe(self, caller: Caller, name: str) -> Tenant:
        """A user may see its own."""
        if not (caller.is_valid and name == caller.tenant):
            caller.require_admin("describe another tenant")
        return self._require(name)

    async def create(self, caller: Caller, tenant: Tenant) -> Tenant:
        tenant = replace(tenant, id=secrets.token_hex(8))

        def plan() -> list[Record]:
            caller.require_admin("create a tenant")
            checks.check_tenant(tenant)
            if tenant.name in self._state.tenants:
                raise checks.taken(f"tenant {tenant.name}")
            checks.check_room(len(self._state.tenants) + 1, MAX_TENANTS, "tenants")
            return [records.tenant_record(tenant)]

        caller.require_admin("create a tenant")
        limits = {key: value for key, value in asdict(tenant).items() if key in CHANGEABLE}
        with caller.act("create tenant", tenant.name, limits=limits):
            # The removal of an earlier one of this name may have been cut short.
            await self._editor.change(
                plan, tenant.name, partial(self._leftovers.clear, tenant.name)
            )
        return tenant

    async def change(self, caller: Caller, name: str, changes: Mapping[str, Any]) -> Tenant:
        """Fields that aren't named stay as they are, and None lifts a limit."""
        planned: list[Tenant] = []

        def plan() -> list[Record]:
            caller.require_admin("change a tenant")
            planned.append(replace(self._require(name), **changes))
            checks.check_tenant(planned[-1])
            return [records.tenant_record(planned[-1])]

        caller.require_admin("change a tenant")
        if not set(changes) <= set(CHANGEABLE):
            raise invalid_request(f"a tenant has {', '.join(CHANGEABLE)}")
        with caller.act("change tenant", name, limits=dict(changes)):
            await self._editor.change(plan)
        return planned[-1]

    async def remove(self, caller: Caller, name: str) -> None:
        """With its rules, quotas, groups and transactional ids."""
        state, is_gone = self._state, False

        def plan() -> list[Record]:
            nonlocal is_gone
            caller.require_admin("remove a tenant")
            tenant = self._require(name)
            if name == DEFAULT_TENANT:
                raise RefusedError(ErrorCode.POLICY_VIOLATION, "the default tenant stays")
            if users := [user.name for user in state.users.values() if user.tenant == name]:
                message = f"tenant {name} still has users, such as {min(users)}; remove them first"
                raise RefusedError(ErrorCode.POLICY_VIOLATION, message)
            self._editor.refuse_if_it_has_topics(name)
            wave = list(islice(self._erasures(name), WAVE_RULES))
            is_gone = len(wave) < WAVE_RULES
            return [*wave, records.removal_record(tenant)] if is_gone else wave

        caller.require_admin("remove a tenant")
        with caller.act("remove tenant", name):
            while not is_gone:
                await self._editor.change(plan, vacant_tenant=name)
        with suppress(RefusedError):  # then they expire, or go when the name is taken again
            await self._leftovers.clear(name)

    def _erasures(self, name: str) -> Iterator[Record]:
        """Denials after allowances, since a new user may cut a removal short."""
        rules = self._state.acls_of(name)
        for permission in Permission.ALLOW, Permission.DENY:
            own = (acl for acl in rules if acl.permission == permission)
            yield from (records.acl_record(name, acl, exists=False) for acl in own)
        yield from (records.quota_record(name, e, {}) for e in self._state.quotas.get(name, ()))

    def _require(self, name: str) -> Tenant:
        if tenant := self._state.tenants.get(name):
            return tenant
        raise checks.not_found("tenant")
