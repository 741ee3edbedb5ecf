import asyncio

from siltmq._priority.scheduler import Scheduler
from siltmq._serving.budget import Budget
from tests.support.simulation import simulated

MIB = 1 << 20


@simulated
async def test_long_replies_are_built_only_as_the_budget_has_room_for_them():
    budget, held = Budget(100 * MIB), []

    async def reply(size):
        await budget.reserve_reply(size)
        held.append(budget.used_bytes // MIB)
        await asyncio.sleep(1)

    await asyncio.gather(*map(reply, [30 * MIB] * 4 + [500 * MIB, 100]))
    assert held == [30, 60, 60, 30, 60, 500]
    assert budget.used_bytes == 0


@simulated
async def test_a_reply_that_is_given_up_while_it_waits_leaves_no_pressure():
    budget = Budget(MIB)
    budget.charge("other", MIB)
    waiting = asyncio.create_task(budget.reserve_reply(MIB))
    await asyncio.sleep(1)
    assert budget.under_pressure
    waiting.cancel()
    await asyncio.sleep(1)
    assert not budget.under_pressure


@simulated
async def test_a_tenant_with_any_number_of_connections_leaves_memory_for_the_next():
    scheduler = Scheduler()
    scheduler.set_priorities({"etl": "low", "logs": "low", "shop": "high"})
    budget, granted, retries = Budget(100 * MIB, scheduler), [], []

    def fill(tenant):
        def ask():
            for owner in ((tenant, number) for number in range(200)):
                if budget.request(owner, MIB, lambda: retries.append(1), huge=False):
                    granted.append(owner)

        before = budget.used_bytes
        scheduler.step(scheduler.share_of(tenant), ask, None)
        return (budget.used_bytes - before) // MIB

    assert [fill(tenant) for tenant in ("etl", "logs")] == [51, 25]
    assert [budget.presses(scheduler.share_of(each)) for each in ("etl", "shop")] == [True, False]
    assert fill("shop") == 23
    for owner in granted:
        budget.release(owner)
    assert len(retries) == 600 - 99
    assert fill("etl") == 51


@simulated
async def test_a_tenants_oldest_request_goes_on_when_the_tenant_has_had_its_part():
    scheduler, granted = Scheduler(), []
    scheduler.set_priorities({"etl": "low", "shop": "high"})
    budget = Budget(100 * MIB, scheduler)
    budget.charge("parked", MIB, scheduler.share_of("shop"))

    def ask():
        for owner, size in (("first", 30), ("second", 30), ("second", 1), ("first", 1)):
            granted.append(budget.request(owner, size * MIB, lambda: None, huge=True))

    scheduler.step(scheduler.share_of("etl"), ask, None)
    assert granted == [True, True, False, True]
