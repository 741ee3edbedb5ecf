"""Finds the topics that a client's regular expression matches, with RE2, in linear time."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import re2

from siltmq.broker.groups.consumer.steps import Steps, chunks
from siltmq.broker.topics import Topics
from siltmq.errors import ErrorCode, RefusedError

# Compiling can't be done in steps, so these keep it short.
MAX_PATTERN_BYTES = 4096
MAX_COSTLY_PARTS = 32
_COSTLY_PARTS = ("{", r"\p", r"\P")

_OPTIONS = re2.Options()
_OPTIONS.max_mem = 96 << 10
_OPTIONS.never_capture = True
_OPTIONS.log_errors = False

_SMALL_PROGRAM = 500
_RANGE_BYTES = 32
_LAST_NAME = "\x7f"


class Matches(NamedTuple):
    names: Sequence[str]
    """The same object for as long as none of these topics changes."""
    changes_seen: int


def check_pattern(pattern: str) -> None:
    try:
        _compile(pattern)
    except ValueError as error:
        message = f"{pattern[:200]!r} is not a usable regular expression: {error}"
        raise RefusedError(ErrorCode.INVALID_REGULAR_EXPRESSION, message) from None


def match_topics(pattern: str, topics: Topics, earlier: Matches | None) -> Steps[Matches]:
    """With an earlier result, only the topics that have changed since are tried."""
    changes_seen = topics.changes.count
    changed = earlier and topics.changes.since(earlier.changes_seen)
    if earlier and changed is not None and not changed:
        return earlier
    program = _compile(pattern)
    size = program.programsize
    yield 10 + size
    if changed is None:
        first, last = _range_of(program)
        candidates = takewhile(last.__ge__, topics.names_from(first))
    hits = []
    for name in candidates if changed is None else sorted(changed):
        if program.fullmatch(name.encode()):
            hits.append(name)
        yield 2 + size * len(name) // 500  # at worst, each instruction meets each character
    if earlier is None or changed is None:
        return Matches(hits, changes_seen)
    if not hits:
        return Matches(earlier.names, changes_seen)

    names: list[str] = []
    for some in chunks(earlier.names):
        names += [name for name in some if name not in changed]
        yield len(some) // 8
    for some in chunks(hits):
        names += filter(topics.get, some)
        yield len(some)
    return Matches(names, changes_seen)


def _compile(pattern: str) -> Any:
    """The library keeps the latest programs."""
    if len(pattern.encode()) > MAX_PATTERN_BYTES:
        raise ValueError(f"it has more than {MAX_PATTERN_BYTES:,} bytes")
    if sum(map(pattern.count, _COSTLY_PARTS)) > MAX_COSTLY_PARTS:
        raise ValueError(f"it has more than {MAX_COSTLY_PARTS} counts and Unicode classes")
    try:
        return re2.compile(pattern.encode(), _OPTIONS)
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None


def _range_of(program: Any) -> tuple[str, str]:
    """Every match lies between these. Topics' names are ASCII."""
    if program.programsize > _SMALL_PROGRAM:
        return "", _LAST_NAME
    try:
        first, last = program.possiblematchrange(_RANGE_BYTES)
    except re2.error:
        return "", _LAST_NAME
    return first.decode("latin-1"), last.decode("latin-1")
