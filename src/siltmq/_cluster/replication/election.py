"""Who may lead a shard whose leader is gone. Each node only ever proposes itself."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from siltmq._cluster.membership.records import ShardRecord

_NOTHING = -1, 0


class Candidate(NamedTuple):
    node: int
    run: int
    copy: int | None
    is_sound: bool
    """It is undamaged, and takes writes."""
    is_doubtful: bool
    """It is async, and has neither stopped cleanly nor caught up with a leader since."""
    last_epoch: int
    end: int

    def is_member_of(self, record: ShardRecord) -> bool:
        return self.copy is not None and record.in_sync.get(self.node) == self.copy

    def may_lead(self, record: ShardRecord) -> bool:
        """The only replica serves what it can, as a single node does."""
        return self.is_member_of(record) and (self.is_sound or len(record.replicas) == 1)


def candidacy(
    record: ShardRecord, me: Candidate, written_off: Collection[int] = ()
) -> ShardRecord | None:
    """What to put in etcd, if anything. Nobody waits for the claims of `written_off` nodes."""
    if not record.in_sync:  # it has never been led, so every copy is empty
        if me.copy is None or not me.is_sound:
            return None
        return _won(replace(record, in_sync={me.node: me.copy}), me)
    may_lead = me.may_lead(record)
    if may_lead and not me.is_doubtful:
        if record.leader != me.node:
            record = replace(record, in_sync=record.in_sync_without(record.leader))
        return _won(record, me)
    if record.sync or me.node not in record.in_sync:
        return None
    claims = {**record.claims, me.node: (me.last_epoch, me.end) if may_lead else _NOTHING}
    has_heard_all = all(node in claims or node in written_off for node in record.in_sync)
    best = max(claims, key=lambda node: (node not in written_off, claims[node], -node))
    if may_lead and has_heard_all and me.node == best:
        return _won(replace(record, is_lossy=True), me)
    return None if claims == record.claims else replace(record, claims=claims)


def turn_of(record: ShardRecord, node: int, present: Collection[int]) -> int:
    """How many would be asked before this node, so that they seldom compete."""
    members = record.in_sync or record.hosts
    rivals = [n for n in record.hosts if n in members and n in present and n != record.leader]
    return rivals.index(node) if node in rivals else len(rivals)


def _won(record: ShardRecord, me: Candidate) -> ShardRecord:
    epoch = max(record.epoch, me.last_epoch) + 1
    return replace(record, leader=me.node, run=me.run, epoch=epoch, claims={}, lagging=())
