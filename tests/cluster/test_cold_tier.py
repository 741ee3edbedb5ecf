"""The replicas of a shard share one copy in the cold tier, whoever leads and whatever fails."""

import asyncio
import os
import random
from pathlib import Path

import pytest

from siltmq._broker.holding import Event
from siltmq._broker.upkeep.check import check_directory
from siltmq._storage.tiers.places import ColdStore
from siltmq._storage.tools.dump import dump_file
from tests.cluster.stories import holds, rebuilds, steer
from tests.support import direct, lookups
from tests.support.batches import Record
from tests.support.cluster.world import World, now_s, simulated, until
from tests.support.holding import DELAYS, delayed, delivered, half
from tests.support.simulated_store import PUT_FAULTS, SharedStore, SimulatedStore
from tests.support.simulation import SimulatedDisk, open_broker, virtual_clock

SEEDS = int(os.environ.get("SIMULATION_EXAMPLES", "150")) // 50
LATE_S = 8
SETTINGS = {
    "tier.cold.url": "s3://simulated/cold",
    "tier.cold.after.ms": "4s",
    "log.segment.bytes": 2048,
    "log.cleaner.backoff.ms": "1s",
    "log.retention.check.interval.ms": "1s",
    "replica.hold.ms": "20s",
    "auto.leader.rebalance.enable": False,
}
# So that no two nodes cut the log into the same files.
HABITS = {2: {"settle.after.ms": "3s", "tier.cold.after.ms": "9s"}, 3: {"tier.cold.after.ms": "6s"}}
EVERY_NODE = 1, 2, 3


@pytest.fixture(autouse=True)
def _puts_land_soon(monkeypatch):
    monkeypatch.setattr(ColdStore, "late_ms", LATE_S * 1000)


def mark(topic, partition, offset):
    return f"<{topic}:{partition}:{offset}>".encode()


def value(*place):
    return mark(*place) + b"." * 40


class Lake(World):
    """A cluster with a store, and how much has been written to each partition."""

    def __init__(self, settings=None, *, seed=0, habits=HABITS):
        super().__init__(SETTINGS | (settings or {}), seed=seed, store=SharedStore())
        self.habits = habits
        self.ends = {}

    def launch(self, node, settings=None):
        return super().launch(node, self.habits.get(node, {}) | (settings or {}))

    async def add(self, topic, partitions=1, settings=None, on=EVERY_NODE):
        await self.create(topic, partitions, settings=settings, on=on)
        self.ends |= {(topic, partition): 0 for partition in range(partitions)}

    async def remove(self, topic):
        self.ends = {key: end for key, end in self.ends.items() if key[0] != topic}
        await self.on(self.any_node(), lambda broker: broker.topics.delete(topic), 60)

    async def write(self, rounds, pause_s=0.1):
        for _ in range(rounds):
            for (topic, partition), end in list(self.ends.items()):
                key = mark(topic, partition, end)[1:-1]
                record = Record(value(topic, partition, end), key=key, timestamp=virtual_clock())
                ids = {"producer_id": 7, "producer_epoch": 0, "base_sequence": end}
                assert await self.produce(topic, [record], partition, **ids) == end
                self.ends[topic, partition] += 1
            await asyncio.sleep(pause_s)

    def copies(self):
        found = (shard for broker in self.brokers.values() for shard in broker.shards)
        return [shard for shard in found if shard.id > 1]

    def in_store(self, needle):
        return sum(content.count(needle) for content in self.store.objects.values())

    def names_on(self, shard):
        records = shard.files.manifest.settled.values()
        return {each.name.rpartition("/")[2] for each in records if each.tier == "cold"}

    def unrest(self):
        """What keeps all messages from being cold, in objects that every replica lists."""
        found, announced = [], set()
        for shard in self.copies():
            table, names = shard.state.objects, self.names_on(shard)
            announced |= table.announced.keys()
            if table.begun or table.retired or names != table.announced.keys():
                found.append(f"{shard.id} has {sorted(names)}, and its log {table.entries()}")
            if len(names) < len(shard.files.manifest.settled) or shard.state.segment_began_ms:
                found.append(f"{shard.id} has local messages: {shard.files.manifest}")
            if any(seal.batch_bytes for seal in shard.state.seals.values()):
                found.append(f"{shard.id} has segments: {shard.state.seals}")
        if odd := announced ^ self.store.objects.keys():
            found.append(f"orphans or missing: {odd}")
        return found

    async def cooled(self):
        await until(lambda: not self.unrest(), 90, lambda: "\n".join(self.unrest()))

    async def assert_served(self):
        await self.settled()
        for (topic, partition), end in self.ends.items():
            for node in self.brokers.keys() & self.record_of(topic, partition).hosts:
                found = await self.copy_on(node, topic, partition)
                assert found == {n: value(topic, partition, n) for n in range(end)}, node

    async def assert_one_copy(self):
        await self.cooled()
        await asyncio.sleep(0.5)  # a file is removed after the manifest that drops it
        await self.assert_served()
        for (topic, partition), end in self.ends.items():
            for needle in (mark(topic, partition, offset) for offset in range(end)):
                assert self.in_store(needle) == 1, needle
            assert not any(holds(self, n, f"<{topic}:".encode()) for n in self.brokers)
        for shard in self.copies():
            assert list(shard.damage) == []

    async def depose(self, topic):
        """The leader is stopped, and comes back as a follower."""
        await self.stop(old := self.leader_of(topic))
        await until(lambda: self.leader_of(topic) in self.brokers)
        await self.start(old)


