"""A work queue through power cuts of a single node, and through a cluster's faults."""

import asyncio
import os
import random

import pytest

from siltmq._broker.messages.sending import Sender
from siltmq._broker.work import runs
from siltmq._broker.work.desks import Desks
from tests.simulation.cluster.faults import Faults
from tests.simulation.cluster.schedule import no_failures_logged
from tests.simulation.workers import PARTITIONS, SETTINGS, TOPIC, Workers
from tests.support.cluster.processes import Process
from tests.support.cluster.world import World, simulate
from tests.support.simulation import SimulatedDisk, open_broker

SCHEDULES = int(os.environ.get("SIMULATION_SCHEDULES", "40")) // 10
_FEW_MESSAGES = 10
_MOST_FAULTS = 60


class Alone(World):
    """A single node, which loses power at some step of its disk."""

    def launch(self, node, settings=None):
        disk = self.disks.setdefault(node, SimulatedDisk(self.rng.random()))
        self.processes[node] = Process(node)

        async def run():
            self.brokers[node] = await open_broker(disk, self.settings)

        return self.processes[node].spawn(run())

    async def cut_power_soon(self):
        disk, steps, survivors = self.disks[1], self.rng.randint(1, 150), []

        def count(operation, path):
            if len(disk.history) - begun == steps:
                survivors.append(disk.after_power_cut())
                self.processes[1].pause()

        begun, disk.before_step = len(disk.history), count
        for _ in range(50):
            await asyncio.sleep(0 if survivors else 0.05)
        self._end(1)
        self.disks[1] = survivors[0] if survivors else disk.after_power_cut()
        await self.launch(1)


def workers_for(world, seed):
    return Workers(world, is_ordered=seed % 2 == 1, resends=seed % 4 >= 2)


async def alone(seed):
    world = Alone(SETTINGS | {"log.segment.bytes": 16384}, seed=seed)
    with no_failures_logged():
        await world.launch(1)
        await world.on(1, lambda broker: broker.topics.create(TOPIC, PARTITIONS, None, {}))
        await (workers := workers_for(world, seed)).start()
        for _ in range(12):
            await world.cut_power_soon()
        await workers.finish()
        await workers.check()
    return workers


async def clustered(seed, only=None):
    rng, story = random.Random(seed), []
    world = World(SETTINGS | {"log.segment.bytes": rng.choice((8192, 1 << 20))}, seed=seed)
    with no_failures_logged():
        await world.start(1, 2, 3)
        await world.create(TOPIC, PARTITIONS)
        await (workers := workers_for(world, seed)).start()
        await asyncio.sleep(1)
        faults = Faults(world, [1, 2, 3], story, only)
        least_faults = rng.randint(5, 15)
        for struck in range(_MOST_FAULTS):
            # It goes on if the cluster was down for so long that there is little to check.
            if struck >= least_faults and len(workers.promised) > _FEW_MESSAGES:
                break
            await faults.strike()
            await asyncio.sleep(rng.choice((0, 1)))
        await faults.end()
        await workers.finish()
        await world.settled(120)
        await workers.check()
    return workers


@pytest.mark.parametrize("seed", range(SCHEDULES))
@pytest.mark.parametrize("story", [alone, clustered])
def test_no_message_is_lost_leased_twice_redelivered_once_done_or_out_of_order(story, seed):
    assert len(simulate(story(seed)).promised) > _FEW_MESSAGES


def assert_caught(story, symptom, seeds=range(40)):
    def try_many():
        for seed in seeds:
            simulate(story(seed))

    with pytest.raises(AssertionError, match=symptom):
        try_many()


@pytest.mark.parametrize("story", [alone, lambda seed: clustered(seed, ["isolate", "cut_power"])])
def test_it_catches_answers_that_do_not_wait_for_their_commit(monkeypatch, story):
    async def save_only(desks, each, rules):
        desks.save(each, rules)
        return {}

    monkeypatch.setattr(Desks, "commit", save_only)
    assert_caught(story, "twice at once|forgot a lease|came back")


def test_it_catches_a_message_that_is_done_before_its_dead_letter_is_stored(monkeypatch):
    send, later = Sender.send, set()

    async def send_later(sender, topic, *arguments, **keywords):
        await asyncio.sleep(0.2)
        await asyncio.gather(send(sender, topic, *arguments, **keywords), return_exceptions=True)

    async def hasty(sender, topic, *arguments, **keywords):
        if topic.name == TOPIC:
            return await send(sender, topic, *arguments, **keywords)
        later.add(asyncio.create_task(send_later(sender, topic, *arguments, **keywords)))
        return 0

    monkeypatch.setattr(Sender, "send", hasty)
    assert_caught(alone, "is lost")


def test_it_catches_keys_that_are_not_stored(monkeypatch):
    value_of = runs.run_value
    monkeypatch.setattr(runs, "run_value", lambda run: value_of(run._replace(key=0)))
    assert_caught(alone, "overtook", range(1, 40, 2))
