"""Makes, changes and removes users.

An administrator may do so for all. Whoever has Alter on the cluster may for the users of its own
tenant, unless they are administrators, and is told of no others.
"""

import asyncio
import hashlib
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from siltmq._broker.access import checks, records
from siltmq._broker.access.acls import acl_text, check_acl_room, require_alter
from siltmq._broker.access.caller import Caller
from siltmq._broker.access.editing import AccessEditor
from siltmq._broker.access.model import Mechanism, User
from siltmq._broker.access.recent import Recent
from siltmq._broker.access.rules import USER_PREFIX, Acl, Operation, Resource, full_rights
from siltmq._broker.access.shedding import Edit, Shedding
from siltmq._broker.access.state import AccessState
from siltmq._broker.access.verifiers import MAX_ITERATIONS, MIN_ITERATIONS, Hasher, verifier_of
from siltmq._broker.journal import Record
from siltmq._clock import Clock
from siltmq._errors import ErrorCode, RefusedError, invalid_request

MAX_USERS = 50_000
MAX_USERS_OF_TENANT = 5000
OWN_CHANGES_AT_ONCE = 64
_OWN_CHANGE_S = 1.0
_MAX_GIVEN_RULES = 1000
_MAX_SALT_BYTES = 256
_PEPPER_BYTES = 32


@dataclass(frozen=True)
class SaltedPassword:
    """As Kafka's admin clients send one."""

    iterations: int
    salt: bytes = field(repr=False)
    salted: bytes = field(repr=False)


