"""Calls to the coordinator that may be repeated, and so wait out its failover."""

from typing import Any

from siltmq._broker.leaders import PATIENCE_S, Leaders
from siltmq._cluster.local_shards import COORDINATOR_SHARD


async def ask_coordinator(
    leaders: Leaders, name: str, *arguments: object, patience_s: float = PATIENCE_S
) -> Any:
    return await leaders.ask(
        COORDINATOR_SHARD, name, *arguments, patience_s=patience_s, timeout_s=PATIENCE_S
    )
