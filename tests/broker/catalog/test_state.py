import asyncio
import gc
import logging
import random
from pathlib import Path

import pytest

from siltmq._broker.topics.service import Draft
from siltmq._broker.upkeep.check import check_directory
from siltmq._errors import ErrorCode
from siltmq._storage.policy import Policy
from tests.support.direct import produce, values_of
from tests.support.simulation import DATA_DIR, SimulatedDisk, open_broker, simulated

OVERRIDES = {}, {"retention.ms": "5000"}, {"retention.consumed": "keep", "flush.mode": "async"}


def drafts(count, prefix="t"):
    return [Draft(f"{prefix}{n}", 1 + n % 2, None, OVERRIDES[n % 3]) for n in range(count)]


def picture(broker):
    """All that the catalog tells of its topics, by each way of asking."""
    topics, policies = list(broker.topics), broker.shards.environment.policies
    for topic in topics:
        assert broker.topics.get_by_id(topic.id) == broker.topics.get(topic.name) == topic
        for partition in range(topic.partition_count):
            queue = topic.queue_id(partition)
            assert broker.topics.locate(queue) == (topic, partition)
            assert policies.policy_of(queue) == Policy.of(topic.settings)
            assert policies.topic_of(queue) == topic.queue_id(0)
    consumed = {topic.name for topic in topics if "retention.consumed" in topic.overrides}
    assert broker.catalog.consumed_topics == consumed
    return [(topic.name, topic.id, topic.extents, topic.overrides) for topic in topics]


@pytest.mark.parametrize("seed", range(2))
@simulated
async def test_a_snapshot_that_is_taken_while_topics_change_restores_them_exactly(seed):
    rng, disk = random.Random(seed), SimulatedDisk(seed)
    broker = await open_broker(disk)
    await broker.topics.create_many(drafts(2500))
    names = rng.sample([topic.name for topic in broker.topics], 60)
    catalog = broker.shards.by_id[0]

    async def change(name):
        match rng.randrange(4):
            case 0:
                await broker.topics.grow(name, 5)
            case 1:
                await broker.topics.configure(name, lambda _: {"retention.consumed": "delete"})
            case 2:
                await broker.topics.delete(name)
            case 3:
                await broker.topics.delete(name)
                await broker.topics.create(name, 3, None, {})

    # Time stands still while the loop is busy, so the dump has to be held up between its steps.
    dump, steps = broker.catalog.dump, []

    async def slow_snapshot():
        parts = [catalog.ledger.bounds(0)[1].to_bytes(8, "little")]
        for batch in dump():
            steps.append(await asyncio.gather(*(change(names.pop()) for _ in range(10))))
            parts.append(batch)
        return parts

    catalog.capture_attachment = slow_snapshot
    await catalog.checkpoint()
    assert len(steps) > 3
    assert picture(await open_broker(disk.after_power_cut())) == picture(broker)


@simulated
async def test_the_loop_turns_while_the_catalog_is_dumped():
    broker = await open_broker(SimulatedDisk())
    await broker.topics.create_many(drafts(3000))
    dumping, turns = asyncio.ensure_future(broker.shards.by_id[0].capture_attachment()), 0
    while not dumping.done():
        turns += 1
        await asyncio.sleep(0)
    assert turns > 3


@simulated
async def test_an_idle_topic_is_no_object_for_the_collector():
    broker = await open_broker(SimulatedDisk())
    await broker.topics.create_many(drafts(6, "warm"))
    gc.collect()
    objects = len(gc.get_objects())
    await broker.topics.create_many(drafts(5000))
    await asyncio.sleep(1)
    gc.collect()
    assert len(gc.get_objects()) - objects < 500


@simulated
async def test_topics_that_come_or_go_together_share_commits_and_a_line_of_the_log(caplog):
    caplog.set_level(logging.INFO, "siltmq._broker.topics.editing")
    disk = SimulatedDisk()
    broker = await open_broker(disk)
    await broker.topics.create_many(drafts(1000))
    await broker.topics.delete_many([(f"t{n}", None) for n in range(1, 1000)])
    assert sum(step == "sync" and path.suffix == ".log" for step, path in disk.history) < 50
    assert caplog.messages == [
        "Created topic t0 with 1 partition, and 999 more",
        "Deleted topic t1 with 2 partitions, and 998 more",
    ]
    assert ([each[0] for each in picture(broker)], broker.catalog.deleted) == (["t0"], {})


@simulated
async def test_each_of_many_topics_is_refused_alone():
    broker = await open_broker(SimulatedDisk())
    wanted = [Draft("a"), Draft("a"), Draft("/"), Draft("b", 0), Draft("c", 1, 1, {"x": "y"})]
    first, *refusals, last = await broker.topics.create_many([*wanted, Draft("d")])
    assert [first, last] == list(broker.topics)
    assert [refusal.code for refusal in refusals] == [
        ErrorCode.TOPIC_ALREADY_EXISTS,
        ErrorCode.INVALID_TOPIC_EXCEPTION,
        ErrorCode.INVALID_PARTITIONS,
        ErrorCode.INVALID_CONFIG,
    ]


@simulated
async def test_topics_of_one_partition_spread_over_the_disks():
    broker = await open_broker(SimulatedDisk(), {"log.dirs": "/one,/two"})
    topics = await broker.topics.create_many([Draft(name) for name in "abcd"])
    homes = [broker.partitions.placement(topic, 0)[0].name for topic in topics]
    assert homes == ["one", "two", "one", "two"]


@simulated
async def test_a_compacted_catalog_still_serves_a_restart_and_shows_a_lost_shard():
    disk = SimulatedDisk()
    settings = {"log.segment.bytes": 1024, "log.cleaner.backoff.ms": 1000}
    broker = await open_broker(disk, settings)
    await broker.topics.create("t", 1, None, {})
    await produce(broker, "t", [b"x"])
    for number in range(100):
        await broker.topics.configure("t", lambda _, n=number: {"retention.ms": f"{n + 1}h"})
    await asyncio.sleep(60)
    assert "0000000000.log" not in disk.names(Path(DATA_DIR, "catalog"))
    crashed = disk.after_kill()
    restarted = await open_broker(disk.after_kill(), settings)
    assert (picture(restarted), await values_of(restarted, "t")) == (picture(broker), [b"x"])

    assert (await check_directory(crashed, Path(DATA_DIR))).damage == []
    crashed.tamper(Path(DATA_DIR, "shard-2"), None)
    report = await check_directory(crashed, Path(DATA_DIR))
    assert report.damage == ["/data/shard-2/manifest is missing"]
