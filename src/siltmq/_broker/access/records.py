"""The catalog's records about access: `access/<kind>/<name>`, with a value in JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from siltmq._broker.access.model import (
    DEFAULT,
    AccessKey,
    Mechanism,
    QuotaEntity,
    Tenant,
    Token,
    User,
    Verifier,
)
from siltmq._broker.access.rules import Acl, Operation, Pattern, Permission, Resource
from siltmq._broker.catalog.topic_records import to_json
from siltmq._broker.journal import Record


def _record(key: str, value: object) -> Record:
    return f"access/{key}".encode(), None if value is None else to_json(value)


def version_record(version: int) -> Record:
    return _record("version/", version)


def pepper_record(pepper: bytes) -> Record:
    return _record("pepper/", pepper.hex())


def seeds_record(seeds: Sequence[str]) -> Record:
    return _record("seeds/", seeds)


def tenant_record(tenant: Tenant) -> Record:
    given = {key: value for key, value in asdict(tenant).items() if value is not None}
    del given["name"]
    return _record(f"tenant/{tenant.name}", given)


def user_record(user: User) -> Record:
    fields = {
        "tenant": user.tenant,
        "id": user.id,
        "created_ms": user.created_ms,
        "is_admin": user.is_admin,
        "verifiers": [
            (mechanism, v.iterations, v.salt.hex(), v.stored_key.hex(), v.server_key.hex())
            for mechanism, v in user.verifiers.items()
        ],
        "tokens": [
            (t.id, t.label, t.created_ms, t.expires_ms, t.digest.hex())
            for t in user.tokens.values()
        ],
        "keys": [(k.id, k.created_ms, k.sealed_secret.hex()) for k in user.keys.values()],
    }
    return _record(f"user/{user.name}", fields)


def removal_record(removed: Tenant | User) -> Record:
    return _record(f"{'user' if isinstance(removed, User) else 'tenant'}/{removed.name}", None)


def acl_record(tenant: str, acl: Acl, exists: bool = True) -> Record:
    return _record(f"acl/{to_json((tenant, *acl)).decode()}", True if exists else None)


def quota_record(tenant: str, entity: QuotaEntity, values: Mapping[str, float]) -> Record:
    return _record(f"quota/{to_json((tenant, *entity)).decode()}", values or None)


def parse_user(name: str, fields: Mapping[str, Any]) -> User:
    return User(
        name,
        fields["tenant"],
        fields["id"],
        fields["created_ms"],
        fields["is_admin"],
        {
            Mechanism(mechanism): Verifier(iterations, *map(bytes.fromhex, rest))
            for mechanism, iterations, *rest in fields["verifiers"]
        },
        {t[0]: Token(t[0], t[1], t[2], t[3], bytes.fromhex(t[4])) for t in fields["tokens"]},
        {k[0]: AccessKey(k[0], k[1], bytes.fromhex(k[2])) for k in fields["keys"]},
    )


def parse_acl(fields: Sequence[Any]) -> tuple[str, Acl]:
    tenant, kind, name, pattern, principal, host, operation, permission = fields
    what = Operation(operation), Permission(permission)
    return tenant, Acl(Resource(kind), name, Pattern(pattern), principal, host, *what)


def parse_entity(fields: Sequence[Any]) -> tuple[str, QuotaEntity]:
    tenant, *parts = fields
    return tenant, QuotaEntity(*(DEFAULT if part == DEFAULT else part for part in parts))