async def lake_with_data(settings=None, *, nodes=EVERY_NODE, rounds=5, **options):
    """Node 1 leads one shard. Topic `big` has three quarters of it, and `small` the rest."""
    lake = await Lake(settings, **options).start(*nodes)
    await lake.add("big", 3)
    await lake.add("small")
    assert lake.shard_id("big") == lake.shard_id("small")
    await lake.write(rounds)
    return lake


async def cold_lake(settings=None, **options):
    lake = await lake_with_data(settings, **options)
    await lake.cooled()
    return lake


def requested(lake, verb):
    return [request.name for request in lake.store.requests if request.verb == verb]


async def compact(lake, topic):
    def change(broker):
        return broker.topics.configure(topic, lambda old: {**old, "cleanup.policy": "compact"})

    await lake.on(lake.any_node(), change, 60)


@pytest.mark.parametrize("habits", [{}, HABITS], ids=["alike", "unalike"])
@simulated
async def test_the_leader_uploads_each_message_once_and_all_replicas_drop_their_own(habits):
    lake = await lake_with_data(rounds=30, habits=habits)
    await lake.assert_one_copy()
    assert sorted(requested(lake, "put")) == sorted(lake.store.objects)
    assert len(lake.store.objects) > 1
    assert all(f"-e{lake.record_of('big').epoch}-" in name for name in lake.store.objects)
    assert lake.shard_on(2, "big").environment.counters.moved_bytes == 0


@simulated
async def test_each_replica_fetches_seeks_and_looks_up_in_cold_data_when_it_leads():
    async def search(broker):
        _, [record, *_] = await direct.fetch(broker, "big", 13, 1)
        sought = await direct.partition_of(broker, "big", 1).first_at_or_after(record.timestamp)
        return sought.offset, await lookups.found(broker, "big", b"big:1:13")

    lake = await cold_lake(rounds=20)
    lake.wipe(3)
    await lake.start(3)
    assert rebuilds(lake)[3] == 1
    objects = dict(lake.store.objects)
    for old, new in ((1, 2), (2, 3)):
        await lake.stop(old)
        await until(lambda new=new: lake.leader_of("big") == new)
        assert await lake.values_of("big", 1) == [value("big", 1, n) for n in range(20)]
        await asyncio.sleep(3)
        assert await lake.on_leader("big", 1, search, 30) == (13, [value("big", 1, 13)])
    await lake.start(1, 2)
    await lake.assert_one_copy()
    assert lake.store.objects == objects


