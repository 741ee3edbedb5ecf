"""`siltmq check` on the warm and the cold tier."""

import asyncio
from pathlib import Path

import pytest

from siltmq._broker.upkeep.check import check_directory
from tests.storage.tiers.stories import UNTIL_COLD_S, UNTIL_WARM_S, WARM, Site, site_with_data
from tests.support.simulation import simulated

DATA = Path("/data")


async def stopped_site():
    """It has one file on the warm tier and one on the cold."""
    site = await site_with_data("cold")
    await site.write("ab")
    await asyncio.sleep(UNTIL_WARM_S)
    await site.broker.close()
    assert (len(site.warm_files()), len(site.store.objects)) == (1, 1)
    return site


async def check(site):
    return await check_directory(site.disk, DATA, {site.store.url: site.store}.__getitem__)


def rewrite(site, tier, change):
    """Returns where the file is."""
    if tier == "warm":
        [(path, content)] = site.warm_files().items()
        site.disk.tamper(path, change(content))
        return str(path)
    name, content = site.store.objects.popitem()
    if (content := change(content)) is not None:
        site.store.objects[name] = content
    return f"{site.store.url}/{name}"


def flip(at):
    return lambda data: data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


@simulated
async def test_every_batch_of_every_tier_is_read_and_nothing_is_changed():
    site = await stopped_site()
    files, requests = site.disk.files(), len(site.store.requests)
    report = await check(site)
    assert (report.damage, report.notices, report.unchecked) == ([], [], [])
    assert site.disk.files() == files
    assert [request.verb for request in site.store.requests[requests:]] == ["read"]

    without = await check_directory(site.disk, DATA, None)
    assert without.notices == ["the objects in s3://simulated/cold are passed over"]
    assert report.batches - without.batches == 15


@pytest.mark.parametrize("tier", ["warm", "cold"])
@simulated
async def test_a_flipped_bit_is_found_wherever_it_is(tier):
    site = await stopped_site()
    size = len(next(iter((site.warm_files() if tier == "warm" else site.store.objects).values())))
    for at in range(0, size, 29):
        location = rewrite(site, tier, flip(at))
        damage = (await check(site)).damage
        assert len(damage) == 1, at
        assert location.rpartition("/")[2] in damage[0]
        rewrite(site, tier, flip(at))


@pytest.mark.parametrize("tier", ["warm", "cold"])
@pytest.mark.parametrize("change", [lambda data: None, lambda data: data[:-1]], ids=["lost", "cut"])
@simulated
async def test_a_lost_or_cut_file_is_damage(tier, change):
    site = await stopped_site()
    location = rewrite(site, tier, change)
    [damage] = (await check(site)).damage
    assert location in damage


@simulated
async def test_a_tier_that_cannot_be_reached_is_unchecked_and_not_damaged():
    site = await stopped_site()
    site.store.down = True
    site.disk.rename(WARM.parent, Path("/away"))
    report = await check(site)
    cold, warm = report.unchecked
    assert "connection refused" in cold
    assert "is its disk mounted?" in warm
    assert report.damage == []


@simulated
async def test_a_large_object_is_checked_in_a_few_requests():
    site = await Site().start()
    await site.create("a", 4)
    await site.write("a", rounds=250, size=10_000)
    await asyncio.sleep(UNTIL_COLD_S)
    await site.broker.close()
    before = site.store.count("read")
    assert (await check(site)).checked_bytes > 10_000_000
    assert site.store.count("read") - before == 2
