import json
from pathlib import Path

import pytest

from siltmq._errors import ErrorCode, StartupError
from tests.storage.stories import disk_after
from tests.support.direct import fetch, produce, values_of
from tests.support.simulation import SimulatedDisk, open_broker, simulated

IDENTITY = Path("/data/siltmq.json")
TWO_DISKS = {"log.dirs": "/one,/two"}


async def assert_refused(disk, message, settings=None):
    before = disk.files()
    with pytest.raises(StartupError, match=message):
        await open_broker(disk, settings)
    assert disk.files() == before


@simulated
async def test_a_second_broker_is_refused_until_the_first_has_stopped():
    disk = SimulatedDisk()
    first = await open_broker(disk)
    await assert_refused(disk, "/data is locked")
    await first.close()
    assert (await open_broker(disk)).cluster_id == first.cluster_id


@simulated
async def test_a_newer_format_is_refused():
    disk = await disk_after("kill")
    disk.tamper(IDENTITY, json.dumps({"format": 2, "something": "new"}).encode())
    await assert_refused(disk, "has format version 2.*upgrade siltmq")


@pytest.mark.parametrize("content", [None, b"", b"[]", b'{"format": 1}'])
@simulated
async def test_a_directory_with_shards_and_no_identity_is_not_taken_for_new(content):
    disk = await disk_after("stop")
    disk.tamper(IDENTITY, content)
    await assert_refused(disk, r"siltmq\.json is (missing|damaged)")


@simulated
async def test_a_missing_catalog_is_not_replaced_by_an_empty_one():
    disk = await disk_after("stop")
    disk.tamper(Path("/data/catalog"), None)
    await assert_refused(disk, "catalog/manifest is missing")


@simulated
async def test_apache_kafkas_directory_is_refused():
    disk = SimulatedDisk()
    disk.make_directory(Path("/data"))
    disk.tamper(Path("/data/meta.properties"), b"version=1")
    await assert_refused(disk, "Apache Kafka's")


async def two_disks():
    disk = SimulatedDisk()
    broker = await open_broker(disk, TWO_DISKS)
    topic = await broker.topics.create("t", 4, None, {})
    for partition in range(4):
        await produce(broker, "t", [b"%d" % partition], partition)
    homes = [broker.partitions.placement(topic, partition)[0].name for partition in range(4)]
    await broker.close()
    return disk, homes


@simulated
async def test_partitions_spread_over_the_directories_in_whatever_order_those_are_given():
    disk, homes = await two_disks()
    assert sorted(homes) == ["one", "one", "two", "two"]
    broker = await open_broker(disk, {"log.dirs": "/new,/two,/one"})
    assert [await values_of(broker, "t", n) for n in range(4)] == [[b"%d" % n] for n in range(4)]


@simulated
async def test_a_directory_that_is_left_out_takes_only_its_own_partitions_offline():
    disk, homes = await two_disks()
    broker = await open_broker(disk, {"log.dirs": "/one"})
    errors = [(await fetch(broker, "t", 0, partition))[0] for partition in range(4)]
    assert errors == [0 if home == "one" else ErrorCode.KAFKA_STORAGE_ERROR for home in homes]
    assert "is not among those given" in broker.problems()[0]
    await broker.close()
    await assert_refused(disk, "holds the catalog", {"log.dirs": "/two"})


@simulated
async def test_directories_of_different_brokers_are_refused():
    disk, _ = await two_disks()
    await (await open_broker(disk)).close()
    await assert_refused(disk, "different brokers", {"log.dirs": "/one,/data"})
