"""What etcd holds of a cluster, as JSON under these keys. Nothing is kept for each queue."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

from siltmq._errors import StartupError

CLUSTER_KEY = "cluster"
NEXT_SHARD_KEY = "next-shard"
NODES, PRESENT, SHARDS = "nodes", "present", "shards"
NOBODY = -1
FORMAT = 1
"""Of these records, of what nodes say to each other, and of what leaders put in their logs."""


def key_of(kind: str, number: int) -> str:
    return f"{kind}/{number}"


@dataclass(frozen=True, kw_only=True)
class Record:
    def encode(self) -> bytes:
        return json.dumps(asdict(self), separators=(",", ":")).encode()

    @classmethod
    def decode(cls, value: bytes) -> Self:
        """Fields that a later version has added are passed over."""
        stored = json.loads(value)
        return cls(**{f.name: _typed(stored[f.name]) for f in fields(cls) if f.name in stored})


def _typed(value: Any) -> Any:
    """Every list is a tuple, and every map is by node id."""
    if isinstance(value, dict):
        return {int(node): _typed(each) for node, each in value.items()}
    return tuple(value) if isinstance(value, list) else value


@dataclass(frozen=True, kw_only=True)
class ClusterRecord(Record):
    cluster_id: str
    membership: str
    """New at each founding, so that data from before one is not taken for a replica."""
    secret: str = field(repr=False)
    founder: int
    is_seeded: bool = False
    """The founder has listed all of its shards."""
    move_bytes_per_s: int = 100_000_000
    format: int = FORMAT

    @classmethod
    def decode(cls, value: bytes) -> Self:
        """Raises StartupError for a newer format, whatever its other fields are."""
        stored = json.loads(value)
        if isinstance(stored, dict) and (found := stored.get("format", FORMAT)) > FORMAT:
            raise StartupError(
                f"the cluster in etcd has format version {found}, and this siltmq knows up to"
                f" {FORMAT}: upgrade siltmq"
            )
        return super().decode(value)


@dataclass(frozen=True, kw_only=True)
class NodeRecord(Record):
    host: str
    port: int
    rack: str | None = None
    is_draining: bool = False
    rocketmq: tuple[str, int] | None = None
    rocketmq_lanes: int = 0
    rocketmq_grpc: tuple[str, int] | None = None
    has_tls: bool = False
    """Others learn it here and not by trying, so that nobody on the way can talk them out of it."""


@dataclass(frozen=True, kw_only=True)
class Presence(Record):
    """It goes with its node's lease."""

    run: int
    """Random, and new at each start."""
    disk_id: str


@dataclass(frozen=True, kw_only=True)
class ShardRecord(Record):
    tag: int
    sync: bool
    name: str
    queue: int = 0
    """Only a dedicated shard has one."""
    target: tuple[int, ...]
    """The nodes that should hold it, the preferred leader first."""
    is_assigned: bool = False
    """A client chose the target, so its order doesn't change by itself."""
    replicas: tuple[int, ...]
    """Those that count. A new one is added when it has caught up."""
    in_sync: Mapping[int, int] = field(default_factory=dict)
    """The copy on each node that has all that is committed. Empty until the first election."""
    lagging: tuple[int, ...] = ()
    """Members that the leader would take out of the set, if that could shrink any more."""
    leader: int = NOBODY
    run: int = 0
    """The leader's. A node that has restarted no longer leads."""
    epoch: int = -1
    claims: Mapping[int, tuple[int, int]] = field(default_factory=dict)
    """The last epoch and the end of each member that may have lost an async tail."""
    is_lossy: bool = False
    """Groups may have offsets past the end of its queues."""
    is_dropped: bool = False

    @property
    def hosts(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys((*self.target, *self.replicas)))

    @property
    def floor(self) -> int:
        return least_in_sync(len(self.replicas))

    def in_sync_without(self, node: int) -> Mapping[int, int]:
        """Unless the set is as small as it may get."""
        if len(self.in_sync) <= self.floor:
            return self.in_sync
        return {member: copy for member, copy in self.in_sync.items() if member != node}

    def live_members(self, alive: Collection[int]) -> list[int]:
        members = (node for node in self.hosts if node in self.in_sync)
        return [node for node in members if node in alive and node not in self.lagging]

    def rid_of(self, node: int) -> "ShardRecord | None":
        """For a dropped shard, whose record goes with its last copy."""
        hosts = tuple(each for each in self.hosts if each != node)
        return replace(self, target=hosts, replicas=hosts) if hosts else None


def least_in_sync(replicas: int) -> int:
    return (replicas + 1) // 2
