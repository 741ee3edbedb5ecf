"""Limits on things that one node counts for all: queues, groups and transactional ids."""

from collections import Counter, defaultdict

from siltmq._broker.access.names import tenant_of
from siltmq._broker.access.state import AccessState
from siltmq._errors import ErrorCode, RefusedError

HELD_PER_FREE = 4
"""A tenant gets no more of a shared table once it has this many times what is free."""


class Ceilings:
    def __init__(self, state: AccessState) -> None:
        self.refusals = defaultdict[str, Counter[str]](Counter)
        """By tenant and limit, for limits of every kind."""
        self._state = state

    def limit(self, tenant: str, what: str) -> int | None:
        """`what` is the limit's name without `max_`."""
        most: int | None = getattr(self._state.tenants.get(tenant), f"max_{what}", None)
        return most

    def check(
        self, tenant: str, what: str, count: int, code: ErrorCode = ErrorCode.POLICY_VIOLATION
    ) -> None:
        """`count` includes what is about to be added. Raises RefusedError."""
        if (most := self.limit(tenant, what)) is not None and count > most:
            self.refusals[tenant][what] += 1
            why = f"this would pass the tenant's limit of {most:,} {what.replace('_', ' ')}"
            raise RefusedError(code, why)

    def has_room(self, held: "TenantTally", qualified: str, free: int, growth: int = 1) -> bool:
        """In a table that all share. Among several tenants, one leaves a fifth to the others."""
        if growth > free or len(self._state.tenants) == 1:
            return growth <= free
        return held[tenant_of(qualified)] + growth <= HELD_PER_FREE * (free - growth)


class TenantTally(Counter[str]):
    """How much each tenant has of something."""

    def note(self, qualified: str, change: int) -> None:
        tenant = tenant_of(qualified)
        self[tenant] += change
        if not self[tenant]:
            del self[tenant]
