"""Drops offsets past their retention, and groups with neither members nor offsets."""

import asyncio
from typing import NamedTuple

from siltmq._broker.groups.classic.cycle import GroupState
from siltmq._broker.groups.consumer.group import ConsumerGroup
from siltmq._broker.groups.offsets.position import STEP_ROWS
from siltmq._broker.groups.registry import Group, Registry, Resting
from siltmq._broker.groups.share.group import ShareGroup
from siltmq._broker.groups.share.records import ShareSummary
from siltmq._broker.groups.store import GroupStore, Written, durable
from siltmq._clock import Clock
from siltmq._kernels.policies import Policies

# What a group and a write cost, as so many offsets looked at.
_GROUP_ROWS = 16
_WRITE_ROWS = 64


class _Use(NamedTuple):
    """While this stays the same, so does what a group may lose."""

    until_ms: int
    roster_changes: int


class Expiry:
    """One sweep over all groups."""

    def __init__(
        self,
        groups: Registry,
        store: GroupStore,
        policies: Policies,
        clock: Clock,
        retention_ms: int,
    ) -> None:
        self._groups = groups
        self._store = store
        self._policies = policies
        self._clock = clock
        self._retention_ms = retention_ms
        self._writes: list[Written] = []
        self._rows_this_turn = 0

    async def run(self) -> None:
        for group_id in self._groups.ids():
            self._groups.rest_if_vacant(group_id)
            await self._sweep(group_id)
            await self._pace(_GROUP_ROWS)
        await durable(*self._writes)

    async def _sweep(self, group_id: str) -> None:
        group, offsets = self._groups.peek(group_id), self._store.offsets
        if (use := _use_of(group)) is None or self._groups.is_pulled(group_id):
            return
        spared, is_known = (
            await group.find_subscribed() if isinstance(group, Group) else (set(), True)
        )
        if not is_known:
            return
        walk = offsets.walk(STEP_ROWS, group_id)
        while not walk.done and _use_of(group := self._groups.peek(group_id)) == use:
            count = offsets.count(group_id)
            old = offsets.outlived(
                walk, self._policies, spared, self._clock(), self._retention_ms, use.until_ms
            )
            if old or not count:
                in_flight = self._store.queues_in_flight(group_id)
                if isinstance(group, Resting) and len(old) == count and not in_flight:
                    self._writes.append(self._groups.remove(group_id))
                elif old := old - in_flight:
                    self._writes.append(self._store.remove_offsets(group_id, old))
            await self._pace(min(count, STEP_ROWS))

    async def _pace(self, rows: int) -> None:
        self._rows_this_turn += rows
        if self._rows_this_turn + _WRITE_ROWS * len(self._writes) >= STEP_ROWS:
            # Writes that share an fsync are applied in one turn, so they must not pile up.
            writes, self._writes, self._rows_this_turn = self._writes, [], 0
            await durable(*writes)
            await asyncio.sleep(0)


def _use_of(group: Group | Resting | None) -> _Use | None:
    """None for a group that has gone, or is a classic one that is rebalancing, or a share group."""
    if isinstance(group, ShareGroup | ShareSummary):
        return None
    if isinstance(group, Resting):
        return _Use(group.time_ms, 0)
    if isinstance(group, ConsumerGroup):
        return _Use(0 if group.members else group.to_summary().time_ms, group.members.changes)
    if group and group.state is GroupState.EMPTY:
        return _Use(group.to_generation().time_ms, 0)
    if group and group.state is GroupState.STABLE:
        return _Use(0, group.members.changes)
    return None