@simulated
async def test_a_new_leader_expires_and_rewrites_the_objects_of_the_old():
    lake = await lake_with_data()
    await lake.add("brief", 1, {"retention.ms": 15_000})
    await lake.write(5)
    await lake.cooled()
    await lake.depose("big")
    assert lake.in_store(b"<brief:") == 5
    del lake.ends["brief", 0]
    await lake.remove("big")
    await until(lambda: not lake.in_store(b"<big:") + lake.in_store(b"<brief:"))
    await lake.assert_one_copy()
    await lake.remove("small")
    await until(lambda: not lake.store.objects)
    await lake.cooled()
    assert not any(rebuilds(lake).values())


@pytest.mark.parametrize("verb", ["put", "delete"])
@simulated
async def test_a_deposed_leader_finishes_its_request_and_harms_no_object_of_the_new(verb):
    lake = await lake_with_data({"replica.hold.ms": "1s"})
    lake.store.holds_up[1] = verb
    if verb == "delete":
        await lake.cooled()
        await lake.remove("big")
    [name] = await until(lambda: lake.store.held)
    lake.isolate(1)
    old = lake.brokers.pop(1)
    await lake.write(3)
    await lake.cooled()
    objects, before = dict(lake.store.objects), len(lake.store.requests)

    lake.store.holds_up.clear()
    await asyncio.sleep(3)
    assert (verb, name) in [request[:2] for request in lake.store.requests[before:]]
    assert objects.items() <= lake.store.objects.items()
    lake.brokers[1] = old
    lake.heal()
    await lake.assert_one_copy()
    assert lake.store.objects == objects


@pytest.mark.parametrize("fault", ["loses its reply", "lands later"])
@simulated
async def test_the_next_leader_deletes_what_a_dead_one_left_half_done(fault):
    lake = await lake_with_data()
    lake.store.put_fault = fault
    [orphan] = await until(lambda: requested(lake, "put"))
    lake.wipe(1)
    lake.store.heal()
    await until(lambda: orphan in requested(lake, "delete"))
    lake.store.land()
    assert (orphan in lake.store.objects) == (fault == "lands later")
    await lake.assert_one_copy()


@simulated
async def test_a_leader_uploads_nothing_until_it_has_adopted_every_object():
    lake = await lake_with_data()
    old_epoch = f"-e{lake.record_of('big').epoch}-"
    lake.store.garbles = lambda node, name: node == 2 and old_epoch in name
    await until(lambda: not holds(lake, 1, b"<big:"))
    await lake.depose("big")
    await asyncio.sleep(12)
    assert lake.leader_of("big") == 2
    assert holds(lake, 2, b"<big:")
    lake.store.garbles = lambda node, name: False
    await lake.assert_one_copy()
    assert sorted(requested(lake, "put")) == sorted(lake.store.objects)


@simulated
async def test_an_object_stays_for_as_long_as_a_replica_in_sync_reads_it():
    lake = await cold_lake()
    objects, lake.store.holds_up[2] = set(lake.store.objects), "read"
    await lake.remove("big")
    await asyncio.sleep(10)
    assert objects < lake.store.objects.keys()
    assert 2 in lake.record_of("small").in_sync
    lake.store.holds_up.clear()
    await lake.assert_one_copy()
    assert objects.isdisjoint(lake.store.objects)
    assert not any(rebuilds(lake).values())


