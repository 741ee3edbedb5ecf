"""A shard's files. Replacing the manifest is the only way in which one comes or goes."""

import asyncio
import errno
import logging
from collections.abc import AsyncIterable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from siltmq._kernels import Bytes
from siltmq._loop.tasks import ShieldedTasks
from siltmq._storage.cache.cached_file import CachedFile
from siltmq._storage.cache.pool import Pool
from siltmq._storage.disk.directory import draft_name
from siltmq._storage.disk.interface import (
    TEMPORARY_SUFFIX,
    Disk,
    File,
    Readable,
    UncertainError,
    discard,
    replace_file,
)
from siltmq._storage.files.manifest import (
    MANIFEST_NAME,
    SNAPSHOT_SUFFIX,
    Manifest,
    Settled,
    snapshot_name,
)
from siltmq._storage.files.pin import Pin
from siltmq._storage.index.run import Run
from siltmq._storage.log.milestone import shard_failed
from siltmq._storage.open_files import Recent
from siltmq._storage.policy import new_policies
from siltmq._storage.positions import (
    SEGMENT_SUFFIX,
    SETTLED_SUFFIX,
    offset_of,
    segment_name,
    segment_of,
)
from siltmq._storage.tiers.places import Tiers, name_of

log = logging.getLogger(__name__)

_OWN_SUFFIXES = SEGMENT_SUFFIX, SETTLED_SUFFIX, SNAPSHOT_SUFFIX, TEMPORARY_SUFFIX


