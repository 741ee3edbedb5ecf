"""Deletes the groups and transactional ids of a tenant that doesn't exist."""

from siltmq.broker.access import names
from siltmq.broker.parts import Parts
from siltmq.cluster.local_shards import COORDINATOR_SHARD


class Leftovers:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        parts.leaders.serve("clear tenant", self._clear_here)

    async def clear(self, tenant: str) -> None:
        """Raises RefusedError if any may be left."""
        await self._parts.leaders.ask(COORDINATOR_SHARD, "clear tenant", tenant)

    async def _clear_here(self, tenant: str) -> None:
        names.prefix_of(tenant)
