"""Chooses and makes the shards of new partitions, over all nodes."""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from siltmq._broker.catalog.records import shard_record
from siltmq._broker.catalog.state import Catalog
from siltmq._broker.journal import JournalWriter
from siltmq._broker.leaders import Leaders
from siltmq._broker.topics.topic import Growth
from siltmq._cluster.local_shards import FIRST_DATA_SHARD, ShardEntry
from siltmq._cluster.membership.planning import Target
from siltmq._cluster.membership.records import NOBODY, ShardRecord
from siltmq._cluster.node import ClusterNode
from siltmq._config import FlushMode
from siltmq._errors import ErrorCode, RefusedError

SHARDS_PER_NODE = 4
ANY_DISK = ""
TERM_ENDED = ErrorCode.UNKNOWN_LEADER_EPOCH
"""It came before the change was written, so the next leader of the catalog can be asked."""
_POLL_S = 0.01
# Without progress: for all replicas to be in sync, and then for a leader.
_WHOLE_S, _LED_S = 2.0, 10.0
_DROP_S = 10.0


class ClusterPlacement:
    def __init__(
        self, cluster: ClusterNode, catalog: Catalog, journal: JournalWriter, leaders: Leaders
    ) -> None:
        self._cluster = cluster
        self._registry = cluster.registry
        self._steward = cluster.steward
        self._catalog = catalog
        self._journal = journal
        self._leaders = leaders
        self._creating = asyncio.Lock()

    async def shards_for(self, growth: Growth, partitions: int) -> list[int]:
        """For so many new partitions of this class, or for the growth's own assignments."""
        mode = growth.profile.settings.flush_mode
        async with self._creating:
            if growth.assignments:
                return await self._assigned(mode, growth.assignments)
            factor = growth.factor
            self._steward.check_factor(factor)
            sites = self._steward.sites()
            found = {n: r for n, r in self._shared(mode).items() if len(r.target) == factor}
            led = [n for n in found if self._cluster.leader_of(n) != NOBODY]
            missing = min(partitions, SHARDS_PER_NODE * len(sites) - len(found))
            # A class that is complete needs no etcd, and neither does one that will do for now.
            if (count := max(missing, not led)) > 0 and not (led and self._registry.outage):
                layout = self._steward.layout()
                targets = {n: layout.place(n, factor) for n in await self._steward.new_ids(count)}
                await self.create(dict.fromkeys(targets, ShardEntry(ANY_DISK, mode)), targets)
                led += targets
        return self._by_turns(led)

    async def create(
        self,
        entries: Mapping[int, ShardEntry],
        targets: Mapping[int, Target],
        is_assigned: bool = False,
    ) -> None:
        """The catalog lists them first, so that it alone could tell what a directory holds."""
        await self._journal.append([shard_record(*each) for each in entries.items()])
        await self._steward.create(entries, targets, is_assigned)
        await self._await_leaders(entries)

    def is_led_elsewhere(self, shard_id: int) -> bool:
        return self._cluster.leader_of(shard_id) not in (NOBODY, self._cluster.host.node)

    async def drop(self, shard_id: int, queues: Sequence[range]) -> None:
        record = self._registry.shards.get(shard_id)
        if record and record.in_sync and not record.is_dropped:
            rows = [(each.start, each.stop) for each in queues]
            await self._leaders.ask(
                shard_id, "drop", shard_id, rows, patience_s=0, timeout_s=_DROP_S
            )

    def _shared(self, mode: FlushMode) -> dict[int, ShardRecord]:
        return {
            shard_id: record
            for shard_id, record in sorted(self._registry.shards.items())
            if shard_id >= FIRST_DATA_SHARD and not record.queue and record.sync == (mode == "sync")
        }

    async def _assigned(self, mode: FlushMode, assignments: Sequence[Target]) -> list[int]:
        shared, leader_of = self._shared(mode), self._cluster.leader_of
        found = {
            record.target: n
            for n, record in shared.items()
            if record.is_assigned and leader_of(n) != NOBODY
        }
        if missing := sorted(set(assignments) - found.keys()):
            if len(shared) + len(missing) > 4 * SHARDS_PER_NODE * len(self._registry.nodes):
                message = "too many different assignments, each of which needs a shard; give none"
                raise RefusedError(ErrorCode.INVALID_REPLICA_ASSIGNMENT, message)
            targets = dict(zip(await self._steward.new_ids(len(missing)), missing, strict=True))
            entries = dict.fromkeys(targets, ShardEntry(ANY_DISK, mode))
            await self.create(entries, targets, is_assigned=True)
            found |= {target: shard_id for shard_id, target in targets.items()}
        return [found[target] for target in assignments]

    def _by_turns(self, shard_ids: Iterable[int]) -> list[int]:
        """So that neighbouring partitions have different leaders."""
        counts: Counter[int] = Counter()
        ranks = {}
        for shard_id in shard_ids:
            leader = self._registry.shards[shard_id].target[0]
            ranks[shard_id] = counts[leader], leader
            counts[leader] += 1
        return sorted(ranks, key=ranks.__getitem__)

    async def _await_leaders(self, shard_ids: Collection[int]) -> None:
        now_s, records = asyncio.get_running_loop().time, self._registry.shards
        waiting, moved_s = list(shard_ids), now_s()

        def is_ready(record: ShardRecord | None) -> bool:
            if record is None or len(record.in_sync) < record.floor:
                return False
            alive = self._registry.present.keys() & set(record.target)
            return alive <= record.in_sync.keys() or now_s() - moved_s > _WHOLE_S

        while still := [shard_id for shard_id in waiting if not is_ready(records.get(shard_id))]:
            waiting, moved_s = still, now_s() if len(still) < len(waiting) else moved_s
            if not self._journal.writable:
                raise RefusedError(TERM_ENDED, "the catalog's leader changed; nothing was made")
            if now_s() - moved_s > _LED_S:
                message = "too few of the new partitions' nodes are alive"
                raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, message)
            await asyncio.sleep(_POLL_S)
