"""A member of a consumer or share group. A partition is named by its queue id."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from siltmq._broker.access.reach import Reach
from siltmq._broker.groups.limits import MEMBER_OVERHEAD_BYTES
from siltmq._broker.groups.waiting import Timer

JOINING = 0
LEAVING = -1
AWAY = -2
"""The epoch of a static member that has stopped, and whose partitions wait for its successor."""

_NAME_OVERHEAD_BYTES = 8


@dataclass(frozen=True)
class Subscription:
    names: frozenset[str] = frozenset()
    pattern: str = ""
    reach: Reach | None = None
    """What the pattern may match, if not all. It is not stored: a member gets partitions only in
    the answer to a heartbeat, which has set it again."""

    @cached_property
    def size_bytes(self) -> int:
        names_bytes = sum(map(len, self.names)) + _NAME_OVERHEAD_BYTES * len(self.names)
        return names_bytes + len(self.pattern)


@dataclass(frozen=True, slots=True)
class Profile:
    """What a member has said about itself."""

    instance_id: str | None = None
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    rebalance_timeout_ms: int = 0
    assignor: str | None = None
    subscription: Subscription = field(default_factory=Subscription)

    @property
    def size_bytes(self) -> int:
        return MEMBER_OVERHEAD_BYTES + len(self.client_id) + self.subscription.size_bytes


@dataclass(frozen=True, slots=True)
class PartitionHolding:
    """The partitions that nobody else may have, each with the epoch in which it was given."""

    epoch: int = JOINING
    previous_epoch: int = JOINING
    """The member is still in this one if it missed the last reply."""
    assigned: Mapping[int, int] = field(default_factory=dict)
    revoking: Mapping[int, int] = field(default_factory=dict)
    """It has been told to give these up, and has not said that it has."""

    def has_had(self, queue_id: int, since_epoch: int) -> bool:
        given = self.assigned.get(queue_id, self.revoking.get(queue_id))
        return given is not None and given <= since_epoch


@dataclass(eq=False, slots=True)
class Member:
    id: str
    profile: Profile
    holding: PartitionHolding = field(default_factory=PartitionHolding)
    target: frozenset[int] = frozenset()
    """What it is to have in the end."""
    session: Timer = field(default_factory=Timer)
    revocation: Timer = field(default_factory=Timer)

    def has_reached(self, target_epoch: int) -> bool:
        holding = self.holding
        is_complete = not holding.revoking and len(holding.assigned) == len(self.target)
        return is_complete and holding.epoch == target_epoch

    def stop_timers(self) -> None:
        self.session.stop()
        self.revocation.stop()
