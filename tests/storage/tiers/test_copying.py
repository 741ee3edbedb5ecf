"""A crash at any step of a move, or a deposed leader, loses and leaks nothing."""

import asyncio
import copy

import pytest

from tests.storage.tiers.stories import (
    COLD_ONLY,
    LATE_S,
    QUICK,
    UNTIL_COLD_S,
    Site,
    site_with_data,
)
from tests.support.direct import shard_of
from tests.support.simulated_disk import SimulatedDisk, SimulatedFile
from tests.support.simulated_store import SimulatedStore
from tests.support.simulation import simulate, simulated


def crashes(seed):
    """What a crash would leave at each step from the hot tier to the deletion of an object."""
    found = []

    async def story():
        site = await site_with_data(settings=QUICK, disk=SimulatedDisk(seed))

        def crash(*step):
            store = SimulatedStore()
            store.objects = dict(site.store.objects)
            disk = site.disk.after_power_cut() if len(found) % 3 else site.disk.after_kill()
            kept = {key: sent for key, sent in site.sent.items() if key[0] == "b"}
            found.append((Site(QUICK, disk=disk, store=store, sent=kept), loop.time()))

        loop = asyncio.get_running_loop()
        site.disk.before_step = site.store.on_request = crash
        await asyncio.sleep(12)
        await site.delete("a")
        await asyncio.sleep(5)
        assert [site.store.count(verb) for verb in ("put", "delete")] == [2, 1]
        site.disk.before_step = site.store.on_request = lambda *step: None

    simulate(story())
    return found


async def recover(site):
    await site.start()
    await site.assert_all_is_served()
    await asyncio.sleep(14)
    assert site.tiers_holding("b") == {"cold"}
    site.assert_nothing_is_leaked()
    await site.assert_all_is_served()
    assert site.broker.problems() == []


@pytest.fixture
def nothing_lands_late(monkeypatch):
    monkeypatch.setattr("siltmq._storage.tiers.places.ColdStore.late_ms", 0)


def test_a_crash_at_any_step_loses_and_leaks_nothing(nothing_lands_late):
    found = crashes(seed=1)
    assert len(found) > 80
    for site, now_s in found:
        simulate(recover(site), now_s)


def test_the_crashes_catch_a_warm_copy_that_is_not_synced(monkeypatch, nothing_lands_late):
    real_sync = SimulatedFile.sync
    monkeypatch.setattr(
        SimulatedFile,
        "sync",
        lambda file: asyncio.sleep(0) if file.path.parts[1] == "warm" else real_sync(file),
    )

    def recover_from_all():
        for site, now_s in crashes(1):
            simulate(recover(site), now_s)

    with pytest.raises(Exception, match="CORRUPT_MESSAGE"):
        recover_from_all()


class Cable:
    """One leader's way to a shared store. It can hold up the first request of one kind."""

    def __init__(self, store, verb):
        self.url, self.read_into, self.size = store.url, store.read_into, store.size
        self.is_holding, self.released = asyncio.Event(), asyncio.Event()
        self._store, self._verb = store, verb

    async def put(self, *arguments):
        await self._hold("put")
        await self._store.put(*arguments)

    async def delete(self, name):
        await self._hold("delete")
        await self._store.delete(name)

    async def _hold(self, verb):
        if verb == self._verb:
            self.is_holding.set()
            await self.released.wait()


async def depose(old, store):
    """A copy of the disk starts under a higher epoch, and the old leader can commit no more."""
    disk = old.disk.after_kill()
    disk.rng = copy.copy(old.disk.rng)
    new = await Site(old.settings, disk=disk, store=store, sent=old.sent).start()
    shard_of(old.broker, "b").on_progress = lambda: None
    assert shard_of(new.broker, "b").ledger.epoch > shard_of(old.broker, "b").ledger.epoch
    return new


async def old_leader(store, verb):
    site = await Site(COLD_ONLY, store=Cable(store, verb)).start()
    await site.create("a", 2)
    await site.create("b", 1, {"retention.ms": 200_000_000})
    await site.write("ab")
    return site


@pytest.mark.parametrize("verb", ["put", "delete"])
@simulated
async def test_a_deposed_leader_finishes_its_request_and_harms_no_object_of_the_new(verb):
    store = SimulatedStore()
    old = await old_leader(store, verb)
    if verb == "delete":
        await asyncio.sleep(UNTIL_COLD_S)
        await old.delete("a")
    await old.store.is_holding.wait()
    new = await depose(old, store)
    await new.write("b")
    await asyncio.sleep(UNTIL_COLD_S)
    assert new.tiers_holding("b") == new.tiers_holding("b", 5) == {"cold"}
    new_objects, requests = dict(store.objects), len(store.requests)

    old.store.released.set()
    await asyncio.sleep(60)
    finished = [request for request in store.requests[requests:] if request.verb == verb]
    assert finished
    assert not {request.name for request in finished} & new_objects.keys()
    assert new_objects.items() <= store.objects.items()
    await asyncio.sleep(LATE_S)
    await new.restart()
    await new.assert_all_is_served()
    assert finished[0].name not in store.objects


@simulated
async def test_a_deposed_leader_cannot_expire_the_objects_that_the_new_one_took_over():
    store = SimulatedStore()
    old = await old_leader(store, None)
    await asyncio.sleep(UNTIL_COLD_S)
    new = await depose(old, store)
    shard = shard_of(old.broker, "b")
    queue = old.broker.topics.require("b").route.place(0)[1]
    trimming = asyncio.create_task(shard.trim(queue, 5))
    await asyncio.sleep(120)
    assert not trimming.done()
    assert store.count("delete") == 0
    await new.assert_all_is_served()