@pytest.mark.parametrize(
    ("removed", "seed"), [(["big"], 0), (["big"], 1), (["big"], 2), (["big", "small"], 0)]
)
@simulated
async def test_a_replica_that_was_down_while_its_objects_went_needs_no_rebuild(removed, seed):
    lake = await cold_lake(seed=seed)
    objects = set(lake.store.objects)
    lake.cut_power(3)
    for topic in removed:
        await lake.remove(topic)
    await until(lambda: objects.isdisjoint(lake.store.objects))
    await lake.cooled()
    await lake.launch(3)
    await until(lambda: 3 in lake.records()[2].in_sync)
    assert objects.isdisjoint(lake.names_on(lake.brokers[3].shards.get(2)))
    await lake.assert_one_copy()
    assert not any(rebuilds(lake).values())


@pytest.mark.parametrize("store", ["has deleted it", "is down"])
@simulated
async def test_a_replica_that_cannot_take_its_messages_out_of_an_object_is_rebuilt(store):
    lake = await cold_lake()
    objects = set(lake.store.objects)
    await lake.stop(3)
    await compact(lake, "small")
    await until(lambda: objects.isdisjoint(lake.store.objects))
    await until(lambda: lake.in_store(b"<big:") == 15)
    lake.store.down = store == "is down"
    await lake.launch(3)
    await until(lambda: 3 in lake.record_of("small").in_sync)
    assert rebuilds(lake) == {1: 0, 2: 0, 3: 1}
    assert holds(lake, 3, b"<small:")
    lake.store.heal()
    await lake.assert_served()


@simulated
async def test_a_replica_in_sync_is_rebuilt_if_a_retired_object_is_lost_before_it_has_read_it():
    lake = await cold_lake()
    objects, lake.store.holds_up[3] = set(lake.store.objects), "read"
    await compact(lake, "small")
    await until(lambda: all(holds(lake, node, mark("small", 0, 4)) for node in (1, 2)))
    await asyncio.sleep(1)
    for name in objects:
        del lake.store.objects[name]
    lake.store.holds_up.clear()
    await until(lambda: rebuilds(lake)[3])
    await lake.assert_served()


@simulated
async def test_a_rebuild_that_brings_the_retired_objects_along_is_not_repeated():
    lake = await cold_lake()
    lake.store.garbles = lambda node, name: node != 1
    await lake.remove("big")
    await until(lambda: lake.shard_on(2, "small").adopted.uses_retired)
    await lake.depose("small")
    await lake.stop(3)
    await lake.launch(3)
    await asyncio.sleep(20)
    assert (rebuilds(lake)[3], 3 in lake.record_of("small").in_sync) == (1, False)
    lake.store.garbles = lambda node, name: False
    await lake.assert_one_copy()


@simulated
async def test_a_drained_leader_deletes_no_object():
    lake = await cold_lake(nodes=(1, 2, 3, 4))
    objects = dict(lake.store.objects)
    await steer(lake, lambda steward: steward.drain(1))
    await until(lambda: not lake.disks[1].is_directory(Path("/data/shard-2")))
    await lake.assert_one_copy()
    assert (lake.store.objects, requested(lake, "delete")) == (objects, [])
    assert set(lake.record_of("big").replicas) == {2, 3, 4}


@pytest.mark.parametrize("moment", ["cold", "uploading", "store is down"])
@simulated
async def test_all_objects_of_a_dropped_shard_go(moment):
    lake = await Lake().start(*EVERY_NODE)
    await lake.add("own", 2, {"storage.layout": "dedicated"})
    await lake.write(5)
    await lake.assert_one_copy()
    if moment == "uploading":
        lake.store.on_request = lambda r: setattr(lake.store, "delay_s", 10 * (r.verb == "put"))
        await lake.write(5)
        await until(lambda: len(requested(lake, "put")) > len(lake.store.objects))
    lake.store.down = moment == "store is down"
    await lake.remove("own")
    await asyncio.sleep(15)
    lake.store.heal()
    await until(lambda: len(lake.records()) == 2)
    assert lake.store.objects == {}


