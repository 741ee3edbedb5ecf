"""What an operator sees of a cluster, and can ask of it."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from siltmq._broker.catalog.partition_tally import PartitionTally
from siltmq._broker.clustered.status import (
    ClusterStatus,
    NodeStatus,
    ShardStatus,
    Totals,
)
from siltmq._cluster.membership.records import NOBODY, ShardRecord
from siltmq._cluster.node import ClusterNode
from siltmq._config import Address
from siltmq._errors import RefusedError
from siltmq._loop.turns import Turns

_ASK_S = 2.0
_NAMED = 3
_MAX_TOLD_PROBLEMS = 20

Lead = tuple[int, Mapping[int, int]]
"""A shard's size, and what each follower lacks."""


class Report(NamedTuple):
    """What a node says of itself."""

    problems: list[str]
    leads: dict[int, Lead]


class Operations:
    def __init__(self, cluster: ClusterNode, tally: PartitionTally) -> None:
        self.rebalance = cluster.steward.rebalance
        self.replicate = cluster.steward.replicate
        self.drain = cluster.steward.drain
        self.throttle = cluster.steward.throttle
        self._cluster = cluster
        self._registry = cluster.registry
        self._tally = tally

    def answer_peers(self, all_problems: Callable[[], list[str]]) -> None:
        async def report() -> Report:
            return Report(all_problems()[:_MAX_TOLD_PROBLEMS], await self._leads())

        self._cluster.peers.methods["report"] = report

    @property
    def node_ids(self) -> list[int]:
        return sorted(self._registry.nodes)

    @property
    def elections(self) -> int:
        return self._cluster.host.elections

    @property
    def rebuilds(self) -> int:
        return self._cluster.host.rebuilds

    @property
    def has_etcd(self) -> bool:
        return self._registry.outage is None

    async def totals(self) -> Totals:
        """By the records alone, so without the bytes that are left to move."""
        return _totals_of([shard async for shard in self._shards({})])

    async def lag_by_follower(self) -> Counter[int]:
        """In bytes, over the shards that this node leads."""
        total: Counter[int] = Counter()
        for _, lags in (await self._leads()).values():
            total.update(lags)
        return total

    async def status(self) -> ClusterStatus:
        registry, reports = self._registry, dict[int, Report]()

        async def ask(node: int) -> None:
            with suppress(RefusedError):
                answer = await self._cluster.peers.call(node, "report", timeout_s=_ASK_S)
                reports[node] = Report(*answer[: len(Report._fields)])

        await asyncio.gather(*map(ask, self.node_ids))
        shards = [shard async for shard in self._shards(reports)]
        nodes = await self._nodes(shards, reports)
        assert registry.cluster
        return ClusterStatus(
            cluster_id=registry.cluster.cluster_id,
            node=self._cluster.host.node,
            etcd_error=registry.outage,
            throttle_bytes_per_s=registry.cluster.move_bytes_per_s,
            totals=_totals_of(shards),
            nodes=nodes,
            shards=shards,
        )

    def faults(self) -> list[str]:
        """With none of these and no lapses, the next node may be restarted.

        Neither another node's absence nor a replica that is still being added counts.
        """
        stuck = _about(self._ailing_shards()[1], "too few replicas are in sync to commit")
        return [*self._trouble_with_etcd(), *stuck]

    def lapses(self) -> list[str]:
        return list(_about(self._ailing_shards()[0], "this node's replica is not in sync"))

    def _ailing_shards(self) -> tuple[list[str], list[str]]:
        """The names of those that this node is behind in, and of those that it can't commit."""
        me, behind, stuck = self._cluster.host.node, [], []
        for replica in self._cluster.replicas:
            record, following = self._registry.shards.get(replica.id), replica.following
            if record and me in record.replicas and not record.is_dropped:
                if replica.leading:
                    stuck += [record.name] if replica.leading.rules.lacks_replicas else []
                elif not (following and following.is_served) or me in record.lagging:
                    behind.append(record.name)
        return behind, stuck

    def _trouble_with_etcd(self) -> list[str]:
        if self._registry.outage:
            return [f"etcd doesn't answer: {self._registry.outage}"]
        return [] if self._cluster.host.is_present else ["this node's lease in etcd has lapsed"]

    async def _leads(self) -> dict[int, Lead]:
        leads: dict[int, Lead] = {}
        me, turns = self._cluster.host.node, Turns()
        for replica in self._cluster.replicas:
            if (leading := replica.leading) and (shard := replica.custody.shard):
                record, size, known = leading.rules.record, shard.size_bytes(), leading.lags()
                begun = {*record.replicas, *leading.feeds, *leading.loans} & known.keys()
                lags = {n: known[n] if n in begun else size for n in record.hosts if n != me}
                leads[replica.id] = size, lags
            await turns.step()
        return leads

    async def _shards(self, reports: Mapping[int, Report]) -> AsyncIterator[ShardStatus]:
        turns = Turns()
        for shard_id in sorted(self._registry.shards):
            if (record := self._registry.shards.get(shard_id)) and not record.is_dropped:
                yield self._status_of(shard_id, record, reports)
            await turns.step()

    def _status_of(
        self, shard_id: int, record: ShardRecord, reports: Mapping[int, Report]
    ) -> ShardStatus:
        leader = self._cluster.leader_of(shard_id)
        lead = reports[leader].leads.get(shard_id) if leader in reports else None
        size, lags = lead or (None, dict[int, int]())
        in_sync = [] if leader == NOBODY else record.live_members({*self._registry.present, leader})
        is_short = len(in_sync) < min(len(record.replicas), len(record.target))
        is_moving = set(record.replicas) != set(record.target)
        return ShardStatus(
            id=shard_id,
            name=record.name,
            flush_mode="sync" if record.sync else "async",
            partitions=self._tally.count_in([shard_id]),
            leader=None if leader == NOBODY else leader,
            epoch=record.epoch,
            replicas=list(record.replicas),
            in_sync=in_sync,
            target=list(record.target),
            is_offline=leader == NOBODY,
            is_under_replicated=leader != NOBODY and is_short,
            is_moving=is_moving,
            size_bytes=size,
            lag_bytes=dict(lags),
            move_bytes_left=sum(lag for node, lag in lags.items() if node not in record.replicas),
            obstacle=self._obstacle(record, leader, in_sync, reports) if is_moving else None,
        )

    def _obstacle(
        self, record: ShardRecord, leader: int, in_sync: list[int], reports: Mapping[int, Report]
    ) -> str | None:
        present = self._registry.present
        if self._registry.outage:
            return "etcd doesn't answer"
        if leader == NOBODY:
            away = ", ".join(str(node) for node in record.in_sync if node not in present)
            return f"there is no leader until node {away} is back" if away else "there is no leader"
        newcomers = [node for node in record.target if node not in record.replicas]
        for node in [leader, *(newcomers or (n for n in record.target if n not in in_sync))]:
            if node not in reports:
                return f"node {node} {'gives no answer' if node in present else 'is down'}"
        return None

    async def _nodes(
        self, shards: list[ShardStatus], reports: Mapping[int, Report]
    ) -> list[NodeStatus]:
        held, led, lags, turns = Counter[int](), Counter[int | None](), Counter[int](), Turns()
        for shard in shards:
            held.update({*shard.replicas, *shard.target})
            led[shard.leader] += 1
            lags.update(shard.lag_bytes)
            await turns.step()
        present = self._registry.present
        return [
            NodeStatus(
                id=node,
                address=str(Address(record.host, record.port)),
                rack=record.rack or None,
                state="up" if node in reports else "unreachable" if node in present else "down",
                is_draining=record.is_draining,
                replicas=held[node],
                leaders=led[node],
                lag_bytes=lags[node],
                problems=list(reports[node].problems) if node in reports else [],
            )
            for node, record in sorted(self._registry.nodes.items())
        ]


def _totals_of(shards: list[ShardStatus]) -> Totals:
    offline = [shard.partitions for shard in shards if shard.is_offline]
    short = [shard.partitions for shard in shards if shard.is_under_replicated]
    moving = [shard.move_bytes_left for shard in shards if shard.is_moving]
    return Totals(
        shards=len(shards),
        offline_shards=len(offline),
        offline_partitions=sum(offline),
        under_replicated_shards=len(short),
        under_replicated_partitions=sum(short),
        moving_shards=len(moving),
        move_bytes_left=sum(moving),
    )


def _about(names: list[str], trouble: str) -> list[str]:
    others = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return [f"{trouble}: {', '.join(names[:_NAMED])}{others}"] if names else []
