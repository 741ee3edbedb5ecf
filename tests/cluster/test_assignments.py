import asyncio

from tests.cluster.stories import steer
from tests.support.cluster.world import World, simulated

DEDICATED = {"storage.layout": "dedicated"}


@simulated
async def test_the_order_of_replicas_that_a_client_chose_stays_however_uneven():
    world = await World().start(1, 2, 3)
    await world.create("placed", 12, 3)
    await world.create("moved", 3, 3, DEDICATED)
    await world.create("shared", 2, on=(1, 2, 3))
    await world.create("own", 9, settings=DEDICATED, on=(1, 3, 2))
    for partition in range(3):
        shard_id = world.shard_id("moved", partition)
        await steer(world, lambda steward, n=shard_id: steward.retarget(n, (1, 2, 3)))
    await asyncio.sleep(30)

    def orders(topic, count):
        return {world.record_of(topic, partition).target for partition in range(count)}

    assert orders("shared", 2) == orders("moved", 3) == {(1, 2, 3)}
    assert orders("own", 9) == {(1, 3, 2)}
    assert {order[0] for order in orders("placed", 12)} == {2, 3}, "the others make up for them"
