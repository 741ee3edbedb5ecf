from collections import Counter

from siltmq._errors import ErrorCode
from tests.broker.inventory.scenes import broker_with, pages_of, refused
from tests.support.cluster.world import until
from tests.support.direct import produce, shard_of
from tests.support.simulation import simulated

WARM = {"tier.warm.dir": "/warm", "tier.warm.after.ms": "1m", "log.roll.ms": "5s"}


@simulated
async def test_the_map_adds_up_to_the_files_on_every_tier():
    broker, inventory, admin = await broker_with(WARM, t=1)
    await broker.topics.create("own", 1, None, {"storage.layout": "dedicated"})
    await produce(broker, "t", [bytes(300_000)])
    shard = shard_of(broker, "t")
    await until(lambda: broker.statistics().size_by_tier["warm"], 600)
    await produce(broker, "t", [bytes(100_000)])
    await shard.rolling.roll()
    await produce(broker, "t", [bytes(50_000)])

    (node,) = (await inventory.storage(admin)).nodes
    pages = await pages_of(inventory.shard_files, "files", admin, 1, shard.id, limit=2)

    assert node.bytes_by_tier == broker.statistics().size_by_tier
    disks = [(disk.path, disk.tier, disk.used_bytes) for disk in node.disks]
    assert disks == [
        (path, t, node.bytes_by_tier[t]) for path, t in [("/data", "hot"), ("/warm", "warm")]
    ]
    assert all(0 < disk.free_bytes < disk.total_bytes for disk in node.disks)
    largest, files = node.shards[0], [file for page in pages for file in page]
    assert (largest.id, largest.queues, largest.files) == (shard.id, 1, len(files))
    assert [(file.kind, file.tier, file.size_bytes // 50_000) for file in files] == [
        ("active", "hot", 1),
        ("sealed", "hot", 2),
        ("settled", "warm", 6),
    ]
    assert Counter(largest.bytes_by_kind) == {file.kind: file.size_bytes for file in files}
    assert files[2].newest_ms < files[1].oldest_ms <= files[0].oldest_ms
    assert [each.name for each in node.shards if each.is_dedicated] == ["own-0"]
    first = (await inventory.storage(admin, limit=3)).nodes[0]
    rest = (await inventory.storage(admin, after=first.next)).nodes[0]
    assert (first.shards + rest.shards, rest.next, rest.shard_count) == (node.shards, None, 4)


@simulated
async def test_an_unknown_node_or_shard_is_named():
    _, inventory, admin = await broker_with()
    with refused(ErrorCode.RESOURCE_NOT_FOUND, "no node 7"):
        await inventory.storage(admin, node=7)
    with refused(ErrorCode.RESOURCE_NOT_FOUND, "no shard 9"):
        await inventory.shard_files(admin, 1, 9)