@simulated
async def test_a_single_node_with_objects_founds_a_cluster():
    lake, disk = Lake(), SimulatedDisk()
    single = await open_broker(disk, SETTINGS, lake.store)
    for topic in ("a", "b"):
        await single.topics.create(topic, 1, None, {})
        lake.ends[topic, 0] = 10
        for offset in range(10):
            await direct.produce(single, topic, [value(topic, 0, offset)])
    await asyncio.sleep(10)
    await single.close()
    objects, lake.disks[1] = dict(lake.store.objects), disk.after_kill()
    await lake.start(*EVERY_NODE)
    await steer(lake, lambda steward: steward.replicate(3))
    await lake.assert_one_copy()
    assert lake.store.objects == objects != {}
    lake.wipe(1)
    await lake.retrying(lambda: lake.remove("a"))
    await until(lambda: not lake.in_store(b"<a:"))
    await lake.assert_one_copy()


@pytest.mark.parametrize(
    ("switch", "setting"), [("down", True), ("delay_s", 100), ("wrong_reads", True)]
)
@simulated
async def test_a_broken_store_holds_up_no_write_failover_or_rebuild(switch, setting):
    lake = await cold_lake()
    await lake.write(5)
    await until(lambda: len(requested(lake, "put")) > 1)
    setattr(lake.store, switch, setting)
    await lake.remove("big")
    await asyncio.sleep(3)
    began_s = now_s()
    lake.isolate(1)
    await lake.write(5)
    lake.heal()
    await lake.settled()
    lake.wipe(3)
    await lake.start(3)
    await lake.write(5)
    assert now_s() - began_s < 20
    lake.store.heal()
    lake.store.land()
    await until(lambda: not any(shard.index.shares.lacks_files for shard in lake.copies()))
    await lake.assert_one_copy()


@simulated
async def test_a_replica_that_never_found_a_lost_object_makes_it_good_when_it_leads():
    lake = await lake_with_data()
    lake.store.garbles = lambda node, name: node == 2
    await until(lambda: not holds(lake, 1, b"<big:") and not holds(lake, 3, b"<big:"))
    lake.store.objects.clear()
    lake.store.garbles = lambda node, name: False
    await asyncio.sleep(5)
    assert holds(lake, 2, b"<big:")
    await lake.depose("big")
    assert lake.leader_of("big") == 2
    await lake.assert_one_copy()


@pytest.mark.parametrize("url", ["s3://simulated/other", ""])
@simulated
async def test_a_node_with_another_url_keeps_its_messages_and_touches_no_object(url):
    lake = await Lake(habits={}).start(1, 3)
    shared, other = lake.store, SimulatedStore("s3://simulated/other")
    lake.store, lake.settings["tier.cold.url"] = other, url
    await lake.start(2)
    lake.store, lake.settings = shared, SETTINGS
    await lake.add("big", 2)
    await lake.write(5)
    await until(lambda: not holds(lake, 1, b"<big:"))
    objects = dict(lake.store.objects)
    await lake.depose("big")
    await lake.write(5)
    await asyncio.sleep(8)
    assert lake.leader_of("big") == 2
    assert (lake.store.objects, other.objects) == (objects, {})
    assert not lake.brokers[2].shards.environment.tiers.health["cold"].is_good
    await lake.assert_served()
    await lake.depose("big")
    await lake.assert_one_copy()


@simulated
async def test_an_object_brings_back_nothing_that_a_replica_has_compacted():
    lake = await Lake().start(*EVERY_NODE)
    await lake.add("small")
    lake.store.garbles = lambda node, name: node == 2
    for text in (b"<old>", b"<new>"):
        await lake.produce("small", [Record(text, key=b"k", timestamp=virtual_clock())])
    await until(lambda: not holds(lake, 1, b"<old>"))
    lake.store.cut_off.add(1)
    await compact(lake, "small")
    await until(lambda: not holds(lake, 2, b"<old>"))
    lake.store.garbles, reads = lambda node, name: False, lake.store.count("read")
    await asyncio.sleep(5)
    assert lake.store.count("read") > reads
    assert await lake.copy_on(2, "small") == {1: b"<new>"}
    lake.kill(1)
    lake.store.cut_off.clear()
    await lake.start(1)
    await until(lambda: not lake.store.objects)
    await until(lambda: not any(holds(lake, node, b"<old>") for node in EVERY_NODE))
    for node in EVERY_NODE:
        assert await lake.copy_on(node, "small") == {1: b"<new>"}


