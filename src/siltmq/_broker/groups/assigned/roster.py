"""The members of one consumer or share group, and the partitions that they hold."""

from collections import Counter
from collections.abc import Iterator, Sequence

from siltmq._broker.groups.assigned.member import Member, PartitionHolding, Profile, Subscription
from siltmq._broker.groups.identity import Identity
from siltmq._broker.groups.limits import MAX_GROUP_BYTES
from siltmq._errors import ErrorCode, RefusedError

MAX_PATTERN_SUBSCRIPTIONS = 64
"""Different ones in a group. Each may match every topic."""


class Roster:
    def __init__(self) -> None:
        self.changes = 0
        self.held: set[int] = set()
        self.subscriptions: Counter[Subscription] = Counter()
        self._size_bytes = 0
        self._pattern_subscriptions = 0
        self._assignor_votes: Counter[str | None] = Counter()
        self._by_id: dict[str, Member] = {}
        self._by_instance_id: dict[str, Member] = {}

    def __len__(self) -> int:
        return len(self._by_id)

    def __iter__(self) -> Iterator[Member]:
        return iter(self._by_id.values())

    def get(self, member_id: str) -> Member | None:
        return self._by_id.get(member_id)

    def with_instance_id(self, instance_id: str | None) -> Member | None:
        return None if instance_id is None else self._by_instance_id.get(instance_id)

    def verify(self, identity: Identity) -> Member:
        """Return the sender of a request, unless it is a stranger or has been replaced."""
        member_id, instance_id = identity
        member = self.get(member_id) if instance_id is None else self.with_instance_id(instance_id)
        if member is None:
            message = f"{instance_id or member_id!r} is not a member of the group"
            raise RefusedError(ErrorCode.UNKNOWN_MEMBER_ID, message)
        if member.id != member_id:
            message = f"member {member.id!r} has taken over the instance id {instance_id!r}"
            raise RefusedError(ErrorCode.FENCED_INSTANCE_ID, message)
        return member

    def check_room(self, profile: Profile, old: Profile | None, max_size: int) -> None:
        wanted, given_up = profile.subscription, old and old.subscription
        patterns = self._pattern_subscriptions
        if wanted.pattern and wanted not in self.subscriptions:
            patterns += not (given_up and given_up.pattern and self.subscriptions[given_up] == 1)
        if old is None and len(self) >= max_size:
            limit = f"{max_size:,} members"
        elif (
            self._size_bytes + profile.size_bytes - (old.size_bytes if old else 0) > MAX_GROUP_BYTES
        ):
            limit = f"{MAX_GROUP_BYTES:,} bytes of members and subscriptions"
        elif patterns > MAX_PATTERN_SUBSCRIPTIONS:
            limit = f"{MAX_PATTERN_SUBSCRIPTIONS} different subscriptions by pattern"
        else:
            return
        raise RefusedError(ErrorCode.GROUP_MAX_SIZE_REACHED, f"a group has at most {limit}")

    def add(self, member: Member) -> None:
        self._count_in(member)
        self.held.update(member.holding.assigned, member.holding.revoking)

    def remove(self, member: Member) -> None:
        self._count_out(member)
        self.hold(member, PartitionHolding())

    def update(self, member: Member, member_id: str, profile: Profile) -> None:
        self._count_out(member)
        member.id, member.profile = member_id, profile
        self._count_in(member)

    def hold(self, member: Member, holding: PartitionHolding) -> None:
        self.held.difference_update(member.holding.assigned, member.holding.revoking)
        self.held.update(holding.assigned, holding.revoking)
        member.holding = holding

    def elect_assignor(self, offered: Sequence[str]) -> str:
        """The one that most members name; the earliest wins a tie."""
        return max(offered, key=self._assignor_votes.__getitem__)

    def _count_in(self, member: Member) -> None:
        self._by_id[member.id] = member
        if member.profile.instance_id is not None:
            self._by_instance_id[member.profile.instance_id] = member
        self._count(member.profile, 1)

    def _count_out(self, member: Member) -> None:
        del self._by_id[member.id]
        if member.profile.instance_id is not None:
            del self._by_instance_id[member.profile.instance_id]
        self._count(member.profile, -1)

    def _count(self, profile: Profile, change: int) -> None:
        subscription, before = profile.subscription, len(self.subscriptions)
        self.changes += 1
        self._size_bytes += change * profile.size_bytes
        self._assignor_votes[profile.assignor] += change
        self.subscriptions[subscription] += change
        if not self.subscriptions[subscription]:
            del self.subscriptions[subscription]
        if subscription.pattern:
            self._pattern_subscriptions += len(self.subscriptions) - before
