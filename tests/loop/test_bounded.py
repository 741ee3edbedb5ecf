import asyncio

import pytest

from siltmq._loop.bounded import run_bounded
from tests.support.simulation import simulated


@simulated
async def test_every_item_is_tried_a_few_at_a_time_before_the_first_error_is_raised():
    running, most, done = set(), 0, []

    async def work(item):
        nonlocal most
        running.add(item)
        most = max(most, len(running))
        await asyncio.sleep(1)
        running.remove(item)
        done.append(item)
        if item in (4, 8):
            raise ValueError(item)

    with pytest.raises(ValueError, match="4"):
        await run_bounded(work, range(10), 3)
    assert (sorted(done), most) == (list(range(10)), 3)
