"""Finds the topics that a client's regular expression matches."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import re2

from siltmq._broker.access.names import prefix_of, strip, tenant_of, topic_ranges
from siltmq._broker.access.reach import Reach
from siltmq._broker.topics.regexes import compile_pattern
from siltmq._broker.topics.service import Topics
from siltmq._loop.steps import Steps, chunks

_SMALL_PROGRAM = 500
_RANGE_BYTES = 32
_LAST_NAME = "\x7f"


class Matches(NamedTuple):
    names: Sequence[str]
    """The same object for as long as none of these topics changes."""
    changes_seen: int


def match_topics(
    pattern: str,
    topics: Topics,
    earlier: Matches | None,
    group_id: str = "",
    reach: Reach | None = None,
) -> Steps[Matches]:
    """In the group's tenant. With an earlier result, only what has changed since is tried."""
    changes_seen = topics.changes.count
    changed = earlier and topics.changes.since(earlier.changes_seen)
    if earlier and changed is not None and not changed:
        return earlier
    program = compile_pattern(pattern)
    size = program.programsize
    yield 10 + size
    if changed is None:
        candidates = _names_between(topics, tenant_of(group_id), *_range_of(program))
    hits, tenant = [], tenant_of(group_id)
    for name in candidates if changed is None else sorted(changed):
        is_match = tenant_of(name) == tenant and program.fullmatch(strip(name).encode())
        if is_match and (reach is None or reach.covers(strip(name))):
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


def _names_between(topics: Topics, tenant: str, first: str, last: str) -> Iterator[str]:
    prefix = prefix_of(tenant)
    for start, end in topic_ranges(tenant):
        names = topics.names_from(max(start, prefix + first))
        yield from takewhile(min(end, prefix + last).__ge__, names)


def _range_of(program: Any) -> tuple[str, str]:
    """Every match lies between these. Topics' names are ASCII."""
    if program.programsize > _SMALL_PROGRAM:
        return "", _LAST_NAME
    try:
        first, last = program.possiblematchrange(_RANGE_BYTES)
    except re2.error:
        return "", _LAST_NAME
    return first.decode("latin-1"), last.decode("latin-1")
