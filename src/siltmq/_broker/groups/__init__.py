"""Consumer groups: who belongs to them, and how far they have read."""

from siltmq._broker.groups.classic.cycle import GroupState
from siltmq._broker.groups.classic.group import ClassicGroup
from siltmq._broker.groups.classic.messages import (
    Assigned,
    ClassicProfile,
    Join,
    Joined,
    MemberIdRequiredError,
    Sync,
)
from siltmq._broker.groups.consumer.group import ConsumerGroup, ConsumerState
from siltmq._broker.groups.coordinator import GroupCoordinator
from siltmq._broker.groups.identity import Identity
from siltmq._broker.groups.offsets.position import NO_POSITION, Position
from siltmq._broker.groups.share.group import ShareGroup, ShareState

__all__ = [
    "NO_POSITION",
    "Assigned",
    "ClassicGroup",
    "ClassicProfile",
    "ConsumerGroup",
    "ConsumerState",
    "GroupCoordinator",
    "GroupState",
    "Identity",
    "Join",
    "Joined",
    "MemberIdRequiredError",
    "Position",
    "ShareGroup",
    "ShareState",
    "Sync",
]
