"""Who is asking, and whether they may: the one decision point of every front end."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from siltmq._broker.access import names
from siltmq._broker.access.audit import Audit
from siltmq._broker.access.model import Proof, Tenant, User
from siltmq._broker.access.reach import Reach
from siltmq._broker.access.rules import (
    ALL_RIGHTS,
    ANY,
    CLUSTER_NAME,
    NO_RIGHTS,
    OPERATIONS_OF,
    USER_PREFIX,
    Operation,
    Resource,
    Rights,
)
from siltmq._broker.access.state import AccessState
from siltmq._broker.topics.topic import TRACES_TOPIC
from siltmq._clock import Clock
from siltmq._errors import ErrorCode, RefusedError

__all__ = ["Caller", "Operation", "Resource", "refusal"]

ANONYMOUS = "ANONYMOUS"
NO_PROOF = Proof("none")
_REFUSALS = {
    Resource.TOPIC: ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    Resource.GROUP: ErrorCode.GROUP_AUTHORIZATION_FAILED,
    Resource.TRANSACTIONAL_ID: ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
_ADMINISTRATIVE = frozenset(
    {Operation.CREATE, Operation.DELETE, Operation.ALTER, Operation.ALTER_CONFIGS}
)
_PARTS_OF_ACCESS = frozenset({"tenant", "user", "credentials", "token", "key", "acl", "quota"})
"""What is done to these is never routine."""


def refusal(kind: Resource, operation: Operation | None = None) -> RefusedError:
    """It names no resource, since that may have been asked for by its id."""
    right = f"the right {operation.name.title().replace('_', '')}" if operation else "a right"
    message = f"not authorized: this needs {right} on the {kind.name.lower().replace('_', ' ')}"
    return RefusedError(_REFUSALS.get(kind, ErrorCode.CLUSTER_AUTHORIZATION_FAILED), message)


class Realm(NamedTuple):
    """What all callers of one broker share."""

    state: AccessState
    audit: Audit
    clock: Clock
    is_open: bool


class Caller:
    """Decisions take the client's own names, and always follow the current rules.

    `allows` and `require` record a denial, and an allowed Create, Delete, Alter or AlterConfigs.
    """

    def __init__(
        self,
        realm: Realm,
        host: str,
        user: User | None = None,
        proof: Proof = NO_PROOF,
        tenant: str | None = None,
    ) -> None:
        self.host = host
        self.user = user.name if user else None
        """None until it logs in."""
        self.proof = proof
        self.tenant = tenant or (user.tenant if user else names.DEFAULT_TENANT)
        self.prefix = names.prefix_of(self.tenant)
        """Of its topics' qualified names."""
        self._realm = realm
        self._state = realm.state
        self._login = user
        self._tenant_id = self.limits.id
        self._generation = -1
        self._is_admin = self._is_valid = False
        self._rights: dict[Resource, Rights] = {}
        self._reaches: dict[tuple[Operation, Resource], Reach] = {}

    def __repr__(self) -> str:
        return f"Caller({self.user!r}, tenant={self.tenant!r}, host={self.host!r})"

    @property
    def principal(self) -> str:
        return USER_PREFIX + (self.user or ANONYMOUS)

    @property
    def generation(self) -> int:
        """While it stays the same, so do all decisions."""
        return self._state.generation

    @property
    def limits(self) -> Tenant:
        return self._state.tenants.get(self.tenant) or Tenant(self.tenant, id="removed")

    @property
    def is_valid(self) -> bool:
        """It has logged in or needn't, and its user, credential and tenant still exist."""
        self._refresh()
        return self._is_valid

    @property
    def is_admin(self) -> bool:
        self._refresh()
        return self._is_admin

    @property
    def expires_ms(self) -> int | None:
        is_token = self._login and self.proof.way == "token"
        return self._login.tokens[self.proof.id].expires_ms if self._login and is_token else None

    def qualify(self, name: str) -> str:
        return names.qualify(self.tenant, name)

    def strip(self, qualified: str) -> str:
        """One that it owns."""
        return names.strip(qualified)

    def owns(self, qualified: str) -> bool:
        return names.tenant_of(qualified) == self.tenant

    def own_name(self, qualified: str) -> str | None:
        """None for another tenant's."""
        tenant, name = names.split(qualified)
        return name if tenant == self.tenant else None

    def strip_text(self, text: str) -> str:
        """An error's message, with its own names in the place of qualified ones."""
        return text.replace(self.prefix, "") if self.prefix else text.replace("@:@", "@")

    @property
    def topic_ranges(self) -> tuple[tuple[str, str], ...]:
        return names.topic_ranges(self.tenant)

    def may(self, operation: Operation, kind: Resource, name: str = CLUSTER_NAME) -> bool:
        """For filtering a list, or the first of two ways to be allowed. Nothing is recorded."""
        rights = self._rights_on(kind)
        if name == TRACES_TOPIC and self._is_kept_from_traces(kind):
            return False
        return bool(rights.on_all >> operation & 1 or rights.on(name) >> operation & 1)

    def forbids(self, operation: Operation, kind: Resource, name: str) -> bool:
        """A rule denies it, so that no second way may allow it."""
        return bool(self._rights_on(kind).denied_on(name) >> operation & 1)

    def may_all(self, operation: Operation, kind: Resource) -> bool:
        """Whatever the name, so that a wide request needn't ask about each.

        It says nothing of the topic of traces, which is only for administrators.
        """
        return bool(self._rights_on(kind).on_all >> operation & 1)

    def may_some(self, operation: Operation, kind: Resource) -> bool:
        return self._rights_on(kind).allow_some(operation)

    def reach(self, operation: Operation, kind: Resource) -> Reach:
        """What `may` says of every name, as data that can be kept or sent to another node."""
        rights = self._rights_on(kind)
        if (reach := self._reaches.get((operation, kind))) is None:
            kept = [TRACES_TOPIC] * self._is_kept_from_traces(kind)
            reach = self._reaches[operation, kind] = rights.reach(operation, kept)
        return reach

    def sees(self, kind: Resource, qualified: str) -> bool:
        """It is its tenant's, and it may describe it. Nothing is recorded."""
        name = self.own_name(qualified)
        return name is not None and self.may(Operation.DESCRIBE, kind, name)

    def operations(self, kind: Resource, name: str = CLUSTER_NAME) -> frozenset[Operation]:
        mask = self._rights_on(kind).on(name)
        if name == TRACES_TOPIC and self._is_kept_from_traces(kind):
            return frozenset()
        return frozenset(each for each in OPERATIONS_OF[kind] if mask >> each & 1)

    def allows(self, operation: Operation, kind: Resource, name: str = CLUSTER_NAME) -> bool:
        is_allowed = self.may(operation, kind, name)
        if not is_allowed or operation in _ADMINISTRATIVE:
            self._record(is_allowed, operation, kind, name)
        return is_allowed

    def require(self, operation: Operation, kind: Resource, name: str = CLUSTER_NAME) -> None:
        if not self.allows(operation, kind, name):
            raise refusal(kind, operation)

    def may_on_broker(self, operation: Operation) -> bool:
        """For what all tenants share, such as nodes and disks.

        A rule on the cluster reaches those only if it is the default tenant's.
        """
        return self.is_admin or (not self.prefix and self.may(operation, Resource.CLUSTER))

    def require_on_broker(self, operation: Operation) -> None:
        is_allowed = self.may_on_broker(operation)
        if not is_allowed or operation in _ADMINISTRATIVE:
            self._record(is_allowed, operation, Resource.CLUSTER, CLUSTER_NAME)
        if not is_allowed:
            raise refusal(Resource.CLUSTER, operation)

    def require_admin(self, action: str) -> None:
        """`action` is such as "list tenants"."""
        if not self.is_admin:
            raise self.deny(action, f"only an administrator may {action}")

    def deny(self, action: str, why: str, name: str | None = None) -> RefusedError:
        """Record a denial that no rule decides. Returns what to raise."""
        self._realm.audit.fold(self._event(action, "denied", name))
        return RefusedError(ErrorCode.CLUSTER_AUTHORIZATION_FAILED, f"not authorized: {why}")

    def record(
        self, action: str, name: str | None, error: Exception | None = None, **details: object
    ) -> None:
        """An administrative act and how it ended. No detail may be a secret."""
        event = self._event(action, "failed" if error else "done", name) | details
        if error:
            event["error"] = error.code.name if isinstance(error, RefusedError) else "INTERNAL"
        is_routine = self._is_routine and action.rpartition(" ")[2] not in _PARTS_OF_ACCESS
        # What fails can be repeated at will.
        (self._realm.audit.fold if error else self._realm.audit.write)(event, is_routine)

    @contextmanager
    def act(self, action: str, name: str | None = None, **details: object) -> Iterator[None]:
        """`with caller.act("delete topic", name):` records how the block ends."""
        try:
            yield
        except Exception as error:
            self.record(action, name, error, **details)
            raise
        self.record(action, name, None, **details)

    def acting_in(self, tenant: str | None) -> "Caller":
        """An administrator in another tenant. Raises RefusedError."""
        if tenant is None or tenant == self.tenant:
            return self
        self.require_admin("act in another tenant")
        if tenant not in self._state.tenants:
            raise RefusedError(ErrorCode.RESOURCE_NOT_FOUND, "the tenant does not exist")
        return Caller(self._realm, self.host, self._login, self.proof, tenant)

    @property
    def _is_routine(self) -> bool:
        return self._realm.is_open and self.user is None

    def _is_kept_from_traces(self, kind: Resource) -> bool:
        """The default tenant's topic holds those of all tenants."""
        return kind == Resource.TOPIC and not (self._is_admin or self.prefix)

    def _event(self, action: str, outcome: str, name: str | None) -> dict[str, object]:
        who = {"user": self.user, "tenant": self.tenant, "host": self.host}
        return {"action": action, "outcome": outcome, **who, "name": name}

    def _record(self, is_allowed: bool, operation: Operation, kind: Resource, name: str) -> None:
        audit, is_routine = self._realm.audit, is_allowed and self._is_routine
        if audit.has_file or not is_routine:
            action = f"{operation.name} {kind.name}".lower()
            audit.fold(self._event(action, "allowed" if is_allowed else "denied", name), is_routine)

    def _rights_on(self, kind: Resource) -> Rights:
        if self._generation != self._state.generation:
            self._refresh()
        if (rights := self._rights.get(kind)) is None:
            rights = self._rights[kind] = self._find_rights(kind)
        return rights

    def _find_rights(self, kind: Resource) -> Rights:
        if self._is_admin or not self._is_valid:
            return ALL_RIGHTS if self._is_admin else NO_RIGHTS
        found = [
            self._state.tables_for(self.tenant, principal).get((host, kind))
            for principal in (self.principal, USER_PREFIX + ANY)
            for host in (self.host, ANY)
        ]
        return Rights([table for table in found if table])

    def _refresh(self) -> None:
        if self._generation == self._state.generation:
            return
        self._generation, self._rights, self._reaches = self._state.generation, {}, {}
        if self._login is None:
            is_valid = is_admin = self._realm.is_open
        elif (user := self._state.users.get(self._login.name)) and user.id == self._login.id:
            is_admin = user.is_admin
            is_valid = self._has_proof(user) and (is_admin or user.tenant == self.tenant)
        else:
            is_valid = is_admin = False
        self._is_valid = is_valid and self.limits.id == self._tenant_id
        self._is_admin = is_admin and self._is_valid

    def _has_proof(self, user: User) -> bool:
        assert self._login
        match self.proof:
            case "password", _:
                return bool(user.verifiers)
            case "token", token_id:
                return token_id in user.tokens
            case "key", key_id:  # it may have been removed and made again, with another secret
                key = user.keys.get(key_id)
                return key is not None and key.created_ms == self._login.keys[key_id].created_ms
        return True
