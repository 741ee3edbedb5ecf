"""Data moves on by age and for space, and is served the same wherever it lies."""

import asyncio

import pytest

from siltmq._errors import ErrorCode, RefusedError, StartupError
from tests.storage.tiers.stories import (
    COLD_ONLY,
    COLD_S,
    TIERS,
    UNTIL_COLD_S,
    UNTIL_WARM_S,
    WARM,
    WARM_ONLY,
    WARM_S,
    Site,
    site_with_data,
)
from tests.support.batches import Record
from tests.support.direct import bounds, partition_of, produce
from tests.support.simulation import SimulatedDisk, simulated, virtual_clock

MIB = 1 << 20
OTHER_TIERS = pytest.mark.parametrize("tier", ["warm", "cold"])
NEVER_OLD = {"tier.warm.after.ms": "1w", "tier.cold.after.ms": "2w"}


@simulated
async def test_one_small_message_moves_on_when_its_age_says_so():
    site = await Site().start()
    await site.create("a")
    await site.write("a", rounds=1)
    seen = {}
    for age_s in range(int(UNTIL_COLD_S)):
        for tier in site.tiers_holding("a"):
            seen.setdefault(tier, age_s)
        if age_s % 10 == 0:
            await site.assert_all_is_served()
        await asyncio.sleep(1)
    assert WARM_S <= seen["warm"] <= WARM_S + 16
    assert COLD_S <= seen["cold"] <= COLD_S + 16
    assert site.tiers_holding("a") == {"cold"}
    site.assert_nothing_is_leaked()


@pytest.mark.parametrize(
    ("settings", "tier"),
    [(WARM_ONLY, "warm"), (COLD_ONLY, "cold"), (TIERS | {"tier.warm.after.ms": "1w"}, "cold")],
)
@simulated
async def test_either_tier_works_without_the_other(settings, tier):
    site = await site_with_data(tier, settings)
    await asyncio.sleep(UNTIL_COLD_S)
    await site.restart()
    assert site.tiers_holding("a") == {tier}
    await site.assert_all_is_served()


