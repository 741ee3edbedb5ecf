"""Lists, adds and deletes the rules of the caller's tenant."""

from collections.abc import Callable, Iterable, Sequence

from siltmq.broker.access import checks
from siltmq.broker.access.caller import Caller
from siltmq.broker.access.editing import AccessEditor
from siltmq.broker.access.records import acl_record
from siltmq.broker.access.rules import USER_PREFIX, Acl, Operation, Resource
from siltmq.broker.access.state import AccessState
from siltmq.broker.journal import Record
from siltmq.errors import RefusedError

MAX_ACLS = 200_000
MAX_ACLS_OF_TENANT = 20_000
_MAX_COMPARISONS = 500_000

Matcher = Callable[[Acl], bool]


def check_acl_room(state: AccessState, tenant: str, added: int) -> None:
    if added > 0:
        own = sum(map(len, state.acls.get(tenant, {}).values()))
        checks.check_room(own + added, MAX_ACLS_OF_TENANT, "rules in a tenant")
        checks.check_room(state.acl_count + added, MAX_ACLS, "rules")


def check_same_tenant(state: AccessState, caller: Caller, name: str) -> None:
    """A rule or quota for another tenant's user does nothing. Only an administrator is told."""
    if caller.is_admin and (user := state.users.get(name)) and user.tenant != caller.tenant:
        raise checks.invalid(
            f"user {name} is of tenant {user.tenant}, and this would apply only in {caller.tenant}"
        )


def acl_text(acl: Acl) -> str:
    """For the audit log."""
    what = f"{acl.permission.name} {acl.operation.name} on {acl.pattern.name} {acl.kind.name}"
    return f"{what.lower()} from {acl.host} to {acl.principal}"


class Acls:
    def __init__(self, state: AccessState, editor: AccessEditor) -> None:
        self._state = state
        self._editor = editor

    def describe(self, caller: Caller) -> list[Acl]:
        caller.require(Operation.DESCRIBE, Resource.CLUSTER)
        return sorted(self._state.acls_of(caller.tenant))

    async def create(self, caller: Caller, acls: Sequence[Acl]) -> list[RefusedError | None]:
        """Each rule's fault, if it has one. What concerns them all is raised."""
        require_alter(caller)
        checks.check_room(len(acls), MAX_ACLS_OF_TENANT, "rules in a tenant")
        outcomes: list[RefusedError | None] = []
        sound: dict[Acl, None] = {}
        for acl in acls:
            try:
                check_same_tenant(self._state, caller, acl.principal.removeprefix(USER_PREFIX))
                sound[checks.checked_acl(acl)] = None
                outcomes.append(None)
            except RefusedError as refusal:
                outcomes.append(refusal.with_traceback(None))

        def plan() -> list[Record]:
            require_alter(caller)
            present = self._state.acls.get(caller.tenant, {})
            new = [acl for acl in sound if acl not in present.get(acl.principal, ())]
            check_acl_room(self._state, caller.tenant, len(new))
            return [acl_record(caller.tenant, acl) for acl in new]

        await self._change(caller, "create acl", plan, sound)
        return outcomes

    async def delete(self, caller: Caller, matchers: Sequence[Matcher]) -> list[list[Acl]]:
        """The rules that each matched, which are gone."""
        require_alter(caller)
        found: list[list[Acl]] = []
        doomed: set[Acl] = set()

        def plan() -> list[Record]:
            require_alter(caller)
            present = sorted(self._state.acls_of(caller.tenant))
            checks.check_room(len(matchers) * len(present), _MAX_COMPARISONS, "filters times rules")
            found[:] = [list(filter(matches, present)) for matches in matchers]
            doomed.clear()
            doomed.update(*found)
            return [acl_record(caller.tenant, acl, exists=False) for acl in sorted(doomed)]

        await self._change(caller, "delete acl", plan, doomed)
        return found

    async def _change(
        self, caller: Caller, action: str, plan: Callable[[], list[Record]], acls: Iterable[Acl]
    ) -> None:
        try:
            await self._editor.change(plan)
        except RefusedError as refusal:
            caller.record(action, None, refusal)
            raise
        for acl in acls:
            caller.record(action, acl.name, rule=acl_text(acl))


def require_alter(caller: Caller, operation: Operation = Operation.ALTER) -> None:
    """Only a denial is recorded, since the act will be."""
    if not caller.may(operation, Resource.CLUSTER):
        caller.require(operation, Resource.CLUSTER)
