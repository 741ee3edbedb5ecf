"""A tier that is down, slow or wrong costs no message, and holds up nothing else."""

import asyncio
import errno

import pytest

from siltmq._errors import ErrorCode, RefusedError
from siltmq._storage.tiers.places import ColdStore
from tests.storage.tiers.stories import (
    COLD_ONLY,
    COLD_S,
    READ_FAULTS,
    SHARD,
    TIERS,
    UNTIL_COLD_S,
    UNTIL_WARM_S,
    WARM,
    WARM_ONLY,
    Site,
    answer_to_fetch,
    error_of_fetch,
    now_s,
    site_with_data,
)
from tests.support.direct import bounds, fetch, partition_of, shard_of
from tests.support.simulated_store import PUT_FAULTS
from tests.support.simulation import simulated

EVERY_FAULT = READ_FAULTS + [("put_fault", fault) for fault in PUT_FAULTS]
UNTIL_RETRIED_S = 120


@pytest.mark.parametrize(("switch", "value"), EVERY_FAULT)
@simulated
async def test_the_local_copy_stays_until_the_store_has_a_sound_one(switch, value, monkeypatch):
    monkeypatch.setattr(ColdStore, "late_ms", 250_000)
    site = await site_with_data(settings=COLD_ONLY)
    setattr(site.store, switch, value)
    await asyncio.sleep(COLD_S + 50)
    assert site.store.count("put")
    assert "hot" in site.tiers_holding("a")
    await site.write("ab")
    began_s = now_s()
    await site.assert_all_is_served()
    assert now_s() - began_s < 1

    site.store.heal()
    await asyncio.sleep(UNTIL_RETRIED_S)
    assert site.tiers_holding("a") == {"cold"}
    site.store.land()
    await asyncio.sleep(200)
    await site.restart()
    await site.assert_all_is_served()
    site.assert_nothing_is_leaked()


@simulated
async def test_a_delete_that_lands_late_misses_the_copy_of_the_next_attempt():
    site = await site_with_data(settings=COLD_ONLY)
    site.store.put_fault = "loses its reply"

    def lose_the_first_delete(request):
        if request.verb == "delete":
            site.store.delay_s = 100 if site.store.count("delete") == 1 else 0
            site.store.put_fault = None

    site.store.on_request = lose_the_first_delete
    await asyncio.sleep(UNTIL_COLD_S)
    assert (site.tiers_holding("a"), site.store.count("delete")) == ({"cold"}, 2)
    site.store.land()
    await site.restart()
    await site.assert_all_is_served()


@simulated
async def test_a_long_outage_costs_few_requests_and_is_reported():
    site = await site_with_data(settings=COLD_ONLY)
    site.store.down = True
    await asyncio.sleep(COLD_S + 600)
    assert site.broker.problems() == []
    written = site.broker.shards.environment.counters.settled_bytes
    await asyncio.sleep(1200)
    [problem] = site.broker.problems()
    assert "the cold tier fails" in problem
    assert "connection refused" in problem
    assert len(site.store.requests) < 45
    assert len(shard_of(site.broker, "a").state.objects.begun) == 1
    assert site.broker.shards.environment.counters.settled_bytes == written
    site.store.heal()
    await asyncio.sleep(UNTIL_RETRIED_S)
    assert (site.broker.problems(), site.tiers_holding("a")) == ([], {"cold"})


@pytest.mark.parametrize(("switch", "value"), [("down", True), ("delay_s", 29)])
@simulated
async def test_data_goes_on_moving_to_the_warm_tier_while_the_store_is_down_or_slow(switch, value):
    site = await Site().start()
    setattr(site.store, switch, value)
    # Each kind of retention has its own files, so that the uploads take long.
    for number in range(8):
        await site.create(f"old{number}", 1, {"retention.ms": 10**7 * 4**number})
    await site.write([topic for topic, _ in site.sent])
    await asyncio.sleep(COLD_S + 20)
    await site.create("a")
    await site.write(["a"])
    await asyncio.sleep(UNTIL_WARM_S)
    assert site.tiers_holding("a") == {"warm"}
    assert 0 < site.store.count("put") < 8


