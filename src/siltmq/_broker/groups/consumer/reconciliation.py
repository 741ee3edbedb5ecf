"""Moves a member one step towards its target.

A member first gives up what it is to lose, and only then enters the target's epoch. There it gets
each new partition as soon as no other member holds it. So no partition ever has two owners.
"""

from collections.abc import Callable, Collection, Mapping

from siltmq._broker.groups.assigned.member import Member, PartitionHolding


def next_holding(
    member: Member,
    target_epoch: int,
    owned: Collection[int] | None,
    held: set[int],
    exists: Callable[[int], bool],
) -> PartitionHolding:
    """`owned` is what the member has just reported, if anything, and `held` what all hold."""
    old, target = member.holding, member.target
    if _may_own(old.revoking, owned):
        return old
    gained = target - held | target.intersection(old.revoking)
    if old.epoch == target_epoch and not gained and not old.revoking:
        return old
    kept = dict(old.assigned)
    lost = {queue: kept.pop(queue) for queue in old.assigned.keys() - target}
    # A member can't be told of a deleted partition, and so would never report that it has gone.
    lost = {queue: epoch for queue, epoch in lost.items() if exists(queue)}
    if _may_own(lost, owned):
        return PartitionHolding(old.epoch, old.epoch, kept, lost)
    return PartitionHolding(target_epoch, old.epoch, kept | dict.fromkeys(gained, target_epoch))


def _may_own(queues: Mapping[int, int], owned: Collection[int] | None) -> bool:
    return bool(queues) and (owned is None or not queues.keys().isdisjoint(owned))
