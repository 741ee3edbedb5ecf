"""A setting that is removed or changed, or a disk that is not mounted, loses nothing."""

import asyncio
from pathlib import Path

import pytest

from siltmq._errors import ErrorCode
from tests.storage.tiers.stories import (
    COLD_ONLY,
    TIERS,
    UNTIL_COLD_S,
    WARM,
    WARM_ONLY,
    error_of_fetch,
    site_with_data,
)
from tests.support.simulated_store import SimulatedStore
from tests.support.simulation import simulated

ELSEWHERE = {"tier.warm.dir": "/elsewhere", "tier.cold.url": "s3://simulated/elsewhere"}
OF_TIER = {"warm": WARM_ONLY, "cold": COLD_ONLY}


async def assert_waits_for_the_operator(site, *words):
    [problem] = site.broker.problems()
    assert all(word in problem for word in words), problem
    await site.write("ab")
    await site.delete("b")
    await asyncio.sleep(UNTIL_COLD_S)
    assert await error_of_fetch(site, "a") == ErrorCode.KAFKA_STORAGE_ERROR
    assert await error_of_fetch(site, "a", 5) == ErrorCode.NONE
    assert "hot" in site.tiers_holding("a", 5)
    assert site.broker.problems() == [problem]


async def assert_recovers(site, tier):
    await asyncio.sleep(90)
    assert site.broker.problems() == []
    await site.assert_all_is_served()
    assert site.tiers_holding("a", 5) == {tier}
    site.assert_nothing_is_leaked()


@pytest.mark.parametrize("tier", ["warm", "cold"])
@pytest.mark.parametrize("change", ["is not set", "has changed"])
@pytest.mark.parametrize("loses_index", [False, True])
@simulated
async def test_a_wrong_setting_is_reported_until_it_is_set_back(tier, change, loses_index):
    site = await site_with_data(tier, OF_TIER[tier])
    setting, store = next(iter(OF_TIER[tier])), site.store
    site.store = SimulatedStore(ELSEWHERE["tier.cold.url"])
    settings = OF_TIER[tier] | {setting: ELSEWHERE[setting]} if change == "has changed" else {}
    await site.restart(settings, loses_index=loses_index)
    await assert_waits_for_the_operator(site, f"{setting} {change}", OF_TIER[tier][setting])
    assert site.store.objects == {}
    assert not site.disk.is_directory(Path("/elsewhere"))

    site.store = store
    await site.restart(OF_TIER[tier])
    await assert_recovers(site, tier)


@simulated
async def test_objects_that_are_copied_to_another_bucket_are_followed():
    site = await site_with_data("cold")
    old, site.store = site.store, SimulatedStore(ELSEWHERE["tier.cold.url"])
    await site.restart(TIERS | {"tier.cold.url": site.store.url})
    site.store.objects |= {name: data[:-1] for name, data in old.objects.items()}
    await site.write("ab")
    await asyncio.sleep(UNTIL_COLD_S)
    assert "copy their files to s3://simulated/elsewhere" in site.broker.problems()[0]
    site.store.objects |= old.objects
    await site.assert_all_is_served()
    await assert_recovers(site, "cold")


@simulated
async def test_a_warm_directory_that_is_moved_is_followed():
    site = await site_with_data("warm", WARM_ONLY)
    await site.broker.close()
    site.disk.rename(Path("/warm"), Path("/elsewhere"))
    site.settings = site.settings | {"tier.warm.dir": "/elsewhere"}
    await site.start()
    await site.assert_all_is_served()
    await asyncio.sleep(20)
    assert site.broker.problems() == []
    await site.delete("a")
    await site.delete("b")
    await asyncio.sleep(60)
    assert site.disk.files("/elsewhere") == {}


@simulated
async def test_a_warm_disk_that_is_not_mounted_is_waited_for():
    site = await site_with_data("warm", WARM_ONLY)
    await site.broker.close()
    site.disk.rename(Path("/warm"), Path("/away"))
    site.disk.make_directory(Path("/warm"))
    await site.start()
    await assert_waits_for_the_operator(site, f"{WARM} is missing", "mount")
    site.disk.remove_directory(Path("/warm"))
    site.disk.rename(Path("/away"), Path("/warm"))
    await assert_recovers(site, "warm")


@simulated
async def test_what_is_left_to_delete_in_a_former_bucket_is_named(caplog):
    site = await site_with_data("cold")
    site.store.down = True
    await site.delete("a")
    await site.delete("b")
    await asyncio.sleep(60)
    [name], site.store = site.store.objects, SimulatedStore(ELSEWHERE["tier.cold.url"])
    await site.restart(TIERS | {"tier.cold.url": site.store.url})
    await asyncio.sleep(30)
    assert f"s3://simulated/cold/{name} is left for you to delete" in caplog.text
    assert site.broker.problems() == []
    site.assert_nothing_is_leaked()
