import asyncio
from pathlib import Path

import pytest

from siltmq._broker.backup.cut import Cut
from siltmq._broker.backup.lender import LEASE_S
from siltmq._broker.backup.lending import MAX_PAUSE_S
from siltmq._errors import ErrorCode, RefusedError
from tests.support import access, backups, transactions
from tests.support.backups import content_of, fill, restored, settled_broker, take, taking, value
from tests.support.batches import Record
from tests.support.direct import bounds, produce, send, shard_of, values_of
from tests.support.simulated_store import SimulatedStore
from tests.support.simulation import SimulatedDisk, open_broker, simulated, virtual_clock

ENDING_BYTES = 2048


def now_s():
    return asyncio.get_running_loop().time()


def stored(broker, number):
    files = broker.shards.environment.disk.files()
    return [path for path, content in files.items() if value(number) in content]


async def delete(broker, topic="t"):
    await broker.topics.delete(topic)


@pytest.mark.parametrize("layout", ["shared", "dedicated"])
@simulated
async def test_files_on_every_tier_stay_for_a_backup_and_go_when_it_ends(layout):
    store = SimulatedStore()
    tiers = {"tier.warm.dir": "/warm", "tier.warm.after.ms": "4s"}
    cold = {"tier.cold.url": store.url, "tier.cold.after.ms": "15s"}
    broker = await settled_broker(tiers | cold, store, {"storage.layout": layout})
    for first, age_s in ((20, 25), (30, 8)):
        await asyncio.sleep(age_s)
        await fill(broker, range(first, first + 10))
    settled = shard_of(broker, "t").files.manifest.settled.values()
    assert {each.tier for each in settled} >= {"warm", "cold"}
    async with taking(broker) as archive:
        await asyncio.sleep(25)
        await delete(broker)
        await asyncio.sleep(LEASE_S + 5)
        content = await content_of(archive)
    assert await values_of(await restored(content), "t") == [value(n) for n in range(40)]
    await asyncio.sleep(35)
    assert not store.objects
    assert not any(stored(broker, number) for number in range(40))


@simulated
async def test_a_snapshot_that_forgets_an_abort_does_not_replace_the_pinned_one():
    broker = await open_broker(SimulatedDisk(), {"log.cleaner.backoff.ms": "1h"})
    compacted = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"}
    await broker.topics.create("t", 1, None, compacted)
    producer = await transactions.started(transactions.OneBroker(broker))
    for text, end in ((b"aborted", producer.abort), (b"committed", producer.commit)):
        await producer.send("t", [Record(text, text, virtual_clock())])
        await end()
    shard = shard_of(broker, "t")
    await shard.rolling.roll()
    await asyncio.sleep(2)
    await shard.checkpoint()
    path, disk = shard.files.snapshot_path, shard.files.disk
    before = disk.files()[path]
    async with taking(broker) as archive:
        for _ in range(3):
            await broker.housekeeping.upkeep.clean()
            await asyncio.sleep(1)
        assert shard.ledger.transactions.prunings
        await shard.checkpoints.cover_prunings()  # as its next round would
        assert disk.files()[path] != before
        content = await content_of(archive)
    site = transactions.OneBroker(await restored(content))
    assert await transactions.read(site, "t") == [b"committed"]


@pytest.mark.parametrize("all_replicas", [True, False])
@simulated
async def test_nobody_learns_of_a_write_past_the_cut_until_the_pause_ends_by_itself(all_replicas):
    broker = await settled_broker()
    shard_ids = await broker.leaders.call(0, "backup begin", "stuck")
    await broker.leaders.call(0, "backup cut", "stuck", shard_ids)
    answer = send(broker, "t", [b"late"], all_replicas=all_replicas)
    await asyncio.sleep(MAX_PAUSE_S - 0.1)
    assert (answer.done(), bounds(broker, "t")) == (False, (0, 20))
    await asyncio.sleep(0.2)
    assert (answer.result(), bounds(broker, "t")) == ((0, 20), (0, 21))
    with pytest.raises(RefusedError, match="didn't agree on a cut"):
        await broker.leaders.call(0, "backup resume", "stuck")


