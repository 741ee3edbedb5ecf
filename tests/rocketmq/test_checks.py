import asyncio

from siltmq._records.batch import NewRecord
from siltmq._rocketmq.checks import Checks
from tests.support.access import admin_of
from tests.support.cluster.world import World, until
from tests.support.simulation import simulated, virtual_clock


class Producer:
    def __init__(self, caller, ready=True):
        self.caller, self.ready, self.asked = caller, ready, []

    def is_ready(self):
        return self.ready

    def check(self, half, checks):
        self.asked.append((half.record.value, checks))


async def prepare(broker, group, value):
    record = NewRecord(virtual_clock(), None, value, [(b"silt-half-group", group)])
    await broker.sender.send(broker.topics.require("t"), 0, [record], may_hold=True)


@simulated
async def test_producers_on_another_node_are_asked_in_turn_and_only_when_they_are_ready():
    settings = {"half.first.check.ms": 100, "half.check.interval.ms": 1000, "half.max.checks": 4}
    world = await World(settings).start(1, 2, 3)
    await world.create("t")
    node = world.followers_of("t")[0]
    holding, taken_for = world.brokers[node].holding, []
    take = holding.take_checks
    holding.take_checks = lambda group, *rest: taken_for.append(group) or take(group, *rest)
    caller = admin_of(world.brokers[node])
    one, other, idle = (Producer(caller, ready) for ready in (False, False, True))

    async def story(broker):
        checks = Checks(broker)
        checks.join("shop", one)
        checks.join("shop", other)
        for number in range(500):
            checks.join(f"idle-{number}", idle)
        await prepare(broker, b"shop", b"order")
        await asyncio.sleep(8)
        assert taken_for == []
        one.ready = other.ready = True
        await until(lambda: len(one.asked + other.asked) == 4)
        await checks.close()

    await world.on(node, story, timeout_s=60)
    assert one.asked == [(b"order", 1), (b"order", 3)]
    assert other.asked == [(b"order", 2), (b"order", 4)]
    assert (idle.asked, set(taken_for)) == ([], {b"shop"})