class Handles:
    """What all shards keep open, and how they reach the other tiers."""

    def __init__(self, limit: int, tiers: Tiers, pool: Pool | None = None) -> None:
        self.pool = pool or Pool(0, new_policies(), lambda: 0)
        self.files: Recent[File] = Recent(limit)
        self.copies: Recent[Readable] = Recent(limit // 4)
        self.indexes: Recent[Run] = Recent(1024)
        self.tiers = tiers


class ShardFiles:
    def __init__(self, disk: Disk, directory: Path, manifest: Manifest, handles: Handles) -> None:
        self.disk = disk
        self.directory = directory
        self.handles = handles
        self.manifest = manifest
        self.live = frozenset((*manifest.segments, *manifest.settled))
        self.version = 0
        """Rises when a file goes or moves. A reader that saw it change may have missed data."""
        self.claimed: set[int] = set()
        """Files that some background work is about to replace."""
        self.unsound: set[int] = set()
        """Files that could not be rewritten, for damage."""
        self.unlisted: set[int] = set()
        """Settled files that are being written."""
        self.pin: Pin | None = None
        self._outgoing_snapshot: File | None = None
        """While another is being written under the same name."""
        self._next_settled = manifest.next_settled
        self._cached: dict[int, CachedFile] = {}
        self._changing = asyncio.Lock()
        self._changes = ShieldedTasks()
        self._is_closed = False

    @classmethod
    async def load(cls, disk: Disk, directory: Path, handles: Handles | None = None) -> Self:
        manifest = await Manifest.read(disk, directory / MANIFEST_NAME)
        return cls(disk, directory, manifest, handles or Handles(64, Tiers()))

    @staticmethod
    async def create(disk: Disk, directory: Path, tag: int, copy: int = 0) -> None:
        """Make an empty shard. It appears whole, so a shard without a manifest is damaged."""
        draft = directory.with_name(draft_name(tag))
        disk.make_directory(draft)
        disk.create(draft / segment_name(0))
        await Manifest(tag, (0,), copy).write(disk, draft / MANIFEST_NAME)
        disk.rename(draft, directory)
        await disk.sync_directory(directory.parent)

    def segment_path(self, number: int) -> Path:
        return self.directory / segment_name(number)

    @property
    def snapshot_path(self) -> Path:
        return self.directory / snapshot_name(self.manifest.snapshot)

    def locate(self, number: int) -> str:
        record = self.manifest.settled.get(number)
        if record and record.tier != "hot":
            return record.name
        return str(self.segment_path(number))

    def describe(self, position: int) -> str:
        return f"{self.locate(segment_of(position))} at byte {offset_of(position)}"

    def is_remote(self, number: int) -> bool:
        """What it gives may be wrong now and right the next time."""
        record = self.manifest.settled.get(number)
        return record is not None and record.tier == "cold"

    def segment(self, number: int) -> File:
        """A live file in the shard's own directory."""
        if file := self.handles.files.get(self, number):
            return file
        path = self.segment_path(number)
        if number not in self.live:
            raise FileNotFoundError(errno.ENOENT, "it is no longer listed", str(path))
        return self.handles.files.put(self, number, self.disk.open(path))

    def readable(self, number: int) -> Readable:
        """A live file on any tier."""
        record = self.manifest.settled.get(number)
        if record is None or record.tier == "hot":
            return self.segment(number)
        copies = self.handles.copies
        return copies.get(self, number) or copies.put(self, number, self.handles.tiers.open(record))

    def cached(self, number: int) -> CachedFile:
        """A live file, through the cache pool. Of a segment, the reader says how much is final."""
        if number not in self._cached:
            if number not in self.live:
                raise FileNotFoundError(errno.ENOENT, "it is no longer listed", self.locate(number))
            record = self.manifest.settled.get(number)
            tier, size = (record.tier, record.size) if record else ("hot", 0)
            opener = partial(self.readable, number)
            self._cached[number] = CachedFile(self.handles.pool, opener, tier, size)
        return self._cached[number]

    def are_free(self, numbers: Collection[int]) -> bool:
        is_taken = self._is_closed or not self.claimed.isdisjoint(numbers)
        return not is_taken and self.live.issuperset(numbers)

    @contextmanager
    def claim(self, numbers: Collection[int]) -> Iterator[None]:
        assert self.are_free(numbers)
        self.claimed.update(numbers)
        try:
            yield
        finally:
            self.claimed.difference_update(numbers)

    def new_settled_number(self) -> int:
        self.unlisted.add(self._next_settled)
        self._next_settled += 1
        return self._next_settled - 1

    async def add_segment(self, number: int) -> None:
        try:
            self.disk.open(self.segment_path(number))
        except FileNotFoundError:
            self.disk.create(self.segment_path(number))
        await self.disk.sync_directory(self.directory)
        await self.change(lambda old: replace(old, segments=tuple(sorted({*old.segments, number}))))

    async def swap(self, old: Collection[int], new: Sequence[Settled]) -> None:
        """List files that are durable in place of others, which may be none."""

        def edit(manifest: Manifest) -> Manifest:
            retired = [manifest.settled[number] for number in old if number in manifest.settled]
            kept = {n: record for n, record in manifest.settled.items() if n not in old}
            return replace(
                manifest,
                segments=tuple(number for number in manifest.segments if number not in old),
                settled=kept | {record.number: record for record in new},
                next_settled=self._next_settled,
                strays=(*manifest.strays, *(r.name for r in retired if r.tier == "warm")),
            )

        await self.change(edit)

    async def replace_snapshot(
        self, position: int, content: AsyncIterable[Bytes], clean: bool
    ) -> None:
        path = self.directory / snapshot_name(position)
        with self._keeping_snapshot(path):
            await replace_file(self.disk, path, content)
        try:
            await self.change(lambda old: replace(old, snapshot=position, clean=clean))
        except OSError as error:
            if not isinstance(error, UncertainError) and path != self.snapshot_path:
                await discard(self.disk, path)
            raise

    def pin_files(self) -> Pin:
        """What the manifest lists now stays on every tier until `unpin`."""
        assert self.pin is None
        self.pin = Pin(self.manifest, self._outgoing_snapshot)
        return self.pin

    async def unpin(self) -> None:
        pin, self.pin = self.pin, None
        if pin and not self._is_closed:  # or the next start removes them
            await self._changes.run(self._remove(pin.unlisted))

    def is_pinned(self, location: str) -> bool:
        """Of a copy on the warm or the cold tier."""
        return self.pin is not None and name_of(location) in self.pin.copies

    @property
    def is_closed(self) -> bool:
        return self._is_closed

    async def change(self, edit: Callable[[Manifest], Manifest]) -> None:
        """Replace the manifest, and delete the local files that it no longer lists."""
        await self._changes.run(self._change(edit))

    async def remove_rubbish(self) -> None:
        """Delete what a crash left of unfinished changes."""
        # The manifest that we read may be renamed into place and not yet durable.
        await self.disk.sync_directory(self.directory)
        listed = {self.snapshot_path.name, *map(segment_name, _local(self.manifest))}
        for name in self.disk.names(self.directory):
            if name not in listed and name.endswith(_OWN_SUFFIXES):
                await self.disk.remove(self.directory / name)

    async def close(self) -> None:
        self._is_closed = True
        await self._changes.finish()
        for number in self.live:
            self._forget(number)

    async def _change(self, edit: Callable[[Manifest], Manifest]) -> None:
        async with self._changing:
            if self._is_closed:  # another shard may have the directory by now
                raise shard_failed()
            old, new = self.manifest, edit(self.manifest)
            await new.write(self.disk, self.directory / MANIFEST_NAME)
            self.manifest, self.live = new, frozenset((*new.segments, *new.settled))
            gone = set(old.segments).difference(new.segments)
            gone.update(n for n, record in old.settled.items() if new.settled.get(n) != record)
            self.version += bool(gone)
            for number in gone:
                self._forget(number)
        names = [segment_name(number) for number in sorted(_local(old) - _local(new))]
        if old.snapshot not in (0, new.snapshot):
            names.append(snapshot_name(old.snapshot))
        await self._remove(self.pin.spare(names) if self.pin else names)

    @contextmanager
    def _keeping_snapshot(self, path: Path) -> Iterator[None]:
        """Its successor may have forgotten aborts whose records the pinned files still hold."""
        if self.manifest.snapshot and path == self.snapshot_path:
            with suppress(FileNotFoundError):
                self._outgoing_snapshot = self.disk.open(path)
            if self.pin and self.pin.manifest.snapshot == self.manifest.snapshot:
                self.pin.snapshot = self.pin.snapshot or self._outgoing_snapshot
        try:
            yield
        finally:
            self._outgoing_snapshot = None

    async def _remove(self, names: Sequence[str]) -> None:
        for name in names:
            try:
                await self.disk.remove(self.directory / name)
            except OSError as error:
                log.warning("Cannot remove %s before the next start: %s", name, error)

    def _forget(self, number: int) -> None:
        for recent in (self.handles.files, self.handles.copies, self.handles.indexes):
            recent.forget(self, number)
        if cached := self._cached.pop(number, None):
            cached.close()


def _local(manifest: Manifest) -> set[int]:
    return {*manifest.segments, *(r.number for r in manifest.settled.values() if r.tier == "hot")}
