"""Access rules as Kafka's requests spell them, and the filters that pick some."""

from dataclasses import dataclass
from enum import IntEnum
from typing import TypeVar

from siltmq._broker.access.acls import Matcher
from siltmq._broker.access.checks import plain_host
from siltmq._broker.access.rules import Acl, Operation, Pattern, Permission, Resource
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka.codec import Int8

E = TypeVar("E", bound=IntEnum)

_ANY = 1
_MATCH = 2
"""As a pattern type: every rule that applies to the name."""
_WHAT: dict[type, str] = {
    Resource: "resource type",
    Pattern: "pattern type",
    Operation: "operation",
    Permission: "permission type",
}


@dataclass(slots=True, kw_only=True)
class Binding:
    resource_type: Int8
    resource_name: str
    resource_pattern_type: Int8
    principal: str
    host: str
    operation: Int8
    permission_type: Int8


@dataclass(slots=True, kw_only=True)
class Filter:
    resource_type_filter: Int8
    resource_name_filter: str | None
    pattern_type_filter: Int8
    principal_filter: str | None
    host_filter: str | None
    operation: Int8
    permission_type: Int8


def acl_of(binding: Binding) -> Acl:
    """Raises RefusedError."""
    return Acl(
        _one(Resource, binding.resource_type),
        binding.resource_name,
        _one(Pattern, binding.resource_pattern_type),
        binding.principal,
        binding.host,
        _one(Operation, binding.operation),
        _one(Permission, binding.permission_type),
    )


def matcher_of(given: Filter) -> Matcher:
    """Raises RefusedError. `*` and the operation All pick only the rules that say just that."""
    name, principal = given.resource_name_filter, given.principal_filter
    host = None if given.host_filter is None else plain_host(given.host_filter)
    by_cover = given.pattern_type_filter == _MATCH
    pattern = None if by_cover else _one_or_any(Pattern, given.pattern_type_filter)
    kind = _one_or_any(Resource, given.resource_type_filter)
    operation = _one_or_any(Operation, given.operation)
    permission = _one_or_any(Permission, given.permission_type)

    def matches(acl: Acl) -> bool:
        return (
            (name is None or (acl.covers(name) if by_cover else acl.name == name))
            and principal in (None, acl.principal)
            and kind in (None, acl.kind)
            and pattern in (None, acl.pattern)
            and host in (None, acl.host)
            and operation in (None, acl.operation)
            and permission in (None, acl.permission)
        )

    return matches


def _one_or_any(kind: type[E], number: int) -> E | None:
    return None if number == _ANY else _one(kind, number)


def _one(kind: type[E], number: int) -> E:
    try:
        return kind(number)
    except ValueError:
        message = f"{number} is not a valid {_WHAT[kind]} here"
        raise RefusedError(ErrorCode.INVALID_REQUEST, message) from None
