"""One epoch of one shard's leader, without I/O: what is committed, and what to ask of etcd.

It commits only what every member of the in-sync set has, and only a member can be elected. So a
leader that has been replaced commits nothing: its successor no longer acknowledges, and the
compare-and-swap that would take the successor out of the set fails.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import Enum, IntFlag, auto
from typing import NamedTuple

from siltmq._cluster.membership.records import ShardRecord, least_in_sync

# After an election, members have this long to be heard of.
_GRACE_S = 2.0
# The longest that a follower may be behind when commits start to wait for it.
_JOINING_LAG_S = 0.5
_HANDOVER_S = 1.0
_STEADY_S = 5.0
# Taking a failed member out of the set should take no longer.
_SHRINKING_S = 2.0


class Condition(IntFlag):
    """What a follower says of itself."""

    FIT = 1
    """It could lead."""
    FULL = 2
    USES_RETIRED = 4
    STOPPING = 8


class Urge(Enum):
    """Whether the leader has cause to hand over."""

    STAY = auto()
    IF_NOT_PREFERRED = auto()
    LEAVE = auto()
    """It is stopping, has failed, is damaged, or lacks the catalog."""


@dataclass(slots=True)
class FollowerProgress:
    copy: int | None = None
    run: int = 0
    durable: int = 0
    synced: int = 0
    condition: int = 0
    is_lost: bool = False
    is_joining: bool = False
    """Commits wait for it, so that it can come level with them and be proposed."""
    behind_since_s: float | None = None
    goal: int = 0
    goal_s: float = 0
    """When the log ended at `goal`. Once the follower is there, it is no further behind."""
    steady_since_s: float = 0


class Proposal(NamedTuple):
    """It is asked for again and again until the record has changed, by it or not."""

    record: ShardRecord
    revision: int


class LeaderRules:
    def __init__(
        self, record: ShardRecord, revision: int, start: int, now_s: float, max_lag_s: float
    ) -> None:
        """`start` is where the epoch's first frame ends."""
        self.record = record
        self.commit = 0
        self.vouch_limit = 0
        self.proposal: Proposal | None = None
        self.followers: dict[int, FollowerProgress] = {}
        self.live = frozenset(record.in_sync)
        """The members that are alive and have caught up, as of the last `review`."""
        self.lacks_replicas = False
        """Too few members answer, or a change of the set hangs, so it commits nothing."""
        self.handover_ends_s: float | None = None
        """Until then it takes no new writes, so that those in flight can be answered."""
        self.yields_until_s = now_s
        """Until then it hands over as soon as the preferred leader is fit, as an operator asked."""
        self._node = record.leader
        self._revision = revision
        self._start = self._end = start
        self._durable = self._synced = 0
        self._durable_moved_s = now_s
        self._began_s = self._whole_s = now_s
        self._max_lag_s = max_lag_s
        self._rests_until_s = now_s
        self._awaited: Sequence[FollowerProgress] | None = None
        self._list_awaited()

    @property
    def is_established(self) -> bool:
        return self.commit >= self._start

    def is_hanging(self, now_s: float) -> bool:
        """Its own disk has taken nothing for as long as a follower may lag."""
        return self._durable < self._end and now_s - self._durable_moved_s > self._max_lag_s

    def any_member_is(self, condition: Condition) -> bool:
        return any(each.condition & condition for each in self._awaited or ())

    @property
    def released_before(self) -> int:
        """See `Standing`."""
        if self._awaited is None or self.any_member_is(Condition.USES_RETIRED):
            return 0
        return min([self.commit, *(each.durable for each in self._awaited)])

    def grow(self, end: int, durable: int, synced: int, now_s: float) -> None:
        """The leader's own log has."""
        if durable > self._durable or self._durable >= self._end:
            self._durable_moved_s = now_s
        if end > self._end:
            self._end = end
            for each in self.followers.values():
                if each.behind_since_s is None:
                    each.behind_since_s, each.goal, each.goal_s = now_s, end, now_s
        self._durable, self._synced = durable, synced
        self._advance()

    def follow(self, node: int, copy: int, run: int, now_s: float) -> None:
        """A follower's log is now a prefix of ours. It counts from its first acknowledgement."""
        old = self.followers.get(node)
        is_member = self.record.in_sync.get(node) == copy and not (old and old.is_lost)
        since_s = now_s if old is None or old.behind_since_s is None else old.behind_since_s
        self.followers[node] = FollowerProgress(
            copy,
            run,
            behind_since_s=since_s if is_member else now_s - self._max_lag_s,
            goal=self._end,
            goal_s=now_s,
            steady_since_s=now_s,
        )
        self._list_awaited()

    def acknowledge(
        self, node: int, durable: int, synced: int, condition: int, now_s: float
    ) -> None:
        each = self.followers[node]
        each.durable, each.synced, each.condition = durable, synced, condition
        if durable >= self._end:
            each.behind_since_s = None
        elif durable >= each.goal:
            each.behind_since_s, each.goal, each.goal_s = each.goal_s, self._end, now_s
        self._advance()

    def lose(self, node: int) -> None:
        """It has hung up, or has to be rebuilt."""
        each = self.followers.setdefault(node, FollowerProgress())
        each.is_lost, each.is_joining = True, False
        self._list_awaited()

    def observe(self, record: ShardRecord, revision: int) -> None:
        """Of this epoch."""
        if revision > self._revision:
            self.record, self._revision, self.proposal = record, revision, None
            self._list_awaited()

    def review(self, now_s: float, present: Collection[int], urge: Urge, *, has_etcd: bool) -> None:
        """Call it after any event but the steady flow, and a few times a second."""
        record = self.record
        self.live = frozenset(n for n in record.in_sync if self._is_live(n, now_s, present))
        self._admit_joiners(now_s, has_etcd)
        is_unfinished = len(record.in_sync) < record.floor and now_s - self._began_s < _GRACE_S
        proposed = self.proposal.record.in_sync if self.proposal else ()
        if len(self.live) == len(record.in_sync) and all(
            node in self.live or self.followers[node].is_joining for node in proposed
        ):
            self._whole_s = now_s
        self.lacks_replicas = now_s - self._whole_s > _SHRINKING_S or (
            len(self.live) < record.floor and not is_unfinished
        )
        if self.proposal is None:
            wanted = self._membership()
            if wanted == record and has_etcd:
                wanted = self._handover(now_s, present, urge) or record
            if wanted != record:
                self.proposal = Proposal(wanted, self._revision)
        if self.handover_ends_s is not None and now_s >= self.handover_ends_s:
            self.handover_ends_s, self._rests_until_s = None, now_s + _STEADY_S
        self._list_awaited()

    def successor(self, present: Collection[int], urge: Urge, now_s: float) -> int | None:
        record = self.record
        fit = [
            node
            for node in record.hosts
            if node in self.live
            and node in present
            and (each := self.followers.get(node))
            and each.condition & Condition.FIT
        ]
        if urge is Urge.LEAVE:
            return next(iter(fit), None)
        if now_s < self._rests_until_s or not self.is_established:
            return None
        if self._node not in record.target and _has_moved(record):
            return next((node for node in fit if node in record.target), None)
        preferred = record.target[0]
        if now_s < self.yields_until_s and preferred in fit:
            return preferred
        if urge is Urge.IF_NOT_PREFERRED and preferred in fit:
            return (
                preferred if now_s - self.followers[preferred].steady_since_s >= _STEADY_S else None
            )
        return None

    def _is_live(self, node: int, now_s: float, present: Collection[int]) -> bool:
        if node == self._node:
            return True
        if (each := self.followers.get(node)) is None:
            return node in present and now_s - self._began_s < _GRACE_S
        return each.copy == self.record.in_sync[node] and self._is_within(
            each, self._max_lag_s, now_s
        )

    @staticmethod
    def _is_within(each: FollowerProgress, lag_s: float, now_s: float) -> bool:
        since_s = each.behind_since_s
        return not each.is_lost and (since_s is None or now_s - since_s < lag_s)

    def _admit_joiners(self, now_s: float, has_etcd: bool) -> None:
        """Not without etcd, since one that failed again could not be taken out."""
        proposed = self.proposal.record.in_sync if self.proposal else ()
        for node, each in self.followers.items():
            is_level = each.is_joining or each.durable >= self.commit
            lag_s = self._max_lag_s if is_level else min(_JOINING_LAG_S, self._max_lag_s)
            each.is_joining = (
                (has_etcd or node in proposed)
                and node in self.record.hosts
                and self.record.in_sync.get(node) != each.copy
                and each.durable > 0
                and not each.condition & (Condition.USES_RETIRED | Condition.STOPPING)
                and self._is_within(each, lag_s, now_s)
            )
            if node not in self.live:
                each.steady_since_s = now_s

    def _membership(self) -> ShardRecord:
        record = self.record
        joined = {
            node: each.copy
            for node, each in self.followers.items()
            if each.is_joining
            and each.copy is not None
            and each.durable >= max(self.commit, self._start)
            and each.synced >= self.vouch_limit
        }
        replicas = tuple(dict.fromkeys((*record.replicas, *joined)))
        record = replace(record, replicas=replicas, in_sync={**record.in_sync, **joined})
        lagging = [n for n in record.in_sync if n not in self.live and n not in joined]
        if self._node in record.target and _has_moved(record, lagging):
            in_sync = {n: copy for n, copy in record.in_sync.items() if n in record.target}
            record = replace(record, replicas=record.target, in_sync=in_sync)
        for node in lagging:
            record = replace(record, in_sync=record.in_sync_without(node))
        stuck = tuple(node for node in lagging if node in record.in_sync)
        return replace(record, lagging=stuck, claims={})

    def _handover(self, now_s: float, present: Collection[int], urge: Urge) -> ShardRecord | None:
        record, successor = self.record, self.successor(present, urge, now_s)
        if successor is None:
            self.handover_ends_s = None
            return None
        if self.handover_ends_s is None:
            self.handover_ends_s = now_s + _HANDOVER_S
        is_forced = now_s >= self.handover_ends_s and urge is Urge.LEAVE
        if self.commit < self._end and not is_forced:
            return None
        self.handover_ends_s = now_s + _HANDOVER_S
        # The successor may have died unnoticed, so only it may make itself the last member.
        is_leaving = urge is Urge.LEAVE and len(record.in_sync.keys() - {self._node}) > 1
        in_sync = record.in_sync_without(self._node) if is_leaving else record.in_sync
        run, epoch = self.followers[successor].run, record.epoch + 1
        return replace(record, in_sync=in_sync, leader=successor, run=run, epoch=epoch)

    def _list_awaited(self) -> None:
        """None if a commit would have to wait for a copy that isn't there."""
        members = set(self.record.in_sync.items())
        if self.proposal:  # it may have been taken already
            members.update(self.proposal.record.in_sync.items())
        members.update((n, p.copy or 0) for n, p in self.followers.items() if p.is_joining)
        found = [(self.followers.get(node), copy) for node, copy in members if node != self._node]
        awaited = [each for each, copy in found if each and each.copy == copy]
        is_whole = len(awaited) == len(found) and len(self.record.in_sync) >= self.record.floor
        self._awaited = awaited if is_whole else None
        self._advance()

    def _advance(self) -> None:
        if self._awaited is not None:
            durable, synced = self._durable, self._synced
            for each in self._awaited:
                durable, synced = min(durable, each.durable), min(synced, each.synced)
            self.commit = max(self.commit, durable)
            self.vouch_limit = max(self.vouch_limit, min(synced, self.commit))


def _has_moved(record: ShardRecord, lagging: Collection[int] = ()) -> bool:
    """Every node of the target has caught up once, and enough of them are in sync now."""
    live = [node for node in record.target if node in record.in_sync and node not in lagging]
    return set(record.target) < set(record.replicas) and (
        len(live) >= least_in_sync(len(record.target))
    )
