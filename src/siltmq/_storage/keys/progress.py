"""The file that says which of a shard's records its key runs account for."""

import asyncio
import struct
from pathlib import Path
from typing import NamedTuple, Self

from siltmq._errors import decoding
from siltmq._kernels import Bytes
from siltmq._storage.disk.interface import Disk, read_whole, replace_file
from siltmq._storage.files.envelope import unwrap, wrap

PROGRESS_NAME = "progress"
_MAGIC = b"siltkeys"
_HEADER = struct.Struct("<IIQQQ")


class Progress(NamedTuple):
    """Tables up to `table_count` hold every key before `position`, except those in `arrears`."""

    tag: int
    generation: int
    position: int
    table_count: int
    arrears: Bytes
    floors: Bytes

    @classmethod
    async def read(cls, disk: Disk, path: Path) -> Self:
        payload = unwrap(_MAGIC, await read_whole(disk, path), path)
        with decoding(path):
            tag, generation, position, tables, arrears = _HEADER.unpack_from(payload)
        rows = payload[_HEADER.size :]
        return cls(tag, generation, position, tables, rows[:arrears], rows[arrears:])

    async def write(self, disk: Disk, path: Path) -> None:
        for made in disk.make_directory(path.parent):
            await disk.sync_directory(made.parent)
        # There may be a row for each of a million queues.
        await replace_file(disk, path, await asyncio.to_thread(self._encode))

    def _encode(self) -> bytes:
        header = _HEADER.pack(*self[:4], len(self.arrears))
        return wrap(_MAGIC, b"".join((header, self.arrears, self.floors)))
