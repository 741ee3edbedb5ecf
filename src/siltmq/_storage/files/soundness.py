"""Verifies a whole segment or settled file by its checksums, without its index."""

import asyncio

from siltmq._kernels.crc import crc32c
from siltmq._kernels.frame import HEADER_BYTES
from siltmq._storage.disk.interface import Readable, read_bytes
from siltmq._storage.files.manifest import Manifest
from siltmq._storage.log.frames import FrameHeader, UnsoundFrameError, sound_frames
from siltmq._storage.positions import offset_of, position_in

_STEP_BYTES = 1 << 20


async def read_frames(file: Readable, tag: int, position: int, size: int) -> memoryview:
    """The whole frames in so many bytes, and at least one. Raises UnsoundFrameError."""
    size = max(size, HEADER_BYTES)
    while len(data := memoryview(await read_bytes(file, offset_of(position), size))) == size:
        if whole := sum(each.header.size for each in sound_frames(data, tag, position)):
            return data[:whole]
        size = FrameHeader.read(data).size
    raise UnsoundFrameError(position)


async def flaw_in(
    file: Readable, manifest: Manifest, number: int, size: int, start: int = 0
) -> str | None:
    """What is wrong with it, if anything. A segment is read from the frame at `start`."""
    if record := manifest.settled.get(number):
        crc = 0
        for offset in range(0, size, _STEP_BYTES):
            crc = crc32c(await read_bytes(file, offset, min(_STEP_BYTES, size - offset)), crc)
            await asyncio.sleep(0)
        return None if crc == record.crc else "is damaged: its checksum is wrong"
    try:
        while start < size:
            step = min(_STEP_BYTES, size - start)
            start += len(await read_frames(file, manifest.tag, position_in(number, start), step))
            await asyncio.sleep(0)
    except UnsoundFrameError as flaw:
        return f"at byte {offset_of(flaw.position)} is damaged"
    return None
