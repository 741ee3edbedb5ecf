"""Settling, retention, compaction, look-ups, tiers and full disks, with crashes in between."""

import asyncio
import os
import random

import pytest

from siltmq._broker.upkeep.check import check_directory
from siltmq._storage.settling import rewriting, slabs
from tests.simulation.life import BUSY_SETTINGS, live
from tests.simulation.model import PARTITIONS, TOPIC_SETTINGS, Model
from tests.support import direct
from tests.support.simulation import DATA_DIR, SimulatedDisk, open_broker, simulate

STORIES = int(os.environ.get("SIMULATION_EXAMPLES", "150")) // 10


@pytest.fixture(autouse=True)
def _small_slabs_and_files(monkeypatch):
    monkeypatch.setattr(slabs, "SLAB_BYTES", 700)
    monkeypatch.setattr(rewriting, "COARSE_BYTES", 400)
    monkeypatch.setattr(rewriting, "MAX_FILE_ENTRIES", 12)


def random_actions(rng, names):
    for _ in range(rng.randrange(10, 60)):
        place = rng.choice(names), rng.randrange(PARTITIONS)
        kinds = {
            ("produce", *place, rng.randrange(1, 30)): 50,
            ("pause", rng.choice([0, 1, 5, 300, 900, 2500])): 20,
            ("commit", *place): 8,
            ("read_everything", *place): 5,
            ("look_up", *place, rng.randrange(1000)): 5,
            ("trim", *place, rng.choice([30, 100])): 2,
            ("fill_disk", *place, rng.choice([100, 3000])): 2,
            ("cut_off_store", 3000): 1,
            ("delete_topic", place[0]): 1,
            ("delete_group",): 1,
            ("checkpoint",): 1,
        }
        yield from rng.choices(list(kinds), list(kinds.values()))


def tell_story(seed):
    rng, disk, model = random.Random(seed), SimulatedDisk(seed), Model()
    names, history = rng.sample(sorted(TOPIC_SETTINGS), rng.randrange(2, 6)), []
    for _ in range(rng.randrange(3, 7)):
        ending = rng.choice(["kill", "power cut", "power cut", "stop"])
        at_step = rng.choice([None, rng.randrange(100), rng.randrange(1000)])
        actions, before = list(random_actions(rng, names)), disk
        disk, model = live(disk, model, actions, ending, at_step, BUSY_SETTINGS)
        history += before.history
        for path in disk.files() if rng.random() < 0.3 else ():
            if "index" in path.parts and rng.random() < 0.7:
                disk.tamper(path, None)
    return disk, model, history


async def check_once_all_is_quiet(disk, model):
    model.store.heal()
    disk.capacity = None
    broker = await open_broker(disk, BUSY_SETTINGS, model.store)
    await model.check(broker)
    await asyncio.sleep(40)
    steps = len(disk.history)
    await asyncio.sleep(10)
    assert disk.history[steps:] == [], "upkeep never comes to rest"

    records = [
        record for shard in broker.shards for record in shard.files.manifest.settled.values()
    ]
    assert len(model.store.objects) == sum(record.tier == "cold" for record in records)
    assert disk.files(broker.settings.tier_warm_dir) == {}
    for partition in range(PARTITIONS):
        if "timed" in model.topics:
            assert len(set(direct.bounds(broker, "timed", partition))) == 1
        if "table" in model.topics:
            start, _ = direct.bounds(broker, "table", partition)
            _, kept = await direct.fetch(broker, "table", start, partition)
            assert len({record.key for record in kept}) == len(kept)
            assert None not in [record.value for record in kept]
    await broker.close()
    report = await check_directory(disk, broker.settings.log_dirs[0], lambda url: model.store)
    assert (report.damage, report.unchecked) == ([], [])
    assert [path for path in disk.files(DATA_DIR) if path.suffix == ".tmp"] == []


@pytest.mark.parametrize("seed", range(STORIES))
def test_every_promise_survives_any_mix_of_upkeep_and_crashes(seed):
    disk, model, _ = tell_story(seed)
    simulate(check_once_all_is_quiet(disk, model), model.now_s)


def test_the_stories_reach_every_kind_of_upkeep():
    steps, uploads = set(), 0
    for seed in range(3):
        _, model, history = tell_story(seed)
        steps |= {(operation, *path.parts[1:2], path.suffix) for operation, path in history}
        uploads += model.store.count("put")
    assert uploads
    assert steps >= {
        ("remove", "data", ".log"),
        ("remove", "data", ".silt"),
        ("remove", "warm", ".silt"),
    }
