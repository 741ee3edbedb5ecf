"""A data directory: its lock, its identity and its shards."""

import json
import random
import re
import uuid
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from siltmq._errors import MISFITS, DamageError, StartupError
from siltmq._storage.disk.interface import (
    TEMPORARY_SUFFIX,
    Disk,
    read_whole,
    remove_tree,
    replace_file,
)
from siltmq._storage.files.envelope import FORMAT_VERSION, require_known_format
from siltmq._storage.files.manifest import MANIFEST_NAME

IDENTITY_NAME = "siltmq.json"
RESTORING_NAME = "restoring"
"""A file that is there from the first step of a restore to its last."""
CATALOG_NAME = "catalog"
COORDINATOR_NAME = "coordinator"
_DATA_SHARD_PREFIX = "shard-"
_PROBE_NAME = "probe"
_DRAFT_NAME = re.compile(r"[0-9a-f]{8}" + re.escape(TEMPORARY_SUFFIX))
_SHORTENED_TOPIC_BYTES = 200
_MAX_NAME_BYTES = 255
_SHARD_NAME = re.compile(r".+-[0-9]+(\+[0-9]+)?")


@dataclass(frozen=True)
class Identity:
    cluster_id: str
    disk_id: str
    holds_catalog: bool
    disks: dict[str, str] = field(default_factory=dict)
    """Where each other disk was last seen. Only the directory that holds the catalog has this."""
    membership: str | None = None
    """Of a node that has joined etcd: which founding of the cluster it joined."""
    node_id: int | None = None
    format: int = FORMAT_VERSION


@dataclass(frozen=True)
class Directory:
    path: Path
    identity: Identity

    async def store_identity(self, disk: Disk) -> None:
        text = json.dumps(asdict(self.identity), indent=2) + "\n"
        await replace_file(disk, self.path / IDENTITY_NAME, text.encode())


def draft_name(number: int) -> str:
    """For a shard's directory that is not yet whole, or no longer."""
    return f"{number:08x}{TEMPORARY_SUFFIX}"


def data_shard_name(shard_id: int) -> str:
    return f"{_DATA_SHARD_PREFIX}{shard_id}"


def data_shard_id(name: str) -> int | None:
    match = re.fullmatch(rf"{_DATA_SHARD_PREFIX}([0-9]+)", name)
    return int(match[1]) if match else None


def dedicated_shard_names(topic: str, partition: int, queue: int) -> list[str]:
    """The names that a partition's directory may take, best first. The last is its alone."""
    plain, unique = f"{topic}-{partition}", f"{topic[:_SHORTENED_TOPIC_BYTES]}-{partition}+{queue}"
    is_usable = len(plain) <= _MAX_NAME_BYTES and data_shard_id(plain.lower()) is None
    return [plain, unique] if is_usable else [unique]


def is_dedicated_name(name: str) -> bool:
    """For one from outside, which must not lead out of a data directory."""
    is_plain = name.isascii() and name.isprintable() and "/" not in name
    is_free = len(name) <= _MAX_NAME_BYTES and data_shard_id(name.lower()) is None
    return is_plain and is_free and _SHARD_NAME.fullmatch(name) is not None


def stored_shards(disk: Disk, directory: Path) -> set[str]:
    """The names of the data shards that a directory holds, whatever the catalog says."""
    return {
        name
        for name in disk.names(directory)
        if data_shard_id(name) is not None
        or (_SHARD_NAME.fullmatch(name) and MANIFEST_NAME in disk.names(directory / name))
    }


async def read_identity(disk: Disk, directory: Path) -> Identity | None:
    path = directory / IDENTITY_NAME
    try:
        fields = json.loads(await read_whole(disk, path))
        require_known_format(fields["format"], directory)
        identity = Identity(**fields)
        texts = identity.cluster_id, identity.disk_id, *identity.disks.values()
        if not all(type(text) is str for text in texts):
            raise TypeError
        return identity
    except FileNotFoundError:
        return None
    except MISFITS:
        raise DamageError(f"{path} is damaged") from None


async def probe(disk: Disk, directory: Path) -> None:
    """Raises OSError unless a file can be made durable there."""
    path = directory / _PROBE_NAME
    file = disk.create(path)
    file.write(b"siltmq", 0)
    await file.sync()
    await disk.remove(path)


async def remove_drafts(disk: Disk, directory: Path) -> None:
    """Delete the shards that a crash left half made, or half removed."""
    for name in filter(_DRAFT_NAME.fullmatch, disk.names(directory)):
        await remove_tree(disk, directory / name)


def require_related(known: Mapping[Path, Identity]) -> None:
    listed = ", ".join(map(str, known))
    if len({identity.cluster_id for identity in known.values()}) > 1:
        raise StartupError(f"the directories {listed} belong to different brokers")
    if len({identity.disk_id for identity in known.values()}) < len(known):
        raise StartupError(f"one of the directories {listed} is a copy of another")


def require_restored(disk: Disk, path: Path) -> None:
    if RESTORING_NAME in disk.names(path):
        raise StartupError(f"{path} holds an unfinished restore; empty it, and restore again")


def require_unused(disk: Disk, path: Path) -> None:
    if "meta.properties" in disk.names(path):
        raise StartupError(f"{path} is Apache Kafka's; siltmq needs a directory of its own")
    if stored_shards(disk, path):
        raise DamageError(f"{path / IDENTITY_NAME} is missing, and the directory holds shards")


def new_id(rng: random.Random) -> str:
    """In Kafka's spelling. Its tools would take a leading dash for an option."""
    while True:
        encoded = urlsafe_b64encode(uuid.UUID(int=rng.getrandbits(128), version=4).bytes)
        if not encoded.startswith(b"-"):
            return encoded.decode().rstrip("=")
