import asyncio
from collections import Counter

from siltmq._priority.line import Line, Turnstile
from siltmq._priority.share import HIGH, LOW, NORMAL, Share
from tests.support.simulation import simulated


def take(line, count):
    taken = []
    for _ in range(count):
        share, cost = line.pop()
        line.charge(share, cost)
        taken.append(share)
    return taken


def test_tenants_advance_by_weight_and_cost_and_not_by_their_places():
    line, high, low, bulky = Line(), Share(HIGH), Share(LOW), Share(HIGH)
    for share, places, cost in ((low, 1000, 16), (high, 200, 16), (bulky, 100, 64)):
        for _ in range(places):
            line.push(share, (share, cost))
    assert Counter(take(line, 105)) == {high: 80, bulky: 20, low: 5}


def test_a_latecomer_goes_next_and_has_nothing_saved_up():
    line, early, late = Line(), Share(NORMAL), Share(NORMAL)
    for _ in range(100):
        line.push(early, (early, 4))
    take(line, 50)
    for _ in range(100):
        line.push(late, (late, 4))
    taken = take(line, 11)
    assert taken[0] is late
    assert Counter(taken) == {late: 6, early: 5}


@simulated
async def test_a_turnstile_passes_over_those_who_have_left_even_as_their_turn_came():
    turnstile, passed = Turnstile(), []

    async def visit(number):
        await turnstile.enter(None)
        passed.append(number)
        turnstile.leave()

    await turnstile.enter(None)
    visits = [asyncio.create_task(visit(number)) for number in range(4)]
    await asyncio.sleep(0)
    visits[1].cancel()
    turnstile.leave()
    visits[0].cancel()
    await asyncio.wait(visits)
    assert passed == [2, 3]
    assert not turnstile.is_taken