@simulated
async def test_a_steady_trickle_moves_in_time_and_in_few_objects():
    site = await Site(TIERS | {"tier.warm.after.ms": "10s"}).start()
    await site.create("a", 2)
    step_s = 5
    for offset in range(130):
        await site.write("a", rounds=1)
        await asyncio.sleep(step_s)
        if (old := offset - int(UNTIL_COLD_S) // step_s) >= 0:
            assert site.tiers_holding("a", old) == {"cold"}
        if (young := offset - COLD_S // step_s + 2) >= 0:
            assert "cold" not in site.tiers_holding("a", young)
    assert site.store.count("put") <= 130 * step_s / (COLD_S / 2)
    await site.assert_all_is_served()


@simulated
async def test_a_backlog_of_small_files_becomes_one_object():
    site = await Site(WARM_ONLY).start()
    await site.create("a", 2)
    for _ in range(6):
        await site.write("a")
        await asyncio.sleep(UNTIL_WARM_S)
    await asyncio.sleep(COLD_S)
    assert len(site.warm_files()) == 6
    await site.restart(TIERS)
    await asyncio.sleep(30)
    assert (len(site.store.objects), site.warm_files()) == (1, {})
    await site.assert_all_is_served()


@simulated
async def test_offsets_and_times_are_found_across_all_tiers():
    site = await Site().start()
    await site.create("a", 2)
    times = []
    for wait_s in (UNTIL_COLD_S - UNTIL_WARM_S, UNTIL_WARM_S, 1):
        for _ in range(3):
            await asyncio.sleep(0.1)
            times.append(virtual_clock())
            await site.write("a", rounds=1)
        await asyncio.sleep(wait_s)
    assert [site.tiers_holding("a", n) for n in (0, 3, 6)] == [{"cold"}, {"warm"}, {"hot"}]
    await site.restart()
    await site.assert_all_is_served()
    for offset, time_ms in enumerate(times):
        found = await partition_of(site.broker, "a").first_at_or_after(time_ms - 50)
        assert (found.offset, found.timestamp) == (offset, time_ms)


@OTHER_TIERS
@simulated
async def test_a_lost_index_is_rebuilt_from_any_tier(tier):
    site = await site_with_data(tier)
    await site.restart(loses_index=True)
    await site.assert_all_is_served()


@OTHER_TIERS
@simulated
async def test_retention_removes_a_short_lived_topic_from_any_tier(tier):
    site = await Site(TIERS if tier == "cold" else WARM_ONLY).start()
    await site.create("a", 2, {"retention.ms": 600_000})
    await site.create("b")
    await site.write("ab")
    await asyncio.sleep(590)
    assert site.tiers_holding("a") == {tier}
    await site.assert_all_is_served()
    await asyncio.sleep(60)
    assert (site.tiers_holding("a"), site.tiers_holding("b")) == (set(), {tier})
    assert bounds(site.broker, "a") == (5, 5)
    assert await site.read("b") == site.sent["b", 0]
    site.assert_nothing_is_leaked()


@OTHER_TIERS
@simulated
async def test_retention_is_exact_inside_a_file_of_any_tier(tier):
    site = await Site(TIERS if tier == "cold" else WARM_ONLY).start()
    await site.create("a", 2, {"retention.ms": 1000_000, "index.interval.bytes": 0})
    now_ms = virtual_clock()
    for ahead_s in (0, 100, 200):
        await produce(site.broker, "a", [Record(b"<a:0:0>", timestamp=now_ms + ahead_s * 1000)])
    await asyncio.sleep(950)
    assert site.tiers_holding("a") == {tier}
    for start in (1, 2, 3):
        await asyncio.sleep(100)
        assert bounds(site.broker, "a") == (start, 3)


@OTHER_TIERS
@simulated
async def test_a_deleted_topic_leaves_every_tier_though_it_shared_a_file(tier):
    site = await site_with_data(tier, TIERS if tier == "cold" else WARM_ONLY)
    await site.delete("a")
    await asyncio.sleep(60)
    assert (site.tiers_holding("a"), site.tiers_holding("b")) == (set(), {tier})
    await site.assert_all_is_served()
    await site.delete("b")
    await asyncio.sleep(60)
    assert (site.warm_files(), site.store.objects) == ({}, {})
    site.assert_nothing_is_leaked()


@simulated
async def test_a_compacted_topic_stays_hot():
    site = await Site().start()
    await site.create("a", 1, {"cleanup.policy": "compact"})
    await site.create("b")
    await produce(site.broker, "a", [Record(b"<a:0:0>", key=b"k", timestamp=virtual_clock())])
    await site.write("b")
    await asyncio.sleep(UNTIL_COLD_S)
    assert (site.tiers_holding("a"), site.tiers_holding("b")) == ({"hot"}, {"cold"})


@simulated
async def test_an_idle_broker_makes_no_request_and_writes_no_file():
    site = await site_with_data("cold")
    requests, steps = len(site.store.requests), len(site.disk.history)
    await asyncio.sleep(600)
    assert (site.store.requests[requests:], site.disk.history[steps:]) == ([], [])
    await site.restart()
    await asyncio.sleep(60)
    assert site.store.requests[requests:] == []


def small_disk(warm_bytes=None):
    disk = SimulatedDisk()
    disk.capacity = 8 * MIB
    hot_space = disk.space

    def space(directory):
        if directory.parts[1] != "warm" or warm_bytes is None:
            return hot_space(directory)
        return warm_bytes, warm_bytes - disk._find(WARM).used_bytes()

    disk.space = space
    return disk


async def write_patiently(site, size_bytes):
    """Returns how often the producer was told to retry."""
    refusals = 0
    for _ in range(size_bytes // 40_000):
        while True:
            await asyncio.sleep(0.5)
            try:
                await site.write("a", rounds=1, size=20_000)
                break
            except RefusedError as refusal:
                code, refusals = refusal.code, refusals + 1
            assert code == ErrorCode.KAFKA_STORAGE_ERROR
            assert refusals < 200
    return refusals


@pytest.mark.parametrize(
    ("settings", "warm_bytes", "oldest"),
    [(TIERS, None, "warm"), (COLD_ONLY, None, "cold"), (TIERS, 3 * MIB, "cold")],
    ids=["to warm", "to cold", "through a small warm disk"],
)
@simulated
async def test_a_short_disk_sends_its_oldest_data_on_early(settings, warm_bytes, oldest):
    site = await Site(settings | NEVER_OLD, disk=small_disk(warm_bytes)).start()
    await site.create("a", 2)
    await write_patiently(site, 4 * MIB)
    assert site.tiers_holding("a") == {"hot"}
    assert await write_patiently(site, 10 * MIB) == 0
    await asyncio.sleep(30)
    last = len(site.sent["a", 0]) - 1
    assert site.tiers_holding("a") == {oldest}
    assert site.tiers_holding("a", last - 80) == {"hot"}
    if warm_bytes:
        assert MIB < sum(map(len, site.warm_files().values())) <= 0.85 * warm_bytes
    await site.assert_all_is_served()
    site.assert_nothing_is_leaked()


@simulated
async def test_a_disk_that_filled_while_the_store_was_down_empties_by_itself():
    site = await Site(COLD_ONLY | NEVER_OLD, disk=small_disk()).start()
    await site.create("a", 2)
    site.store.down = True
    asyncio.get_running_loop().call_later(130, site.store.heal)
    assert await write_patiently(site, 10 * MIB) > 0
    await site.assert_all_is_served()


@pytest.mark.parametrize("path", ["/data", "/data/warm", "/warm/../data/"])
@simulated
async def test_a_warm_directory_inside_a_data_directory_is_refused(path):
    with pytest.raises(StartupError, match="must lie outside the data directory"):
        await Site({"tier.warm.dir": path}).start()
