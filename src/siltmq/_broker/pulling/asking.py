"""Calls to the coordinator that may be repeated, and so wait out its failover."""

from typing import Any

from siltmq._broker.groups.offsets.bookmarks import as_leader_refusal
from siltmq._broker.leaders import PATIENCE_S, Leaders, Method
from siltmq._cluster.local_shards import COORDINATOR_SHARD
from siltmq._errors import RefusedError


def serve_as_coordinator(leaders: Leaders, name: str, method: Method) -> None:
    async def answer(*arguments: object) -> Any:
        try:
            return await method(*arguments)
        except RefusedError as refusal:
            raise as_leader_refusal(refusal) from None

    leaders.serve(name, answer)


async def ask_coordinator(
    leaders: Leaders, name: str, *arguments: object, patience_s: float = PATIENCE_S
) -> Any:
    return await leaders.ask(
        COORDINATOR_SHARD, name, *arguments, patience_s=patience_s, timeout_s=PATIENCE_S
    )
