import asyncio

from siltmq._broker.limits.seats import Seats
from tests.support.simulation import simulated


@simulated
async def test_a_tenant_waits_only_for_its_own_until_two_have_all_seats_and_then_takes_turns():
    seats, seated = Seats(2), []

    async def sit(name):
        async with seats.taken_for(name):
            seated.append(name)
            await asyncio.sleep(10)

    names = [*["@acme:t"] * 20, "t", "u", "v", "@zeta:t"]
    sitting = asyncio.gather(*map(sit, names))
    await asyncio.sleep(1)
    assert seated == ["@acme:t", "@acme:t", "t", "u"]
    await asyncio.sleep(10)
    assert {"v", "@zeta:t"} <= set(seated)
    await sitting
    assert sorted(seated) == sorted(names)
