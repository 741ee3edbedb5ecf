import asyncio

import pytest

from siltmq._loop import pace as pacing
from siltmq._loop.pace import STEP_BYTES, Pace
from tests.support.simulation import simulated


@pytest.mark.parametrize(("others_s", "most_steps"), [(0.0001, 1), (0.00205, 21), (1, 50)])
@simulated
async def test_all_readers_together_get_one_step_or_as_long_as_heavy_work_took(
    others_s, most_steps, monkeypatch
):
    pace, cpu_s, turns = Pace(), 0.0, [0]
    monkeypatch.setattr(pacing, "thread_time", lambda: cpu_s)

    async def read():
        nonlocal cpu_s
        for _ in range(100):
            await pace.spend(STEP_BYTES)
            turns[-1] += 1
            cpu_s += 0.000101

    def other_work():
        nonlocal cpu_s
        cpu_s += others_s
        turns.append(0)
        if sum(turns) < 300:
            asyncio.get_running_loop().call_soon(other_work)

    other_work()
    await asyncio.gather(read(), read(), read())
    assert max(turns) == most_steps


@simulated
async def test_steps_are_longer_until_somebody_writes(monkeypatch):
    monkeypatch.setattr(pacing, "thread_time", lambda: 0.0)
    pace = Pace()
    for _ in range(1000):
        await pace.spend(STEP_BYTES)
    await asyncio.sleep(1)
    assert sum(pace.allows(STEP_BYTES) for _ in range(100)) == 16
    await asyncio.sleep(1)
    pace.note_write()
    assert sum(pace.allows(STEP_BYTES) for _ in range(100)) == 1


@simulated
async def test_producers_count_as_gone_after_many_turns_without_a_write(monkeypatch):
    monkeypatch.setattr(pacing, "thread_time", lambda: 0.0)
    pace = Pace()
    assert not pace.has_producers
    pace.note_write()
    assert pace.has_producers
    for _ in range(1000):
        await pace.spend(STEP_BYTES)
    assert not pace.has_producers
