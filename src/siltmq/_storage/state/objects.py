"""What a shard's log says of its objects in the cold tier, which all of its replicas share.

| a leader's frame | when | then |
|---|---|---|
| begin | before the upload | unless it is announced in that epoch, any leader deletes it |
| announce | it has been read back | each replica adopts it in place of its own copy |
| retire | it is dead, or has been rewritten | each replica takes out what is live, and drops it |
| forget | it has been deleted | |
"""

import asyncio
import json
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from siltmq._kernels import Bytes
from siltmq._storage.files.manifest import Settled
from siltmq._storage.log.frames import Frame
from siltmq._storage.tiers.places import name_of

Step = Literal["begin", "announce", "retire", "forget"]

_ENTRIES_PER_TURN = 1024


class ObjectEntry(NamedTuple):
    """An object, and the last frame about it."""

    step: Step
    end: int
    epoch: int
    location: str
    record: Settled | None
    """While it is announced: the file that its uploader had."""


def payload_of(step: Step, locations: Sequence[str], record: Settled | None = None) -> bytes:
    return json.dumps([step, locations, record]).encode()


def entries_in(frame: Frame) -> Iterator[ObjectEntry]:
    step, locations, record = json.loads(bytes(frame.payload))
    for location in locations:
        yield ObjectEntry(
            step, frame.end, frame.header.epoch, location, record and Settled(*record)
        )


class ObjectTable:
    """By name, since a bucket may be moved; and in the order of the log."""

    def __init__(self) -> None:
        self.begun: dict[str, ObjectEntry] = {}
        self.announced: dict[str, ObjectEntry] = {}
        self.retired: dict[str, ObjectEntry] = {}
        self.changes = 0
        self._after = {"begin": self.begun, "announce": self.announced, "retire": self.retired}

    def entries(self) -> list[ObjectEntry]:
        return [*self.begun.values(), *self.announced.values(), *self.retired.values()]

    def apply(self, frame: Frame) -> None:
        for entry in entries_in(frame):
            self._enter(entry)

    def load(self, lines: Bytes) -> None:
        for line in bytes(lines).splitlines():
            for step, end, epoch, location, record in json.loads(line):
                self._enter(ObjectEntry(step, end, epoch, location, record and Settled(*record)))

    def _enter(self, entry: ObjectEntry) -> None:
        self.changes += 1
        name = name_of(entry.location)
        for entries in self._after.values():
            entries.pop(name, None)
        if entry.step != "forget":
            self._after[entry.step][name] = entry


async def encode_entries(entries: Sequence[ObjectEntry]) -> list[bytes]:
    """Lines for `ObjectTable.load`."""
    lines = list[bytes]()
    for first in range(0, len(entries), _ENTRIES_PER_TURN):
        if lines:
            await asyncio.sleep(0)
        lines.append(json.dumps(entries[first : first + _ENTRIES_PER_TURN]).encode() + b"\n")
    return lines
