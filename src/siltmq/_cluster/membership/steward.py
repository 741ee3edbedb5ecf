"""Makes shards, and changes where they should lie. Their leaders then carry that out.

It all goes through etcd, so any node may do it. Every method raises RefusedError.
"""

import random
from collections.abc import AsyncIterator, Callable, Container, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

from siltmq._cluster.local_shards import FIRST_DATA_SHARD, SHARDS_AT_ONCE, ShardEntry
from siltmq._cluster.membership.planning import Layout, Site, Target
from siltmq._cluster.membership.records import (
    CLUSTER_KEY,
    NEXT_SHARD_KEY,
    NODES,
    SHARDS,
    ShardRecord,
    key_of,
)
from siltmq._cluster.membership.registry import ClusterRegistry
from siltmq._cluster.membership.store import ABSENT, UnreachableError
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.bounded import run_bounded

INTERNAL_FACTOR = 3


class Steward:
    def __init__(self, registry: ClusterRegistry, rng: random.Random) -> None:
        self._registry = registry
        self._rng = rng

    def sites(self) -> dict[int, Site]:
        nodes, present = self._registry.nodes, self._registry.present
        return {n: Site(r.rack, n in present) for n, r in nodes.items() if not r.is_draining}

    def layout(self) -> Layout:
        """Of the data shards."""
        return self._layout_of(lambda shard_id: shard_id >= FIRST_DATA_SHARD)

    async def new_ids(self, count: int) -> range:
        """Never reused, since a node's catalog may be behind its records."""
        registry = self._registry
        async with self._etcd():
            while True:
                first = int((registry.value_of(NEXT_SHARD_KEY) or b"0").split()[0])
                # The random part tells our change from another node's that reserved as many.
                value = b"%d %d" % (first + count, self._rng.getrandbits(64))
                if await registry.swap(NEXT_SHARD_KEY, registry.revision_of(NEXT_SHARD_KEY), value):
                    return range(first, first + count)

    async def create(
        self,
        entries: Mapping[int, ShardEntry],
        targets: Mapping[int, Target],
        is_assigned: bool = False,
    ) -> None:
        async def create(shard_id: int) -> None:
            entry, target = entries[shard_id], targets[shard_id]
            record = ShardRecord(
                tag=self._rng.randrange(1, 2**32),
                sync=entry.flush_mode == "sync",
                name=entry.name(shard_id),
                queue=entry.queue,
                target=target,
                is_assigned=is_assigned,
                replicas=target,
            )
            await self._registry.swap(key_of(SHARDS, shard_id), ABSENT, record.encode())

        async with self._etcd():
            await run_bounded(create, entries, SHARDS_AT_ONCE)

    async def mark_dropped(self, shard_id: int) -> None:
        """For one that holds no message any more. Each node then removes its copy."""
        async with self._etcd():
            await self._registry.change_shard(shard_id, lambda old: replace(old, is_dropped=True))

    async def mark_clamped(self, shard_id: int, epoch: int) -> None:
        def clamped(old: ShardRecord) -> ShardRecord:
            return replace(old, is_lossy=False) if old.epoch == epoch else old

        async with self._etcd():
            await self._registry.change_shard(shard_id, clamped)

    async def tend(self) -> None:
        """What happens by itself: internal shards grow, drained nodes empty, leaders even out."""
        sites = self.sites()
        internal, data = (
            self._layout_of(lambda shard_id: shard_id < FIRST_DATA_SHARD),
            self.layout(),
        )
        for shard_id in internal.targets:
            internal.resize(shard_id, INTERNAL_FACTOR)
        for shard_id, target in data.targets.items():
            if len(target) <= len(sites) and not sites.keys() >= set(target):
                data.resize(shard_id, len(target))
        assigned = {n for n, record in self._registry.shards.items() if record.is_assigned}
        for layout in (internal, data):
            layout.even_out_leaders(fixed=assigned)
            await self._apply(layout, unassigned=layout.targets.keys() - assigned)
        await self._forget_drained()

    async def rebalance(self) -> int:
        """Returns how many shards are to move, as do the next two."""
        internal = self._layout_of(lambda shard_id: shard_id < FIRST_DATA_SHARD)
        moving = 0
        for layout in (internal, self.layout()):
            layout.spread()
            layout.even_out_leaders()
            moving += await self._apply(layout)
        return moving

    async def replicate(self, factor: int) -> int:
        """Give every shard at least so many replicas."""
        self.check_factor(factor)
        layout = self.layout()
        for shard_id, target in layout.targets.items():
            if len(target) < factor:
                layout.resize(shard_id, factor)
        layout.even_out_leaders()
        return await self._apply(layout)

    async def drain(self, node: int, *, is_draining: bool = True) -> int:
        registry, key = self._registry, key_of(NODES, node)
        if node not in registry.nodes:
            known = ", ".join(map(str, sorted(registry.nodes)))
            raise RefusedError(ErrorCode.INVALID_REQUEST, f"there is no node {node}, only {known}")
        most = max(map(len, self.layout().targets.values()), default=1)
        if is_draining and (left := len(self.sites().keys() - {node})) < most:
            raise RefusedError(
                ErrorCode.INVALID_REQUEST,
                f"that would leave {_nodes(left)} for a replication factor of {most};"
                " add a node first",
            )
        async with self._etcd():
            while (old := registry.nodes.get(node)) and old.is_draining != is_draining:
                new = replace(old, is_draining=is_draining)
                await registry.swap(key, registry.revision_of(key), new.encode())
        if not is_draining:
            await self._keep_on(node)
        await self.tend()
        return sum(node in each.hosts for each in registry.shards.values()) if is_draining else 0

    async def retarget(self, shard_id: int, target: Target) -> None:
        def assigned(old: ShardRecord) -> ShardRecord:
            return replace(_with_target(target, old), is_assigned=True)

        async with self._etcd():
            await self._registry.change_shard(shard_id, assigned)

    async def throttle(self, bytes_per_s: int) -> None:
        registry = self._registry
        async with self._etcd():
            while registry.cluster and registry.cluster.move_bytes_per_s != bytes_per_s:
                new = replace(registry.cluster, move_bytes_per_s=bytes_per_s)
                await registry.swap(CLUSTER_KEY, registry.revision_of(CLUSTER_KEY), new.encode())

    def check_factor(self, factor: int) -> None:
        count = len(self.sites())
        if not 1 <= factor <= count:
            raise RefusedError(
                ErrorCode.INVALID_REPLICATION_FACTOR,
                f"a replication factor of {factor} is not possible on {_nodes(count)}",
            )

    def check_target(self, nodes: Sequence[int]) -> None:
        if not nodes or len(set(nodes)) < len(nodes) or not self.sites().keys() >= set(nodes):
            known = ", ".join(map(str, sorted(self.sites())))
            raise RefusedError(
                ErrorCode.INVALID_REPLICA_ASSIGNMENT,
                f"each partition needs some of the nodes {known}, and each at most once",
            )

    def _layout_of(self, is_wanted: Callable[[int], bool]) -> Layout:
        records = sorted(self._registry.shards.items())
        targets = {n: r.target for n, r in records if is_wanted(n) and not r.is_dropped}
        return Layout(self.sites(), targets)

    async def _apply(self, layout: Layout, unassigned: Container[int] = ()) -> int:
        """The plan took it that no client had chosen the order of those `unassigned`."""
        records = self._registry.shards
        changes = {n: new for n, new in layout.targets.items() if new != layout.before[n]}

        def retarget(shard_id: int, old: ShardRecord) -> ShardRecord:
            if old.target != layout.before[shard_id] or (
                old.is_assigned and shard_id in unassigned
            ):
                return old  # somebody else has decided meanwhile
            return _with_target(changes[shard_id], old)

        async with self._etcd(is_needed=bool(changes)):
            await run_bounded(
                lambda n: self._registry.change_shard(n, partial(retarget, n)),
                [n for n in changes if n in records],
                SHARDS_AT_ONCE,
            )
        return sum(set(new) != set(layout.before[n]) for n, new in changes.items())

    async def _keep_on(self, node: int) -> None:
        """Call off the moves away from it whose new replica has yet to catch up."""

        def kept(old: ShardRecord) -> ShardRecord:
            new = next((each for each in old.target if each not in old.replicas), None)
            if old.is_dropped or node in old.target or node not in old.replicas:
                return old
            return replace(old, target=tuple(node if each == new else each for each in old.target))

        registry = self._registry
        async with self._etcd():
            await run_bounded(
                lambda n: registry.change_shard(n, kept), list(registry.shards), SHARDS_AT_ONCE
            )

    async def _forget_drained(self) -> None:
        """Those that hold nothing and have stopped."""
        registry = self._registry
        for node, record in list(registry.nodes.items()):
            if record.is_draining and node not in registry.present:
                held = {n: each for n, each in registry.shards.items() if node in each.hosts}
                async with self._etcd():
                    for shard_id in [n for n, each in held.items() if each.is_dropped]:
                        await registry.change_shard(
                            shard_id, partial(ShardRecord.rid_of, node=node)
                        )
                    if not held:
                        key = key_of(NODES, node)
                        await registry.swap(key, registry.revision_of(key), None)

    @asynccontextmanager
    async def _etcd(self, *, is_needed: bool = True) -> AsyncIterator[None]:
        try:
            if is_needed and self._registry.outage:
                raise UnreachableError(self._registry.outage)
            yield
        except UnreachableError as error:
            message = f"this needs etcd, which doesn't answer: {error}"
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, message) from None


def _nodes(count: int) -> str:
    return "1 node" if count == 1 else f"{count} nodes"


def _with_target(target: Target, old: ShardRecord) -> ShardRecord:
    if old.is_dropped:
        return old
    return replace(old, target=target, replicas=old.replicas if old.in_sync else target)
