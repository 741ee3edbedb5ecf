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


@simulated
async def test_no_leader_epoch_falls_when_a_topic_is_made_again():
    """librdkafka would ignore the new topic's metadata for good."""
    world = await World().start(1, 2, 3)
    await world.create("t", 14, 3)
    await world.stop(2)
    await world.start(2)
    await asyncio.sleep(30)

    def epochs(count):
        return [world.record_of("t", partition).epoch for partition in range(count)]

    before = epochs(14)
    assert len(set(before)) > 1
    for count in (4, 14):
        await world.on(1, lambda broker: broker.topics.delete_many([("t", None)]))
        await world.create("t", count, 3)
        await world.settled()
        assert all(new >= old for old, new in zip(before, epochs(count), strict=False))
        before = epochs(count)


@simulated
async def test_a_new_shard_waits_for_its_preferred_leader_and_is_not_handed_over_later():
    """librdkafka can't abort a transaction while a partition of it changes its leader."""
    world = await World().start(1, 2, 3)
    await asyncio.sleep(30)
    world.disks[3].latency_s = lambda: 0.05
    await world.create("t", 12, 3)
    await asyncio.sleep(30)

    records = [world.record_of("t", partition) for partition in range(12)]
    assert {record.leader for record in records} == {1, 2, 3}
    assert {record.epoch for record in records} == {0}
