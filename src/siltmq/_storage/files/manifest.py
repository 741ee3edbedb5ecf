"""The list of a shard's live files."""

import asyncio
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, get_args

from siltmq._errors import DamageError, decoding
from siltmq._kernels import Bytes
from siltmq._storage.disk.interface import Disk, read_whole, replace_file
from siltmq._storage.files.envelope import unwrap, wrap
from siltmq._storage.positions import FIRST_SETTLED, position_in

MANIFEST_NAME = "manifest"
SNAPSHOT_SUFFIX = ".snapshot"
_MAGIC = b"siltmani"
_RECORDS_PER_TURN = 1024


def snapshot_name(position: int) -> str:
    return f"{position:016x}{SNAPSHOT_SUFFIX}"


Tier = Literal["hot", "warm", "cold"]


class Settled(NamedTuple):
    """A settled file. Its content never changes, whichever tier it lies on."""

    number: int
    size: int
    crc: int
    shares: int
    group: int
    first_segment: int
    end_segment: int
    """With `first_segment`, the range of the log that its batches came from."""
    oldest_ms: int
    newest_ms: int
    """With `oldest_ms`, when that range was written."""
    tier: Tier = "hot"
    name: str = ""
    """Its full path or URL, unless it is on the hot tier."""
    stored_as: int = 0
    """If it was adopted under another number: the one that the positions in it have."""


_SETTLED_TYPES = (*[int] * 9, str, str, int)
_TIERS = get_args(Tier)


def _are_numbers(values: Iterable[object], first: int, end: int) -> bool:
    return all(type(value) is int and first <= value < end for value in values)


@dataclass(frozen=True)
class Manifest:
    tag: int
    """Random, and on every frame, so that neither a message nor a stray file can pass for one."""
    segments: tuple[int, ...]
    copy: int = 0
    """Tells this replica from others, and from one that took its place after a loss."""
    snapshot: int = 0
    """The position that the snapshot covers, all of it synced. Zero if there is none yet."""
    clean: bool = False
    """The snapshot was taken at a clean stop."""
    settled: Mapping[int, Settled] = field(default_factory=dict)
    next_settled: int = FIRST_SETTLED
    strays: tuple[str, ...] = ()
    """Warm files that are retired, and are to be deleted."""
    unfinished: tuple[str, ...] = ()
    """Warm files that were begun. One that is no longer under way is to be deleted."""

    @classmethod
    async def read(cls, disk: Disk, path: Path) -> Self:
        try:
            data = await read_whole(disk, path)
        except FileNotFoundError:
            raise DamageError(f"{path} is missing") from None
        return cls.decode(data, path)

    @classmethod
    def decode(cls, data: Bytes, path: Path | str) -> Self:
        with decoding(path):
            return cls.from_fields(json.loads(bytes(unwrap(_MAGIC, data, path))))

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        fields["segments"] = tuple(fields["segments"])
        fields["settled"] = {row[0]: Settled(*row) for row in fields["settled"]}
        for copies in ("strays", "unfinished"):
            fields[copies] = tuple(fields[copies])
        manifest = cls(**fields)
        if not manifest._is_well_formed():
            raise ValueError("a field is of the wrong kind, or out of its range")
        return manifest

    def _is_well_formed(self) -> bool:
        segments, rows = self.segments, self.settled.values()
        return (
            _are_numbers((self.tag, self.copy), 0, 1 << 32)
            and _are_numbers((self.snapshot,), 0, position_in(FIRST_SETTLED))
            and _are_numbers(segments, 0, FIRST_SETTLED)
            and bool(segments)
            and list(segments) == sorted(set(segments))
            and _are_numbers((*self.settled, self.next_settled), FIRST_SETTLED, 1 << 32)
            and all(_are_numbers((r.size, r.stored_as), 0, 1 << 32) for r in rows)
            and all(tuple(map(type, r)) == _SETTLED_TYPES and r.tier in _TIERS for r in rows)
            and all(type(name) is str for name in (*self.strays, *self.unfinished))
        )

    def fields(self) -> dict[str, Any]:
        return vars(self) | {"settled": list(self.settled.values())}

    def warm_files(self) -> tuple[str, ...]:
        """They are this replica's alone, unlike the objects of the cold tier."""
        live = [each.name for each in self.settled.values() if each.tier == "warm"]
        return *live, *self.strays, *self.unfinished

    def all_hot(self, segments: Iterable[int]) -> Self:
        """For a copy that has every file in its own directory, and owns nothing elsewhere."""
        settled = {n: each._replace(tier="hot", name="") for n, each in self.settled.items()}
        own = replace(self, clean=False, strays=(), unfinished=())
        return replace(own, segments=tuple(segments), settled=settled)

    async def write(self, disk: Disk, path: Path) -> None:
        await replace_file(disk, path, await self.encode())

    async def encode(self) -> bytes:
        # A large cold tier has tens of thousands of files, too many for one turn.
        records, rows = list(self.settled.values()), list[str]()
        for first in range(0, len(records), _RECORDS_PER_TURN):
            if rows:
                await asyncio.sleep(0)
            rows.append(json.dumps(records[first : first + _RECORDS_PER_TURN])[1:-1])
        others = json.dumps({name: v for name, v in vars(self).items() if name != "settled"})
        text = f'{others[:-1]}, "settled": [{", ".join(rows)}]}}'
        return wrap(_MAGIC, text.encode())
