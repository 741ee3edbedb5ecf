"""The broker's figures, gathered only when somebody asks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from siltmq._broker.catalog.state import Catalog
from siltmq._broker.groups import GroupCoordinator
from siltmq._broker.messages.service import Messages
from siltmq._broker.transactions import TransactionCoordinator
from siltmq._cluster.local_shards import LocalShards
from siltmq._histogram import Histogram
from siltmq._kernels.ledger import Ledger
from siltmq._loop.turns import Turns
from siltmq._storage.cache.counters import CacheCounters
from siltmq._storage.disk.devices import DeviceActivity, activity_of
from siltmq._storage.holding.parcel import STATE_NAMES
from siltmq._storage.upkeep import Upkeep

if TYPE_CHECKING:
    from siltmq._broker.clustered.member import ClusterMember
    from siltmq._broker.core import BrokerCore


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
    open_transactions: int
    held_messages: dict[str, int]
    unwritable_shards: int
    """Offline, or failed and serving only reads."""
    size_by_directory: dict[Path, int]
    size_by_tier: dict[str, int]
    device_activity: dict[Path, DeviceActivity]


@dataclass(frozen=True, kw_only=True)
class ReplicationStatistics:
    """The shards and partitions are those of the whole cluster; the rest is this node's."""

    offline_shards: int
    offline_partitions: int
    under_replicated_shards: int = 0
    under_replicated_partitions: int = 0
    moving_shards: int = 0
    lag_bytes_by_follower: Mapping[int, int] = field(default_factory=dict)
    elections: int = 0
    rebuilds: int = 0
    has_etcd: bool | None = None
    """None on a single node."""


def gather_statistics(
    catalog: Catalog,
    shards: LocalShards,
    messages: Messages,
    groups: GroupCoordinator,
    transactions: TransactionCoordinator,
    upkeep: Upkeep,
) -> Statistics:
    counters = shards.environment.counters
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
        messages_in=counters.produced_records,
        bytes_in=counters.produced_bytes,
        messages_out=messages.fetcher.fetched_records,
        bytes_out=messages.fetcher.fetched_bytes,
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
        open_transactions=transactions.count_unfinished(),
        held_messages=_held_messages(shards),
        unwritable_shards=len(shards.offline) + sum(not shard.writable for shard in shards),
        size_by_directory=sizes,
        size_by_tier=tiers,
        device_activity={path: found for path in sizes if (found := activity_of(path))},
    )


def _held_messages(shards: LocalShards) -> dict[str, int]:
    totals = dict.fromkeys(STATE_NAMES.values(), 0)
    for shard in shards:
        for (_, kind), count in shard.state.buckets.tallies.items():
            totals[STATE_NAMES[kind]] += count * shard.standing.is_leader
    return totals


async def gather_replication(core: "BrokerCore") -> ReplicationStatistics:
    if core.member is None:
        offline = core.shards.offline
        return ReplicationStatistics(
            offline_shards=len(offline), offline_partitions=core.catalog.tally.count_in(offline)
        )
    operations = core.member.operations
    totals = await operations.totals()
    return ReplicationStatistics(
        offline_shards=totals.offline_shards,
        offline_partitions=totals.offline_partitions,
        under_replicated_shards=totals.under_replicated_shards,
        under_replicated_partitions=totals.under_replicated_partitions,
        moving_shards=totals.moving_shards,
        lag_bytes_by_follower=await operations.lag_by_follower(),
        elections=operations.elections,
        rebuilds=operations.rebuilds,
        has_etcd=operations.has_etcd,
    )


async def data_ledgers(shards: LocalShards, member: "ClusterMember | None") -> dict[int, Ledger]:
    """The queue tables of all data shards that have a leader, on whichever node."""
    if member:
        return await member.queue_ends.ledgers()
    return {shard.id: shard.ledger for shard in shards.data_shards()}


async def largest_lags(
    core: "BrokerCore", limit: int, is_wanted: Callable[[str], bool] | None = None
) -> dict[tuple[str, ...], int]:
    """By group and topic, on the coordinator's node. `is_wanted` picks groups.

    A topic whose shards are all offline has no known lag.
    """
    lags: dict[tuple[str, ...], int] = {}
    if not len(core.groups):
        return lags
    ledgers, turns = await data_ledgers(core.shards, core.member), Turns()
    for group_id, topic, lag in await core.groups.largest_lags(ledgers.values(), limit, is_wanted):
        if lag or any(n in ledgers for extent in topic.extents for n in extent.shards):
            lags[group_id, topic.name] = lag
        await turns.step()
    return lags
