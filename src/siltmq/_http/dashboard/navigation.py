"""Who is looking, and the pages that are of use to them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

from siltmq._broker.access.caller import Caller, Operation, Resource


class Section(NamedTuple):
    heading: str
    name: str
    """Its path and its icon. Its pages set `section` to it."""
    title: str
    is_for: Callable[[Caller], bool]


def _anybody(caller: Caller) -> bool:
    return True


def _operators(caller: Caller) -> bool:
    return caller.may_on_broker(Operation.DESCRIBE)


def _sees_topics(caller: Caller) -> bool:
    return caller.may_some(Operation.DESCRIBE, Resource.TOPIC)


def _reads_topics(caller: Caller) -> bool:
    return caller.may_some(Operation.READ, Resource.TOPIC)


def _sees_groups(caller: Caller) -> bool:
    return caller.may_some(Operation.DESCRIBE, Resource.GROUP)


def _reads_dead_letters(caller: Caller) -> bool:
    return _sees_groups(caller) and _reads_topics(caller)


_SECTIONS = (
    Section("", "overview", "Overview", _anybody),
    Section("Messages", "topics", "Topics", _sees_topics),
    Section("Messages", "groups", "Groups", _sees_groups),
    Section("Messages", "messages", "Browse", _reads_topics),
    Section("Messages", "held", "Held", _reads_topics),
    Section("Messages", "dead-letters", "Dead letters", _reads_dead_letters),
    Section("Operations", "storage", "Storage", _operators),
    Section("Operations", "nodes", "Nodes", _operators),
    Section("Operations", "tenants", "Tenants", _anybody),
    Section("Operations", "doctor", "Doctor", _anybody),
    Section("Operations", "planner", "Planner", _anybody),
)


@dataclass(frozen=True)
class Viewer:
    """What a template knows of the caller."""

    user: str | None
    tenant: str
    is_admin: bool
    is_operator: bool
    """It may describe what all tenants share."""
    sections: list[Section]

    @classmethod
    def of(cls, caller: Caller) -> Self:
        sections = [section for section in _SECTIONS if section.is_for(caller)]
        return cls(caller.user, caller.tenant, caller.is_admin, _operators(caller), sections)
