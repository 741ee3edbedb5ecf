"""Kafka's access rules and what they allow. The numbers are Kafka's."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from siltmq._broker.access.reach import Reach

ANY = "*"
"""As a literal name, a user or a host."""
CLUSTER_NAME = "kafka-cluster"
USER_PREFIX = "User:"


class Operation(IntEnum):
    ALL = 2
    READ = 3
    WRITE = 4
    CREATE = 5
    DELETE = 6
    ALTER = 7
    DESCRIBE = 8
    CLUSTER_ACTION = 9
    DESCRIBE_CONFIGS = 10
    ALTER_CONFIGS = 11
    IDEMPOTENT_WRITE = 12
    CREATE_TOKENS = 13
    DESCRIBE_TOKENS = 14
    TWO_PHASE_COMMIT = 15


class Resource(IntEnum):
    TOPIC = 2
    GROUP = 3
    CLUSTER = 4
    TRANSACTIONAL_ID = 5
    DELEGATION_TOKEN = 6
    USER = 7


class Pattern(IntEnum):
    LITERAL = 3
    PREFIXED = 4


class Permission(IntEnum):
    DENY = 2
    ALLOW = 3


class Acl(NamedTuple):
    """Its name is the tenant's own, and its principal is `User:ann` or `User:*`."""

    kind: Resource
    name: str
    pattern: Pattern
    principal: str
    host: str
    operation: Operation
    permission: Permission

    def covers(self, name: str) -> bool:
        if self.pattern == Pattern.PREFIXED:
            return name.startswith(self.name)
        return self.name in (name, ANY)


def allow(
    user: str,
    operation: Operation,
    kind: Resource,
    name: str = ANY,
    pattern: Pattern = Pattern.LITERAL,
) -> Acl:
    name = CLUSTER_NAME if kind == Resource.CLUSTER else name
    return Acl(kind, name, pattern, USER_PREFIX + user, ANY, operation, Permission.ALLOW)


def full_rights(user: str) -> list[Acl]:
    """What a new user has, unless it is made with fewer."""
    kinds = Resource.TOPIC, Resource.GROUP, Resource.TRANSACTIONAL_ID
    return [allow(user, Operation.ALL, kind) for kind in kinds]


_DESCRIBED = Operation.DESCRIBE, Operation.DESCRIBE_CONFIGS, Operation.ALTER_CONFIGS
OPERATIONS_OF = {
    Resource.TOPIC: frozenset(
        {Operation.READ, Operation.WRITE, Operation.CREATE, Operation.DELETE, Operation.ALTER}
    ).union(_DESCRIBED),
    Resource.GROUP: frozenset({Operation.READ, Operation.DELETE, *_DESCRIBED}),
    Resource.CLUSTER: frozenset(
        {Operation.CREATE, Operation.ALTER, Operation.CLUSTER_ACTION, Operation.IDEMPOTENT_WRITE}
    ).union(_DESCRIBED),
    Resource.TRANSACTIONAL_ID: frozenset(
        {Operation.DESCRIBE, Operation.WRITE, Operation.TWO_PHASE_COMMIT}
    ),
    Resource.DELEGATION_TOKEN: frozenset({Operation.DESCRIBE}),
    Resource.USER: frozenset({Operation.CREATE_TOKENS, Operation.DESCRIBE_TOKENS}),
}
"""Those that Kafka reports as a resource's authorized operations."""

_IMPLIED = {
    Operation.READ: Operation.DESCRIBE,
    Operation.WRITE: Operation.DESCRIBE,
    Operation.DELETE: Operation.DESCRIBE,
    Operation.ALTER: Operation.DESCRIBE,
    Operation.ALTER_CONFIGS: Operation.DESCRIBE_CONFIGS,
}
# A mask has a bit for each operation that is allowed and, above those, for each that is denied.
_DENIED_SHIFT = 16
EVERY_OPERATION = (1 << _DENIED_SHIFT) - 1


def _mask_of(acl: Acl) -> int:
    bits = EVERY_OPERATION if acl.operation == Operation.ALL else 1 << acl.operation
    if acl.permission == Permission.DENY:
        return bits << _DENIED_SHIFT
    return bits | 1 << _IMPLIED.get(acl.operation, acl.operation)


class Table:
    """The rules for one principal, host and kind of resource."""

    def __init__(self) -> None:
        self.for_all = 0
        self.for_some = 0
        self.literals: dict[str, int] = {}
        self.prefixes: dict[str, int] = {}
        self.prefix_lengths: set[int] = set()

    def add(self, acl: Acl) -> None:
        mask = _mask_of(acl)
        if acl.pattern == Pattern.PREFIXED:
            self.prefixes[acl.name] = self.prefixes.get(acl.name, 0) | mask
            self.prefix_lengths.add(len(acl.name))
        elif acl.name != ANY:
            self.literals[acl.name] = self.literals.get(acl.name, 0) | mask
        else:
            self.for_all |= mask
            return
        self.for_some |= mask


Tables = dict[tuple[str, Resource], Table]
"""One principal's, by host and kind."""


def tables_of(acls: Iterable[Acl]) -> Tables:
    tables: Tables = {}
    for acl in acls:
        if (key := (acl.host, acl.kind)) not in tables:
            tables[key] = Table()
        tables[key].add(acl)
    return tables


class Rights:
    """What some tables allow together. Answers are masks, with a bit for each operation."""

    __slots__ = ("_for_all", "_tables", "on_all")

    def __init__(self, tables: Sequence[Table], given: int = 0) -> None:
        self._tables = [table for table in tables if table.for_some]
        self._for_all, for_some = given, 0
        for table in tables:
            self._for_all |= table.for_all
            for_some |= table.for_some
        self.on_all = _net(self._for_all) & ~(for_some >> _DENIED_SHIFT)
        """What is allowed whatever the name."""

    def on(self, name: str) -> int:
        return _net(self._mask_on(name))

    def denied_on(self, name: str) -> int:
        return self._mask_on(name) >> _DENIED_SHIFT

    def _mask_on(self, name: str) -> int:
        mask = self._for_all
        for table in self._tables:
            mask |= table.literals.get(name, 0)
            for length in table.prefix_lengths:
                mask |= table.prefixes.get(name[:length], 0)
        return mask

    def reach(self, operation: Operation, but: Iterable[str] = ()) -> Reach:
        """The names on which it is allowed, less those in `but`."""

        def covered(bit: int, more: Iterable[str] = ()) -> tuple[tuple[str, ...], ...]:
            names, prefixes = set(more), {""} if self._for_all & bit else set()
            for table in self._tables:
                names.update(name for name, mask in table.literals.items() if mask & bit)
                prefixes.update(name for name, mask in table.prefixes.items() if mask & bit)
            return tuple(sorted(names)), tuple(sorted(prefixes))

        return Reach(*covered(1 << operation), *covered(1 << operation + _DENIED_SHIFT, but))

    def allow_some(self, operation: Operation) -> bool:
        """Whether there is a name on which it is allowed."""
        bit = 1 << operation
        if self._for_all >> _DENIED_SHIFT & bit:
            return False
        # With a character that no rule has, a prefix stands for the names that only it covers.
        return bool(self._for_all & bit) or any(
            mask & bit and self.on(name + ending) & bit
            for table in self._tables
            for names, ending in ((table.literals, ""), (table.prefixes, "\0"))
            for name, mask in names.items()
        )


def _net(mask: int) -> int:
    return mask & EVERY_OPERATION & ~(mask >> _DENIED_SHIFT)


NO_RIGHTS = Rights(())
ALL_RIGHTS = Rights((), EVERY_OPERATION)
