"""What the inventory answers. Names are the caller's own.

A `next` is given as `after` for the following page, and is None on the last. `is_complete` is
false if a shard is offline or a node gave no answer; the figures then lack its part.
"""

from dataclasses import dataclass
from typing import Literal

from siltmq._broker.messages.lookup import Message

TopicOrder = Literal["name", "busiest", "largest"]
PartitionOrder = Literal["index", "busiest", "largest"]
GroupOrder = Literal["name", "lag"]


@dataclass(frozen=True, kw_only=True)
class TopicRow:
    name: str
    partitions: int
    messages: int
    """Offsets, so with markers, the places of held messages and what compaction has removed."""
    size_bytes: int
    """Of one replica."""
    messages_per_s: float
    bytes_per_s: float
    view_of: str | None
    """Its source, or empty if the caller may not see that. A view's own figures are 0."""


@dataclass(frozen=True, kw_only=True)
class TopicList:
    topics: list[TopicRow]
    next: str | None
    is_complete: bool


@dataclass(frozen=True, kw_only=True)
class PartitionRow:
    """The figures are None while its leader gives no answer."""

    partition: int
    leader: int | None
    replicas: list[int]
    in_sync: list[int]
    start_offset: int | None
    end_offset: int | None
    size_bytes: int | None
    messages_per_s: float | None
    bytes_per_s: float | None


@dataclass(frozen=True, kw_only=True)
class PartitionSummary:
    """Of all the topic's partitions. A skew is the greatest over the mean: 1 if all are even."""

    partitions: int
    messages: int
    size_bytes: int
    messages_per_s: float
    bytes_per_s: float
    window_s: float
    """The rates are of so many seconds."""
    rate_skew: float | None
    busiest_partition: int | None
    size_skew: float | None
    largest_partition: int | None


@dataclass(frozen=True, kw_only=True)
class PartitionList:
    partitions: list[PartitionRow]
    next: str | None
    summary: PartitionSummary
    is_complete: bool


@dataclass(frozen=True, kw_only=True)
class PartitionPage:
    """Of one partition, oldest first."""

    messages: list[Message]
    size_bytes: int
    next_offset: int
    start_offset: int
    end_offset: int
    """Open transactions begin here."""


@dataclass(frozen=True, kw_only=True)
class Following:
    """Of many partitions, each oldest first."""

    messages: list[Message]
    size_bytes: int
    positions: dict[int, int]
    """By partition, the offset to go on from."""
    end_offsets: dict[int, int]
    moved: list[int]
    """The partitions that no longer have the position that was given, or don't have it yet."""
    is_complete: bool


@dataclass(frozen=True, kw_only=True)
class GroupRow:
    name: str
    type: str
    state: str
    members: int
    lag: int
    """Where it has offsets, in the topics that the caller may describe."""


@dataclass(frozen=True, kw_only=True)
class GroupList:
    groups: list[GroupRow]
    next: str | None
    is_complete: bool


@dataclass(frozen=True, kw_only=True)
class Assignment:
    topic: str
    partitions: list[int]
    """The first 1,000. None are known of a member that pulls, since it picks its own."""
    partition_count: int


@dataclass(frozen=True, kw_only=True)
class MemberRow:
    id: str
    instance_id: str | None
    client_id: str
    host: str
    assignment: list[Assignment]
    """The first 100 topics that the caller may describe."""


@dataclass(frozen=True, kw_only=True)
class MemberList:
    members: list[MemberRow]
    next: str | None


@dataclass(frozen=True, kw_only=True)
class HeldRow:
    topic: str
    delayed: int
    half: int
    parked: int


@dataclass(frozen=True, kw_only=True)
class HeldList:
    topics: list[HeldRow]
    is_complete: bool


@dataclass(frozen=True, kw_only=True)
class DeadLetterRow:
    group: str
    type: str
    """Only a share group's can be listed and resent. Others' are read from the topic."""
    topic: str
    count: int
    """Not yet resent. In a topic that groups share, those of the others count too."""


@dataclass(frozen=True, kw_only=True)
class DeadLetterList:
    groups: list[DeadLetterRow]
    is_complete: bool


@dataclass(frozen=True, kw_only=True)
class DiskRow:
    path: str
    tier: str
    total_bytes: int | None
    free_bytes: int | None
    """Both are None while the disk is away."""
    used_bytes: int
    """By this node's messages."""


@dataclass(frozen=True, kw_only=True)
class ShardRow:
    id: int
    name: str
    flush_mode: str
    replication_factor: int
    is_dedicated: bool
    is_leader: bool
    directory: str
    queues: int
    """Those that have had a message."""
    files: int
    size_bytes: int
    bytes_by_kind: dict[str, int]
    """active, sealed and settled."""
    bytes_by_tier: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class NodeStorage:
    node: int
    disks: list[DiskRow]
    bytes_by_tier: dict[str, int]
    """The cold tier's objects are shared, so each replica of a shard counts the same ones."""
    bytes_by_kind: dict[str, int]
    shard_count: int
    offline_shards: int
    shards: list[ShardRow]
    """The largest first."""
    next: str | None


@dataclass(frozen=True, kw_only=True)
class StorageMap:
    nodes: list[NodeStorage]
    silent_nodes: list[int]
    is_complete: bool


@dataclass(frozen=True, kw_only=True)
class FileRow:
    name: str
    kind: str
    tier: str
    size_bytes: int
    oldest_ms: int | None
    newest_ms: int | None
    """When its messages were written."""


@dataclass(frozen=True, kw_only=True)
class FileList:
    shard: ShardRow
    files: list[FileRow]
    """The log from its newest segment back, and then the settled files."""
    next: str | None
