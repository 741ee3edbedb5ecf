import asyncio

import pytest

from siltmq.broker.history import requests
from siltmq.broker.history.requests import RequestTimes, Stopwatch, Timed
from tests.support.simulation import simulated


@simulated
async def test_queue_and_local_time_leave_out_what_is_waited_for(monkeypatch):
    now_s = [3]
    monkeypatch.setattr(requests, "perf_counter", lambda: now_s[0])

    async def handle():
        now_s[0] += 4
        asyncio.get_running_loop().call_soon(lambda: now_s.append(now_s.pop() + 100))
        await asyncio.sleep(1)
        now_s[0] += 8
        return "reply"

    stopwatch, times = Stopwatch(ready_s=2, began_s=3), RequestTimes()
    now_s[0] += 2
    stopwatch.pause()
    assert await stopwatch.run(handle()) == "reply"
    stopwatch.stop(times, count=2)
    assert (times.queue.total_s, times.local.total_s, times.total.total_s) == (2, 14, 230)


@pytest.mark.parametrize("turns", [0, 1])
@simulated
async def test_cancelling_reaches_the_work_whether_it_has_begun_or_not(turns):
    task = asyncio.create_task(Timed(work := asyncio.sleep(5)))
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert (task.cancelled(), work.cr_frame) == (True, None)
