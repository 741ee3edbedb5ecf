"""What happened on a node between two readings."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import sub
from typing import Self

from siltmq._broker.history.reading import Counts, DiskReading, Reading, Times
from siltmq._histogram import Durations
from siltmq._storage.disk.devices import DeviceActivity


@dataclass(frozen=True, kw_only=True)
class DiskWindow:
    """What its device did is for all programs, and None where the system doesn't tell."""

    directory: str
    tier: str
    total_bytes: int
    free_bytes: int
    latency_s: float | None = None
    """The mean of reads and writes."""
    utilisation: float | None = None

    @classmethod
    def between(cls, before: DeviceActivity | None, now: DiskReading, duration_s: float) -> Self:
        directory, tier, total_bytes, free_bytes, activity = now
        did = DeviceActivity._make(map(sub, activity, before)) if activity and before else None
        if did is None or min(did) < 0:  # the system's counters wrap
            return cls(
                directory=directory, tier=tier, total_bytes=total_bytes, free_bytes=free_bytes
            )
        return cls(
            directory=directory,
            tier=tier,
            total_bytes=total_bytes,
            free_bytes=free_bytes,
            latency_s=ratio(did.reading_s + did.writing_s, did.reads + did.writes),
            utilisation=min(1.0, did.busy_s / duration_s) if duration_s else None,
        )


@dataclass(frozen=True, kw_only=True)
class Window:
    """Counts are for the whole window, and for all protocols and tenants."""

    node: int
    duration_s: float
    """It starts at a sample, so it may be longer than was asked for; on a new node, shorter."""
    messages_in: int
    bytes_in: int
    """Of batches, as compressed."""
    messages_out: int
    bytes_out: int
    disk_write_bytes: int
    page_cache_hits: int
    page_cache_misses: int
    pool_hits: int
    pool_misses: int
    index_hits: int
    index_misses: int
    cold_read_bytes: int
    loop_busy_s: float
    """Processor time of the event loop's thread."""
    loop_denied_s: float
    """In which it had work, and waited for a processor."""
    produce: Durations
    """From a whole request to its reply."""
    produce_queue: Durations
    produce_local: Durations
    fetch: Durations
    """Of reads that found messages, without their wait for messages to come."""
    fsync: Durations
    cold_reads: Durations
    disks: Sequence[DiskWindow]

    @classmethod
    def between(cls, node: int, before: Reading, now: Reading) -> Self:
        duration_s = now.at_s - before.at_s
        activities = {each.directory: each.activity for each in before.disks}
        return cls(
            node=node,
            duration_s=duration_s,
            **Counts._make(map(sub, now.counts, before.counts))._asdict(),
            **Times._make(map(Durations.since, now.times, before.times))._asdict(),
            disks=[
                DiskWindow.between(activities.get(each.directory), each, duration_s)
                for each in now.disks
            ],
        )

    def per_s(self, count: float) -> float:
        return count / self.duration_s if self.duration_s else 0.0

    @property
    def loop_utilisation(self) -> float:
        return min(1.0, self.per_s(self.loop_busy_s))

    @property
    def cache_hits(self) -> int:
        """Reads of messages that the page cache or the pool served."""
        return self.page_cache_hits + self.pool_hits

    @property
    def cache_misses(self) -> int:
        return self.page_cache_misses + self.pool_misses


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
