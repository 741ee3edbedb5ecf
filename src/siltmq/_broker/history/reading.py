"""A node's counters at one moment. Taking them costs the same however many queues there are."""

import marshal
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from time import thread_time
from typing import Any, NamedTuple, Self

from siltmq._broker.history.requests import Requests
from siltmq._broker.messages.service import Messages
from siltmq._cluster.local_shards import LocalShards
from siltmq._histogram import Durations
from siltmq._storage.disk.devices import DeviceActivity, activity_of


class Counts(NamedTuple):
    """Since the node started. `Window` says what they are."""

    messages_in: int
    bytes_in: int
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
    loop_denied_s: float


class Times(NamedTuple):
    produce: Durations
    produce_queue: Durations
    produce_local: Durations
    fetch: Durations
    fsync: Durations
    cold_reads: Durations


class DiskReading(NamedTuple):
    directory: str
    tier: str
    total_bytes: int
    free_bytes: int
    activity: DeviceActivity | None


class Reading(NamedTuple):
    at_s: float
    """By the node's loop."""
    counts: Counts
    times: Times
    disks: Sequence[DiskReading]

    def plain(self) -> tuple[Any, ...]:
        disks = [(*each[:-1], each.activity and tuple(each.activity)) for each in self.disks]
        return self.at_s, tuple(self.counts), [tuple(each) for each in self.times], disks

    @classmethod
    def from_plain(cls, fields: Sequence[Any]) -> Self:
        at_s, counts, times, disks = fields
        return cls(
            at_s,
            Counts._make(counts),
            Times._make(map(Durations._make, times)),
            [
                DiskReading._make((*each[:-1], each[-1] and DeviceActivity(*each[-1])))
                for each in disks
            ],
        )

    def pack(self) -> bytes:
        """For keeping in memory, at a tenth of the size."""
        return zlib.compress(marshal.dumps(self.plain()), 1)

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        return cls.from_plain(marshal.loads(zlib.decompress(packed)))


def take_reading(
    at_s: float, shards: LocalShards, messages: Messages, requests: Requests
) -> Reading:
    """On the loop's thread. It has no disks; `read_disks` gives those."""
    counters, cache = shards.environment.counters, shards.environment.pool.counters
    producing, tiers = requests.producing(), cache.cold_reads.values()
    counts = Counts(
        messages_in=counters.produced_records,
        bytes_in=counters.produced_bytes,
        messages_out=messages.fetcher.fetched_records,
        bytes_out=messages.fetcher.fetched_bytes,
        disk_write_bytes=counters.written_bytes,
        page_cache_hits=cache.page_cache.hits,
        page_cache_misses=cache.page_cache.misses,
        pool_hits=cache.pool.hits,
        pool_misses=cache.pool.misses,
        index_hits=cache.index.hits,
        index_misses=cache.index.misses,
        cold_read_bytes=sum(each.size_bytes for each in tiers),
        loop_busy_s=thread_time(),
        loop_denied_s=thread_denied_time(),
    )
    times = Times(
        produce=Durations.of(Durations(*each.total) for each in producing),
        produce_queue=Durations.of(Durations(*each.queue) for each in producing),
        produce_local=Durations.of(Durations(*each.local) for each in producing),
        fetch=Durations.of([messages.fetcher.fetch_times]),
        fsync=Durations.of([counters.fsyncs]),
        cold_reads=Durations.of(each.durations for each in tiers),
    )
    return Reading(at_s, counts, times, ())


def thread_denied_time() -> float:
    """The seconds in which this thread could have run, but had no processor. Only Linux tells."""
    try:
        return int(Path("/proc/thread-self/schedstat").read_bytes().split()[1]) / 1e9
    except (OSError, ValueError, IndexError):
        return 0.0


def read_disks(shards: LocalShards) -> list[DiskReading]:
    """One that fails or is not mounted is left out."""
    found = []
    for directory, tier in _directories(shards):
        with suppress(OSError):
            total_bytes, free_bytes = shards.environment.disk.space(directory)
            activity = activity_of(directory)
            found.append(DiskReading(str(directory), tier, total_bytes, free_bytes, activity))
    return found


def _directories(shards: LocalShards) -> Iterator[tuple[Path, str]]:
    for directory in shards.directories:
        yield directory.path, "hot"
    if warm := shards.environment.settings.tier_warm_dir:
        yield warm.absolute(), "warm"
