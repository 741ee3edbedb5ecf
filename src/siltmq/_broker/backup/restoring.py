"""Makes the data directories of a single node from an archive, all of them or none."""

import random
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import permutations
from pathlib import Path

from siltmq._broker.backup.lending import shards_in_use
from siltmq._broker.catalog.records import NEXT_PRODUCER, counter_record, shard_record
from siltmq._broker.catalog.state import Catalog
from siltmq._broker.journal import Journal, Record
from siltmq._clock import Clock
from siltmq._cluster.local_shards import (
    CATALOG_SHARD,
    FIRST_DATA_SHARD,
    INTERNAL_NAMES,
    LocalShards,
    ShardEntry,
)
from siltmq._cluster.single_node import lead
from siltmq._config import Settings
from siltmq._errors import RefusedError, StartupError
from siltmq._storage.backup.reader import ArchivedShard, ArchiveReader
from siltmq._storage.backup.unpacking import unpack
from siltmq._storage.disk.directory import (
    CATALOG_NAME,
    IDENTITY_NAME,
    RESTORING_NAME,
    Directory,
    Identity,
    dedicated_shard_names,
    is_dedicated_name,
    new_id,
    require_restored,
)
from siltmq._storage.disk.interface import Disk, remove_tree
from siltmq._storage.options import Environment
from siltmq._storage.tiers.places import Tiers

# Past the ids that the original has given out since, whose producers may come here.
_PRODUCER_ID_LEAP = 1 << 32
_RECORDS_PER_BATCH = 1000
_FILE_SYSTEMS_OWN = "lost+found"


async def restore(
    disk: Disk,
    archive: ArchiveReader,
    paths: Sequence[Path],
    clock: Clock,
    rng: random.Random,
    *,
    keeps_id: bool = False,
) -> str:
    """Returns the cluster id. After StartupError, DamageError or OSError, they are empty again."""
    paths = [path.absolute() for path in paths]
    cluster_id = archive.description.cluster_id if keeps_id else new_id(rng)
    _require_apart(paths)
    for path in paths:
        _require_outside(disk, path)
        _require_empty(disk, path)
    with ExitStack() as locks:
        for path in paths:
            await _take(disk, path, locks)
        work = _Restore(disk, archive, _directories(paths, cluster_id, rng), clock, rng)
        try:
            await work.run()
        except BaseException:
            with suppress(OSError):
                await _empty(disk, paths)
            raise
    return cluster_id