@simulated
async def test_a_store_that_refuses_deletes_still_takes_data():
    site = await site_with_data("cold")

    def lock(request):
        site.store.down = request.verb == "delete"

    site.store.on_request = lock
    await site.delete("a")
    await site.write("b")
    await asyncio.sleep(UNTIL_COLD_S + 60)
    assert site.tiers_holding("b", 5) == site.tiers_holding("a") == {"cold"}
    site.store.on_request = lambda request: site.store.heal()
    await asyncio.sleep(UNTIL_RETRIED_S)
    assert site.tiers_holding("a") == set()
    site.assert_nothing_is_leaked()


@pytest.mark.parametrize(("switch", "value"), READ_FAULTS)
@pytest.mark.parametrize("part", ["index", "batches"])
@simulated
async def test_a_reader_of_a_faulty_store_is_told_to_retry(switch, value, part):
    site = await Site(COLD_ONLY).start()
    await site.create("a", 2)
    await site.write("a", rounds=4, size=300_000)
    await asyncio.sleep(COLD_S + 20)
    await site.restart()

    def fail_from_then_on(request):
        if part == "index" or request.offset == 0:
            setattr(site.store, switch, value)

    site.store.on_request = fail_from_then_on
    assert await answer_to_fetch(site, "a") == (ErrorCode.KAFKA_STORAGE_ERROR, [])
    assert (site.store.requests[-1].offset < 1_200_000) == (part == "batches")
    site.store.on_request = lambda request: None
    site.store.heal()
    await asyncio.sleep(60)
    await site.assert_all_is_served()
    assert site.broker.problems() == []


@pytest.mark.parametrize(("switch", "value"), READ_FAULTS)
@simulated
async def test_a_seek_by_time_in_a_faulty_store_is_told_to_retry(switch, value):
    site = await site_with_data("cold")
    await site.restart()
    setattr(site.store, switch, value)
    with pytest.raises(RefusedError) as refusal:
        await partition_of(site.broker, "a").first_at_or_after(1)
    assert refusal.value.code == ErrorCode.KAFKA_STORAGE_ERROR


@pytest.mark.parametrize("loses_index", [False, True])
@simulated
async def test_a_broker_starts_and_serves_hot_data_while_its_store_is_down(loses_index):
    site = await site_with_data("cold")
    await site.write("a", rounds=2)
    site.store.delay_s = 100
    began_s = now_s()
    await site.restart(loses_index=loses_index)
    await site.write("a", rounds=1)
    for offset in (5, 7):
        error, records = await fetch(site.broker, "a", offset)
        assert (error, [r.value for r in records]) == (0, site.sent["a", 0][offset:])
    assert now_s() - began_s < 2
    assert await error_of_fetch(site, "a") == ErrorCode.KAFKA_STORAGE_ERROR
    await asyncio.sleep(120)
    site.store.heal()
    assert bounds(site.broker, "a") == (0, 8)
    await asyncio.sleep(60)
    await site.assert_all_is_served()


@simulated
async def test_retention_goes_on_while_the_store_is_down_and_its_objects_go_afterwards():
    site = await Site().start()
    await site.create("a", 2, {"retention.ms": 500_000})
    await site.write("a")
    await asyncio.sleep(UNTIL_COLD_S)
    site.store.down = True
    await asyncio.sleep(200)
    assert (bounds(site.broker, "a"), site.tiers_holding("a")) == ((5, 5), {"cold"})
    await site.restart()
    site.store.heal()
    await asyncio.sleep(30)
    assert site.store.objects == {}
    site.assert_nothing_is_leaked()


