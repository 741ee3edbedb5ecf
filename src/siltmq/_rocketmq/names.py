"""RocketMQ's names for topics and groups, and ours. Each name has exactly one counterpart."""

import re
from functools import lru_cache

from siltmq._broker.access.names import strip
from siltmq._broker.pulling.retrying import RETRY_PREFIX
from siltmq._broker.topics.topic import check_name
from siltmq._broker.work.rules import DEAD_LETTER_PREFIX
from siltmq._errors import ErrorCode, RefusedError

WIRE_RETRY_PREFIX = "%RETRY%"
GROUP_TOPIC_PREFIXES = RETRY_PREFIX, DEAD_LETTER_PREFIX
"""Of our names for a group's own topics."""
# Up to here, a work queue's dead-letter topic has its group's name unchanged.
MAX_GROUP_CHARACTERS = 200

_WIRE_NAME = re.compile(r"[%|a-zA-Z0-9_-]+")
_OWN_NAME = re.compile(r"[.a-zA-Z0-9_-]+")
# A bar is `_x7C`. A name that has those very characters gets one more `x`.
_BAR_OR_LOOKALIKE = re.compile(r"\||_(x+)7C")
_ESCAPED_BAR = re.compile(r"_x(x*)7C")
# These trade places, so that `retry%g` is another topic than `%RETRY%g`.
_PREFIXES = {".RETRY.": RETRY_PREFIX, ".DLQ.": DEAD_LETTER_PREFIX}
_SWAPS = _PREFIXES | {ours: theirs for theirs, ours in _PREFIXES.items()}
_SWAPPED = tuple(_SWAPS)


@lru_cache(1 << 14)
def topic_of(wire_name: str) -> str:
    """Raises INVALID_TOPIC_EXCEPTION."""
    if not _WIRE_NAME.fullmatch(wire_name):
        raise RefusedError(ErrorCode.INVALID_TOPIC_EXCEPTION, _illegal("topic"))
    name = _swap_prefix(_escape(wire_name))
    check_name(name)
    return name


@lru_cache(1 << 14)
def wire_topic(name: str) -> str:
    """It may be qualified, as may the next."""
    return _unescape(_swap_prefix(strip(name)))


@lru_cache(1 << 14)
def group_of(wire_name: str) -> str:
    """Of consumers or of producers. Raises INVALID_GROUP_ID."""
    if not _WIRE_NAME.fullmatch(wire_name):
        raise RefusedError(ErrorCode.INVALID_GROUP_ID, _illegal("group"))
    if len(name := _escape(wire_name)) > MAX_GROUP_CHARACTERS:
        why = f"a group's name has at most {MAX_GROUP_CHARACTERS} characters, and | counts as 4"
        raise RefusedError(ErrorCode.INVALID_GROUP_ID, why)
    return name


def wire_group(name: str) -> str | None:
    """None for a group of Kafka's that no RocketMQ client can name."""
    name = strip(name)
    is_legal = len(name) <= MAX_GROUP_CHARACTERS and _OWN_NAME.fullmatch(name)
    return _unescape(name) if is_legal else None


def _escape(wire_name: str) -> str:
    return _BAR_OR_LOOKALIKE.sub(lambda found: f"_x{found[1] or ''}7C", wire_name).replace("%", ".")


def _unescape(name: str) -> str:
    name = _ESCAPED_BAR.sub(lambda found: f"_{found[1]}7C" if found[1] else "|", name)
    return name.replace(".", "%")


def _swap_prefix(name: str) -> str:
    if not name.startswith(_SWAPPED):
        return name
    prefix = next(each for each in _SWAPPED if name.startswith(each))
    return _SWAPS[prefix] + name[len(prefix) :]


def _illegal(kind: str) -> str:
    return f"a {kind}'s name has ASCII letters, digits and % | _ -; write % for a dot in Kafka's"