class Users:
    def __init__(
        self, state: AccessState, editor: AccessEditor, hasher: Hasher, clock: Clock
    ) -> None:
        self._state = state
        self._editor = editor
        self._hasher = hasher
        self._clock = clock
        self._rested_s: Recent[str, float] = Recent(MAX_USERS)

    def describe_all(self, caller: Caller, every_tenant: bool = False) -> list[User]:
        """Those of the caller's tenant. Only an administrator gets every tenant's."""
        caller.require(Operation.DESCRIBE, Resource.CLUSTER)
        all_of_them = every_tenant and caller.is_admin
        found = [u for u in self._state.users.values() if all_of_them or u.tenant == caller.tenant]
        return sorted(found, key=lambda user: user.name)

    def describe(self, caller: Caller, name: str) -> User:
        """A user may see itself."""
        if not (caller.is_valid and name == caller.user):
            caller.require(Operation.DESCRIBE, Resource.CLUSTER)
        return self._visible(caller, name)

    def acls_of(self, user: User) -> list[Acl]:
        return sorted(self._state.acls_of(user.tenant, USER_PREFIX + user.name))

    async def create(
        self,
        caller: Caller,
        name: str,
        password: str | None = None,
        tenant: str | None = None,
        is_admin: bool = False,
        acls: Sequence[Acl] | None = None,
    ) -> User:
        """In the caller's tenant and with `full_rights`, unless told otherwise."""
        user = self.draft(name, tenant or caller.tenant, is_admin)
        acls = full_rights(name) if acls is None else acls

        def authorize() -> None:
            require_alter(caller)
            if is_admin or user.tenant != caller.tenant:
                caller.require_admin("create an administrator, or a user of another tenant")

        def plan() -> list[Record]:
            authorize()
            return self.creation(user) + self._rules_for(user, acls, replacing=False)[0]

        authorize()
        details = {"of_tenant": user.tenant, "is_admin": is_admin, "rules": _texts(acls)}
        with caller.act("create user", name, **details):
            checks.check_user_name(name)
            if password is not None:
                checks.check_password(password)
                verifiers = await self._hasher.new_verifiers(password, caller.host)
                user = replace(user, verifiers=verifiers)
            await self._editor.change(plan)
        return user

    async def change(
        self,
        caller: Caller,
        name: str,
        password: str | None = None,
        is_admin: bool | None = None,
        acls: Sequence[Acl] | None = None,
    ) -> User:
        """None leaves a part as it is. `acls` replace its own. A user may change its password."""
        only_password = is_admin is None and acls is None

        def authorize() -> User:
            if is_admin is not None:
                caller.require_admin("say who is an administrator")
            return self.changeable(caller, name, by_itself=only_password)

        def plan() -> Edit:
            user = authorize()
            if is_admin is False:
                self._keep_an_admin(user)
            user = replace(user, verifiers=verifiers or user.verifiers)
            user = user if is_admin is None else replace(user, is_admin=is_admin)
            added, gone = ([], ()) if acls is None else self._rules_for(user, acls, replacing=True)
            return Edit(user, [records.user_record(user), *added], gone)

        self.admit(caller, name, by_itself=only_password)
        details = {"is_admin": is_admin, "rules": None if acls is None else _texts(acls)}
        with caller.act("change user", name, new_password=password is not None, **details):
            verifiers = None
            if password is not None:
                checks.check_password(password)
                verifiers = await self._hasher.new_verifiers(password, caller.host)
            return await self._edit(caller, plan)

    async def remove(self, caller: Caller, name: str) -> None:
        """With its credentials, rules and quotas. Its connections end."""
        require_alter(caller)
        with caller.act("remove user", name):
            await self._edit(caller, lambda: self._removal(self.changeable(caller, name)))

    async def alter_scram(
        self, caller: Caller, name: str, changes: Mapping[Mechanism, SaltedPassword | None]
    ) -> None:
        """Kafka's way, in which None deletes a credential.

        A new user has no rights. One whose last credential of any kind is deleted is removed.
        """

        def plan() -> Edit:
            require_alter(caller)
            known = self._state.users.get(name)
            is_new = not (known and (caller.is_admin or known.tenant == caller.tenant))
            user = self.draft(name, caller.tenant) if is_new else self.changeable(caller, name)
            verifiers = dict(user.verifiers)
            for mechanism, given in changes.items():
                if given:
                    parts = given.iterations, given.salt, given.salted
                    verifiers[mechanism] = verifier_of(mechanism, *parts)
                elif verifiers.pop(mechanism, None) is None:
                    raise checks.not_found("credential")
            if not verifiers:
                self._keep_an_admin(user)
                if not (user.tokens or user.keys):
                    return Edit(user, []) if is_new else self._removal(user)
            user = replace(user, verifiers=verifiers)
            return Edit(user, self.creation(user) if is_new else [records.user_record(user)])

        require_alter(caller)
        told = {each.sasl_name: "set" if given else "deleted" for each, given in changes.items()}
        with caller.act("alter credentials", name, mechanisms=told):
            _check_scram(name, changes)
            await self._edit(caller, plan)

    def draft(self, name: str, tenant: str, is_admin: bool = False) -> User:
        return User(name, tenant, secrets.token_hex(8), self._clock(), is_admin)

    def creation(self, user: User) -> list[Record]:
        state = self._state
        if user.tenant not in state.tenants:
            raise checks.not_found("tenant")
        if user.name in state.users:
            raise checks.taken(f"user {user.name}")
        checks.check_room(len(state.users) + 1, MAX_USERS, "users")
        if len(state.users) >= MAX_USERS_OF_TENANT:
            own = sum(each.tenant == user.tenant for each in state.users.values())
            checks.check_room(own + 1, MAX_USERS_OF_TENANT, "users in a tenant")
        first = [] if state.pepper else [records.pepper_record(secrets.token_bytes(_PEPPER_BYTES))]
        return [*first, records.user_record(user)]

    def admit(self, caller: Caller, name: str, by_itself: bool) -> None:
        """Before a change. Every node feels each one, so a user may make only so many itself."""
        if caller.may(Operation.ALTER, Resource.CLUSTER):
            return
        if not (by_itself and _is_itself(caller, name)):
            caller.require(Operation.ALTER, Resource.CLUSTER)
        now_s = asyncio.get_running_loop().time()
        rested_s = max(self._rested_s.get(name) or now_s, now_s) + _OWN_CHANGE_S
        if rested_s > now_s + OWN_CHANGES_AT_ONCE * _OWN_CHANGE_S:
            message = "too many changes of your own credentials; try again in a second"
            raise RefusedError(ErrorCode.THROTTLING_QUOTA_EXCEEDED, message)
        self._rested_s.put(name, rested_s)

    def changeable(self, caller: Caller, name: str, by_itself: bool = False) -> User:
        """Raises RefusedError unless the caller may change that user."""
        if by_itself and _is_itself(caller, name):
            return self._state.users[name]
        require_alter(caller)
        user = self._visible(caller, name)
        if user.is_admin:
            caller.require_admin("change an administrator")
        return user

    async def _edit(self, caller: Caller, plan: Callable[[], Edit]) -> User:
        return await Shedding(self._state, caller, plan).run(self._editor)

    def _visible(self, caller: Caller, name: str) -> User:
        user = self._state.users.get(name)
        if user and (caller.is_admin or user.tenant == caller.tenant):
            return user
        raise checks.not_found("user")

    def _keep_an_admin(self, user: User) -> None:
        """One with a password, since tokens expire and keys open only RocketMQ's ports."""
        others = (each for each in self._state.users.values() if each.name != user.name)
        if user.is_admin and not any(each.is_admin and each.verifiers for each in others):
            message = f"{user.name} is the last administrator; make another with a password first"
            raise RefusedError(ErrorCode.POLICY_VIOLATION, message)

    def _removal(self, user: User) -> Edit:
        self._keep_an_admin(user)
        quotas = [e for e in self._state.quotas.get(user.tenant, ()) if e.user == user.name]
        rules = self._state.acls_of(user.tenant, USER_PREFIX + user.name)
        return Edit(user, [records.removal_record(user)], rules, quotas)

    def _rules_for(
        self, user: User, acls: Sequence[Acl], replacing: bool
    ) -> tuple[list[Record], set[Acl]]:
        """The records of those that are new, and those that go."""
        checks.check_room(len(acls), _MAX_GIVEN_RULES, "rules given with a user")
        if any(acl.principal != USER_PREFIX + user.name for acl in acls):
            raise invalid_request("a user's rules must name that user")
        old = self._state.acls.get(user.tenant, {}).get(USER_PREFIX + user.name, set())
        new = set(map(checks.checked_acl, acls))
        gone = old - new if replacing else set()
        check_acl_room(self._state, user.tenant, len(new - old) - len(gone))
        return [records.acl_record(user.tenant, acl, True) for acl in sorted(new - old)], gone


