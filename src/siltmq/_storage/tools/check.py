"""Verifies every byte of a stopped shard, and changes none.

A whole data directory is checked by `siltmq._broker.upkeep.check.check_directory`.
"""

import errno
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from siltmq._errors import DamageError, StartupError
from siltmq._storage.disk.interface import Disk, read_bytes
from siltmq._storage.files.manifest import Settled
from siltmq._storage.files.settled import open_shares, open_spans, read_spans
from siltmq._storage.files.shard_files import Handles, ShardFiles
from siltmq._storage.index.run import RUN_SUFFIX, Run
from siltmq._storage.index.run_set import INDEX_DIRECTORY
from siltmq._storage.log.frames import Frame
from siltmq._storage.log.recovery import examine, torn_tails
from siltmq._storage.log.scanner import Gap, Scanner
from siltmq._storage.positions import position_in
from siltmq._storage.tiers.adopted import AdoptedObjects
from siltmq._storage.tiers.places import home_of
from siltmq._storage.tiers.recorded import RecordedTiers

_STEP_BLOCKS = 64
_OPEN_FILES = 4


@dataclass
class Report:
    damage: list[str] = field(default_factory=list)
    """Data that was durable and is now lost or wrong."""
    notices: list[str] = field(default_factory=list)
    """What the next start mends by itself."""
    unchecked: list[str] = field(default_factory=list)
    """Why some files on other tiers could not be read. They may well be sound."""
    shards: int = 0
    segments: int = 0
    batches: int = 0
    checked_bytes: int = 0

    def add_damage(self, *findings: str) -> None:
        self.damage = list(dict.fromkeys([*self.damage, *findings]))


async def check_shard(
    disk: Disk,
    directory: Path,
    report: Report,
    on_frame: Callable[[Frame], None] | None = None,
    tiers: RecordedTiers | None = None,
) -> None:
    """Add a shard's findings to `report`, and pass each of its sound frames to `on_frame`."""
    tiers = tiers or RecordedTiers(disk, None)
    report.shards += 1
    try:
        files = await ShardFiles.load(disk, directory, Handles(_OPEN_FILES, tiers))
        recovery = await examine(files)
    except DamageError as error:
        report.add_damage(str(error))
        return
    report.add_damage(*map(str, recovery.damage))
    for position, size in torn_tails(files, recovery.end):
        report.notices.append(f"{files.describe(position)} starts a torn tail of {size} bytes")
    for number in files.manifest.segments:
        try:
            scanner = Scanner(files.segment(number), files.manifest.tag)
        except FileNotFoundError:
            continue  # recovery has reported it
        report.segments += 1
        async for found in scanner.scan(position_in(number), recovery.end):
            flaws = [found.start] if isinstance(found, Gap) else found.corrupt_batches()
            if flaws:
                report.add_damage(*(f"{files.describe(flaw)} is damaged" for flaw in flaws))
            elif isinstance(found, Frame):
                report.batches += found.header.batch_count
                report.checked_bytes += found.header.size
                if on_frame:
                    on_frame(found)
    retired = AdoptedObjects(recovery.state.objects, files).retired
    for record in files.manifest.settled.values():
        # After frames were lost, one that seems retired may only lack its announcement.
        if record.number in retired and recovery.writable:
            report.notices.append(f"{record.name} is retired; the broker replaces it")
        else:
            await _check_settled(files, record, tiers, report)
    await _check_index(disk, directory / INDEX_DIRECTORY, report)
    await files.close()


async def _check_settled(
    files: ShardFiles, record: Settled, tiers: RecordedTiers, report: Report
) -> None:
    home = home_of(record.name)
    if record.tier == "cold" and not tiers.reads_cold:
        notice = f"the objects in {home} are passed over"
        report.notices += [notice] if notice not in report.notices else []
    elif home not in tiers.unreachable:
        try:
            await _read_settled(files, record, report)
            report.segments += 1
        except FileNotFoundError:
            report.add_damage(f"{files.locate(record.number)} is missing")
        except DamageError as error:
            report.add_damage(str(error))
        except OSError as error:
            # A reader would wait for a store to give the right bytes; here they are a finding.
            if isinstance(error.__cause__, DamageError):
                report.add_damage(str(error.__cause__))
            elif record.tier == "hot" or error.errno == errno.EIO:
                report.add_damage(f"{files.locate(record.number)} cannot be read: {error}")
            else:
                tiers.unreachable.add(home)
                report.unchecked.append(f"the files in {home}: {error}")


async def _read_settled(files: ShardFiles, record: Settled, report: Report) -> None:
    spans = await open_spans(files, record.number)
    # The last bytes are zeros, whose lack no checksum shows.
    if not await read_bytes(files.readable(record.number), record.size - 1, 1):
        raise DamageError(f"{spans.name} ends early")
    async for span, batches in read_spans(spans):
        if batches is None:
            report.add_damage(f"{files.describe(span.position)} is damaged")
        else:
            report.batches += len(batches)
            report.checked_bytes += span.size
    shares = await open_shares(files, record.number)
    async for _ in shares.chunks(_STEP_BLOCKS):
        pass


async def _check_index(disk: Disk, directory: Path, report: Report) -> None:
    for path in (directory / name for name in disk.names(directory)):
        try:
            if disk.is_directory(path):
                await _check_index(disk, path, report)
            elif path.suffix == RUN_SUFFIX:
                run = await Run.open(str(path), partial(disk.open, path), disk.open(path).size())
                async for _ in run.chunks(_STEP_BLOCKS):
                    pass
        except (DamageError, StartupError) as error:
            report.notices.append(f"{error}; the broker rebuilds it")
