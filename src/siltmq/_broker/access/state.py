"""The part of the catalog that says who there is, and what each may do."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, starmap
from typing import Any

from siltmq._broker.access import records
from siltmq._broker.access.model import QUOTA_KEYS, QuotaEntity, Shape, Tenant, User
from siltmq._broker.access.names import DEFAULT_TENANT
from siltmq._broker.access.rules import Acl, Tables, tables_of
from siltmq._broker.journal import Record
from siltmq._broker.record_format import require_known


class AccessState:
    def __init__(self) -> None:
        self.generation = 0
        """It grows with every change, and means nothing on another node."""
        self.on_change: Callable[[], None] = lambda: None
        """Called in the middle of a change, so it must not look at the state."""
        self.closing: set[str] = set()
        """On the catalog's leader, the tenants that are being made or removed."""
        self.clear()

    def clear(self) -> None:
        self.version = 0
        """The number of changes so far, which is the same on every node."""
        self.pepper = b""
        """Random, and made with the first user. Unknown users' salts come from it."""
        self.seeds: list[str] = []
        """Verifiers of the values of `auth.admin.*` that have been applied."""
        self.tenants = {DEFAULT_TENANT: Tenant(DEFAULT_TENANT)}
        self.users: dict[str, User] = {}
        self.shapes: Counter[Shape] = Counter()
        self.token_owners: dict[str, str] = {}
        self.key_owners: dict[str, str] = {}
        self.acls: dict[str, dict[str, set[Acl]]] = {}
        """By tenant and principal."""
        self.acl_count = 0
        self.quotas: dict[str, dict[QuotaEntity, dict[str, float]]] = {}
        """By tenant."""
        self._tables: dict[tuple[str, str], Tables] = {}
        self._note_change()

    def acls_of(self, tenant: str, principal: str | None = None) -> list[Acl]:
        by_principal = self.acls.get(tenant, {})
        if principal is None:
            return list(chain.from_iterable(by_principal.values()))
        return list(by_principal.get(principal, ()))

    def tables_for(self, tenant: str, principal: str) -> Tables:
        if principal not in self.acls.get(tenant, ()):
            return {}
        if (tenant, principal) not in self._tables:
            self._tables[tenant, principal] = tables_of(self.acls[tenant][principal])
        return self._tables[tenant, principal]

    def has_admin(self) -> bool:
        return any(user.is_admin for user in self.users.values())

    def takes_topics(self, tenant: str) -> bool:
        return tenant in self.tenants and tenant not in self.closing

    def apply(self, key: str, value: bytes | None) -> None:
        kind, _, name = key.partition("/")
        fields: Any = None if value is None else json.loads(value)
        match kind:
            case "version":
                self.version = fields
            case "pepper":
                self.pepper = bytes.fromhex(fields)
            case "seeds":
                self.seeds = fields
            case "tenant" if fields is None:
                self.tenants.pop(name, None)
            case "tenant":
                self.tenants[name] = records.parse_tenant(name, fields)
            case "user":
                self._set_user(name, fields and records.parse_user(name, fields))
            case "acl":
                self._set_acl(*records.parse_acl(json.loads(name)), exists=bool(fields))
            case "quota":
                require_known(fields or {}, QUOTA_KEYS)
                self._set_quota(*records.parse_entity(json.loads(name)), fields)
            case _:
                raise ValueError("unknown kind")
        self._note_change()

    def dump(self) -> Iterator[Record]:
        """As it is now, however late the records are taken."""
        if not self.version:
            return iter(())
        acls = [(tenant, self.acls_of(tenant)) for tenant in self.acls]
        quotas = [(tenant, *each) for tenant, own in self.quotas.items() for each in own.items()]
        return chain(
            [records.pepper_record(self.pepper), records.seeds_record(self.seeds)],
            map(records.tenant_record, list(self.tenants.values())),
            map(records.user_record, list(self.users.values())),
            (records.acl_record(tenant, acl) for tenant, own in acls for acl in own),
            starmap(records.quota_record, quotas),
            [records.version_record(self.version)],
        )

    def _note_change(self) -> None:
        self.generation += 1
        self.on_change()

    def _set_user(self, name: str, user: User | None) -> None:
        if old := self.users.pop(name, None):
            self._count_shape(old, -1)
            for owners, ids in (self.token_owners, old.tokens), (self.key_owners, old.keys):
                for each in ids:
                    # In a replay over a later snapshot, the id may be another user's by now.
                    if owners.get(each) == name:
                        del owners[each]
        if user:
            self.users[name] = user
            self._count_shape(user, 1)
            self.token_owners.update(dict.fromkeys(user.tokens, name))
            self.key_owners.update(dict.fromkeys(user.keys, name))

    def _count_shape(self, user: User, change: int) -> None:
        if shape := user.shape:
            self.shapes[shape] += change
            if not self.shapes[shape]:
                del self.shapes[shape]

    def _set_acl(self, tenant: str, acl: Acl, exists: bool) -> None:
        by_principal = self.acls.setdefault(tenant, {})
        own = by_principal.setdefault(acl.principal, set())
        self.acl_count += exists - (acl in own)
        (own.add if exists else own.discard)(acl)
        self._tables.pop((tenant, acl.principal), None)
        if not own:
            del by_principal[acl.principal]
        if not by_principal:
            del self.acls[tenant]

    def _set_quota(self, tenant: str, entity: QuotaEntity, values: dict[str, float] | None) -> None:
        own = self.quotas.setdefault(tenant, {})
        if values:
            own[entity] = values
        else:
            own.pop(entity, None)
        if not own:
            del self.quotas[tenant]
