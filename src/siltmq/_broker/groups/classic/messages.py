"""What members of a classic group ask, and what they are told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from siltmq._broker.groups.identity import Identity
from siltmq._broker.groups.limits import MEMBER_OVERHEAD_BYTES
from siltmq._errors import ErrorCode, RefusedError


@dataclass(frozen=True, slots=True)
class ClassicProfile:
    """What a member says about itself each time it joins."""

    client_id: str
    client_host: str
    session_timeout_ms: int
    rebalance_timeout_ms: int
    protocols: Mapping[str, bytes]
    """Opaque metadata for each protocol that the member speaks, its favourite first."""

    @property
    def size_bytes(self) -> int:
        """Roughly the memory that the member takes, so that a limit on it bounds members too."""
        protocols = sum(len(name) + len(metadata) for name, metadata in self.protocols.items())
        return MEMBER_OVERHEAD_BYTES + len(self.client_id) + protocols


@dataclass(frozen=True, slots=True)
class Join:
    identity: Identity
    protocol_type: str
    profile: ClassicProfile
    confirms_member_id: bool = True
    """The client can take a new id and ask again, so its lost requests leave no ghost members."""
    can_skip_assignment: bool = True
    """The client understands being told that it leads a group whose assignment stands."""


@dataclass(frozen=True, slots=True)
class Joined:
    member_id: str
    generation: int
    protocol_type: str
    protocol: str
    leader_id: str
    members: Sequence[tuple[Identity, bytes]] = ()
    """Everyone's metadata for the chosen protocol. Only the leader gets it."""
    skip_assignment: bool = False


@dataclass(frozen=True, slots=True)
class Sync:
    identity: Identity
    generation: int
    assignments: Mapping[str, bytes]
    """By member id. Only the leader's count."""
    protocol_type: str | None = None
    protocol: str | None = None


@dataclass(frozen=True, slots=True)
class Assigned:
    protocol_type: str
    protocol: str
    assignment: bytes


class MemberIdRequiredError(RefusedError):
    """The client must join again, as `member_id`."""

    def __init__(self, member_id: str) -> None:
        super().__init__(ErrorCode.MEMBER_ID_REQUIRED)
        self.member_id = member_id
