"""The broker's figures, gathered only when somebody asks."""

from dataclasses import dataclass
from pathlib import Path

from siltmq.broker.catalog import Catalog
from siltmq.broker.groups import GroupCoordinator
from siltmq.broker.messages import Messages
from siltmq.cluster.local_shards import LocalShards
from siltmq.histogram import Histogram
from siltmq.storage.cache.counters import CacheCounters
from siltmq.storage.devices import Activity, activity_of
from siltmq.storage.upkeep import Upkeep
from siltmq.turns import Turns


@dataclass(frozen=True)
class Statistics:
    messages_in: int
    bytes_in: int
    messages_out: int
    bytes_out: int
    disk_write_bytes: int
    settle_write_bytes: int
    settle_scratch_bytes: int
    unsettled_bytes: int
    moved_bytes: int
    cache: CacheCounters
    cache_limit_bytes: int
    cache_bytes_by_kind: dict[str, int]
    hot_window_bytes: int
    fsyncs: Histogram
    topics: int
    partitions: int
    groups: int
    unwritable_shards: int
    """Offline, or failed and serving only reads."""
    size_by_directory: dict[Path, int]
    size_by_tier: dict[str, int]
    device_activity: dict[Path, Activity]


def gather_statistics(
    catalog: Catalog,
    shards: LocalShards,
    messages: Messages,
    groups: GroupCoordinator,
    upkeep: Upkeep,
) -> Statistics:
    counters, ledgers = shards.environment.counters, [s.ledger for s in shards.data_shards()]
    sizes = {directory.path: 0 for directory in shards.directories}
    tiers = dict.fromkeys(("hot", "warm", "cold"), 0)
    for shard in shards:
        sizes[shard.files.directory.parent] += shard.size_bytes()
        for record in shard.files.manifest.settled.values():
            tiers[record.tier] += record.size
    tiers["hot"] = sum(sizes.values())
    pool = shards.environment.pool
    pool.apply_limits()
    return Statistics(
        messages_in=sum(ledger.records_admitted for ledger in ledgers),
        bytes_in=sum(ledger.bytes_admitted for ledger in ledgers),
        messages_out=messages.fetched_records,
        bytes_out=messages.fetched_bytes,
        disk_write_bytes=counters.written_bytes,
        settle_write_bytes=counters.settled_bytes,
        settle_scratch_bytes=counters.scratch_bytes,
        unsettled_bytes=upkeep.unsettled_bytes(),
        moved_bytes=counters.moved_bytes,
        cache=pool.counters,
        cache_limit_bytes=pool.limit_bytes,
        cache_bytes_by_kind={"data": pool.pages.data_bytes, "index": pool.pages.index_bytes},
        hot_window_bytes=shards.environment.hot_budget.used_bytes,
        fsyncs=counters.fsyncs,
        topics=len(catalog.topics),
        partitions=catalog.partition_count,
        groups=len(groups),
        unwritable_shards=len(shards.offline) + sum(not shard.writable for shard in shards),
        size_by_directory=sizes,
        size_by_tier=tiers,
        device_activity={path: found for path in sizes if (found := activity_of(path))},
    )


async def largest_lags(
    shards: LocalShards, groups: GroupCoordinator, limit: int
) -> dict[tuple[str, ...], int]:
    """By group and topic. A topic whose shards are all offline has no known lag."""
    lags: dict[tuple[str, ...], int] = {}
    turns = Turns()
    for group_id, topic, lag in await groups.largest_lags(shards.data_shards(), limit):
        if lag or any(shards.get(n) for extent in topic.extents for n in extent.shards):
            lags[group_id, topic.name] = lag
        await turns.step()
    return lags
