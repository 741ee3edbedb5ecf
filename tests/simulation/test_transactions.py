"""Transactions on one node, whose power is cut at each disk step, and again and again."""

import asyncio
import copy
import os
import random
from types import SimpleNamespace

import pytest

from siltmq._broker.transactions import Gate
from siltmq._storage.log.writer import Log
from tests.simulation.machine import Machine
from tests.simulation.transactors import SOURCE, Transactors
from tests.support.cluster.processes import simulated
from tests.support.simulation import SimulatedDisk, open_broker
from tests.support.transactions import OneBroker, position, read, started

SCHEDULES = int(os.environ.get("SIMULATION_SCHEDULES", "8"))
SETTINGS = {"log.segment.bytes": 2048, "log.cleaner.backoff.ms": 700, "log.flush.interval.ms": 5000}
TOPICS = {
    SOURCE: {},
    "clicks": {"flush.mode": "async"},
    "accounts": {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"},
    "own": {"storage.layout": "dedicated"},
}


async def live_through_power_cuts(seed):
    rng, machine = random.Random(seed), Machine(seed, SETTINGS)
    await machine.start()
    await machine.create_topics(TOPICS, 2)
    clients = Transactors(machine, rng, [(name, n) for name in TOPICS for n in range(2)])
    for _ in range(12):
        await machine.cut_power_after(rng.randint(1, 150))
        await asyncio.sleep(rng.choice((0, 0.5, 0.5, 15)))
        await machine.start()
        clients.raise_if_failed()
    await clients.finish()
    await clients.check()
    return clients.attempts


@pytest.mark.parametrize("seed", range(SCHEDULES))
@simulated
async def test_each_number_is_committed_once_through_power_cuts_zombies_and_late_requests(seed):
    attempts = await live_through_power_cuts(seed)
    assert {each.commits for each in attempts} >= {True, False}


@simulated
async def test_it_catches_a_transactional_write_that_is_not_synced(monkeypatch):
    monkeypatch.setattr(Log, "require_sync", lambda log: None)

    async def try_many():
        for seed in range(10):
            await live_through_power_cuts(seed)

    with pytest.raises(AssertionError, match=r"all or nothing|aborted read|hangs|out_of_order"):
        await try_many()


@simulated
async def test_it_catches_a_leader_that_takes_what_the_coordinator_refuses(monkeypatch):
    async def clear_all(gate, writes, claim, producer, queues):
        unheard = SimpleNamespace(clear=lambda *_: None, refuse_batch=lambda *_: None)
        await ask(gate, unheard, claim, producer, queues)
        for index in queues:
            writes.clear(index, 2**29, False)

    async def try_many():
        for seed in range(10):
            await live_through_power_cuts(seed)

    ask = Gate._ask
    monkeypatch.setattr(Gate, "_ask", clear_all)
    with pytest.raises(AssertionError, match=r"all or nothing|hangs|reversed|not exactly once"):
        await try_many()


@pytest.mark.parametrize("bumps", [False, True])
@simulated
async def test_a_transaction_is_all_or_nothing_after_a_power_cut_at_any_disk_step(bumps):
    disk, wrecks, told = SimulatedDisk(), [], {}
    site = OneBroker(await open_broker(disk, SETTINGS))
    for name in (SOURCE, "clicks"):
        await site.broker.topics.create(name, 1, None, TOPICS[name])
    producer = await started(site, bumps=bumps)
    disk.before_step = lambda *_: wrecks.append((disk.after_power_cut(), copy.copy(told)))
    for number, commits in enumerate((True, False, True)):
        for name in (SOURCE, "clicks"):
            await producer.send(name, [b"%d" % number])
        await producer.send_offset("g", SOURCE, number)
        await (producer.commit() if commits else producer.abort())
        told[b"%d" % number] = commits
    await site.broker.close()
    outcomes = set()
    for wreck, known in wrecks:
        site = OneBroker(await open_broker(wreck, SETTINGS))
        await started(site)
        values = await read(site, SOURCE)
        assert values == await read(site, "clicks")
        assert await position(site, "g", SOURCE) == int(values[-1] if values else -1)
        assert all((value in values) == commits for value, commits in known.items())
        outcomes.add(tuple(values))
        await site.broker.close()
    assert outcomes == {(), (b"0",), (b"0", b"2")}
