"""Verifies a stopped broker's data directory, and changes nothing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from siltmq._broker.catalog.state import Catalog
from siltmq._broker.journal import restore
from siltmq._config import Settings
from siltmq._errors import DamageError, StartupError
from siltmq._kernels import Bytes
from siltmq._storage.disk.directory import (
    CATALOG_NAME,
    COORDINATOR_NAME,
    IDENTITY_NAME,
    read_identity,
    require_restored,
    stored_shards,
)
from siltmq._storage.disk.interface import Disk
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.log.frames import Frame
from siltmq._storage.policy import new_policies
from siltmq._storage.state.shard_state import ShardState
from siltmq._storage.tiers.recorded import RecordedTiers
from siltmq._storage.tiers.store import ObjectStore
from siltmq._storage.tools.check import Report, check_shard

__all__ = ["Report", "bytes_to_check", "check_directory"]


async def check_directory(
    disk: Disk,
    path: Path,
    open_store: Callable[[str], ObjectStore] | None = None,
    report: Report | None = None,
) -> Report:
    """Raises StartupError if `path` is no data directory, is in use, or has a newer format.

    Without `open_store`, the cold tier is passed over. A `report` that is given fills meanwhile.
    """
    require_restored(disk, path)
    names = disk.names(path)
    shards = stored_shards(disk, path)
    if not (shards or IDENTITY_NAME in names or CATALOG_NAME in names):
        raise StartupError(f"{path} is not a siltmq data directory")
    try:
        release = disk.lock(path)
    except BlockingIOError:
        raise StartupError(f"{path} is locked: stop the broker before checking it") from None
    try:
        return await _check(disk, path, shards, RecordedTiers(disk, open_store), report or Report())
    finally:
        release()


async def bytes_to_check(disk: Disk, path: Path, *, has_cold: bool) -> int:
    """About what a report's `checked_bytes` will come to. What can't be read counts as nothing."""
    total_bytes = 0
    for name in stored_shards(disk, path) | {CATALOG_NAME, COORDINATOR_NAME}:
        with suppress(DamageError, StartupError, OSError):
            files = await ShardFiles.load(disk, path / name)
            try:
                settled = files.manifest.settled.values()
                total_bytes += sum(each.size for each in settled if has_cold or each.tier != "cold")
                total_bytes += sum(files.segment(n).size() for n in files.manifest.segments)
            finally:
                await files.close()
    return total_bytes


async def _check(
    disk: Disk, path: Path, shards: set[str], tiers: RecordedTiers, report: Report
) -> Report:
    identity = None
    try:
        identity = await read_identity(disk, path)
        if identity is None:
            report.add_damage(f"{path / IDENTITY_NAME} is missing")
    except DamageError as error:
        report.add_damage(str(error))

    if identity.holds_catalog if identity else CATALOG_NAME in disk.names(path):
        catalog = Catalog(Settings.from_mapping({}), new_policies())
        next_offset = 0
        with _reporting(report):
            next_offset = restore(catalog, await _attachment(disk, path / CATALOG_NAME))

        def replay(frame: Frame) -> None:
            for _, _, batch in frame.batches():
                if batch.header.base_offset >= next_offset:
                    with _reporting(report):
                        catalog.apply_batch(batch)

        await check_shard(disk, path / CATALOG_NAME, report, replay)
        # On a cluster, etcd says which shards a node holds.
        is_clustered = bool(identity and identity.membership)
        if not is_clustered or COORDINATOR_NAME in disk.names(path):
            await check_shard(disk, path / COORDINATOR_NAME, report)
        # Only the catalog can tell that a whole shard is gone.
        disk_id = identity and identity.disk_id
        for shard_id, entry in catalog.shards.items():
            if is_clustered or entry.disk_id != disk_id:
                continue
            if entry.dropped:
                shards.discard(entry.name(shard_id))
                report.notices.append(f"{path / entry.name(shard_id)} is being deleted")
            elif not entry.directory or catalog.locate(entry.queue):
                shards.add(entry.name(shard_id))
    for name in sorted(shards):
        await check_shard(disk, path / name, report, tiers=tiers)
    return report


@contextmanager
def _reporting(report: Report) -> Iterator[None]:
    try:
        yield
    except DamageError as error:
        report.add_damage(str(error))


async def _attachment(disk: Disk, directory: Path) -> Bytes:
    """Empty if there is no snapshot, or a damaged one, which the shard's own check reports."""
    try:
        files = await ShardFiles.load(disk, directory)
        return (await ShardState.from_snapshot(disk, files.snapshot_path)).attachment
    except DamageError:
        return b""
