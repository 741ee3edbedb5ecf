"""Changes of the catalog that meet a change of its leader."""

import asyncio

import pytest

from siltmq._broker.clustered.placement import ClusterPlacement
from siltmq._cluster.local_shards import CATALOG_SHARD
from tests.support.cluster.world import World, simulated

CHANGES = {
    "create": ("new", lambda topics: topics.create("new", 6, 3, {})),
    "grow": ("old", lambda topics: topics.grow("old", 6)),
}


@pytest.mark.parametrize("change", CHANGES)
@simulated
async def test_a_handover_while_new_shards_wait_for_leaders_fails_no_change(change, monkeypatch):
    world = World({"auto.leader.rebalance.enable": "false"})
    await world.start(1, 2, 3)
    await world.create("old", 1, 3)
    await world.in_sync()
    leader = world.records()[CATALOG_SHARD].leader
    await_leaders, handovers = ClusterPlacement._await_leaders, []

    async def hand_over_first(placement, shard_ids):
        if not handovers:
            handovers.append(asyncio.ensure_future(placement._cluster.hand_over()))
        await await_leaders(placement, shard_ids)

    monkeypatch.setattr(ClusterPlacement, "_await_leaders", hand_over_first)
    name, make = CHANGES[change]

    async def ask(broker):
        await make(broker.topics)
        return broker.topics.require(name).partition_count

    assert await world.on(leader % 3 + 1, ask, timeout_s=60) == 6
    assert world.records()[CATALOG_SHARD].leader != leader
