"""Makes a node a member of the cluster in etcd, which the first one founds."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from siltmq._cluster.local_shards import INTERNAL_NAMES, LocalShards, ShardEntry
from siltmq._cluster.membership.records import (
    CLUSTER_KEY,
    NEXT_SHARD_KEY,
    NODES,
    SHARDS,
    ClusterRecord,
    NodeRecord,
    ShardRecord,
    key_of,
)
from siltmq._cluster.membership.registry import ClusterRegistry
from siltmq._cluster.membership.store import ABSENT, DeniedError, UnreachableError
from siltmq._config import Settings
from siltmq._errors import DamageError, StartupError
from siltmq._storage.disk.directory import CATALOG_NAME, data_shard_name, new_id, stored_shards
from siltmq._storage.files.manifest import MANIFEST_NAME, Manifest

log = logging.getLogger(__name__)

T = TypeVar("T")
ListShards = Callable[[Path], Awaitable[Mapping[int, ShardEntry]]]
"""Reads the catalog in that directory."""

_RETRY_S = 0.5
_TRIES_PER_WARNING = 20


async def persistently(work: Callable[[], Awaitable[T]]) -> T:
    """A node waits for etcd at its start, as they may be started in any order."""
    tries = 0
    while True:
        try:
            return await work()
        except DeniedError as error:
            raise StartupError(f"etcd refuses this node: {error}") from None
        except UnreachableError as error:
            if tries % _TRIES_PER_WARNING == 0:
                log.warning("Waiting for etcd: %s", error)
        tries += 1
        await asyncio.sleep(_RETRY_S)


class Joining:
    """Each step may be repeated, also after a crash. They raise StartupError."""

    def __init__(self, settings: Settings, registry: ClusterRegistry, shards: LocalShards) -> None:
        self._settings = settings
        self._node = settings.node_id
        self._registry = registry
        self._shards = shards
        self._disks = shards.disks
        self._disk = shards.environment.disk
        self._rng = shards.environment.rng

    async def take_directories(self) -> ClusterRecord:
        async def furnish(home: Path) -> str:
            return (await persistently(lambda: self._found(new_id(self._rng)))).cluster_id

        await persistently(self._registry.load)
        await self._disks.start(furnish)
        home, identity = self._disks.home.path, self._disks.home.identity
        if identity.node_id not in (None, self._node):
            raise StartupError(f"{home} belongs to node {identity.node_id}, not to {self._node}")
        is_lost = identity.membership and not self._registry.cluster
        if is_lost and not self._settings.cluster_found_anew:
            raise StartupError(
                f"{home} belongs to a cluster, and etcd has none under"
                f" {self._settings.etcd_prefix};"
                " check --etcd and etcd.prefix, or if etcd's data is lost, see cluster.found.anew"
            )
        cluster = await persistently(lambda: self._found(identity.cluster_id))
        has_data = CATALOG_NAME in self._disk.names(home)
        is_ours = identity.membership == cluster.membership or not (identity.membership or has_data)
        if identity.cluster_id != cluster.cluster_id or not (is_ours or self._is_seeding(cluster)):
            raise StartupError(
                f"{home} has the data of another cluster than {cluster.cluster_id}, which etcd has;"
                " only a cluster's first node may join with data, so give an empty directory"
            )
        return cluster

    def check_lanes(self, own: NodeRecord) -> None:
        """With unequal numbers, a RocketMQ queue id would mean other partitions at some nodes."""
        for node, other in sorted(self._registry.nodes.items()):
            counts = {own.rocketmq_lanes, other.rocketmq_lanes} - {0}
            if len(counts) > 1 and node != self._node and node in self._registry.present:
                raise StartupError(
                    f"rocketmq.lanes is {own.rocketmq_lanes} here and {other.rocketmq_lanes} on"
                    f" node {node}; to change it, stop all nodes and their RocketMQ clients"
                )

    async def enrol(self, address: NodeRecord, list_shards: ListShards) -> None:
        """Once this node holds its id."""
        registry, key = self._registry, key_of(NODES, self._node)
        assert registry.cluster
        await self._disks.note_membership(registry.cluster.membership, self._node)
        while True:
            known = registry.nodes.get(self._node)
            wanted = replace(address, is_draining=bool(known and known.is_draining))
            if known == wanted or await registry.swap(
                key, registry.revision_of(key), wanted.encode()
            ):
                break
        if self._is_seeding(registry.cluster):
            await self._seed(list_shards)
        if not registry.cluster.is_seeded:
            await registry.load()
            raise UnreachableError(f"node {registry.cluster.founder} has yet to found the cluster")

    async def stay_enrolled(self, address: NodeRecord) -> None:
        """A drained node is forgotten when its lease lapses, though it may only have paused."""
        key, drained = key_of(NODES, self._node), replace(address, is_draining=True)
        while True:
            await asyncio.sleep(_RETRY_S)
            if self._node in self._registry.present.keys() - self._registry.nodes.keys():
                with suppress(UnreachableError):
                    await self._registry.swap(key, ABSENT, drained.encode())

    def _is_seeding(self, cluster: ClusterRecord) -> bool:
        return cluster.founder == self._node and not cluster.is_seeded

    async def _found(self, cluster_id: str) -> ClusterRecord:
        """Unless another node has."""
        if not self._registry.cluster:
            record = ClusterRecord(
                cluster_id=cluster_id,
                membership=new_id(self._rng),
                secret=secrets.token_hex(32),
                founder=self._node,
            )
            await self._registry.swap(CLUSTER_KEY, ABSENT, record.encode())
        if not self._registry.cluster:
            raise StartupError(f"etcd has something else under {self._settings.etcd_prefix}")
        return self._registry.cluster

    async def _seed(self, list_shards: ListShards) -> None:
        registry, home, only = self._registry, self._disks.home.path, (self._node,)
        if self._disks.failed:
            raise StartupError(
                f"cannot found a cluster while {next(iter(self._disks.failed.values()))}"
            )
        has_data = CATALOG_NAME in self._disk.names(home)
        entries = dict.fromkeys(INTERNAL_NAMES, self._shards.internal_entry)
        entries |= await list_shards(home / CATALOG_NAME) if has_data else {}
        for shard_id, entry in entries.items():
            manifest = await self._manifest_of(shard_id, entry)
            if shard_id in registry.shards or not (manifest or shard_id in INTERNAL_NAMES):
                continue
            record = ShardRecord(
                tag=manifest.tag if manifest else self._rng.randrange(1, 2**32),
                sync=entry.flush_mode == "sync",
                name=entry.name(shard_id),
                queue=entry.queue,
                target=only,
                replicas=only,
                in_sync={self._node: manifest.copy} if manifest else {},
                is_dropped=entry.dropped,
            )
            await registry.swap(key_of(SHARDS, shard_id), ABSENT, record.encode())
        await registry.swap(NEXT_SHARD_KEY, ABSENT, b"%d" % (max(entries) + 1))
        assert registry.cluster
        seeded = replace(registry.cluster, is_seeded=True)
        await registry.swap(CLUSTER_KEY, registry.revision_of(CLUSTER_KEY), seeded.encode())
        log.info("Founded cluster %s with %d shards", seeded.cluster_id, len(registry.shards))

    async def _manifest_of(self, shard_id: int, entry: ShardEntry) -> Manifest | None:
        for directory in self._disks.online:
            path = directory / entry.name(shard_id)
            if self._settings.cluster_found_anew:  # a copy has this name if its own was taken
                prefix = f"{data_shard_name(shard_id)}+"
                names = [n for n in stored_shards(self._disk, directory) if n.startswith(prefix)]
                path = directory / names[0] if names else path
            if self._disk.names(path):
                try:
                    return await Manifest.read(self._disk, path / MANIFEST_NAME)
                except DamageError as damage:
                    raise StartupError(f"cannot found a cluster: {damage}") from None
        is_known = any(
            each.identity.disk_id == entry.disk_id for each in self._disks.online.values()
        )
        if not (is_known or self._settings.cluster_found_anew):
            raise StartupError(f"cannot found a cluster: {self._disks.absence_of(entry.disk_id)}")
        return None
