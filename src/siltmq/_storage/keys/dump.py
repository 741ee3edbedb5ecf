"""Describes the key index's files, for `siltmq dump`."""

import struct
from collections.abc import AsyncIterator
from pathlib import Path

from siltmq._storage.disk.interface import Disk
from siltmq._storage.index.run import Run
from siltmq._storage.keys.progress import Progress
from siltmq._storage.positions import offset_of, segment_of

_ENTRY = struct.Struct("<QqqII")
_ROW = struct.Struct("<Q8xqq")


async def dump_key_run(run: Run) -> AsyncIterator[dict[str, object]]:
    _, start, end, _ = run.coverage
    yield {"item": "keys", "first_table": start, "end_table": end, "entries": run.count}
    async for block in run.chunks(1):
        for key_hash, age, offset, queue, generation in _ENTRY.iter_unpack(block):
            yield {
                "item": "key",
                "hash": f"{key_hash:016x}",
                "timestamp": ~age,
                "queue": queue,
                "offset": offset,
                "generation": generation,
            }


async def dump_progress(disk: Disk, path: Path) -> AsyncIterator[dict[str, object]]:
    progress = await Progress.read(disk, path)
    yield {
        "item": "progress",
        "position": f"{segment_of(progress.position)}:{offset_of(progress.position)}",
        "tables": progress.table_count,
        "generation": progress.generation,
    }
    for queue, start, end in _ROW.iter_unpack(progress.arrears):
        yield {"item": "arrears", "queue": queue, "start_offset": start, "end_offset": end}
    for queue, offset, generation in _ROW.iter_unpack(progress.floors):
        yield {"item": "floor", "queue": queue, "offset": offset, "generation": generation}
