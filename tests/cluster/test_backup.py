import asyncio

import pytest

from siltmq._broker.backup.cut import Cut
from siltmq._broker.backup.lender import LEASE_S
from siltmq._errors import RefusedError
from siltmq._storage.settling.keeper import Keeper
from siltmq._storage.settling.throttle import Throttle
from tests.cluster.stories import assert_whole, fill, filled_cluster, steer, value
from tests.support import backups, direct
from tests.support.cluster.world import World, simulated, until
from tests.support.simulated_store import SharedStore

STEADY = {"auto.leader.rebalance.enable": False}
COLD = backups.QUICK | STEADY | {"tier.cold.url": "s3://simulated/cold", "tier.cold.after.ms": "4s"}


def take(world, node, bytes_per_s=10**9):
    return world.on(node, lambda broker: backups.take(broker, bytes_per_s), 600)


async def values_in(content):
    return await direct.values_of(await backups.restored(content), "t")


def cold_files(world, node):
    settled = world.shard_on(node, "t").files.manifest.settled.values()
    return [each for each in settled if each.tier == "cold"]


async def rewrite_all(broker):
    shard = direct.shard_of(broker, "t")
    keeper = Keeper(shard, Throttle(shard.environment, lambda: 0))
    for number in list(shard.files.manifest.settled):
        await keeper.rewrite([number])


async def turn_cold(world):
    nodes, world.settings = list(world.brokers), COLD
    for node in nodes:
        world.kill(node)
    await asyncio.gather(*map(world.launch, nodes))
    await until(lambda: all(cold_files(world, node) for node in nodes))
    await asyncio.sleep(5)


def are_free(world):
    return not any(shard.files.pin for b in world.brokers.values() for shard in b.shards)


@simulated
async def test_a_new_cluster_grows_from_a_backup_beside_the_old_ones_objects():
    store = SharedStore()
    old = await World(COLD, store=store).start(1)
    await old.start(2, 3, settings={"settle.after.ms": "3s"})
    await old.create("t", 2, on=(1, 2, 3))
    for number in range(40):
        await fill(old, [number])
        await old.produce("t", [b"between"], 1)
        await asyncio.sleep(0.2)
    await asyncio.sleep(12)
    await old.stop(1)
    await old.settled()
    # Its new leader has adopted the objects under numbers of its own.
    assert any(r.stored_as not in (0, r.number) for r in cold_files(old, old.leader_of("t")))
    content = await take(old, old.followers_of("t")[-1])
    for node in (2, 3):
        old.kill(node)
    theirs, store.requests = dict(store.objects), []

    new = World(COLD | {"tier.cold.after.ms": "1h"}, seed=1, store=store)
    new.disks[7] = await backups.unpacked(content)
    await new.start(7, 8, 9)
    await steer(new, lambda steward: steward.replicate(3))
    await assert_whole(new, range(40))
    await turn_cold(new)
    await fill(new, [40])
    await assert_whole(new, range(41))
    assert not any(broker.problems() for broker in new.brokers.values())
    assert not {request.name for request in store.requests} & theirs.keys()


@simulated
async def test_a_restored_file_that_was_adopted_under_another_number_can_be_adopted_again():
    async def adopt_under_another_number(world, follower):
        await world.on(follower, rewrite_all)  # or it would take the object for its file's twin
        await until(lambda: cold_files(world, follower))
        await assert_whole(world, range(4))

    store = SharedStore()
    old = await World(COLD | {"tier.cold.after.ms": "10s"}, store=store).start(1, 2)
    await old.create("t", 2, on=(1, 2))
    for number in range(4):
        await fill(old, [number])
        await old.produce("t", [b"between"], 1)
    await old.on(1, lambda broker: direct.shard_of(broker, "t").rolling.roll())
    await asyncio.sleep(2)
    await adopt_under_another_number(old, 2)
    await old.stop(1)
    await old.settled()
    new = World(COLD | {"tier.cold.after.ms": "30s"}, seed=1, store=store)
    new.disks[7] = await backups.unpacked(await take(old, 2))
    old.kill(2)
    await new.start(7, 8)
    await steer(new, lambda steward: steward.replicate(2))
    await new.settled()
    await adopt_under_another_number(new, 8)
    [uploaded], [adopted] = cold_files(new, 7), cold_files(new, 8)
    assert uploaded.number != uploaded.stored_as == adopted.stored_as


@simulated
async def test_a_shard_without_a_leader_fails_it_and_holds_nobody_up():
    world = await filled_cluster(2, STEADY)
    await world.create("lonely", on=[3])
    world.kill(3)
    await asyncio.sleep(10)
    shard_id = world.shard_id("lonely")
    with pytest.raises(RefusedError, match=f"cannot take a backup: shard {shard_id} has no leader"):
        await take(world, 1)
    assert are_free(world)
    await fill(world, [2])


@simulated
async def test_a_leader_that_was_replaced_unawares_cannot_lend_its_stale_copy():
    world = await filled_cluster(2, STEADY)
    deposed, other = world.leader_of("t"), world.followers_of("t")[0]
    shard_id = world.shard_id("t")
    world.isolate(deposed)
    assert world.shard_on(deposed, "t").standing.is_established

    async def lend(broker):
        for step, *arguments in (
            ("prepare", [shard_id]),
            ("cut", [shard_id]),
            ("resume",),
            ("list",),
        ):
            await broker.leaders.call(deposed, f"backup {step}", "stale", *arguments)

    with pytest.raises(RefusedError, match="lost its leader or its replicas during the backup"):
        await world.on(deposed, lend, 60)
    await fill(world, [2])
    assert await values_in(await take(world, other)) == [value(n) for n in range(3)]


@simulated
async def test_a_leader_that_dies_during_the_cut_makes_it_start_over(monkeypatch):
    world = await filled_cluster(2, STEADY, nodes=(1, 2, 3))
    victim, tell, cuts = world.leader_of("t"), Cut._tell, []

    async def tell_and_kill(cut, step, led):
        await tell(cut, step, led)
        cuts.extend([cut] if step == "cut" else [])
        if cuts and victim in world.brokers:
            world.kill(victim)

    monkeypatch.setattr(Cut, "_tell", tell_and_kill)
    content = await take(world, world.followers_of("t")[0])
    assert len(cuts) > 1
    assert await values_in(content) == [value(0), value(1)]


@pytest.mark.parametrize("victim", ["lender", "taker"])
@simulated
async def test_a_node_that_dies_in_the_middle_ends_it_and_the_others_let_go(victim):
    world = await filled_cluster(20, STEADY)
    nodes = {"lender": world.leader_of("t"), "taker": world.followers_of("t")[0]}
    taking = asyncio.create_task(world.on(nodes["taker"], lambda b: backups.take(b, 2000), 20))
    await asyncio.sleep(1)
    assert not are_free(world)
    world.kill(nodes[victim])
    with pytest.raises(RefusedError, match="out of reach" if victim == "lender" else None):
        await taking
    await until(lambda: are_free(world), LEASE_S)
