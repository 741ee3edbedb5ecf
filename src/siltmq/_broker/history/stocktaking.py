"""Follows how fast each kind of data comes into each data directory, and how much of it stays."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from siltmq._broker.history.reading import DiskReading, read_disks
from siltmq._broker.history.ring import Ring, SurveyPace
from siltmq._cluster.local_shards import LocalShards
from siltmq._config import UNLIMITED
from siltmq._kernels.turnover import Turnover
from siltmq._loop.turns import Turns
from siltmq._storage.policy import Policy

# Work is measured in rows of a ledger. One turn takes about a millisecond.
_ROWS_PER_TURN = 4096
_ROWS_PER_SHARD = 64
_ROWS_PER_FILE = 4
_ROWS_PER_POLICY = 32
_FINE_SAMPLES = 64
_COARSE_GAP_S = 900


class DataKind(NamedTuple):
    """Topics whose data goes at about the same age, and for the same reasons."""

    retention_s: float | None
    has_size_limit: bool
    compacts: bool
    frees_read: bool

    @classmethod
    def of(cls, policy: Policy) -> Self:
        # What nobody has read is kept at any age, so its time says nothing of its size.
        expires = policy.retention_ms != UNLIMITED and not policy.keeps_unread
        return cls(
            float(f"{policy.retention_ms / 1000:.2g}") if expires else None,
            policy.retention_bytes != UNLIMITED and not policy.keeps_unread,
            policy.compacts,
            policy.frees_read,
        )


class Heap(NamedTuple):
    """One kind of data in one directory's shards, on whichever tier."""

    size_bytes: int = 0
    limit_bytes: int = 0
    """The sum of its queues' `retention.bytes`."""
    written_bytes: float = 0
    """With `gained_bytes`, which is less what has gone, since the node started."""
    gained_bytes: float = 0


class Stock(NamedTuple):
    disks: Sequence[DiskReading]
    own_bytes: Mapping[str, int]
    """The size of the broker's files, by directory."""
    heaps: Mapping[tuple[str, DataKind], Heap]


class _Count:
    """What the queue tables say of one directory, by kind."""

    def __init__(self, written_bytes: int) -> None:
        self.written_bytes = written_bytes
        self.sizes, self.limits = Counter[DataKind](), Counter[DataKind]()
        self.kept, self.appended = Counter[DataKind](), Counter[DataKind]()

    def add(self, policy: Policy, queues: int, size_bytes: int, kept: int, appended: int) -> None:
        kind = DataKind.of(policy)
        self.sizes[kind] += size_bytes
        self.limits[kind] += queues * policy.retention_bytes * kind.has_size_limit
        self.kept[kind] += kept
        self.appended[kind] += appended

    def written_since(self, before: "_Count") -> dict[DataKind, float]:
        """The logs' growth, divided by each kind's new messages and their usual size."""
        weights = {
            kind: max(
                self.sizes[kind] - before.sizes[kind],
                (appended - before.appended[kind]) * self._message_bytes(kind),
                0,
            )
            for kind, appended in self.appended.items()
        }
        written_bytes, total = self.written_bytes - before.written_bytes, sum(weights.values())
        # Logs also grow by offsets and leases, which soon go, and are no reason to weigh much more.
        scale = min(written_bytes / total, 2) if total else 0
        return {kind: weight * scale for kind, weight in weights.items()}

    def _message_bytes(self, kind: DataKind) -> float:
        return self.sizes[kind] / self.kept[kind] if self.kept[kind] else 1


class Stocktaking:
    def __init__(self, shards: LocalShards) -> None:
        self.stocks = Ring[Stock](_FINE_SAMPLES, _COARSE_GAP_S)
        self.latest: tuple[float, Stock] | None = None
        self._shards = shards
        self._policies = shards.environment.policies
        self._policy_changes = self._policies.changes
        self._counts: dict[str, _Count] = {}
        self._pace = SurveyPace()
        self._counting = asyncio.Lock()

    async def refresh(self, rest_factor: int, gap_s: float) -> None:
        """Unless the last count is too recent for what it cost. One is kept every `gap_s`."""
        now_s = asyncio.get_running_loop().time
        async with self._counting:
            if self._pace.is_due(began_s := now_s(), rest_factor):
                stock = await self._take_stock()
                self.latest = now_s(), stock
                self._pace.note(began_s, now_s())
                if self.is_due(gap_s):
                    self.stocks.add(*self.latest)

    def is_due(self, gap_s: float) -> bool:
        kept = self.stocks.latest
        return kept is None or asyncio.get_running_loop().time() - kept[0] >= gap_s

    async def _take_stock(self) -> Stock:
        counts, own_bytes = await self._count()
        is_changed = self._policy_changes != self._policies.changes
        earlier = self.latest[1].heaps if self.latest else {}
        heaps = {}
        for directory, count in counts.items():
            written = count.written_since(self._counts.get(directory, count))
            for kind, written_bytes in written.items():
                old, size_bytes = earlier.get((directory, kind), Heap()), count.sizes[kind]
                # A replica that arrives, or a topic that is deleted, is no trend.
                gained_bytes = min(size_bytes - old.size_bytes, written_bytes)
                heap = Heap(
                    size_bytes,
                    count.limits[kind],
                    old.written_bytes + written_bytes,
                    old.gained_bytes + (max(0, gained_bytes) if is_changed else gained_bytes),
                )
                heaps[directory, kind] = heap
        self._counts, self._policy_changes = counts, self._policies.changes
        return Stock(read_disks(self._shards), own_bytes, earlier if heaps == earlier else heaps)

    async def _count(self) -> tuple[dict[str, _Count], Counter[str]]:
        environment, turns = self._shards.environment, Turns(_ROWS_PER_TURN)
        paths = [directory.path for directory in self._shards.directories]
        turnovers = {path: Turnover(self._policies) for path in paths}
        own_bytes, warm = Counter[str](), environment.settings.tier_warm_dir
        for shard in list(self._shards):
            path, files = shard.files.directory.parent, shard.files.manifest.settled.values()
            own_bytes[str(path)] += shard.size_bytes()
            if warm:
                own_bytes[str(warm.absolute())] += sum(f.size for f in files if f.tier == "warm")
            for first in range(0, rows := len(shard.ledger), _ROWS_PER_TURN):
                turnovers[path].add(shard.ledger, first, _ROWS_PER_TURN)
                await turns.step(min(rows - first, _ROWS_PER_TURN))
            await turns.step(_ROWS_PER_SHARD + _ROWS_PER_FILE * len(files))
        counts = {}
        for path, turnover in turnovers.items():
            space = environment.spaces.get(path)
            count = counts[str(path)] = _Count(space.written_bytes if space else 0)
            for row in turnover.by_policy():
                count.add(*row)
                await turns.step(_ROWS_PER_POLICY)
        return counts, own_bytes
