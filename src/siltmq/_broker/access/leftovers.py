"""Deletes the groups and transactional ids of a tenant that doesn't exist."""

from siltmq._broker.access.names import tenant_of
from siltmq._broker.leaders import serve_as_coordinator
from siltmq._broker.parts import Parts
from siltmq._cluster.local_shards import COORDINATOR_SHARD


class Leftovers:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        serve_as_coordinator(parts.leaders, "clear tenant", self._clear_here)

    async def clear(self, tenant: str) -> None:
        """Raises RefusedError if any may be left."""
        await self._parts.leaders.ask(COORDINATOR_SHARD, "clear tenant", tenant)

    async def _clear_here(self, tenant: str) -> None:
        parts = self._parts

        def is_doomed(name: str) -> bool:
            """Another node may make the tenant meanwhile."""
            return tenant_of(name) == tenant and tenant not in parts.catalog.access.tenants

        # Transactions go first, since a commit brings its groups back.
        await parts.transactions.discard(is_doomed)
        await parts.groups.discard(is_doomed)