@simulated
async def test_a_followers_full_disk_has_the_leader_upload_early():
    lake = Lake({"tier.cold.after.ms": "1w", "log.segment.bytes": "256KiB"}, habits={})
    lake.disks[3] = SimulatedDisk()
    lake.disks[3].capacity = 8 << 20
    await lake.start(*EVERY_NODE)
    await lake.add("big")
    for _ in range(100):
        await lake.produce("big", [bytes(100_000)])
        await asyncio.sleep(0.1)
    assert lake.store.objects
    assert 3 in lake.record_of("big").in_sync
    assert len(await lake.copy_on(3, "big")) == 100


@simulated
async def test_a_follower_drops_the_segments_of_a_dedicated_partition_without_copying_them():
    lake = await Lake().start(*EVERY_NODE)
    await lake.add("own", 1, {"storage.layout": "dedicated", "segment.bytes": 1024})
    await lake.write(30)
    await lake.assert_one_copy()
    counters = [lake.shard_on(node, "own").environment.counters for node in EVERY_NODE]
    assert [bool(each.settled_bytes) for each in counters] == [True, False, False]


@simulated
async def test_nodes_that_share_a_warm_directory_use_different_names():
    warm = {"tier.warm.dir": "/warm", "tier.warm.after.ms": "2s", "tier.cold.after.ms": "1w"}
    lake = Lake(warm, habits={})
    await lake.start(1, 2, 3, 4)
    await lake.add("big", 2)
    await lake.write(5)
    for broker in lake.brokers.values():
        broker.shards.environment.rng.seed(0)
    await until(lambda: all(lake.disks[n].files("/warm") for n in EVERY_NODE))
    await asyncio.sleep(3)
    files = {node: lake.disks[node].files("/warm") for node in EVERY_NODE}
    shared = files[1] | files[2] | files[3]
    assert len(shared) == sum(map(len, files.values()))

    for node in (1, 2):
        for path, content in shared.items():
            if path not in files[node]:
                lake.disks[node].create(path).write(content, 0)
    await steer(lake, lambda steward: steward.drain(1))
    await until(lambda: not lake.disks[1].is_directory(Path("/data/shard-2")))
    await lake.assert_served()
    await lake.remove("big")
    await asyncio.sleep(5)
    for node in (1, 2):
        assert lake.disks[node].files("/warm").keys() == shared.keys() - files[node].keys()


@simulated
async def test_check_and_dump_show_a_followers_objects():
    lake = await cold_lake(rounds=20)
    shard = lake.shard_on(2, "big")
    await lake.stop(2)
    disk, directory = lake.disks[2], shard.files.directory
    report = await check_directory(disk, Path("/data"), lambda url: lake.store)
    without = await check_directory(disk, Path("/data"), None)
    assert (report.damage, report.unchecked, report.batches - without.batches) == ([], [], 80)

    async def dumped(path, kind):
        return [item async for item in dump_file(disk, path) if item["item"] == kind]

    urls = {f"{lake.store.url}/{name}" for name in lake.store.objects}
    files = await dumped(directory / "manifest", "file")
    assert {each["name"] for each in files} == urls
    assert any(each["number"] != each["stored_as"] for each in files)
    logged = await dumped(shard.files.snapshot_path, "object")
    assert {(each["step"], each["name"]) for each in logged} == {("announce", u) for u in urls}
    last = await dumped(shard.files.segment_path(shard.log.end >> 32), "object")
    assert [each["step"] for each in last[-2:]] == ["begin", "announce"]

    name, content = lake.store.objects.popitem()
    lake.store.objects[name] = content.replace(b"<big:", b"<bug:", 1)
    [damage] = (await check_directory(disk, Path("/data"), lambda url: lake.store)).damage
    assert name in damage


