"""Takes and restores backups in simulations."""

import asyncio
import io
import random
import tarfile
from pathlib import Path

from siltmq._broker.backup.restoring import restore
from siltmq._kernels.crc import crc32c
from siltmq._storage.backup import layout
from siltmq._storage.backup.reader import ArchiveReader
from tests.support.access import admin_of
from tests.support.direct import produce
from tests.support.simulation import DATA_DIR, SimulatedDisk, open_broker, virtual_clock

QUICK = {
    "log.segment.bytes": 2048,
    "log.cleaner.backoff.ms": "1s",
    "log.retention.check.interval.ms": "1s",
}


def value(number):
    return b"<%04d>" % number + b"." * 60


async def fill(broker, numbers, topic="t"):
    """Two partitions in turn, since only then is settling a rewrite."""
    for number in numbers:
        for partition in range(2):
            await produce(broker, topic, [value(number)], partition)


async def settled_broker(settings=None, store=None, topic=None):
    """Its topic `t` has 20 messages in each of two partitions."""
    broker = await open_broker(SimulatedDisk(), QUICK | (settings or {}), store)
    await broker.topics.create("t", 2, None, topic or {})
    await fill(broker, range(20))
    await asyncio.sleep(2)
    return broker


def repacked(content, edit):
    """With each member's name and content as `edit` returns them, and a checksum that holds."""
    time_ms = reader_of(content).description.created_ms
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        members = [edit(m.name, archive.extractfile(m).read()) for m in archive.getmembers()[:-1]]
    body = b"".join(layout.whole_member(*member, time_ms) for member in members)
    return body + layout.ending(crc32c(body), len(body), time_ms)


def taking(broker, bytes_per_s=10**9):
    return broker.backups.take(admin_of(broker), bytes_per_s)


async def content_of(archive):
    content = b"".join([chunk async for chunk in archive.chunks()])
    assert len(content) == archive.size_bytes
    return content


async def take(broker, bytes_per_s=10**9):
    async with taking(broker, bytes_per_s) as archive:
        return await content_of(archive)


def reader_of(content):
    return ArchiveReader(io.BytesIO(content).read, "the backup")


async def unpacked(content, directories=(DATA_DIR,), disk=None, **options):
    disk = disk or SimulatedDisk(len(content))
    paths, rng = list(map(Path, directories)), random.Random(disk.rng.random())
    await restore(disk, reader_of(content), paths, virtual_clock, rng, **options)
    return disk


async def restored(content, settings=None, directories=(DATA_DIR,), store=None, disk=None):
    """A broker on a disk that has lost its power just after the restore, unless one is given."""
    filled = await unpacked(content, directories, disk)
    settings = {**(settings or {}), "log.dirs": ",".join(directories)}
    return await open_broker(disk or filled.after_power_cut(), settings, store)
