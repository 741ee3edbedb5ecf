"""The members of one classic group, indexed so that admitting one doesn't visit the others."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from siltmq._broker.groups.classic.messages import Assigned, ClassicProfile, Joined
from siltmq._broker.groups.identity import Identity
from siltmq._broker.groups.waiting import Reply, Timer
from siltmq._errors import ErrorCode, RefusedError


@dataclass(eq=False, slots=True)
class ClassicMember:
    identity: Identity
    profile: ClassicProfile
    assignment: bytes = b""
    is_new: bool = False
    """It has not been part of a generation yet, so it can't send heartbeats."""
    session: Timer = field(default_factory=Timer)
    join_reply: Reply[Joined] = field(default_factory=Reply)
    sync_reply: Reply[Assigned] = field(default_factory=Reply)

    @property
    def id(self) -> str:
        return self.identity.member_id

    @property
    def is_static(self) -> bool:
        return self.identity.instance_id is not None

    def dismiss(self, code: ErrorCode) -> None:
        self.session.stop()
        self.join_reply.refuse(code)
        self.sync_reply.refuse(code)


class ClassicRoster:
    def __init__(self) -> None:
        self.size_bytes = 0
        self.changes = 0
        self._by_id: dict[str, ClassicMember] = {}
        self._by_instance_id: dict[str, ClassicMember] = {}
        self._speakers: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._by_id)

    def __iter__(self) -> Iterator[ClassicMember]:
        return iter(self._by_id.values())

    def add(self, member: ClassicMember) -> None:
        self._by_id[member.id] = member
        if member.identity.instance_id is not None:
            self._by_instance_id[member.identity.instance_id] = member
        self._count_in(member.profile)

    def remove(self, member: ClassicMember) -> None:
        del self._by_id[member.id]
        if member.identity.instance_id is not None:
            del self._by_instance_id[member.identity.instance_id]
        self._count_out(member.profile)

    def update(self, member: ClassicMember, profile: ClassicProfile) -> None:
        self._count_out(member.profile)
        member.profile = profile
        self._count_in(profile)

    def find(self, identity: Identity) -> ClassicMember | None:
        """Look up by member id, or by instance id if the member id is blank."""
        if not identity.member_id and identity.instance_id is not None:
            return self._by_instance_id.get(identity.instance_id)
        return self._by_id.get(identity.member_id)

    def verify(self, identity: Identity) -> ClassicMember:
        """Return the sender of a request, unless it is a stranger or has been replaced."""
        if identity.instance_id is None:
            member = self._by_id.get(identity.member_id)
        else:
            member = self._by_instance_id.get(identity.instance_id)
        if member is None:
            raise RefusedError(ErrorCode.UNKNOWN_MEMBER_ID)
        if member.id != identity.member_id:
            raise RefusedError(ErrorCode.FENCED_INSTANCE_ID)
        return member

    def common(self, protocols: Iterable[str]) -> list[str]:
        """Those of `protocols` that every member speaks, in the order given."""
        return [name for name in protocols if self._speakers[name] == len(self)]

    def elect_protocol(self) -> str:
        """Each member votes for its favourite among the protocols that all speak."""
        votes = Counter(self.common(member.profile.protocols)[0] for member in self)
        return votes.most_common(1)[0][0]

    def rebalance_timeout_ms(self) -> int:
        return max((member.profile.rebalance_timeout_ms for member in self), default=0)

    def _count_in(self, profile: ClassicProfile) -> None:
        self.changes += 1
        self.size_bytes += profile.size_bytes
        self._speakers.update(profile.protocols.keys())

    def _count_out(self, profile: ClassicProfile) -> None:
        self.changes += 1
        self.size_bytes -= profile.size_bytes
        self._speakers -= Counter(profile.protocols.keys())
