"""Whose topics and groups an examination covers."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from siltmq._broker.access import names
from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.access.reach import Reach


class Purview(NamedTuple):
    """Plain data, so that each node can pick its top few among those that the caller may see."""

    tenant: str | None = None
    """None for all of every tenant, as in /metrics."""
    topics: Reach = Reach()
    groups: Reach = Reach()

    @classmethod
    def of(cls, caller: Caller) -> Self:
        if caller.may_on_broker(Operation.DESCRIBE) and not caller.prefix:
            return cls()
        topics = caller.reach(Operation.DESCRIBE, Resource.TOPIC)
        return cls(caller.tenant, topics, caller.reach(Operation.DESCRIBE, Resource.GROUP))

    @classmethod
    def carried(cls, fields: Sequence[Any]) -> Self:
        return cls(fields[0], Reach.carried(fields[1]), Reach.carried(fields[2]))

    def has_tenant(self, tenant: str) -> bool:
        return self.tenant in (None, tenant)

    def has_topic(self, qualified: str) -> bool:
        return self._has(self.topics, qualified)

    def has_group(self, qualified: str) -> bool:
        return self._has(self.groups, qualified)

    def _has(self, reach: Reach, qualified: str) -> bool:
        tenant, name = names.split(qualified)
        return self.has_tenant(tenant) and reach.covers(name)
