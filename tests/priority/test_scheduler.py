"""The clock moves only by what steps say they cost, so every order here is exact."""

import asyncio
from collections import Counter

import pytest

from siltmq._loop.pace import STEP_BYTES, Pace
from siltmq._priority.scheduler import Scheduler
from tests.support.simulation import simulated

PRIORITIES = {"high": "high", "normal": "normal", "peer": "normal", "low": "low", "low2": "low"}


@pytest.fixture(autouse=True)
def _keep_the_core(monkeypatch):
    monkeypatch.setattr("os.sched_yield", lambda: None)


class Loop:
    def __init__(self, priorities=PRIORITIES):
        self.now_s = 0.0
        self.steps = []
        self.scheduler = Scheduler(lambda: self.now_s)
        self.scheduler.set_priorities(priorities)

    def start(self, tenant, work):
        return asyncio.create_task(self.scheduler.run(self.scheduler.share_of(tenant), work))

    def work(self, tenant, cost_s):
        self.now_s += cost_s
        self.steps.append(tenant)

    async def grind(self, tenant, cost_s=0.001):
        while True:
            self.work(tenant, cost_s)
            await asyncio.sleep(0)

    def flood(self, tenant, tasks=1, cost_s=0.001):
        return [self.start(tenant, self.grind(tenant, cost_s)) for _ in range(tasks)]

    async def next_steps(self, count):
        self.steps.clear()
        while len(self.steps) < count:  # noqa: ASYNC110
            await asyncio.sleep(0)
        return Counter(self.steps[:count])

    async def busiest_turn_s(self, turns):
        longest_s = 0
        for _ in range(turns):
            began_s = self.now_s
            await asyncio.sleep(0)
            longest_s = max(longest_s, self.now_s - began_s)
        return longest_s


@simulated
async def test_busy_tenants_get_time_by_their_weights_so_the_low_one_has_a_floor():
    loop = Loop()
    for tenant, tasks in (("low", 50), ("normal", 5), ("high", 1)):
        loop.flood(tenant, tasks)
    await loop.next_steps(200)
    assert await loop.next_steps(420) == pytest.approx(
        {"high": 320, "normal": 80, "low": 20}, abs=2
    )


@simulated
async def test_equals_get_equal_time_whatever_their_connections_and_requests():
    loop = Loop()
    loop.flood("normal", tasks=100, cost_s=0.001)
    loop.flood("peer", tasks=1, cost_s=0.0001)
    await loop.next_steps(300)
    assert await loop.next_steps(1100) == pytest.approx({"normal": 100, "peer": 1000}, abs=3)


@simulated
async def test_a_message_of_a_high_tenant_meets_no_step_of_a_flood_on_its_way():
    loop = Loop()
    loop.flood("low", tasks=20)

    async def message():
        for _ in range(4):
            loop.work("high", 0.00002)
            passed_on = asyncio.Future()
            asyncio.get_running_loop().call_soon(passed_on.set_result, None)
            await passed_on

    await loop.start("high", message())
    for pause in range(1, 12):
        await loop.next_steps(pause)
        loop.steps.clear()
        await loop.start("high", message())
        assert loop.steps in (["high"] * 4, ["low"] + ["high"] * 4)


@simulated
async def test_outranked_tenants_together_get_a_short_part_of_each_turn():
    loop = Loop()
    for tenant in ("low", "low2"):
        loop.flood(tenant, tasks=100, cost_s=0.0001)
    await loop.start("high", asyncio.sleep(0))
    assert await loop.busiest_turn_s(500) < 0.00031
    assert len(loop.steps) > 300


@simulated
async def test_a_tenant_that_none_could_outrank_is_not_held_back_once_the_others_have_left():
    loop = Loop({"low": "low", "low2": "low"})
    loop.flood("low", tasks=10)
    await loop.start("low2", asyncio.sleep(0))
    await loop.next_steps(50)
    assert await loop.busiest_turn_s(100) == pytest.approx(0.001)
    await loop.next_steps(1100)
    assert await loop.busiest_turn_s(10) == pytest.approx(0.01)


@simulated
async def test_a_higher_tenant_that_has_been_idle_for_long_meets_no_long_turn():
    loop = Loop()
    loop.flood("normal", tasks=50)
    await loop.next_steps(2000)
    assert await loop.busiest_turn_s(100) <= 0.0021


