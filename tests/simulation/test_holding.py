"""Delayed and half messages through power cuts on one node, and through a cluster's faults."""

import asyncio
import os
import random

import pytest

from siltmq._broker.holding import Event, Kind
from siltmq._storage.log.writer import Log
from tests.simulation.holders import SETTINGS, TOPICS, Holders
from tests.simulation.machine import Machine
from tests.support import direct
from tests.support.cluster.processes import simulated
from tests.support.cluster.world import World
from tests.support.holding import delayed, delaying_broker, delivered, half, held_values
from tests.support.simulation import SimulatedDisk, open_broker

SCHEDULES = int(os.environ.get("SIMULATION_SCHEDULES", "2"))


async def live_through_power_cuts(seed):
    rng, machine = random.Random(seed), Machine(seed, SETTINGS)
    await machine.start()
    await machine.create_topics(TOPICS, 1)
    clients = Holders(machine, rng)
    for _ in range(8):
        await machine.cut_power_after(rng.randint(1, 200))
        await asyncio.sleep(rng.choice((0, 0.3, 3, 20)))
        await machine.start()
        clients.raise_if_failed()
    await clients.finish()
    await clients.check()
    return clients


@pytest.mark.parametrize("seed", range(SCHEDULES))
@simulated
async def test_each_is_delivered_once_and_never_early_through_power_cuts(seed):
    clients = await live_through_power_cuts(seed)
    assert {each.verdict for each in clients.messages.values()} >= {None, Event.CANCELLED}
    assert clients.checks


@simulated
async def test_it_catches_a_move_that_is_not_synced(monkeypatch):
    monkeypatch.setattr(Log, "require_sync", lambda log: None)

    async def try_many():
        for seed in range(10):
            await live_through_power_cuts(seed)

    with pytest.raises(Exception, match=r"exactly once|undone|lost|OUT_OF_ORDER"):
        await try_many()


@pytest.mark.parametrize("seed", range(SCHEDULES))
@simulated
async def test_each_is_delivered_once_and_never_early_through_failovers(seed):
    rng, world = random.Random(seed), await World(SETTINGS, seed=seed).start(1, 2, 3)
    for name, settings in TOPICS.items():
        await world.create(name, 1, 3, settings)
    clients = Holders(world, rng)
    for fault in rng.sample(["kill", "cut_power", "wipe", "isolate", "pause"], 3):
        await asyncio.sleep(rng.random() * 4)
        node = world.leader_of(rng.choice(list(TOPICS)))
        world.processes[node].pause() if fault == "pause" else getattr(world, fault)(node)
        await asyncio.sleep(rng.choice((0.2, 6)))
        world.heal()
        if node not in world.processes:
            await world.launch(node)
        await world.in_sync()
        clients.raise_if_failed()
    await clients.finish()
    await clients.check()


@simulated
async def test_after_a_power_cut_at_any_disk_step_each_comes_once_unless_it_was_resolved_not_to():
    disk, wrecks, told = SimulatedDisk(), [], set()
    broker = await delaying_broker(None, {"flush.mode": "async"}, disk=disk)
    await direct.produce(broker, "t", [delayed(b"far", 25_000), delayed(b"cancelled", 25_000)])
    await direct.produce(
        broker, "t", [half(b"committed"), half(b"rolled back"), delayed(b"near", 9)]
    )
    disk.before_step = lambda *_: wrecks.append((disk.after_power_cut(), told.copy()))
    for offset, verdict in [(1, Event.CANCELLED), (2, Event.COMMITTED), (3, Event.ROLLED_BACK)]:
        await broker.holding.resolve("t", 0, offset, verdict)
        told.add(verdict)
    await asyncio.sleep(26)
    disk.before_step = lambda *_: None
    assert len(wrecks) > 12
    for wreck, verdicts in wrecks:
        broker = await open_broker(wreck)
        await asyncio.sleep(1)
        values, waiting = await delivered(broker), await held_values(broker, Kind.HALF)
        assert [(values + waiting).count(each) for each in (b"far", b"near", b"committed")] == [
            1
        ] * 3
        assert b"rolled back" not in values + (waiting if Event.ROLLED_BACK in verdicts else [])
        assert values.count(b"cancelled") <= (Event.CANCELLED not in verdicts)
        assert b"committed" in values or Event.COMMITTED not in verdicts
        await broker.close()
