"""The copies of shards on this node's disks. A copy belongs to the record with its tag and name."""

import logging
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from siltmq._cluster.local_shards import FIRST_DATA_SHARD, INTERNAL_NAMES, LocalShards
from siltmq._cluster.membership.records import ShardRecord
from siltmq._errors import DamageError
from siltmq._storage.disk.directory import Directory, data_shard_name, draft_name, stored_shards
from siltmq._storage.disk.interface import remove_tree
from siltmq._storage.files.manifest import MANIFEST_NAME, Manifest
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.tiers.strays import delete_elsewhere, objects_of

log = logging.getLogger(__name__)


class Copy(NamedTuple):
    path: Path
    id: int | None
    """None if its manifest can't be read."""


class Copies:
    def __init__(self, shards: LocalShards) -> None:
        self._shards = shards
        self._disks = shards.disks
        self._environment = shards.environment
        self._disk = shards.environment.disk
        self._by_tag: dict[int, dict[Path, int]] = {}
        self._unreadable: set[Path] = set()
        self._taken: set[str] = set()
        self._counts: Counter[Path] = Counter()

    def new_id(self) -> int:
        return self._environment.rng.randrange(1, 2**32)

    async def survey(self, directory: Directory) -> None:
        """For each disk as it comes online."""
        names = stored_shards(self._disk, directory.path)
        names.update(set(INTERNAL_NAMES.values()) & set(self._disk.names(directory.path)))
        self._counts[directory.path] = len(names)
        for path in (directory.path / name for name in sorted(names)):
            try:
                manifest = await Manifest.read(self._disk, path / MANIFEST_NAME)
                self._by_tag.setdefault(manifest.tag, {})[path] = manifest.copy
            except (DamageError, OSError):
                self._unreadable.add(path)

    def all_of(self, record: ShardRecord, node: int) -> list[Copy]:
        """The best first. There are two if one was made while the other's disk was away."""
        found = [
            Copy(path, copy_id)
            for path, copy_id in self._by_tag.get(record.tag, {}).items()
            # Tags are random, and among thousands of shards two may have the same.
            if path.name == record.name or path.name.endswith(f"+{record.tag}")
        ]
        found += [Copy(path, None) for path in self._unreadable if path.name == record.name]
        found = [copy for copy in found if copy.path.parent in self._disks.online]
        return sorted(
            found, key=lambda copy: (copy.id != record.in_sync.get(node, -1), not copy.id)
        )

    def unknown(self, tags: set[int]) -> list[Path]:
        return [path for tag, paths in self._by_tag.items() if tag not in tags for path in paths]

    def note(self, record: ShardRecord, copy: Copy) -> None:
        self._by_tag.setdefault(record.tag, {})[copy.path] = copy.id or 0
        self._unreadable.discard(copy.path)

    async def create(self, shard_id: int, record: ShardRecord) -> Copy:
        copy = Copy(await self.new_path(shard_id, record), self.new_id())
        try:
            await ShardFiles.create(self._disk, copy.path, record.tag, copy.id or 0)
        finally:
            self.release(copy.path)
        self.note(record, copy)
        return copy

    async def new_path(self, shard_id: int, record: ShardRecord) -> Path:
        """Nobody else is given it until `release`. Raises DamageError or OSError."""
        if shard_id < FIRST_DATA_SHARD:
            directory = self._disks.find(self._disks.home.identity.disk_id)
        elif places := self._shards.places_for_new():
            directory = min(places, key=lambda each: self._counts[each.path])
        else:
            raise DamageError("every data directory is offline")
        await self._disks.require_present(directory)
        path = directory.path / record.name
        # A directory that no record explains is left alone. Some file systems ignore case.
        if self._disk.names(path) or str(path).lower() in self._taken:
            if shard_id < FIRST_DATA_SHARD:
                raise DamageError(f"{path} is not this cluster's")
            path = directory.path / f"{data_shard_name(shard_id)}+{record.tag}"
        self._taken.add(str(path).lower())
        self._counts[directory.path] += 1
        return path

    def release(self, path: Path) -> None:
        self._taken.discard(str(path).lower())

    async def install(self, record: ShardRecord, draft: Path, new: Copy) -> None:
        """Put a finished draft in place of any closed copy. A crash may leave neither."""
        rubbish = await self._set_aside(record, new.path) if self._disk.names(new.path) else None
        self._disk.rename(draft, new.path)
        await self._disk.sync_directory(new.path.parent)
        self.note(record, new)
        if rubbish:
            await remove_tree(self._disk, rubbish)

    async def discard(self, record: ShardRecord, copy: Copy) -> None:
        """A closed copy, with what it alone has on other tiers. Raises OSError."""
        with suppress(DamageError):
            files = await ShardFiles.load(self._disk, copy.path, self._environment.handles)
            try:
                await delete_elsewhere(
                    files, await objects_of(files) if record.is_dropped else None
                )
            finally:
                await files.close()
        await remove_tree(self._disk, await self._set_aside(record, copy.path))
        self._counts[copy.path.parent] -= 1

    async def _set_aside(self, record: ShardRecord, path: Path) -> Path:
        """Under a name that the next start removes, so that no half of a copy is ever opened."""
        rubbish = path.with_name(draft_name(self.new_id()))
        self._disk.rename(path, rubbish)
        self._unreadable.discard(path)
        paths = self._by_tag.get(record.tag, {})
        paths.pop(path, None)
        if not paths:
            self._by_tag.pop(record.tag, None)
        await self._disk.sync_directory(path.parent)
        return rubbish
