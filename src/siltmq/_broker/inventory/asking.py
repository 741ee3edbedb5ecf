"""Puts one question to every node, and tells each what its asker may see."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from siltmq._broker.access.caller import Caller, Operation, Resource
from siltmq._broker.access.names import split
from siltmq._broker.access.reach import Reach
from siltmq._broker.leaders import call_each
from siltmq._broker.parts import Parts
from siltmq._cluster.local_shards import FIRST_DATA_SHARD, LocalShards
from siltmq._storage.shard import Shard

TIMEOUT_S = 10.0
MAX_SEARCH_CHARACTERS = 1000


class Sight(NamedTuple):
    """The names of one kind that a caller may describe and is looking for. Nodes can pass it on."""

    tenant: str
    reach: Reach
    search: str = ""
    """In lower case."""

    @classmethod
    def of(cls, caller: Caller, kind: Resource, search: str | None = "") -> Self:
        wanted = (search or "").strip()[:MAX_SEARCH_CHARACTERS].lower()
        return cls(caller.tenant, caller.reach(Operation.DESCRIBE, kind), wanted)

    @classmethod
    def carried(cls, fields: Sequence[Any]) -> Self:
        return cls(fields[0], Reach.carried(fields[1]), fields[2])

    def shows(self, qualified: str) -> bool:
        tenant, name = split(qualified)
        return tenant == self.tenant and self.search in name.lower() and self.reach.covers(name)


async def ask_nodes(
    parts: Parts, name: str, *arguments: object, nodes: Iterable[int] | None = None
) -> dict[int, Any]:
    """The answers by node, of all that are up unless some are named. One that fails is left out."""
    asked = [node.id for node in parts.nodes.alive()] if nodes is None else nodes
    return await call_each(parts.leaders, asked, name, *arguments, timeout_s=TIMEOUT_S)


def led_shards(shards: LocalShards) -> list[Shard]:
    return [shard for shard in shards.data_shards() if shard.standing.is_established]


def covers_all_shards(parts: Parts, shard_ids: Iterable[int]) -> bool:
    """No partition lies in any other."""
    others = parts.catalog.shards.keys() - shard_ids - set(range(FIRST_DATA_SHARD))
    return not (others and parts.catalog.tally.count_in(others))
