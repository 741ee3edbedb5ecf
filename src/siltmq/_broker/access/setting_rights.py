"""The rights needed for a setting that opens another topic. Every front end checks them here.

Such a setting names that topic as its tenant's clients do, so it never leads to another tenant.
"""

from collections.abc import Mapping

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.topics.topic import VIEW_FILTER, VIEW_SOURCE, Change

DEAD_LETTER_TOPIC = "errors.deadletterqueue.topic.name"


def check_new_topic(caller: Caller, overrides: Mapping[str, str]) -> None:
    """A view needs Read on its source. Raises RefusedError, as do the guarded changes."""
    if source := _value(overrides, VIEW_SOURCE):
        caller.require(Operation.READ, Resource.TOPIC, source)


def guard_topic_change(caller: Caller, change: Change) -> Change:
    """Another filter shows other messages, so it needs Read on the source too."""

    def guarded(old: Mapping[str, str]) -> Mapping[str, str]:
        new = change(old)
        if _value(new, VIEW_FILTER) != _value(old, VIEW_FILTER):
            check_new_topic(caller, old)
        return new

    return guarded


def guard_group_change(caller: Caller, change: Change) -> Change:
    """A dead-letter topic needs Write."""

    def guarded(old: Mapping[str, str]) -> Mapping[str, str]:
        new = change(old)
        if (name := _value(new, DEAD_LETTER_TOPIC)) not in ("", _value(old, DEAD_LETTER_TOPIC)):
            caller.require(Operation.WRITE, Resource.TOPIC, name)
        return new

    return guarded


def _value(overrides: Mapping[str, str], key: str) -> str:
    """As it will be stored."""
    return (overrides.get(key) or "").strip()
