"""A table of offsets beside a plain dict that is changed alike."""

import struct
from typing import NamedTuple

from siltmq._kernels.offsets import OffsetTable
from siltmq._records.batch import build_batch


class Stored(NamedTuple):
    offset: int
    epoch: int = -1
    time_ms: int = 0
    retention_ms: int = -1
    metadata: str = ""


def record(group, queue, stored):
    key = struct.pack(">Bq", 1, queue) + group.encode()
    return key, stored and struct.pack(">qiqq", *stored[:4]) + stored.metadata.encode()


class Offsets:
    def __init__(self):
        self.table, self.model = OffsetTable(), {}

    def change(self, changes):
        """Each is a group, a queue, and what is stored or None."""
        assert self.table.apply(build_batch([record(*change) for change in changes], 0)) == []
        for group, queue, stored in changes:
            self.model.pop((group, queue), None)
            if stored:
                self.model[group, queue] = stored
