"""The catalog's records about access: `access/<kind>/<name>`, with a value in JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, get_args

from siltmq._broker.access.model import (
    DEFAULT,
    AccessKey,
    Mechanism,
    Priority,
    QuotaEntity,
    Tenant,
    Token,
    User,
    Verifier,
)
from siltmq._broker.access.rules import Acl, Operation, Pattern, Permission, Resource
from siltmq._broker.journal import Record
from siltmq._broker.record_format import require_known, to_json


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


def parse_tenant(name: str, fields: Mapping[str, Any]) -> Tenant:
    require_known(fields, Tenant.__dataclass_fields__)
    if (tenant := Tenant(name, **fields)).priority not in get_args(Priority):
        raise ValueError(f"unknown priority {tenant.priority!r}")
    return tenant


def parse_user(name: str, fields: Mapping[str, Any]) -> User:
    require_known(fields, User.__dataclass_fields__)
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
        {
            token_id: Token(token_id, label, created_ms, expires_ms, bytes.fromhex(digest))
            for token_id, label, created_ms, expires_ms, digest in fields["tokens"]
        },
        {
            key_id: AccessKey(key_id, created_ms, bytes.fromhex(sealed))
            for key_id, created_ms, sealed in fields["keys"]
        },
    )


def parse_acl(fields: Sequence[Any]) -> tuple[str, Acl]:
    tenant, kind, name, pattern, principal, host, operation, permission = fields
    what = Operation(operation), Permission(permission)
    return tenant, Acl(Resource(kind), name, Pattern(pattern), principal, host, *what)


def parse_entity(fields: Sequence[Any]) -> tuple[str, QuotaEntity]:
    tenant, *parts = fields
    return tenant, QuotaEntity(*(DEFAULT if part == DEFAULT else part for part in parts))
