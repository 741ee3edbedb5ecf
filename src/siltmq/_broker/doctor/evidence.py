"""What the rules judge: plain figures, which nodes can send to each other.

The names of topics and groups are qualified.
"""

from collections.abc import Sequence
from functools import cache
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from siltmq._broker.clustered.status import ClusterStatus
from siltmq._histogram import Durations

WINDOW_S = 120
"""How far back the doctor looks."""


class OpenFiles(NamedTuple):
    used: int | None
    """None without /proc."""
    soft_limit: int | None
    """None if there is no limit, as with the next."""
    hard_limit: int | None


class Swap(NamedTuple):
    swappiness: int
    total_bytes: int
    """0 also if the process's control group may not swap."""
    own_bytes: int
    """Of this process, swapped out now."""


class Device(NamedTuple):
    """What the device of a directory did, for all programs."""

    directory: str
    utilisation: float
    latency_s: float


class Step(NamedTuple):
    """A few seconds of one node. Rules look at each, since a mean would hide a short load."""

    ended_s_ago: float = 0
    duration_s: float = 0
    loop_busy_s: float = 0
    loop_denied_s: float = 0
    """The loop had work, and others had the processor."""
    messages_in: int = 0
    bytes_in: int = 0
    bytes_out: int = 0
    cold_read_bytes: int = 0
    produce: Durations = Durations()
    produce_own_s: float = 0
    """The part of `produce` that waited for neither the disk nor followers."""
    fetch: Durations = Durations()
    fsync: Durations = Durations()
    cold_reads: Durations = Durations()
    devices: Sequence[Device] = ()


class Disk(NamedTuple):
    directory: str
    total_bytes: int
    room_bytes: int
    """What is free, less the reserve that producers can't use."""
    own_bytes: int = 0
    is_full: bool = False
    lately_taken_bytes: int = 0
    """What the broker wrote there within the window, as far as it is still in use."""
    growth_bytes_per_day: int | None = None
    days_until_full: float | None = None
    observed_s: float = 0


class Throttle(NamedTuple):
    """A spell in which a rate or a quota held a tenant's clients up, with no long break."""

    tenant: str
    direction: str
    """`produce` or `fetch`."""
    held_s: float
    lasted_s: float
    ended_s_ago: float
    bytes_per_s: int | None
    """The tenant's rate. Without one, it was a client quota."""


class Setup(NamedTuple):
    max_open_files: int
    max_connections: int
    hot_window_bytes: int
    cache_bytes: int
    tiers: Sequence[str] = ()
    """Those beside the hot one."""


class NodeEvidence(NamedTuple):
    node: int
    setup: Setup
    open_files: OpenFiles
    swap: Swap | None = None
    faults: Sequence[str] = ()
    """Without what has a cause of its own."""
    steps: Sequence[Step] = ()
    """The oldest first."""
    disks: Sequence[Disk] = ()
    braking_bytes: int | None = None
    """What waits to settle, while producers are slowed for that."""


class HotPartition(NamedTuple):
    """A topic's busiest partition, and a sample of its newest messages."""

    partition: int
    messages: int
    sampled: int = 0
    keyed: int = 0
    commonest_key: int = 0
    """How many of the sample have it."""
    span_s: float = 0
    """From the first of those messages to the last, by their timestamps."""


class TopicEvidence(NamedTuple):
    """What was lately written to it."""

    name: str
    partitions: int
    messages: int
    size_bytes: int
    hottest: HotPartition
    leaders: Sequence[int] = ()
    """Those that took the writes."""
    replicas: int = 1
    is_sync: bool = True


class Probe(NamedTuple):
    """A read of a group's backlog that the doctor made itself."""

    node: int
    messages: int
    size_bytes: int
    took_s: float
    has_failed: bool = False


class GroupEvidence(NamedTuple):
    """A group that seemed behind in a topic, and was watched for a few seconds."""

    group: str
    topic: str
    members: int
    """0 also if none of them subscribes to the topic."""
    partitions: int
    """Of all topics that they subscribe to."""
    is_share: bool
    lag: int
    worst_partition: int
    worst_lag: int
    oldest_s: float
    """The age of the first unread message there."""
    committed_s_ago: float
    watched_s: float = 0
    read_per_s: float = 0
    written_per_s: float = 0
    unstarted: int = 0
    """Messages as new as the oldest of `lag`, in partitions where it has yet to commit."""
    probe: Probe | None = None
    sampled: float = 1
    """The share of the topic's partitions that these figures cover."""

    @property
    def backlog(self) -> int:
        return self.lag + self.unstarted

    @property
    def waited_s(self) -> float:
        """How old that message was at the last commit. Below 0, it had yet to come."""
        return self.oldest_s - self.committed_s_ago


class Crowd(NamedTuple):
    """A group with more members than its topics have partitions."""

    group: str
    topics: Sequence[str]
    members: int
    partitions: int


class Evidence(NamedTuple):
    """Only what the caller may see. A tenant's has no nodes and no cluster."""

    nodes: Sequence[NodeEvidence] = ()
    topics: Sequence[TopicEvidence] = ()
    groups: Sequence[GroupEvidence] = ()
    crowds: Sequence[Crowd] = ()
    throttles: Sequence[Throttle] = ()
    cluster: Sequence[ClusterStatus] = ()
    """If anything was amiss, two looks a moment apart."""


def revive(kind: Any, carried: Any) -> Any:
    """Gives the types back to named tuples that have come from another node as plain ones."""
    if carried is None:
        return None
    if get_origin(kind) is Sequence:
        return [revive(get_args(kind)[0], each) for each in carried]
    if isinstance(kind, UnionType):
        return revive(get_args(kind)[0], carried)
    if hasattr(kind, "_fields"):
        return kind(*map(revive, _field_kinds(kind), carried))
    return carried


@cache
def _field_kinds(kind: type) -> list[Any]:
    return list(get_type_hints(kind).values())
