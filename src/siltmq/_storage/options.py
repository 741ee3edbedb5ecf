"""How a shard behaves, and what all shards of a node share."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from siltmq._clock import Clock
from siltmq._config import UNLIMITED, Settings
from siltmq._histogram import Histogram
from siltmq._storage.cache.hot_window import HotBudget
from siltmq._storage.cache.pool import Pool
from siltmq._storage.disk.interface import Disk
from siltmq._storage.disk.space import Space
from siltmq._storage.files.shard_files import Handles
from siltmq._storage.open_files import WriteSlots
from siltmq._storage.policy import new_policies
from siltmq._storage.reading.watchers import Watchers
from siltmq._storage.settling.brake import Brake
from siltmq._storage.tiers.places import Tiers

if TYPE_CHECKING:
    from siltmq._storage.holding.move import Move
    from siltmq._storage.shard import Shard


@dataclass(frozen=True, kw_only=True)
class ShardOptions:
    sync: bool
    """Frames count once they are synced, and not as soon as they are written."""
    segment_bytes: int
    max_producers: int
    roll_ms: int | None = None
    """The age at which a segment is sealed, if that is not `log.roll.ms`."""
    flush_interval_ms: int = 500
    flush_interval_records: int = UNLIMITED
    max_unsynced_bytes: int = 512 << 20
    """Past this, even an async shard makes its writers wait for the disk."""
    checkpoint_bytes: int = 256 << 20
    """The length of the tail that a restart replays, unless snapshots are large."""
    checkpoint_frames: int = 1 << 16
    table_entries: int = 1 << 17
    """The size of the index's memory table."""


@dataclass(slots=True)
class StorageCounters:
    produced_records: int = 0
    produced_bytes: int = 0
    written_bytes: int = 0
    settled_bytes: int = 0
    scratch_bytes: int = 0
    moved_bytes: int = 0
    fsyncs: Histogram = field(default_factory=Histogram)


class Environment:
    def __init__(
        self, settings: Settings, disk: Disk, clock: Clock, rng: random.Random, tiers: Tiers
    ) -> None:
        self.settings = settings
        self.disk = disk
        self.clock = clock
        self.rng = rng
        self.tiers = tiers
        self.policies = new_policies()
        self.watchers = Watchers()
        self.counters = StorageCounters()
        self.on_seal: Callable[[Shard], None] = lambda shard: None
        self.on_buckets: Callable[[Shard], None] = lambda shard: None
        """For a leader that holds messages back: at each tick, and when they may have changed."""
        self.on_move: Callable[[Shard, Move], None] = lambda shard, move: None
        self.qualify_group: Callable[[int, bytes], bytes | None] = lambda queue, group: group
        """Whom to ask about a queue's half message. None while the queue's topic is unknown."""
        self.hot_budget = HotBudget(settings.log_hot_window_bytes)
        self.pool = Pool(settings.cache_bytes, self.policies, clock)
        self.scheduler = self.pool.scheduler
        self.brake = Brake(self.scheduler)
        self.handles = Handles(settings.max_open_files // 2, tiers, self.pool)
        self.write_slots = WriteSlots(settings.max_open_files // 2)
        self.spaces: dict[Path, Space] = {}

    def space_of(self, directory: Path) -> Space:
        if directory not in self.spaces:
            self.spaces[directory] = Space(self.disk, directory, self.settings.disk_reserve_bytes)
        return self.spaces[directory]