async def strike(lake, rng, faults):
    """One fault, and its end."""
    node = rng.choice([lake.leader_of("small"), rng.choice(EVERY_NODE)])
    fault = rng.choice(faults)
    # Faults come thickest where an object is under way.
    count = len(lake.store.requests)
    for _ in range(rng.choice([0, 400])):
        if len(lake.store.requests) == count:
            await asyncio.sleep(0.005)
    await asyncio.sleep(rng.random() * 0.05)
    if fault == "store":
        setattr(lake.store, *rng.choice([("down", True), ("put_fault", rng.choice(PUT_FAULTS))]))
    elif fault == "pause":
        lake.processes[node].pause()
    elif fault == "blackout":
        for each in EVERY_NODE:
            lake.cut_power(each)
    else:
        getattr(lake, fault)(node)
    await asyncio.sleep(rng.choice([0.2, 2, 7]))
    lake.store.heal()
    lake.store.land()
    lake.store.delay_s = 0.02
    lake.heal()
    await asyncio.gather(*(lake.launch(n) for n in EVERY_NODE if n not in lake.processes))
    await until(lambda: is_whole(lake), 120)


def is_whole(lake):
    """The next fault finds three good replicas of every shard."""
    return all(
        (shard := broker.shards.get(shard_id))
        and record.in_sync.get(node) == shard.files.manifest.copy
        for shard_id, record in lake.records().items()
        for node, broker in lake.brokers.items()
    )


@pytest.mark.parametrize("seed", range(SEEDS))
@simulated
async def test_failovers_and_power_cuts_leave_one_copy_and_no_orphan(seed):
    rng = random.Random(seed)
    warm = {"tier.warm.dir": "/warm", "tier.warm.after.ms": "2s"} if seed % 2 else {}
    mode, faults = "async", ["kill", "cut_power", "isolate", "pause", "wipe", "store"]
    if seed % 3:  # else it would lose messages
        mode, faults = "sync", [*faults, "blackout"]
    lake = await lake_with_data(warm | {"flush.mode": mode}, seed=seed)
    await lake.add("brief", 1, {"retention.ms": 8000})
    lake.store.delay_s = 0.02
    for turn in range(8):
        writing = asyncio.create_task(lake.write(8, 0.4))
        await strike(lake, rng, faults)
        await writing
        if turn == 4:
            await lake.settled()
            await lake.remove("big")
    del lake.ends["brief", 0]
    await until(lambda: not lake.in_store(b"<brief:") and not lake.unrest(), 90, lake.unrest)
    await lake.assert_one_copy()
    assert requested(lake, "delete")


@simulated
async def test_held_messages_in_the_store_come_once_though_two_leaders_lose_their_disks():
    world, halves = await Lake().start(*EVERY_NODE), []
    await world.add("t", 1, DELAYS)
    for n in range(12):
        records = [half(b"h%d" % n), delayed(b"f%d" % n, 50_000), delayed(b"n%d" % n, 200)]
        halves.append(await world.produce("t", records))
        await asyncio.sleep(0.4)
    await asyncio.sleep(22)
    assert any(b"silt-half-group" in content for content in world.store.objects.values())
    for offsets in (halves[:6], halves):
        world.wipe(node := world.leader_of("t"))
        await asyncio.sleep(5)
        await world.launch(node)
        await world.in_sync()
        for n in offsets:
            await world.on(node, lambda b, n=n: b.holding.resolve("t", 0, n, Event.COMMITTED), 40)
    await asyncio.sleep(30)
    values = await world.on(world.leader_of("t"), delivered, 40)
    assert sorted(values) == sorted(b"%c%d" % (kind, n) for kind in b"hfn" for n in range(12))
