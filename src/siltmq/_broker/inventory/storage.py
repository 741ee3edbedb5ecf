"""The map of each node's disks, tiers, shards and files."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from siltmq._broker.access.caller import Caller, Operation
from siltmq._broker.inventory.asking import TIMEOUT_S, ask_nodes
from siltmq._broker.inventory.paging import DEFAULT_LIMIT, Slice
from siltmq._broker.inventory.values import (
    DiskRow,
    FileList,
    FileRow,
    NodeStorage,
    ShardRow,
    StorageMap,
)
from siltmq._broker.parts import Parts
from siltmq._broker.topics.partitions import Partitions
from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.turns import Turns
from siltmq._storage.positions import offset_of, segment_name, segment_of
from siltmq._storage.shard import Shard
from siltmq._storage.tiers.places import WarmDirectory, name_of

_KINDS = "active", "sealed", "settled"
_TIERS = "hot", "warm", "cold"
_FILES_PER_TURN = 2048
_SHARD_COST_FILES = 16

_Fields = dict[str, Any]
"""Of a dataclass, on their way between nodes."""


class StorageListing:
    """It is for those who may describe the broker. All calls raise RefusedError."""

    def __init__(self, parts: Parts, shards: LocalShards, partitions: Partitions) -> None:
        self._parts = parts
        self._shards = shards
        self._partitions = partitions
        parts.leaders.serve("storage map", self._map_here)
        parts.leaders.serve("shard's files", self._files_here)

    async def storage(
        self,
        caller: Caller,
        *,
        node: int | None = None,
        after: str | None = None,
        limit: int = DEFAULT_LIMIT,
    ) -> StorageMap:
        """Of all nodes or one. The page is one of each node's shards."""
        caller.require_on_broker(Operation.DESCRIBE)
        wanted, asked = Slice.of(after, limit), self._known(node)
        alive = [each.id for each in self._parts.nodes.alive() if each.id in asked]
        answers = await ask_nodes(self._parts, "storage map", wanted, nodes=alive)
        nodes = [
            NodeStorage(
                node=number,
                disks=[DiskRow(**each) for each in disks],
                shards=[ShardRow(**each) for each in shards],
                **others,
            )
            for number, (disks, shards, others) in answers.items()
        ]
        silent = sorted(asked - answers.keys())
        return StorageMap(nodes=nodes, silent_nodes=silent, is_complete=not silent)

    async def shard_files(
        self,
        caller: Caller,
        node: int,
        shard: int,
        *,
        after: str | None = None,
        limit: int = DEFAULT_LIMIT,
    ) -> FileList:
        caller.require_on_broker(Operation.DESCRIBE)
        self._known(node)
        head, files, following = await self._parts.leaders.call(
            node, "shard's files", shard, Slice.of(after, limit), timeout_s=TIMEOUT_S
        )
        rows = [FileRow(**each) for each in files]
        return FileList(shard=ShardRow(**head), files=rows, next=following)

    def _known(self, node: int | None) -> set[int]:
        """That one, or else all."""
        known = {each.id for each in (*self._parts.nodes.alive(), *self._parts.nodes.down())}
        if node is not None and node not in known:
            raise RefusedError(ErrorCode.RESOURCE_NOT_FOUND, f"there is no node {node}")
        return known if node is None else {node}

    async def _map_here(
        self, wanted: Sequence[int]
    ) -> tuple[list[_Fields], list[_Fields], _Fields]:
        turns = Turns(_FILES_PER_TURN)
        total, by_directory, sizes = Counter[str](), Counter[Path | None](), {}
        for shard in self._shards:
            total.update(found := await _bytes_of(shard, turns))
            by_directory[self._shards.data_directories.get(shard.id)] += found["hot"]
            sizes[shard] = sum(found[tier] for tier in _TIERS)
        page, following = Slice(*wanted).cut(sorted(sizes, key=sizes.__getitem__, reverse=True))
        disks = [
            _disk(path, "hot", (size, free) if is_online else None, by_directory[path])
            for path, is_online, size, free in self._partitions.directories()
        ]
        if isinstance(warm := self._shards.environment.tiers.places.get("warm"), WarmDirectory):
            path, space = warm.path.parent, None
            with suppress(OSError):
                space = self._shards.environment.disk.space(path)
            disks.append(_disk(path, "warm", space, total["warm"]))
        others = {
            "bytes_by_tier": {tier: total[tier] for tier in _TIERS},
            "bytes_by_kind": {kind: total[kind] for kind in _KINDS},
            "shard_count": len(sizes),
            "offline_shards": len(self._shards.offline),
            "next": following,
        }
        return disks, [await self._describe(shard, turns) for shard in page], others

    async def _files_here(
        self, shard_id: int, wanted: Sequence[int]
    ) -> tuple[_Fields, list[_Fields], str | None]:
        if shard_id < 0 or (shard := self._shards.get(shard_id)) is None:
            why = f"the node has no shard {shard_id}, or it is offline"
            raise RefusedError(ErrorCode.RESOURCE_NOT_FOUND, why)
        head = await self._describe(shard, Turns(_FILES_PER_TURN))
        segments = [segment_of(shard.log.end), *sorted(shard.state.seals, reverse=True)]
        numbers = segments + sorted(shard.files.manifest.settled, reverse=True)
        page, following = Slice(*wanted).cut(numbers)
        return head, [vars(_file(shard, number)) for number in page], following

    async def _describe(self, shard: Shard, turns: Turns) -> _Fields:
        sizes, entry = await _bytes_of(shard, turns), self._parts.catalog.shards.get(shard.id)
        row = ShardRow(
            id=shard.id,
            name=shard.files.directory.name,
            flush_mode=entry.flush_mode if entry else "sync",
            replication_factor=self._parts.nodes.factor_of(shard.id),
            is_dedicated=bool(entry and entry.directory),
            is_leader=shard.standing.is_leader,
            directory=str(shard.files.directory),
            queues=len(shard.ledger),
            files=1 + len(shard.state.seals) + len(shard.files.manifest.settled),
            size_bytes=sum(sizes[tier] for tier in _TIERS),
            bytes_by_kind={kind: sizes[kind] for kind in _KINDS},
            bytes_by_tier={tier: sizes[tier] for tier in _TIERS},
        )
        return vars(row)


