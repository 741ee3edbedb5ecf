"""A backup is a tar archive. docs/disk-format.md has its members."""

import json
from dataclasses import asdict, dataclass
from typing import NamedTuple

from siltmq._storage.files.envelope import FORMAT_VERSION

BACKUP_FORMAT = 1
BLOCK_BYTES = 512
DESCRIPTION_NAME = "backup.json"
CHECKSUM_NAME = "checksum.json"


class ShardCut(NamedTuple):
    id: int
    end: int
    """The position at which its log is cut."""
    size_bytes: int


@dataclass(frozen=True, kw_only=True)
class Description:
    backup_format: int = BACKUP_FORMAT
    disk_format: int = FORMAT_VERSION
    id: str
    cluster_id: str
    siltmq_version: str
    created_ms: int
    pause_ms: float
    """The longest that a node held producers' answers back."""
    shards: tuple[ShardCut, ...]

    def encode(self) -> bytes:
        shards = [each._asdict() for each in self.shards]
        return json.dumps(vars(self) | {"shards": shards}).encode() + b"\n"

    def summary(self) -> dict[str, object]:
        return asdict(self) | {"shards": len(self.shards)}


def member_name(shard_id: int, file_name: str) -> str:
    return f"shards/{shard_id}/{file_name}"


def header(name: str, size_bytes: int, time_ms: int) -> bytes:
    import tarfile  # a broker that takes no backup never needs it

    member = tarfile.TarInfo(name)
    member.size, member.mtime, member.mode = size_bytes, time_ms // 1000, 0o600
    return member.tobuf(tarfile.GNU_FORMAT)


def padding(size_bytes: int) -> bytes:
    return bytes(-size_bytes % BLOCK_BYTES)


def member_bytes(size_bytes: int) -> int:
    """What a file of this size takes in the archive."""
    return BLOCK_BYTES + size_bytes + -size_bytes % BLOCK_BYTES


def whole_member(name: str, content: bytes, time_ms: int) -> bytes:
    return header(name, len(content), time_ms) + content + padding(len(content))


def ending(crc: int, size_bytes: int, time_ms: int) -> bytes:
    """What follows so many bytes with this checksum. Its own size is always the same."""
    content = json.dumps({"size_bytes": size_bytes, "crc32c": f"{crc:08x}"}).encode() + b"\n"
    return whole_member(CHECKSUM_NAME, content, time_ms) + bytes(2 * BLOCK_BYTES)
