import asyncio

import pytest

from siltmq._cluster.replication import feed
from tests.cluster.stories import assert_whole, fill, value
from tests.support import direct
from tests.support.cluster.world import World, simulated, until


@simulated
async def test_a_backlog_in_the_page_cache_is_sent_from_there_in_slices(monkeypatch):
    for name, size_bytes in {"_SLICE": 500, "_MAX_SLICE": 2000, "_WINDOW": 1000}.items():
        monkeypatch.setattr(feed, f"{name}_BYTES", size_bytes)
    world = await World({"log.segment.bytes": 8192, "settle.after.ms": "1w"}).start(1, 2, 3)
    await world.create("t", 1, 3)
    await world.settled()
    reads = []
    read_frames = feed.read_frames
    monkeypatch.setattr(feed, "read_frames", lambda *what: reads.append(what) or read_frames(*what))
    slow = world.processes[world.followers_of("t")[0]]

    async def write(broker):
        for number in range(80):
            await direct.produce(broker, "t", [value(number)], all_replicas=False)

    slow.pause()
    await world.on(world.leader_of("t"), write)
    slow.resume()
    await assert_whole(world, range(80))
    assert reads == []


@pytest.mark.parametrize(("rack", "is_told_at_once"), [("near", True), ("", False)])
@simulated
async def test_only_a_follower_that_may_have_readers_hears_of_a_commit_at_once(
    rack, is_told_at_once, monkeypatch
):
    monkeypatch.setattr(feed, "_NEWS_S", 0.4)
    world = World()
    world.racks = dict.fromkeys((1, 2, 3), rack)
    await world.start(1, 2, 3)
    await world.create("t", 1, 3)
    await world.settled()
    await asyncio.sleep(5)
    leader, follower = (
        world.shard_on(node, "t") for node in (world.leader_of("t"), world.followers_of("t")[0])
    )
    await fill(world, [0])
    commit = leader.committed.position
    await asyncio.sleep(0.05)
    assert (follower.committed.position >= commit) == is_told_at_once
    await until(lambda: follower.committed.position >= commit, 1)
