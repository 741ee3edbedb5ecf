import asyncio

import pytest

from siltmq._broker.inventory.shared_scans import MAX_KEPT_S, WORK_PER_KEPT_S, Scanned, SharedScans
from tests.support.simulation import simulated


def numbered_scans(work):
    """Each takes a second, and gives its own number."""
    numbers = iter(range(1, 1000))

    async def scan():
        number = next(numbers)
        await asyncio.sleep(1)
        return Scanned(number, work)

    return scan


@simulated
async def test_a_cheap_scan_serves_only_those_who_asked_before_it_began():
    scans, scan = SharedScans(), numbered_scans(WORK_PER_KEPT_S - 1)

    assert await asyncio.gather(*(scans.result("k", scan) for _ in range(9))) == [1, *[2] * 8]
    assert await scans.result("k", scan) == 3


@pytest.mark.parametrize(("cost", "kept_s"), [(4, 4), (1000, MAX_KEPT_S)])
@simulated
async def test_a_costly_scan_is_kept_by_its_cost_and_for_its_key_alone(cost, kept_s):
    scans, scan = SharedScans(), numbered_scans(cost * WORK_PER_KEPT_S)

    assert await asyncio.gather(*(scans.result("k", scan) for _ in range(9))) == [1] * 9
    await asyncio.sleep(kept_s - 0.1)
    assert await scans.result("k", scan) == 1
    assert await scans.result("other", scan) == 2
    assert await scans.result("k", scan) == 3
    assert await scans.result("k", scan, lambda number: number != 3) == 4


@simulated
async def test_a_request_that_is_given_up_takes_no_other_with_it():
    scans, scan = SharedScans(), numbered_scans(WORK_PER_KEPT_S)
    first, second = (asyncio.create_task(scans.result("k", scan)) for _ in range(2))
    await asyncio.sleep(0.5)

    first.cancel()

    assert await second == 2
