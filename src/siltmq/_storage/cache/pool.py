"""The one pool of a node: who may hold how much of it, and the ways into it from each tier."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from siltmq._clock import Clock
from siltmq._config import UNLIMITED
from siltmq._kernels import Bytes
from siltmq._kernels.pages import Pages
from siltmq._kernels.policies import Policies
from siltmq._loop.pace import Pace
from siltmq._priority.scheduler import Scheduler
from siltmq._storage.cache.arenas import Arenas
from siltmq._storage.cache.counters import CacheCounters
from siltmq._storage.cache.crowd import Crowd
from siltmq._storage.cache.lane import DISK, STORE, Flight, Lane
from siltmq._storage.cache.read_ahead import ReadAhead
from siltmq._storage.cache.sweep_memory import SweepMemory

log = logging.getLogger(__name__)

# What each rank keeps against the others: data, index, proven data, proven index.
_SHARES = 1 / 2, 1 / 8, 1 / 8, 1 / 4
# A scan uses a page several times too, but all at once.
_PROVING_MS = 1000
_QUIET_MS = 10_000


class Account(NamedTuple):
    """Who pays for pages, and how much of the pool they may hold."""

    owner: int
    limit_bytes: int
    tenant_number: int
    tenant_bytes: int
    """For all of the tenant's owners together."""


class Pool:
    def __init__(self, limit_bytes: int, policies: Policies, clock: Clock) -> None:
        self.limit_bytes = limit_bytes
        self.pages = Pages(limit_bytes, _SHARES, _PROVING_MS)
        self.policies = policies
        self.clock = clock
        self.counters = CacheCounters()
        self.scheduler = Scheduler()
        self.pace = Pace(self.scheduler)
        self.arenas = Arenas()
        self.sweeps = SweepMemory(limit_bytes // 2, self.pace)
        self.crowd = Crowd(clock)
        self.read_ahead = ReadAhead(self.pages)
        self.lanes = {
            tier: Lane(STORE if tier == "cold" else DISK, reads, self.scheduler)
            for tier, reads in self.counters.cold_reads.items()
        }
        self.awaited: dict[tuple[int, int], Flight] = {}
        """By queue and offset, the read before whose end there is no use in planning again."""
        self.file_ids = itertools.count()
        self._changes_applied = policies.changes
        self._tenant_numbers = defaultdict[str, int](itertools.count(1).__next__)
        self._tenant_bytes: dict[str, int] = {}
        self._warned_ms = -_QUIET_MS

    def account_of(self, queue: int) -> Account:
        """A page of a segment may hold several topics. The one that had it read pays."""
        policy = self.policies.policy_of(queue)
        share = self._tenant_bytes.get(policy.tenant, self.limit_bytes)
        limit = share if policy.cache_bytes == UNLIMITED else min(policy.cache_bytes, share)
        number = self._tenant_numbers[policy.tenant]
        return Account(self.policies.topic_of(queue), limit, number, share)

    def held_by_tenant(self, tenant: str) -> int:
        return self.pages.held_by_tenant(self._tenant_numbers[tenant])

    def share_out(self, shares: Mapping[str, float]) -> None:
        """The most of the pool that each of these tenants may hold from now on."""
        self._tenant_bytes = {name: int(self.limit_bytes * part) for name, part in shares.items()}
        for tenant, limit_bytes in self._tenant_bytes.items():
            self.pages.shrink_tenant(self._tenant_numbers[tenant], limit_bytes)

    def note_awaited(self, queue: int, offset: int, flight: Flight) -> None:
        self.awaited[queue, offset] = flight
        flight.done.add_done_callback(lambda _: self.awaited.pop((queue, offset), None))

    def apply_limits(self) -> None:
        """Take away what is over a limit that has been lowered."""
        if self._changes_applied != self.policies.changes:
            self._changes_applied = self.policies.changes
            for owner in self.pages.owners():
                self.pages.shrink(owner, self.account_of(owner).limit_bytes)

    def warn(self, message: str) -> None:
        """Of a read that may work later. Readers try again at once, so few are logged."""
        if abs(self.clock() - self._warned_ms) >= _QUIET_MS:
            self._warned_ms = self.clock()
            log.warning("%s", message)

    def close(self) -> None:
        self.read_ahead.close()
        self.arenas.clear()
        self.sweeps.close()
        for lane in self.lanes.values():
            lane.close()


class IndexBlocks:
    """One run's verified blocks. Many topics share each, so none pays for them."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._id = next(pool.file_ids)

    def __del__(self) -> None:
        self._pool.pages.forget(self._id)

    def get(self, number: int) -> memoryview | None:
        pool = self._pool
        block = pool.pages.block(self._id, number, pool.clock())
        if block is None:
            pool.counters.index.misses += 1
            return None
        pool.counters.index.hits += 1
        return memoryview(block)

    def put(self, number: int, block: Bytes) -> bool:
        """Returns whether the pool took it."""
        return self._pool.pages.put_block(self._id, number, block, self._pool.clock())