@simulated
async def test_a_store_that_hangs_costs_a_pass_over_many_objects_one_wait():
    site = await Site(COLD_ONLY).start()
    for number in range(4):
        await site.create(f"t{number}", 1, {"retention.ms": 10**7 * 4**number})
    await site.write([topic for topic, _ in site.sent])
    await asyncio.sleep(UNTIL_COLD_S)
    assert len(site.store.objects) == 4
    await site.restart()
    site.store.delay_s, began_s = 100, now_s()
    for topic, _ in site.sent:
        with pytest.raises(RefusedError, match="no answer"):
            await partition_of(site.broker, topic).first_at_or_after(1)
    assert now_s() - began_s < 31
    site.store.heal()
    await asyncio.sleep(5)
    await site.assert_all_is_served()


@simulated
async def test_a_lost_object_is_reported_as_damage_and_all_else_is_served():
    site = await site_with_data("cold")
    await site.write("a", rounds=1)
    await site.restart()
    lost = site.store.objects.popitem()
    assert await error_of_fetch(site, "a") == ErrorCode.CORRUPT_MESSAGE
    assert f"{site.store.url}/{lost[0]} is missing" in site.broker.problems()
    assert await error_of_fetch(site, "a", 5) == ErrorCode.NONE
    site.store.objects.update([lost])
    await site.assert_all_is_served()


@pytest.mark.parametrize("tier", ["hot", "warm"])
@simulated
async def test_a_damaged_file_is_reported_and_not_moved(tier):
    site = await site_with_data("warm")
    if tier == "hot":
        await site.restart(COLD_ONLY | WARM_ONLY | {"tier.warm.after.ms": "1w"})
        await site.delete("a")
        await asyncio.sleep(40)
    files = site.warm_files() if tier == "warm" else site.disk.files(SHARD)
    [(path, content)] = [each for each in files.items() if each[0].suffix == ".silt"]
    site.disk.tamper(path, content.replace(b"<b:0:3>", b"<b:0:9>"))
    await asyncio.sleep(UNTIL_COLD_S)
    assert site.tiers_holding("b") == {tier}
    assert site.broker.problems() == [f"{path} is damaged: its checksum is wrong"]


@pytest.mark.parametrize(
    ("operation", "code"), [("create", errno.EACCES), ("write", errno.ENOSPC), ("sync", errno.EIO)]
)
@simulated
async def test_a_failing_warm_disk_is_passed_over(operation, code):
    site = await site_with_data()

    def fail(attempted, path):
        if attempted == operation and path.parent == WARM:
            raise OSError(code, "the warm disk fails")

    site.disk.before_step = fail
    await asyncio.sleep(COLD_S - 10)
    assert "hot" in site.tiers_holding("a")
    await site.write("b")
    await asyncio.sleep(100)
    assert site.tiers_holding("a") == {"cold"}
    await site.assert_all_is_served()
    site.disk.before_step = lambda operation, path: None
    await asyncio.sleep(UNTIL_RETRIED_S)
    assert site.tiers_holding("b", 5) == {"warm"}
    site.assert_nothing_is_leaked()


@pytest.mark.parametrize("seed", range(4))
@simulated
async def test_a_manifest_that_may_or_may_not_list_the_copy_keeps_both(seed):
    site = await site_with_data(settings=COLD_ONLY)
    site.disk.rng.seed(seed)

    def fail_the_next_directory_sync(request):
        def fail(operation, path):
            if (operation, path) == ("sync", SHARD):
                site.disk.before_step = lambda operation, path: None
                raise OSError(errno.EIO, "the directory is not synced")

        site.disk.before_step = fail
        site.store.on_request = lambda request: site.store.heal()

    site.store.on_request = fail_the_next_directory_sync
    await asyncio.sleep(UNTIL_COLD_S)
    assert site.tiers_holding("a") == {"hot", "cold"}
    after = Site(TIERS, disk=site.disk.after_power_cut(), store=site.store, sent=site.sent)
    await (await after.start()).assert_all_is_served()
