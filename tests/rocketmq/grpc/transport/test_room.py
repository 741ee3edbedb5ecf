import asyncio
from collections import Counter

from siltmq._priority.scheduler import Scheduler
from siltmq._priority.share import HIGH, LOW, Share
from siltmq._rocketmq.grpc.transport.room import Room
from tests.support.simulation import simulated


@simulated
async def test_a_low_tenants_large_requests_take_half_and_keep_no_other_waiting():
    room, low, high, granted = Room(200, Scheduler()), Share(LOW), Share(HIGH), Counter()

    async def call(share):
        await room.reserve(share, 10)
        granted[share] += 1
        await asyncio.sleep(1)
        room.release(share, 10)

    calls = [asyncio.create_task(call(share)) for share in [low] * 30 + [high] * 3]
    await asyncio.sleep(0.5)
    assert granted == {low: 6, high: 3}
    calls.pop(20).cancel()
    await asyncio.gather(*calls)
    assert not room.is_pressed


def test_a_low_tenants_small_requests_are_refused_before_those_of_others():
    room, low, high = Room(400, Scheduler()), Share(LOW), Share(HIGH)
    room.count_request(low, 51)
    assert (room.takes_requests(low), room.takes_requests(high)) == (False, True)
    room.count_request(low, -2)
    assert room.takes_requests(low)
