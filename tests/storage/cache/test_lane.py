"""Each read takes a second of virtual time."""

import asyncio
from collections import Counter

import pytest

from siltmq._priority.scheduler import Scheduler
from siltmq._storage.cache.counters import CacheCounters
from siltmq._storage.cache.lane import DISK, MAX_RESERVED_BYTES, STORE, Flight, Lane
from tests.support.simulation import simulated

MIB = 1 << 20
PRIORITIES = {"high": "high", "low": "low", "low2": "low"}


class Tier:
    def __init__(self, limits):
        self.scheduler = Scheduler(lambda: self.now_s)
        self.now_s = 0.0
        """As the scheduler sees it, so that no tenant is forgotten until a test says so."""
        self.scheduler.set_priorities(PRIORITIES)
        self.lane = Lane(limits, CacheCounters().cold_reads["hot"], self.scheduler)
        self.begun = []

    def as_tenant(self, tenant, work):
        results = []
        self.scheduler.step(self.scheduler.share_of(tenant), lambda: results.append(work()), None)
        return results[0]

    def ask(self, tenant, count=1, how="hurry", size=MIB):
        async def read(flight):
            self.begun.append(tenant)
            await asyncio.sleep(1)

        flights = [Flight(0, size, read) for _ in range(count)]
        self.as_tenant(tenant, lambda: list(map(getattr(self.lane, how), flights)))
        return flights


@pytest.mark.parametrize("limits", [DISK, STORE])
@simulated
async def test_a_high_tenant_finds_a_free_read_beside_a_low_flood(limits):
    tier = Tier(limits)
    tier.ask("high", 0), tier.ask("low", 100)
    await asyncio.sleep(0.5)
    tier.ask("high")
    await asyncio.sleep(0.1)
    assert tier.begun == ["low"] * limits.outranked + ["high"]


@simulated
async def test_a_low_tenant_alone_has_all_the_reads():
    tier = Tier(DISK)
    tier.ask("high", 0)
    tier.now_s += 2
    tier.ask("low", 100)
    await asyncio.sleep(0.5)
    assert len(tier.begun) == DISK.reads


@pytest.mark.parametrize("how", ["hurry", "guess"])
@simulated
async def test_reads_go_by_weight_with_a_floor_and_follow_a_change_of_priority(how):
    tier = Tier(DISK)
    tier.ask("low", 1000, how), tier.ask("high", 1000, how)
    await asyncio.sleep(22)
    assert Counter(tier.begun[:170]) == {"high": 160, "low": 10}
    tier.scheduler.set_priorities(PRIORITIES | {"high": "low", "low": "high"})
    await asyncio.sleep(3)
    tier.begun.clear()
    await asyncio.sleep(23)
    assert Counter(tier.begun[:170]) == {"high": 10, "low": 160}


@simulated
async def test_equals_read_in_turn():
    tier = Tier(DISK._replace(reads=1))
    tier.ask("low", 100), tier.ask("low2", 5)
    await asyncio.sleep(9.5)
    assert tier.begun == ["low", "low2"] * 5


@simulated
async def test_a_read_that_a_high_tenant_needs_too_goes_at_its_priority_and_only_once():
    tier = Tier(DISK)
    tier.ask("high", 0)
    last = tier.ask("low", 10)[-1]
    tier.as_tenant("high", lambda: tier.lane.hurry(last))
    await asyncio.sleep(0.5)
    assert last.is_started
    await asyncio.sleep(20)
    assert len(tier.begun) == 10


@simulated
async def test_a_low_tenants_reservations_and_guesses_leave_room_for_a_high_ones():
    tier = Tier(STORE)
    (flight,) = tier.ask("low", size=MAX_RESERVED_BYTES)
    tier.lane.reserve(flight, lambda _: None)
    tier.ask("low", 64, "guess")

    def room():
        return tier.lane.can_reserve(MIB), tier.lane.takes_guesses

    assert tier.as_tenant("low", room) == (False, False)
    assert tier.as_tenant("high", room) == (True, True)


@simulated
async def test_closing_drops_the_guesses_and_strands_no_reader():
    tier = Tier(DISK._replace(reads=1, reads_ahead=1))
    tier.ask("high", 3), tier.ask("low", 3, "guess")
    await asyncio.sleep(0.5)
    tier.lane.close()
    await asyncio.sleep(10)
    assert tier.begun == ["high"] * 3