@simulated
async def test_one_backup_runs_at_a_time_and_one_whose_node_falls_silent_is_given_up():
    broker = await settled_broker()
    await Cut(broker.leaders, "orphan").take()
    await delete(broker)
    await asyncio.sleep(LEASE_S - 5)
    assert stored(broker, 0)
    with pytest.raises(RefusedError, match="another backup is under way"):
        await take(broker)
    await asyncio.sleep(10)
    assert not stored(broker, 0)
    assert (await restored(await take(broker))).topics.get("t") is None


@simulated
async def test_a_backup_gives_way_when_the_files_that_it_keeps_fill_the_disk():
    broker = await settled_broker()
    disk = broker.shards.environment.disk

    async def outlast_the_topic():
        async with taking(broker) as archive:
            await delete(broker)
            await asyncio.sleep(5)
            disk.capacity, disk.taken_by_others = 1 << 30, (1 << 30) - (1 << 20)
            await asyncio.sleep(5)
            assert not stored(broker, 0)
            await content_of(archive)

    with pytest.raises(RefusedError, match="a disk is full"):
        await outlast_the_topic()
    latest = broker.backups.latest(access.admin_of(broker))
    assert (latest.state, latest.error[:14]) == ("failed", "a disk is full")


@simulated
async def test_it_keeps_to_its_rate_and_leaves_the_cache_alone():
    broker = await settled_broker()
    disk, began_s = broker.shards.environment.disk, now_s()
    disk.reads.clear()
    content = await take(broker, 2000)
    assert now_s() - began_s == pytest.approx((len(content) - ENDING_BYTES) / 2000, abs=0.1)
    assert all(offset % 4096 == 0 for path, offset, _ in disk.reads if path.suffix == ".silt")
    assert not shard_of(broker, "t").files._cached


@simulated
async def test_a_shard_that_has_failed_is_copied_as_far_as_it_had_answered():
    broker = await settled_broker()
    broker.shards.environment.disk.fail("sync", path_part="shard-2")
    with pytest.raises(RefusedError):
        await produce(broker, "t", [b"refused"])
    assert await values_of(await restored(await take(broker)), "t") == list(map(value, range(20)))


@simulated
async def test_an_offline_shard_or_a_store_that_is_down_fails_it_with_the_reason():
    store = SimulatedStore()
    settings = {"log.dirs": "/a,/b", "tier.cold.url": store.url, "tier.cold.after.ms": "2s"}
    broker = await settled_broker(settings, store)
    await asyncio.sleep(8)
    store.objects.clear()
    with pytest.raises(RefusedError, match=r"cannot read a file of /a/shard-2: .*No such object"):
        await take(broker)
    broker.shards.environment.disk.tamper(Path("/b/siltmq.json"), None)
    await asyncio.sleep(5)
    with pytest.raises(RefusedError, match="cannot take a backup: the shards in /b are offline"):
        await take(broker)
    await produce(broker, "t", [b"it is not left paused"])


@simulated
async def test_only_an_administrator_takes_one_and_the_audit_log_says_how_it_ended(monkeypatch):
    broker, events = await settled_broker(access.LOCKED), []
    with pytest.raises(RefusedError) as raised:
        async with broker.backups.take(await access.make_user(broker, "ann")):
            pass
    assert raised.value.code == ErrorCode.CLUSTER_AUTHORIZATION_FAILED
    for method in ("write", "fold"):
        monkeypatch.setattr(broker.access.realm.audit, method, lambda e, *_: events.append(e))
    await take(broker)
    async with backups.taking(broker):
        pass
    assert [(each["action"], each["outcome"], each["user"]) for each in events] == [
        ("begin backup", "done", "admin"),
        ("finish backup", "done", "admin"),
        ("begin backup", "done", "admin"),
        ("finish backup", "failed", "admin"),
    ]