class _Restore:
    def __init__(
        self,
        disk: Disk,
        archive: ArchiveReader,
        directories: Sequence[Directory],
        clock: Clock,
        rng: random.Random,
    ) -> None:
        self._disk = disk
        self._archive = archive
        self._directories = directories
        self._home = directories[0]
        self._clock = clock
        self._rng = rng

    async def run(self) -> None:
        disk, places = self._disk, self._spread()
        await _mark(disk, [each.path for each in self._directories])
        names = dict(INTERNAL_NAMES)
        for shard in self._archive.shards():
            await self._unpack(shard, places[shard.cut.id].path / names[shard.cut.id])
            if shard.cut.id == CATALOG_SHARD:
                names |= await self._rewrite_catalog(places)
        for directory in self._directories:
            await directory.store_identity(disk)
        # No broker starts without the first directory, so the end of its mark is the commit.
        for directory in reversed(self._directories):
            await disk.remove(directory.path / RESTORING_NAME)
            await disk.sync_directory(directory.path)

    def _spread(self) -> dict[int, Directory]:
        """The largest shard first, each to where most room is left."""
        cuts, home = self._archive.description.shards, self._home
        if [each.id for each in cuts[:FIRST_DATA_SHARD]] != list(INTERNAL_NAMES):
            raise self._archive.damage("it lacks an internal shard")
        room = {each.path: self._disk.space(each.path)[1] for each in self._directories}
        places = {}
        for cut in sorted(cuts, key=lambda each: (each.id >= FIRST_DATA_SHARD, -each.size_bytes)):
            roomiest = max(self._directories, key=lambda each: room[each.path])
            place = places[cut.id] = home if cut.id in INTERNAL_NAMES else roomiest
            room[place.path] -= cut.size_bytes
            if room[place.path] < 0:
                total = sum(each.size_bytes for each in cuts)
                raise StartupError(f"{place.path} is too small: the backup holds {total:,} bytes")
        return places

    async def _unpack(self, shard: ArchivedShard, path: Path) -> None:
        await unpack(self._disk, shard, path, self._rng.randrange(1, 2**32), self._clock())

    async def _rewrite_catalog(self, places: dict[int, Directory]) -> dict[int, str]:
        """Have it list the shards where they will lie. Returns the names of their directories."""
        settings, rng = Settings.from_mapping({}), self._rng
        environment = Environment(settings, self._disk, self._clock, rng, Tiers())
        catalog = Catalog(settings, environment.policies)
        shards = LocalShards(settings, environment, rng)
        shard = await shards.load(CATALOG_SHARD, self._home.path / CATALOG_NAME, sync=True)
        try:
            await lead(shard)
            journal = await Journal.open(shard, catalog)
            entries = await self._entries(catalog, places)
            records: list[Record] = [shard_record(n, entries.get(n)) for n in catalog.shards]
            next_producer = catalog.counters[NEXT_PRODUCER] + _PRODUCER_ID_LEAP
            records.append(counter_record(NEXT_PRODUCER, next_producer))
            for first in range(0, len(records), _RECORDS_PER_BATCH):
                await journal.append(records[first : first + _RECORDS_PER_BATCH])
        except RefusedError as refusal:
            why = shard.log.failure or shard.log.stall or refusal
            raise StartupError(f"cannot write the catalog: {why}") from None
        finally:
            await shard.close(clean=False)
        return {shard_id: entry.name(shard_id) for shard_id, entry in entries.items()}

    async def _entries(
        self, catalog: Catalog, places: dict[int, Directory]
    ) -> dict[int, ShardEntry]:
        used = await shards_in_use(catalog)
        if {*used, *INTERNAL_NAMES} != places.keys():
            raise self._archive.damage("its shards are not those that its catalog lists")
        entries, taken = {}, set[str]()
        for shard_id in used:
            entry = catalog.shards[shard_id]._replace(disk_id=places[shard_id].identity.disk_id)
            if entry.directory:
                topic, partition = catalog.locate(entry.queue) or (None, 0)
                assert topic
                names = dedicated_shard_names(topic.name, partition, entry.queue)
                free = [n for n in names if is_dedicated_name(n) and n.lower() not in taken]
                if not free:
                    raise self._archive.damage(f"shard {shard_id} has no name fit for a directory")
                taken.add(free[0].lower())
                entry = entry._replace(directory=free[0])
            entries[shard_id] = entry
        return entries


def _directories(paths: Sequence[Path], cluster_id: str, rng: random.Random) -> list[Directory]:
    others = [Directory(path, Identity(cluster_id, new_id(rng), False)) for path in paths[1:]]
    disks = {each.identity.disk_id: str(each.path) for each in others}
    return [Directory(paths[0], Identity(cluster_id, new_id(rng), True, disks)), *others]


def _require_apart(paths: Sequence[Path]) -> None:
    for one, other in permutations(paths, 2):
        if one.resolve().is_relative_to(other.resolve()):
            raise StartupError(f"the data directories {one} and {other} overlap")


def _require_outside(disk: Disk, path: Path) -> None:
    """The broker around it could take it for a shard of its own."""
    for parent in path.resolve().parents:
        with suppress(PermissionError):
            if IDENTITY_NAME in disk.names(parent):
                raise StartupError(f"{path} lies inside the data directory {parent}")


def _require_empty(disk: Disk, path: Path) -> None:
    require_restored(disk, path)
    if set(disk.names(path)) - {_FILE_SYSTEMS_OWN}:
        raise StartupError(f"{path} is not empty; a restore needs empty or new directories")


async def _take(disk: Disk, path: Path, locks: ExitStack) -> None:
    for made in disk.make_directory(path):
        await disk.sync_directory(made.parent)
    try:
        locks.callback(disk.lock(path))
    except BlockingIOError:
        raise StartupError(f"{path} is locked: a broker or another restore is using it") from None
    _require_empty(disk, path)


async def _mark(disk: Disk, paths: Sequence[Path]) -> None:
    for path in paths:
        disk.create(path / RESTORING_NAME)
        await disk.sync_directory(path)


async def _empty(disk: Disk, paths: Sequence[Path]) -> None:
    """What is left if this fails too is still marked."""
    if IDENTITY_NAME in disk.names(paths[0]):
        await _mark(disk, paths)
    for path in paths:
        for name in set(disk.names(path)) - {_FILE_SYSTEMS_OWN, RESTORING_NAME}:
            if disk.is_directory(path / name):
                await remove_tree(disk, path / name)
            else:
                await disk.remove(path / name)
        await disk.sync_directory(path)
    for path in reversed(paths):
        await disk.remove(path / RESTORING_NAME)
