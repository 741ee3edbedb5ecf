"""Reads an archive once, from front to back, and verifies every byte.

No name in it is used. Each member must be the one that the description and the manifests call
for next, and what the reader hands out is named from their numbers.
"""

import json
import tarfile
from collections.abc import Callable, Iterator
from typing import NamedTuple, get_type_hints

from siltmq._errors import MISFITS, DamageError, StartupError
from siltmq._kernels.crc import crc32c
from siltmq._storage.backup.layout import (
    BACKUP_FORMAT,
    BLOCK_BYTES,
    DESCRIPTION_NAME,
    Description,
    ShardCut,
    ending,
    member_name,
)
from siltmq._storage.backup.soundness import Check, FramesCheck, SumCheck
from siltmq._storage.files.envelope import require_known_format
from siltmq._storage.files.manifest import MANIFEST_NAME, Manifest, snapshot_name
from siltmq._storage.positions import (
    offset_of,
    position_in,
    segment_name,
    segment_of,
)

_STEP_BYTES = 1 << 20
_MAX_LISTING_BYTES = 256 << 20


class ArchivedFile(NamedTuple):
    name: str
    chunks: Iterator[bytes]
    """Read them all before the next file. They are verified only once they have ended."""


class ArchivedShard(NamedTuple):
    cut: ShardCut
    manifest: Manifest
    files: Iterator[ArchivedFile]


class ArchiveReader:
    """Raises DamageError, and StartupError for what is no backup or one of a newer format."""

    def __init__(self, read: Callable[[int], bytes], name: str) -> None:
        """`read` gives less than it is asked for only at the end."""
        self.name = name
        self.size_bytes = 0
        self._read = read
        self._crc = 0
        self.description = self._read_description()

    def shards(self) -> Iterator[ArchivedShard]:
        """The archive is sound only once this has ended."""
        for cut in self.description.shards:
            manifest = self._read_manifest(cut)
            yield ArchivedShard(cut, manifest, self._files(cut, manifest))
        expected = ending(self._crc, self.size_bytes, self.description.created_ms)
        if self._take(len(expected)) != expected:
            raise self.damage("its checksum is wrong")
        if self._read(1):
            raise self.damage("something follows its end")

    def verify(self) -> None:
        for shard in self.shards():
            for file in shard.files:
                for _ in file.chunks:
                    pass

    def damage(self, why: str) -> DamageError:
        return DamageError(f"{self.name} is damaged: {why}")

    def _read_description(self) -> Description:
        block = self._read(BLOCK_BYTES)
        if not block.startswith(DESCRIPTION_NAME.encode()):
            raise StartupError(f"{self.name} is not a siltmq backup")
        block = self._count(block, BLOCK_BYTES)
        content = self._listing(DESCRIPTION_NAME, self._size_in(block, DESCRIPTION_NAME))
        try:
            fields = json.loads(content)
            if (version := fields["backup_format"]) > BACKUP_FORMAT:
                raise StartupError(
                    f"{self.name} has backup format {version}, and this siltmq reads up to"
                    f" {BACKUP_FORMAT}: upgrade siltmq"
                )
            require_known_format(fields["disk_format"], self.name)
            kinds = {n: k for n, k in get_type_hints(Description).items() if n != "shards"}
            shards = tuple(
                ShardCut(*(each[n] for n in ShardCut._fields)) for each in fields["shards"]
            )
            ids = [each.id for each in shards]
            _require(all(isinstance(fields[name], kind) for name, kind in kinds.items()))
            _require(0 <= fields["created_ms"] < 1 << 47)
            _require(all(_is_number(number, 1 << 63) for each in shards for number in each))
            _require(ids == sorted(set(ids)))
            return Description(**{name: fields[name] for name in kinds}, shards=shards)
        except MISFITS:
            raise self.damage(f"{DESCRIPTION_NAME} can't be read") from None

    def _read_manifest(self, cut: ShardCut) -> Manifest:
        name = member_name(cut.id, MANIFEST_NAME)
        content = self._listing(name, self._size_in(self._take(BLOCK_BYTES), name))
        try:
            manifest = Manifest.decode(content, name)
            segments = manifest.segments
            _require(segments[-1] == segment_of(cut.end) and manifest.snapshot <= cut.end)
            # A path or URL in it would have the restored broker read or delete there.
            _require(manifest == manifest.all_hot(segments))
        except (DamageError, *MISFITS):
            raise self.damage(f"{name} can't be read") from None
        return manifest

    def _files(self, cut: ShardCut, manifest: Manifest) -> Iterator[ArchivedFile]:
        if manifest.snapshot:
            yield self._file(cut, snapshot_name(manifest.snapshot), None, SumCheck())
        for number in manifest.segments:
            size = offset_of(cut.end) if number == segment_of(cut.end) else None
            check = FramesCheck(manifest.tag, position_in(number))
            yield self._file(cut, segment_name(number), size, check)
        for number, record in manifest.settled.items():
            yield self._file(cut, segment_name(number), record.size, SumCheck(record.crc))

    def _file(self, cut: ShardCut, name: str, size: int | None, check: Check) -> ArchivedFile:
        member = member_name(cut.id, name)
        found = self._size_in(self._take(BLOCK_BYTES), member)
        if size not in (None, found):
            raise self.damage(f"{member} has {found:,} bytes, and not {size}")

        def chunks() -> Iterator[bytes]:
            try:
                for chunk in self._content(found):
                    check.add(chunk)
                    yield chunk
                check.finish()
            except ValueError as flaw:
                raise self.damage(f"{member} {flaw}") from None

        return ArchivedFile(name, chunks())

    def _size_in(self, block: bytes, name: str) -> int:
        try:
            member = tarfile.TarInfo.frombuf(block, "ascii", "replace")
            _require(member.name == name and member.type == tarfile.REGTYPE and member.size >= 0)
        except (tarfile.HeaderError, ValueError):
            raise self.damage(f"{name} is not at byte {self.size_bytes - BLOCK_BYTES:,}") from None
        return member.size

    def _listing(self, name: str, size: int) -> bytes:
        if size > _MAX_LISTING_BYTES:
            raise self.damage(f"{name} is too large")
        return b"".join(self._content(size))

    def _content(self, size: int) -> Iterator[bytes]:
        for offset in range(0, size, _STEP_BYTES):
            yield self._take(min(_STEP_BYTES, size - offset))
        self._take(-size % BLOCK_BYTES)

    def _take(self, size: int) -> bytes:
        return self._count(self._read(size), size)

    def _count(self, data: bytes, size: int) -> bytes:
        self._crc, self.size_bytes = crc32c(data, self._crc), self.size_bytes + len(data)
        if len(data) < size:
            raise DamageError(f"{self.name} is cut short: it ends at byte {self.size_bytes:,}")
        return data


def _is_number(value: object, end: int) -> bool:
    return type(value) is int and 0 <= value < end


def _require(is_so: bool) -> None:
    if not is_so:
        raise ValueError
