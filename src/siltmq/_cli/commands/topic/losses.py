"""Tells which changes of a topic's settings may remove messages that it would have kept."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from siltmq._config.units import SIZE, TIME, Units

_CONSUMED = "delete", "ignore", "keep"
"""From that which keeps least."""


def losing_changes(described: Mapping[str, Any], changes: Mapping[str, str | None]) -> list[str]:
    """Where the old value or the new is unknown, a change counts."""
    own, losing = described.get("settings"), []
    for key in changes.keys() & _KEEPS_LESS.keys():
        old = None if own is None else own.get(key, described["defaults"].get(key))
        if (new := changes[key]) is None:
            is_losing = own is None or key in own
        else:
            is_losing = old is None or _KEEPS_LESS[key](old.lower(), new.lower())
        losing += [key] if is_losing else []
    return sorted(losing)


def _is_lower(units: Units, old: str, new: str) -> bool:
    def limit(text: str) -> float:
        try:
            return float(amount) if (amount := units.read(text)) >= 0 else math.inf
        except ValueError:
            return math.inf  # a word for no limit, or one that the broker will refuse

    return limit(new) < limit(old)


def _adds_policy(old: str, new: str) -> bool:
    return any(policy in new and policy not in old for policy in ("delete", "compact"))


def _holds_less(old: str, new: str) -> bool:
    return old in _CONSUMED and new in _CONSUMED[: _CONSUMED.index(old)]


_KEEPS_LESS: Mapping[str, Callable[[str, str], bool]] = {
    "retention.ms": partial(_is_lower, TIME),
    "retention.bytes": partial(_is_lower, SIZE),
    "cleanup.policy": _adds_policy,
    "retention.consumed": _holds_less,
}
