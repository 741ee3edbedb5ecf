"""Drops a user's rules and quotas along with a change of it, in waves if there are many.

Allowances go before the change and denials after it, so that the user never has more rights than
before or after, even if this is cut short.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from siltmq._broker.access.acls import MAX_ACLS_OF_TENANT, WAVE_RULES
from siltmq._broker.access.caller import Caller
from siltmq._broker.access.editing import AccessEditor
from siltmq._broker.access.model import QuotaEntity, User
from siltmq._broker.access.records import acl_record, quota_record
from siltmq._broker.access.rules import ANY, Acl, Permission, Resource
from siltmq._broker.access.state import AccessState
from siltmq._broker.journal import Record

# So that a user who keeps adding rules can't put its own removal off.
_MAX_EARLY_WAVES = MAX_ACLS_OF_TENANT // WAVE_RULES


class Edit(NamedTuple):
    user: User
    records: Sequence[Record]
    dropped_rules: Collection[Acl] = ()
    dropped_quotas: Collection[QuotaEntity] = ()


class Shedding:
    """One change. `plan` is as for the editor, and runs for each wave before the change."""

    def __init__(self, state: AccessState, caller: Caller, plan: Callable[[], Edit]) -> None:
        self._state = state
        self._caller = caller
        self._plan = plan
        self._is_made = False
        self._rest: Iterator[Record] = iter(())

    async def run(self, editor: AccessEditor) -> User:
        for _ in range(_MAX_EARLY_WAVES):
            await editor.change(self._next_wave)
            if self._is_made:
                break
        else:
            await editor.change(lambda: self._last_wave(self._plan()))
        while wave := list(islice(self._rest, WAVE_RULES)):
            await editor.change(lambda: [] if self._is_replaced() else wave)
        return self._user

    def _next_wave(self) -> list[Record]:
        edit, self._is_made = self._plan(), False
        if len(edit.dropped_rules) > WAVE_RULES:
            early = islice(filter(self._may_go_early, edit.dropped_rules), WAVE_RULES)
            if wave := [acl_record(edit.user.tenant, acl, exists=False) for acl in early]:
                return wave
        return self._last_wave(edit)

    def _last_wave(self, edit: Edit) -> list[Record]:
        self._user, self._is_made, tenant = edit.user, True, edit.user.tenant
        allowances = [acl for acl in edit.dropped_rules if acl.permission == Permission.ALLOW]
        denials = (acl for acl in edit.dropped_rules if acl.permission != Permission.ALLOW)
        self._rest = chain(
            (acl_record(tenant, acl, exists=False) for acl in denials),
            (quota_record(tenant, entity, {}) for entity in edit.dropped_quotas),
        )
        return [
            *edit.records,
            *(acl_record(tenant, acl, exists=False) for acl in allowances),
            *islice(self._rest, WAVE_RULES),
        ]

    def _may_go_early(self, acl: Acl) -> bool:
        """A manager that changes itself needs its right until the end."""
        is_needed = acl.kind == Resource.CLUSTER and acl.host in (ANY, self._caller.host)
        return acl.permission == Permission.ALLOW and not is_needed

    def _is_replaced(self) -> bool:
        """The denials may be a new user's by now."""
        return self._state.users.get(self._user.name, self._user).id != self._user.id
