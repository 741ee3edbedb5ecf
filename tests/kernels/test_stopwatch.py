import asyncio
from time import perf_counter

import pytest

from siltmq._histogram import BOUNDS_S, Histogram
from siltmq._kernels.stopwatch import PhaseTimes, Stopwatch
from tests.support.simulation import simulated


def test_times_fall_into_the_buckets_of_a_plain_histogram():
    times, model = PhaseTimes(BOUNDS_S), Histogram()
    for count, queue_s in enumerate([0, *BOUNDS_S, *(1.01 * bound for bound in BOUNDS_S)]):
        Stopwatch(0, queue_s).stop(times, count)
        model.observe(queue_s, count)
    assert times.queue == (model.counts, pytest.approx(model.total_s))


@simulated
async def test_local_time_has_the_handlers_steps_and_not_the_wait_between_them():
    marks_s = []

    def work():
        marks_s.append(perf_counter())
        sum(range(10_000))
        marks_s.append(perf_counter())

    async def handle():
        work()
        asyncio.get_running_loop().call_soon(work)  # another request's
        await asyncio.sleep(1)
        work()
        return "reply"

    began_s, times = perf_counter(), PhaseTimes(BOUNDS_S)
    stopwatch = Stopwatch(began_s - 5, began_s)
    work()
    stopwatch.pause()
    assert await stopwatch.run(handle()) == "reply"
    stopwatch.stop(times, 2)
    first, second, others, last = (b - a for a, b in zip(marks_s[::2], marks_s[1::2], strict=True))
    assert times.queue[1] == pytest.approx(10)
    assert first + second + last <= times.local[1] <= times.total[1] / 2 - 5 - others


@pytest.mark.parametrize("turns", [0, 1])
@simulated
async def test_cancelling_reaches_the_work_whether_it_has_begun_or_not(turns):
    task = asyncio.create_task(Stopwatch.paused().run(work := asyncio.sleep(5)))
    for _ in range(turns):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert (task.cancelled(), work.cr_frame) == (True, None)


@simulated
async def test_a_failure_of_the_work_is_passed_on():
    async def handle():
        await asyncio.sleep(0)
        raise KeyError("why")

    with pytest.raises(KeyError, match="why"):
        await asyncio.create_task(Stopwatch.paused().run(handle()))
