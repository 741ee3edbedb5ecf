"""Lists, adds and deletes the rules of the caller's tenant."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from siltmq._broker.access import checks
from siltmq._broker.access.caller import Caller
from siltmq._broker.access.editing import AccessEditor
from siltmq._broker.access.records import acl_record
from siltmq._broker.access.rules import USER_PREFIX, Acl, Operation, Permission, Resource
from siltmq._broker.access.state import AccessState
from siltmq._broker.journal import Record
from siltmq._errors import RefusedError, invalid_request
from siltmq._loop.turns import Turns

MAX_ACLS = 200_000
MAX_ACLS_OF_TENANT = 20_000
WAVE_RULES = 250
"""They share a commit, and the loop spends some milliseconds on them."""
_MAX_COMPARISONS = 1_000_000
_RULES_PER_TURN = 2000

Matcher = Callable[[Acl], bool]


def check_acl_room(state: AccessState, tenant: str, added: int) -> None:
    if added > 0:
        own = sum(map(len, state.acls.get(tenant, {}).values()))
        checks.check_room(own + added, MAX_ACLS_OF_TENANT, "rules in a tenant")
        checks.check_room(state.acl_count + added, MAX_ACLS, "rules")


def check_same_tenant(state: AccessState, caller: Caller, name: str) -> None:
    """A rule or quota for another tenant's user does nothing. Only an administrator is told."""
    if caller.is_admin and (user := state.users.get(name)) and user.tenant != caller.tenant:
        raise invalid_request(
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
        turns = Turns()
        for acl in acls:
            try:
                sound[self._checked(caller, acl)] = None
                outcomes.append(None)
            except RefusedError as refusal:
                outcomes.append(refusal.with_traceback(None))
            await turns.step()
        await self._change(caller, sound, exists=True)
        return outcomes

    async def create_all(self, caller: Caller, acls: Sequence[Acl]) -> None:
        """None of them, if one has a fault."""
        require_alter(caller)
        checks.check_room(len(acls), MAX_ACLS_OF_TENANT, "rules in a tenant")
        sound = dict.fromkeys(self._checked(caller, acl) for acl in acls)
        await self._change(caller, sound, exists=True)

    async def delete(self, caller: Caller, matchers: Sequence[Matcher]) -> list[list[Acl]]:
        """The rules that each matched, which are gone."""
        require_alter(caller)
        await self._editor.catch_up()
        present, found, turns = self._state.acls_of(caller.tenant), [], Turns(_RULES_PER_TURN)
        checks.check_room(len(matchers) * len(present), _MAX_COMPARISONS, "filters times rules")
        for matches in matchers:
            found.append(sorted(filter(matches, present)))
            await turns.step(len(present))
        await self._change(caller, dict.fromkeys(chain.from_iterable(found)), exists=False)
        return found

    def _checked(self, caller: Caller, acl: Acl) -> Acl:
        check_same_tenant(self._state, caller, acl.principal.removeprefix(USER_PREFIX))
        return checks.checked_acl(acl)

    async def _change(self, caller: Caller, acls: Iterable[Acl], exists: bool) -> None:
        """Many go in waves, in which denials come first and go last."""
        state, action = self._state, "create acl" if exists else "delete acl"
        left = sorted(acls, key=lambda acl: (acl.permission == Permission.ALLOW) == exists)

        def differs(acl: Acl) -> bool:
            return exists != (acl in state.acls.get(caller.tenant, {}).get(acl.principal, ()))

        def plan() -> list[Record]:
            require_alter(caller)
            check_acl_room(state, caller.tenant, sum(map(differs, left)) if exists else 0)
            wave = filter(differs, left[:WAVE_RULES])
            return [acl_record(caller.tenant, acl, exists) for acl in wave]

        while left:
            try:
                await self._editor.change(plan)
            except RefusedError as refusal:
                caller.record(action, None, refusal)
                raise
            for acl in left[:WAVE_RULES]:
                caller.record(action, acl.name, rule=acl_text(acl))
            del left[:WAVE_RULES]


def require_alter(caller: Caller, operation: Operation = Operation.ALTER) -> None:
    """Only a denial is recorded, since the act will be."""
    if not caller.may(operation, Resource.CLUSTER):
        caller.require(operation, Resource.CLUSTER)
