"""What a filter asks of a record, as a tree. Both languages are parsed into it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.sieve import Op


class FilterError(RefusedError):
    def __init__(self, reason: str, index: int) -> None:
        self.position = index + 1
        """Of the fault. The first character is 1."""
        super().__init__(
            ErrorCode.INVALID_REQUEST, f"bad filter at position {self.position}: {reason}"
        )


class Header(NamedTuple):
    name: bytes


Operand = Header | bytes | None
"""A constant is text, as a header's value is. The operation says whether it is read as a number."""


class Test(NamedTuple):
    op: Op
    left: Operand
    right: Operand = b""


class Logic(NamedTuple):
    op: Op
    parts: tuple["Test | Logic", ...]


Condition = Test | Logic

TAG = Header(b"silt-tag")
ALWAYS = Test(Op.IS_NULL, None)
NEVER = Test(Op.IS_NULL, b"")
UNKNOWN = Test(Op.IS_TRUE, None)


def negation(condition: Condition) -> Condition:
    return Logic(Op.NOT, (condition,))


def all_of(conditions: Iterable[Condition]) -> Condition:
    return Logic(Op.AND, tuple(conditions))


def any_of(conditions: Iterable[Condition]) -> Condition:
    return Logic(Op.OR, tuple(conditions))


def renamed(condition: Condition, names: Mapping[bytes, bytes]) -> Condition:
    if isinstance(condition, Logic):
        return Logic(condition.op, tuple(renamed(part, names) for part in condition.parts))
    left, right = (
        Header(names.get(each.name, each.name)) if isinstance(each, Header) else each
        for each in (condition.left, condition.right)
    )
    return Test(condition.op, left, right)


def implied_tags(condition: Condition) -> frozenset[bytes] | None:
    """A record that matches has one of these tags. None if it may have any, or none."""
    if isinstance(condition, Test):
        op, left, right = condition
        other = right if left == TAG else left if right == TAG else None
        return frozenset([other]) if op == Op.SAME and isinstance(other, bytes) else None
    if condition.op == Op.NOT:
        return None
    known = [tags for part in condition.parts if (tags := implied_tags(part)) is not None]
    if condition.op == Op.AND:
        return frozenset.intersection(*known) if known else None
    return frozenset[bytes]().union(*known) if len(known) == len(condition.parts) else None
