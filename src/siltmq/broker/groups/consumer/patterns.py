"""Finds the topics that a client's regular expression matches."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import re2

from siltmq.broker.expressions import compile_pattern
from siltmq.broker.groups.consumer.steps import Steps, chunks
from siltmq.broker.topics import Topics

_SMALL_PROGRAM = 500
_RANGE_BYTES = 32
_LAST_NAME = "\x7f"


class Matches(NamedTuple):
    names: Sequence[str]
    """The same object for as long as none of these topics changes."""
    changes_seen: int


def match_topics(pattern: str, topics: Topics, earlier: Matches | None) -> Steps[Matches]:
    """With an earlier result, only the topics that have changed since are tried."""
    changes_seen = topics.changes.count
    changed = earlier and topics.changes.since(earlier.changes_seen)
    if earlier and changed is not None and not changed:
        return earlier
    program = compile_pattern(pattern)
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


def _range_of(program: Any) -> tuple[str, str]:
    """Every match lies between these. Topics' names are ASCII."""
    if program.programsize > _SMALL_PROGRAM:
        return "", _LAST_NAME
    try:
        first, last = program.possiblematchrange(_RANGE_BYTES)
    except re2.error:
        return "", _LAST_NAME
    return first.decode("latin-1"), last.decode("latin-1")
