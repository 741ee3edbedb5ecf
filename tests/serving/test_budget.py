import asyncio

from siltmq.serving.budget import Budget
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