async def _bytes_of(shard: Shard, turns: Turns) -> Counter[str]:
    """By kind, and again by tier."""
    active = offset_of(shard.log.end)
    sealed = sum(seal.segment_bytes for seal in shard.state.seals.values())
    sizes = Counter(active=active, sealed=sealed, hot=active + sealed)
    for record in list(shard.files.manifest.settled.values()):
        sizes["settled"] += record.size
        sizes[record.tier] += record.size
        await turns.step()
    await turns.step(_SHARD_COST_FILES)
    return sizes


def _disk(path: Path, tier: str, space: tuple[int, int] | None, used_bytes: int) -> _Fields:
    total, free = space or (None, None)
    return vars(
        DiskRow(
            path=str(path), tier=tier, total_bytes=total, free_bytes=free, used_bytes=used_bytes
        )
    )


def _file(shard: Shard, number: int) -> FileRow:
    name, state, tier = segment_name(number), shard.state, "hot"
    times: tuple[int | None, int | None]
    if record := shard.files.manifest.settled.get(number):
        name, tier = name_of(record.name) or name, record.tier
        kind, size, times = "settled", record.size, (record.oldest_ms, record.newest_ms)
    elif seal := state.seals.get(number):
        kind, size, times = "sealed", seal.segment_bytes, (seal.oldest_ms, seal.newest_ms)
    else:
        kind, size = "active", offset_of(shard.log.end)
        times = state.segment_began_ms, state.segment_began_ms and state.last_message_ms
    oldest_ms, newest_ms = (each or None for each in times)
    return FileRow(
        name=name, kind=kind, tier=tier, size_bytes=size, oldest_ms=oldest_ms, newest_ms=newest_ms
    )
