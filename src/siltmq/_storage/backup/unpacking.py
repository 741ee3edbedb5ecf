"""Makes a shard of its archived files, which has nothing in common with its original any more."""

from dataclasses import replace
from pathlib import Path

from siltmq._errors import DamageError
from siltmq._storage.backup.reader import ArchivedFile, ArchivedShard
from siltmq._storage.disk.interface import Disk
from siltmq._storage.files.manifest import MANIFEST_NAME
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.log.frames import FrameHeader, FrameKind, stamp, with_header_room
from siltmq._storage.log.recovery import examine
from siltmq._storage.positions import offset_of, segment_of
from siltmq._storage.state.objects import payload_of
from siltmq._storage.state.shard_state import ShardState

EPOCH_LEAP = 10_000
"""Past the epochs that the original has had since. Clients ignore a lower one than they have
seen, and by a higher one they find out where the logs part.
"""
_SYNC_BYTES = 32 << 20
_OBJECTS_PER_FRAME = 1024


async def unpack(disk: Disk, shard: ArchivedShard, path: Path, copy_id: int, now_ms: int) -> None:
    """`copy_id` goes into the names of its files on other tiers, which sets those apart."""
    disk.make_directory(path)
    for file in shard.files:
        await _write(disk, file, path / file.name)
    await replace(shard.manifest, copy=copy_id).write(disk, path / MANIFEST_NAME)
    files = await ShardFiles.load(disk, path)
    try:
        recovery = await examine(files)
        if recovery.damage or recovery.end != shard.cut.end:
            raise DamageError(f"the backup's shard {shard.cut.id} lacks a part of its log")
        await _part_ways(files, recovery.state, recovery.end, now_ms)
    finally:
        await files.close()


async def _write(disk: Disk, archived: ArchivedFile, path: Path) -> None:
    file, offset = disk.create(path), 0
    for chunk in archived.chunks:
        await file.write_behind(chunk, offset)
        offset += len(chunk)
        if offset % _SYNC_BYTES < len(chunk):
            await file.sync()
            file.drop_cache(0, 0)
    await file.sync()


async def _part_ways(files: ShardFiles, state: ShardState, end: int, now_ms: int) -> None:
    """The log names the original's objects, which this shard would adopt, and one day delete."""
    objects, epoch = [each.location for each in state.objects.entries()], state.ledger.epoch
    frames = [
        (FrameKind.OBJECTS, epoch, payload_of("forget", objects[at : at + _OBJECTS_PER_FRAME]))
        for at in range(0, len(objects), _OBJECTS_PER_FRAME)
    ]
    # It comes last and vouches for the others, so that no flaw in them passes for a torn tail.
    frames.append((FrameKind.EPOCH, epoch + EPOCH_LEAP, b""))
    segment = files.segment(segment_of(end))
    for kind, frames_epoch, payload in frames:
        data = with_header_room(payload)
        tag = files.manifest.tag
        stamp(data, FrameHeader(tag, end, end, now_ms, len(data), frames_epoch, 0, kind))
        segment.write(data, offset_of(end))
        end += len(data)
    await segment.sync()
