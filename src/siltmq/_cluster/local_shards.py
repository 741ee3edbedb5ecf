"""The shards on this node's disks."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from siltmq._cluster.disks import Disks
from siltmq._cluster.single_node import lead
from siltmq._config import FlushMode, Settings, TopicSettings
from siltmq._errors import DamageError, ErrorCode, RefusedError, StartupError
from siltmq._kernels.plan import Source
from siltmq._loop.bounded import run_bounded
from siltmq._storage.disk.directory import (
    CATALOG_NAME,
    COORDINATOR_NAME,
    Directory,
    data_shard_id,
    data_shard_name,
)
from siltmq._storage.disk.interface import remove_tree
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.options import Environment, ShardOptions
from siltmq._storage.shard import Shard

log = logging.getLogger(__name__)

CATALOG_SHARD = 0
COORDINATOR_SHARD = 1
FIRST_DATA_SHARD = 2
SHARDS_AT_ONCE = 32
"""How many are opened, closed or removed together. Each holds a few descriptors meanwhile."""

INTERNAL_NAMES = {CATALOG_SHARD: CATALOG_NAME, COORDINATOR_SHARD: COORDINATOR_NAME}
# Their records are replayed in Python, so their tails are kept short.
_INTERNAL_CHECKPOINT_BYTES = 16 << 20
# Only sealed segments are compacted.
_INTERNAL_SEGMENT_BYTES = 16 << 20
_MIN_SEGMENT_BYTES = 1 << 10
_CLAIM_POLL_S = 0.05


class ShardEntry(NamedTuple):
    """What the catalog knows of a shard."""

    disk_id: str
    flush_mode: FlushMode
    directory: str | None = None
    """Only a dedicated shard has a name of its own, and a queue."""
    queue: int = 0
    dropped: bool = False
    """It holds no message any more, so its files may go."""

    def name(self, shard_id: int) -> str:
        return self.directory or INTERNAL_NAMES.get(shard_id) or data_shard_name(shard_id)


class LocalShards:
    def __init__(self, settings: Settings, environment: Environment, rng: random.Random) -> None:
        self.by_id: list[Shard | None] = []
        """None stands for a shard that is offline, or a free id.

        Ids are reused, so this list and `sources` are replaced when a shard goes. A reader that
        keeps the old ones never meets another shard in its place.
        """
        self.sources: list[Source | None] = []
        self.data_directories: dict[int, Path] = {}
        """Of each shard that is online."""
        self.offline: dict[int, str] = {}
        self.absence = ErrorCode.KAFKA_STORAGE_ERROR
        """What a client is told of a shard that isn't here."""
        self.sources_for: Callable[[str], list[Source | None]] = lambda rack: self.sources
        """What a consumer in a rack may read."""
        self.environment = environment
        self.disks = Disks(environment.disk, settings.log_dirs, rng)
        self._settings = settings
        self._rng = rng
        self._disk = environment.disk

    def __iter__(self) -> Iterator[Shard]:
        return iter([shard for shard in self.by_id if shard])

    @property
    def cluster_id(self) -> str:
        return self.disks.home.identity.cluster_id

    @property
    def directories(self) -> list[Directory]:
        """Those that are online."""
        return list(self.disks.online.values())

    @property
    def internal_entry(self) -> ShardEntry:
        return ShardEntry(self.disks.home.identity.disk_id, "sync")

    def places_for_new(self) -> list[Directory]:
        """The directories for new partitions. A full one is chosen only if all are."""
        ready, spaces = self.disks.ready(), self.environment.spaces
        roomy = [each for each in ready if each.path not in spaces or not spaces[each.path].is_full]
        return roomy or ready

    def get(self, shard_id: int) -> Shard | None:
        return self.by_id[shard_id] if shard_id < len(self.by_id) else None

    def data_shards(self) -> list[Shard]:
        return [shard for shard in self.by_id[FIRST_DATA_SHARD:] if shard]

    def problems(self) -> list[str]:
        problems = list(dict.fromkeys([*self.disks.failed.values(), *self.offline.values()]))
        for shard in self:
            problems += shard.damage
            if shard.log.failure:
                problems.append(f"{shard.files.directory} takes no writes: {shard.log.failure}")
        return problems

    async def start(self) -> Shard:
        """Take the data directories and open the internal shards. Returns the catalog's."""

        async def furnish(home: Path) -> None:
            await asyncio.gather(*(self._make(home / name) for name in INTERNAL_NAMES.values()))

        await self.disks.start(furnish)
        if self.disks.home.identity.membership:
            raise StartupError(
                f"{self.disks.home.path} belongs to node {self.disks.home.identity.node_id} of a"
                " cluster; start it with --etcd"
            )
        catalog = await self._recover(CATALOG_SHARD, self.internal_entry, None)
        self.serve(catalog)
        await self.open(COORDINATOR_SHARD, self.internal_entry)
        return catalog

    async def open(
        self, shard_id: int, entry: ShardEntry, topic: TopicSettings | None = None
    ) -> None:
        async with self.disks.using(entry.disk_id):
            if shard := await self.recover(shard_id, entry, topic):
                self.serve(shard)

    async def recover(
        self, shard_id: int, entry: ShardEntry, topic: TopicSettings | None = None
    ) -> Shard | None:
        """Open a shard that should exist, for `serve`. If it can't be, it is offline, loudly."""
        try:
            self.disks.find(entry.disk_id)
        except DamageError as error:
            self.mark_offline(shard_id, str(error))  # in the same words for all of that disk
            return None
        try:
            return await self._recover(shard_id, entry, topic)
        except (DamageError, OSError) as error:
            self.disks.suspect(entry.disk_id)
            self.mark_offline(shard_id, f"{entry.name(shard_id)} is offline: {error}")
            return None

    def serve(self, shard: Shard) -> None:
        self._make_room(shard.id)
        self.by_id[shard.id], self.sources[shard.id] = shard, shard.source
        paths = self.disks.paths  # whose hashes are known
        self.data_directories[shard.id] = paths[paths.index(shard.files.directory.parent)]
        self.offline.pop(shard.id, None)

    async def create(
        self, shard_id: int, entry: ShardEntry, topic: TopicSettings | None = None
    ) -> None:
        """Raises OSError or DamageError."""
        directory = self.disks.find(entry.disk_id)
        async with self.disks.using(entry.disk_id):
            await self.disks.require_present(directory)
            await self._make(directory.path / entry.name(shard_id))
            shard = await self._recover(shard_id, entry, topic)
            if failure := shard.log.failure or shard.log.stall:
                await shard.close(clean=False)
                raise DamageError(failure)
            self.serve(shard)

    async def is_stored(self, shard_id: int, entry: ShardEntry) -> bool:
        """Raises OSError or DamageError if its disk cannot tell."""
        directory = self.disks.find(entry.disk_id)
        names = self._disk.names(directory.path / entry.name(shard_id))
        await self.disks.require_present(directory)
        return bool(names)

    async def destroy(self, shard_id: int, entry: ShardEntry) -> None:
        """Delete what is left of a dropped shard. Raises OSError, DamageError or RefusedError."""
        assert entry.dropped
        directory = self.disks.find(entry.disk_id)
        path = directory.path / entry.name(shard_id)
        async with self.disks.using(entry.disk_id):
            await self.disks.require_present(directory)
            shard = self.get(shard_id)
            self.withdraw([shard_id])
            if shard is None:
                # The other tiers are emptied first, so one that is half deleted has nothing there.
                with suppress(DamageError):
                    shard = await self._recover(shard_id, entry, None)
            if shard:
                await unclaimed(shard)
                try:
                    await shard.destroy()
                except BaseException:
                    await shard.close(clean=False)
                    raise
            else:
                await remove_tree(self._disk, path)
                await self._disk.sync_directory(directory.path)

    def configure(self, shard_id: int, topic: TopicSettings) -> None:
        """Give a dedicated shard its topic's settings."""
        if shard := self.get(shard_id):
            shard.configure(self._with_segments_of(topic, shard.options))

    async def take_offline(self, directory: Directory, fault: Exception) -> None:
        """Close the shards of a disk that has failed, and let go of it."""
        path = directory.path
        await self.disks.give_up(directory, fault)
        self.environment.spaces.pop(path, None)
        shards = [shard for shard in self if self.data_directories[shard.id] == path]
        self.withdraw([shard.id for shard in shards])
        self.offline |= dict.fromkeys(
            [shard.id for shard in shards], self.disks.absence_of(directory.identity.disk_id)
        )

        async def close(shard: Shard) -> None:
            if shard.log.end > shard.log.synced.position:
                shard.log.fail("its disk is offline")  # so that the page cache forgets the rest
            await shard.close(clean=False)
            await unclaimed(shard)

        await run_bounded(close, shards, SHARDS_AT_ONCE)

    def stored_shard_ids(self) -> set[int]:
        """The ids of the shared shards that have a directory, whatever the catalog says."""
        found: set[int | None] = set()
        for path in self.disks.online:
            with suppress(OSError):
                found.update(map(data_shard_id, self._disk.names(path)))
        return {shard_id for shard_id in found if shard_id is not None}

    async def close(self, *, clean: bool) -> None:
        def close(shard: Shard) -> Awaitable[None]:
            return shard.close(clean=clean and not shard.standing.is_doubtful)

        try:
            await run_bounded(close, self, SHARDS_AT_ONCE)
        finally:
            self.disks.close()

    async def _make(self, path: Path) -> None:
        if not self._disk.names(path):
            await ShardFiles.create(self._disk, path, self._rng.randrange(1, 2**32))

    async def _recover(
        self, shard_id: int, entry: ShardEntry, topic: TopicSettings | None
    ) -> Shard:
        path = self.disks.find(entry.disk_id).path / entry.name(shard_id)
        shard = await self.load(shard_id, path, sync=entry.flush_mode == "sync", topic=topic)
        try:
            with suppress(RefusedError):  # the shard has logged why, and still serves reads
                await lead(shard)
        except BaseException:
            await shard.close(clean=False)
            raise
        return shard

    async def load(
        self,
        shard_id: int,
        path: Path,
        *,
        sync: bool,
        is_in_sync: bool = True,
        topic: TopicSettings | None = None,
    ) -> Shard:
        """Recover a shard, and give it no role. Raises OSError or DamageError."""
        settings = self._settings
        segment_bytes, checkpoint_bytes = settings.log_segment_bytes, ShardOptions.checkpoint_bytes
        if shard_id in INTERNAL_NAMES:
            segment_bytes = min(segment_bytes, _INTERNAL_SEGMENT_BYTES)
            checkpoint_bytes = _INTERNAL_CHECKPOINT_BYTES
        options = ShardOptions(
            sync=sync,
            segment_bytes=segment_bytes,
            max_producers=settings.max_producer_states,
            flush_interval_ms=settings.log_flush_interval_ms,
            flush_interval_records=settings.log_flush_interval_messages,
            checkpoint_bytes=checkpoint_bytes,
        )
        if topic:
            options = self._with_segments_of(topic, options)
        return await Shard.open(shard_id, path, options, self.environment, is_in_sync=is_in_sync)

    def _with_segments_of(self, topic: TopicSettings, options: ShardOptions) -> ShardOptions:
        most_jitter_ms = min(topic.segment_jitter_ms, topic.segment_ms)
        return replace(
            options,
            segment_bytes=max(topic.segment_bytes, _MIN_SEGMENT_BYTES),
            roll_ms=topic.segment_ms - self._rng.randrange(max(most_jitter_ms, 1)),
        )

    def mark_offline(self, shard_id: int, report: str) -> None:
        if report not in self.offline.values():
            log.error("%s", report)
        self._make_room(shard_id)
        self.offline[shard_id] = report

    def withdraw(self, shard_ids: list[int]) -> None:
        self.by_id, self.sources = self.by_id.copy(), self.sources.copy()
        for shard_id in shard_ids:
            self._make_room(shard_id)
            self.by_id[shard_id] = self.sources[shard_id] = None
            self.data_directories.pop(shard_id, None)
            self.offline.pop(shard_id, None)

    def _make_room(self, shard_id: int) -> None:
        missing = [None] * (shard_id + 1 - len(self.by_id))
        self.by_id += missing
        self.sources += missing


async def unclaimed(shard: Shard) -> None:
    """Wait for background work to leave a shard's files, so that another may use its directory."""
    while shard.files.claimed:  # noqa: ASYNC110
        await asyncio.sleep(_CLAIM_POLL_S)