@simulated
async def test_a_change_of_priority_holds_for_work_that_is_waiting():
    loop = Loop()
    loop.flood("high", tasks=3), loop.flood("low", tasks=3)
    await loop.next_steps(50)
    assert await loop.next_steps(170) == pytest.approx({"high": 160, "low": 10}, abs=2)
    loop.scheduler.set_priorities(PRIORITIES | {"high": "low", "low": "high"})
    await loop.next_steps(20)
    assert await loop.next_steps(170) == pytest.approx({"high": 10, "low": 160}, abs=2)


@simulated
async def test_a_tenant_saves_up_little_by_staying_away():
    loop = Loop()
    loop.flood("normal"), loop.flood("low")
    await loop.start("peer", asyncio.sleep(0))
    await loop.next_steps(800)
    loop.flood("peer")
    assert (await loop.next_steps(20))["normal"] >= 5


@simulated
async def test_a_tenants_work_starts_in_order():
    loop, order = Loop(), []
    loop.flood("high")

    async def request(number):
        loop.work("low", 0.0001)
        order.append(number)

    tasks = []
    for number in range(200):
        tasks.append(loop.start("low", request(number)))
        await loop.busiest_turn_s(number % 7)
    await asyncio.gather(*tasks)
    assert order == list(range(200))


@simulated
async def test_work_that_is_cancelled_or_fails_while_others_wait_holds_up_nobody():
    loop, cleaned = Loop(), []
    loop.flood("high")

    async def request(number):
        try:
            for _ in range(3):
                loop.work("low", 0.001)
                await asyncio.sleep(0)
            return 1 / (number % 5)
        finally:
            cleaned.append(number)

    tasks = [loop.start("low", request(number)) for number in range(40)]
    for number, task in enumerate(tasks[::2]):
        task.cancel()
        await loop.busiest_turn_s(number)
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert [type(each) for each in outcomes[1::2]] == [
        float,
        float,
        ZeroDivisionError,
        float,
        float,
    ] * 4
    assert all(task.cancelled() for task in tasks[::2])
    assert sorted(cleaned) == list(range(1, 40, 2))
    assert not loop.scheduler.share_of("low").waiting
    begun = loop.start("low", request(41))
    loop.steps.clear()
    while "low" not in loop.steps:  # noqa: ASYNC110
        await asyncio.sleep(0)
    await loop.next_steps(3)
    begun.cancel()
    await asyncio.wait([begun])
    assert cleaned[-1] == 41


@simulated
async def test_a_wake_that_is_not_followed_up_holds_up_nobody():
    loop = Loop()
    loop.flood("high"), loop.flood("low")
    await loop.next_steps(50)
    assert not loop.scheduler.begin(loop.scheduler.share_of("low"), lambda: None)
    assert (await loop.next_steps(170))["low"] >= 9


@simulated
async def test_backlog_readers_of_a_low_tenant_take_no_place_in_front_of_a_high_one():
    loop = Loop()
    pace = Pace(loop.scheduler)

    async def read(tenant):
        while True:
            await pace.spend(STEP_BYTES)
            loop.work(tenant, 0.0002)

    for tenant in ["low"] * 30 + ["high"]:
        loop.start(tenant, read(tenant))
    await loop.next_steps(200)
    assert await loop.next_steps(850) == pytest.approx({"high": 800, "low": 50}, abs=10)


@simulated
async def test_upkeep_yields_to_tenants_only_while_they_compete():
    loop = Loop()
    upkeep = asyncio.create_task(loop.scheduler.run(loop.scheduler.upkeep, loop.grind("upkeep")))
    loop.flood("high")
    assert await loop.next_steps(100) == {"high": 50, "upkeep": 50}
    await loop.start("low", asyncio.sleep(0))
    await loop.next_steps(50)
    assert await loop.next_steps(170) == pytest.approx({"high": 160, "upkeep": 10}, abs=2)
    upkeep.cancel()


@simulated
async def test_the_core_is_offered_to_threads_only_after_an_outranked_step(monkeypatch):
    loop = Loop()
    monkeypatch.setattr("os.sched_yield", lambda: loop.steps.append(f"after {loop.steps[-1]}"))
    loop.flood("high"), loop.flood("low")
    steps = await loop.next_steps(180)
    assert steps.keys() == {"high", "low", "after low"}


@simulated
async def test_with_one_tenant_nothing_is_wrapped_or_timed():
    scheduler, work = Scheduler(clock=pytest.fail), asyncio.sleep(0)
    scheduler.set_priorities({"default": "low"})
    assert scheduler.run(scheduler.share_of("default"), work) is work
    await scheduler.run(scheduler.upkeep, work)
