"""A broker with a known history, and ways to harm its files."""

import asyncio
from pathlib import Path

from tests.support.direct import commit_offset, produce
from tests.support.simulation import SimulatedDisk, open_broker

SHARD = Path("/data/shard-2")
SETTINGS = {"log.segment.bytes": 2048, "settle.after.ms": "1w"}
TOPICS = ("a", "b")
COUNT = 30


def value(topic, offset):
    return f"<{topic}{offset:03}>".encode().ljust(40, b".")


def history(topic):
    return [value(topic, offset) for offset in range(COUNT)]


async def disk_after(ending):
    """Two interleaved topics over several segments, and a group's offset."""
    disk = SimulatedDisk()
    broker = await open_broker(disk, SETTINGS)
    for topic in TOPICS:
        await broker.topics.create(topic, 1, None, {})
    for offset in range(COUNT):
        for topic in TOPICS:
            await produce(broker, topic, [value(topic, offset)])
    await commit_offset(broker, "g", "a", 7)
    if ending == "stop":
        await broker.close()
    else:
        await asyncio.sleep(1)
    return disk.after_kill()


def segments(disk, shard=SHARD):
    return [path for path in disk.files(shard) if path.suffix == ".log"]


def message_files(disk, shard=SHARD):
    return [path for path in disk.files(shard) if path.suffix in (".log", ".silt")]


def locate(disk, needle, directory=SHARD, suffix=".log"):
    """The file that holds these bytes, and where."""
    [place] = [
        (path, content.index(needle))
        for path, content in disk.files(directory).items()
        if path.suffix == suffix and needle in content
    ]
    return place


def flip(disk, path, offset):
    content = bytearray(disk.files()[path])
    content[offset] ^= 0x10
    disk.tamper(path, content)


async def broker_of(settings, topics):
    """`topics` gives the settings of each, which has one partition."""
    disk = SimulatedDisk()
    broker = await open_broker(disk, settings)
    for name, overrides in topics.items():
        await broker.topics.create(name, 1, None, overrides)
    return disk, broker
