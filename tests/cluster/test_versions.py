"""What a node does when a later release has written to etcd or to a log."""

import asyncio
import json

import pytest

from siltmq._errors import StartupError
from siltmq._storage.log.frames import FrameKind
from tests.cluster.stories import fill, filled_cluster
from tests.support.cluster.world import simulated, until

NEWER_CLUSTER = json.dumps({"format": 2, "all else": "is different"}).encode()


@simulated
async def test_a_cluster_of_a_newer_format_stops_its_old_nodes_and_refuses_them_untouched():
    world = await filled_cluster(1)
    await world.stop(3)
    world.etcd.put("cluster", NEWER_CLUSTER)
    expelled = world.brokers[1].member.cluster.expelled
    await until(expelled.done)
    assert "format version 2" in str(expelled.result())

    before = world.disks[3].files()
    for node in (3, 4):
        with pytest.raises(StartupError, match="upgrade siltmq"):
            await world.launch(node)
    assert (world.disks[3].files(), world.disks[4].files()) == (before, {})


@simulated
async def test_a_follower_copies_no_frame_of_a_kind_that_it_does_not_know():
    world = await filled_cluster(1)
    leader, follower = world.leader_of("t"), world.followers_of("t")[0]
    await fill(world, [1])
    await asyncio.sleep(2)
    end = world.shard_on(follower, "t").log.end

    async def write_as_a_later_release(broker):
        world.shard_on(leader, "t").change(max(FrameKind) + 1, b"new")

    await world.on(leader, write_as_a_later_release)
    await until(lambda: "upgrade siltmq" in str(world.brokers[follower].problems()))
    assert world.shard_on(follower, "t").log.end == end
