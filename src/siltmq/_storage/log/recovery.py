"""Finds the state and the end of a shard's log, reading only what follows the snapshot.

What a flaw in the log means depends on whether anything says that its bytes were once synced:

| flaw | synced, says the manifest or a later frame | outcome |
|---|---|---|
| any | no | a torn tail: the log ends there |
| a batch's records | yes | damage; the state is exact, and readers of that batch get an error |
| a whole frame | yes | damage; the next offsets are unknown, so the shard takes no writes |
| a listed file is missing | either | damage; no writes if the snapshot doesn't cover it |

A frame speaks for the in-sync set. A replica outside it may have copied one long before it synced
what that calls synced, so there any flaw after the snapshot is a tear, and its leader has the rest.
"""

import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from siltmq._errors import MISFITS, DamageError, unreadable
from siltmq._storage.files.damage import damage_at
from siltmq._storage.files.settled import FileDamageError
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.log.frames import Frame
from siltmq._storage.log.scanner import Gap, Scanner
from siltmq._storage.positions import offset_of, position_in, segment_of
from siltmq._storage.state.shard_state import ShardState

log = logging.getLogger(__name__)


@dataclass
class Recovery:
    state: ShardState
    end: int
    clean: bool = False
    """The last run stopped cleanly."""
    writable: bool = True
    vouched: int = 0
    """The most that a frame of the tail calls synced, which was committed as well."""
    drops_vouched: bool = False
    """It ends at a flaw that would be damage in a member of the in-sync set."""
    replayed_bytes: int = 0
    replayed_frames: int = 0
    damage: list[DamageError] = field(default_factory=list)


async def examine(files: ShardFiles, *, is_in_sync: bool = True) -> Recovery:
    """Load the snapshot and replay the tail. Changes no file."""
    recovery = await _load_snapshot(files)
    _check_files(files, recovery)
    synced = None
    async for found in _walk(files, recovery.end):
        flaws = [found.start] if isinstance(found, Gap) else found.corrupt_batches()
        if flaws:
            if synced is None:
                synced = await _last_synced(files, recovery.end)
            if flaws[0] >= synced:
                break
            if not is_in_sync and recovery.writable and flaws[0] >= files.manifest.snapshot:
                recovery.drops_vouched = True
                break
            recovery.damage += [damage_at(files, flaw) for flaw in flaws]
        if isinstance(found, Gap):
            recovery.writable = False
            recovery.end = found.end
        else:
            try:
                recovery.state.replay(found)
            except MISFITS as error:
                raise unreadable(files.describe(found.header.position), error) from error
            recovery.end = found.next_position
            recovery.replayed_bytes += found.header.size
            recovery.replayed_frames += 1
            recovery.vouched = max(recovery.vouched, found.header.synced)
    recovery.clean = files.manifest.clean and recovery.end == files.manifest.snapshot
    # Retention may have removed segments after the snapshot was taken.
    seals = recovery.state.seals
    recovery.state.seals = {n: seals[n] for n in files.manifest.segments if n in seals}
    return recovery


def torn_tails(files: ShardFiles, end: int) -> list[tuple[int, int]]:
    """The position and size of what each segment holds past the end of the log."""
    tails = []
    for number in files.manifest.segments:
        start = max(end, position_in(number))
        if segment_of(start) == number and (size := _size(files, number) or 0) > offset_of(start):
            tails.append((start, size - offset_of(start)))
    return tails


async def make_durable(files: ShardFiles, recovery: Recovery) -> None:
    """Cut the torn tail and sync the rest, which may be only in the page cache."""
    await files.remove_rubbish()
    for position, size in torn_tails(files, recovery.end) if recovery.writable else []:
        log.warning("Cut off a torn tail of %d bytes: %s", size, files.describe(position))
        files.segment(segment_of(position)).truncate(offset_of(position))
    for number in files.manifest.segments:
        if number >= segment_of(files.manifest.snapshot) and _size(files, number) is not None:
            await files.segment(number).sync()


async def _load_snapshot(files: ShardFiles) -> Recovery:
    manifest = files.manifest
    if not manifest.snapshot:
        return Recovery(ShardState(), end=0)
    try:
        state = await ShardState.from_snapshot(files.disk, files.snapshot_path)
    except DamageError as error:
        if manifest.segments != tuple(range(len(manifest.segments))):
            raise
        return Recovery(
            ShardState(), end=0, damage=[DamageError(f"{error}; the whole log replaces it")]
        )
    return Recovery(state, end=manifest.snapshot)


def _check_files(files: ShardFiles, recovery: Recovery) -> None:
    snapshot = files.manifest.snapshot
    for number in files.manifest.segments:
        seal = recovery.state.seals.get(number)
        synced_bytes = offset_of(snapshot) if number == segment_of(snapshot) else 0
        size, path = _size(files, number), files.segment_path(number)
        if size is None:
            recovery.damage.append(FileDamageError(number, f"{path} is missing"))
        elif size < (seal.segment_bytes if seal else synced_bytes):
            recovery.damage.append(FileDamageError(number, f"{path} ends early, at byte {size}"))
        else:
            continue
        if seal is None:
            recovery.writable = False
    for record in files.manifest.settled.values():
        if record.tier == "hot" and (size := _size(files, record.number)) != record.size:
            flaw = "is missing" if size is None else f"has {size} bytes, and not {record.size}"
            path = files.segment_path(record.number)
            recovery.damage.append(FileDamageError(record.number, f"{path} {flaw}"))


async def _walk(files: ShardFiles, position: int) -> AsyncIterator[Frame | Gap]:
    """The log from `position`. A segment that lacks its seal, and isn't the last, ends in a gap."""
    for number in files.manifest.segments:
        if number < segment_of(position):
            continue
        if position < position_in(number):
            yield Gap(position, position_in(number))
            position = position_in(number)
        if _size(files, number) is not None:
            async for found in Scanner(files.segment(number), files.manifest.tag).scan(position):
                yield found
                position = found.end if isinstance(found, Gap) else found.next_position
                if segment_of(position) != number:
                    break


async def _last_synced(files: ShardFiles, position: int) -> int:
    synced = files.manifest.snapshot
    async for found in _walk(files, position):
        if isinstance(found, Frame):
            synced = max(synced, found.header.synced)
    return synced


def _size(files: ShardFiles, number: int) -> int | None:
    try:
        return files.segment(number).size()
    except FileNotFoundError:
        return None