def _is_itself(caller: Caller, name: str) -> bool:
    """Not by a token or key, whose holder could else outlast it."""
    is_trusted = caller.proof.way in ("password", "certificate")
    return caller.is_valid and caller.user == name and is_trusted


def _texts(acls: Sequence[Acl], most: int = 50) -> list[str]:
    shown = [f"{acl_text(acl)}: {acl.name}" for acl in acls[:most]]
    return shown + [f"and {len(acls) - most} more"] * (len(acls) > most)


def _check_scram(name: str, changes: Mapping[Mechanism, SaltedPassword | None]) -> None:
    try:
        checks.check_user_name(name)
    except RefusedError as refusal:
        raise RefusedError(ErrorCode.UNACCEPTABLE_CREDENTIAL, str(refusal)) from None
    for mechanism, given in changes.items():
        if given is None:
            continue
        if not MIN_ITERATIONS <= given.iterations <= MAX_ITERATIONS:
            why = f"a credential has {MIN_ITERATIONS} to {MAX_ITERATIONS} iterations"
        elif not 0 < len(given.salt) <= _MAX_SALT_BYTES:
            why = f"a salt has 1 to {_MAX_SALT_BYTES} bytes"
        elif len(given.salted) != hashlib.new(mechanism.hash_name).digest_size:
            why = f"the salted password has the wrong length for {mechanism.sasl_name}"
        else:
            continue
        raise RefusedError(ErrorCode.UNACCEPTABLE_CREDENTIAL, why)
