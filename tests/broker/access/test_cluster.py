"""Access on three nodes."""

import asyncio

from siltmq._broker.access.model import Tenant
from siltmq._broker.access.rules import Operation, Resource, allow
from siltmq._cluster.local_shards import CATALOG_SHARD
from siltmq._errors import ErrorCode, RefusedError
from tests.broker.access.scenes import challenge, scram
from tests.support.access import (
    ADMIN,
    LOCKED,
    add_acls,
    admin_of,
    caller_of,
    make_tenant,
    make_user,
    password_of,
)
from tests.support.cluster.world import World, simulated, until


async def three_nodes():
    world = await World(LOCKED).start(1, 2, 3)
    await world.settled()
    leader = world.brokers[1].leaders.node_of(CATALOG_SHARD)
    return world, leader, *sorted(set(world.brokers) - {leader})


def stored(broker):
    return sorted(broker.catalog.access.dump())


@simulated
async def test_a_change_on_any_node_holds_on_all_when_it_is_answered():
    world, _, one, other = await three_nodes()
    assert len(world.brokers[one].catalog.access.seeds) == 1
    await world.on(one, lambda core: make_user(core, "ann", "acme"))
    ended, salts = [], set()

    async def connect(core):
        ann = await scram(core, "ann", password_of("ann"))
        assert ann.may(Operation.WRITE, Resource.TOPIC, "orders")
        core.access.watch(ann, lambda: ended.append(core.node_id))
        salts.add((await challenge(core, "nobody"))[2]["s"])

    for node in world.brokers:
        await world.on(node, connect)
    assert len(salts) == 1
    await world.on(other, lambda core: core.access.users.remove(admin_of(core), "ann"))
    assert sorted(ended) == [1, 2, 3]


@simulated
async def test_of_two_changes_that_exclude_each_other_one_is_made():
    world, _, one, other = await three_nodes()

    async def race(first, second):
        attempts = world.on(one, first), world.on(other, second)
        outcomes = await asyncio.gather(*attempts, return_exceptions=True)
        (refusal,) = [each for each in outcomes if isinstance(each, Exception)]
        return refusal.code

    def create(core):
        return core.access.tenants.create(admin_of(core), Tenant("acme"))

    assert await race(create, create) == ErrorCode.DUPLICATE_RESOURCE
    assert await race(
        lambda core: core.access.users.create(admin_of(core), "ann", tenant="acme"),
        lambda core: core.access.tenants.remove(admin_of(core), "acme"),
    ) in (ErrorCode.RESOURCE_NOT_FOUND, ErrorCode.POLICY_VIOLATION)
    await asyncio.gather(
        world.on(one, lambda core: make_tenant(core, "default", max_queues=1)),
        world.on(other, lambda core: make_tenant(core, "default", max_groups=2)),
    )
    tenant = world.brokers[one].access.tenants.by_name["default"]
    assert (tenant.max_queues, tenant.max_groups) == (1, 2)
    await world.on(one, lambda core: make_user(core, "second", is_admin=True))
    code = await race(
        lambda core: core.access.users.remove(admin_of(core), "second"),
        lambda core: core.access.users.remove(caller_of(core, "second"), ADMIN),
    )
    assert code == ErrorCode.CLUSTER_AUTHORIZATION_FAILED


@simulated
async def test_answered_changes_survive_the_leader_and_reach_nodes_that_were_away():
    world, leader, one, other = await three_nodes()
    answered, codes = [], set()

    async def add_rules():
        for number in range(30):
            rule = allow("ann", Operation.READ, Resource.TOPIC, f"t{number}")
            try:
                await world.on(one, lambda core, rule=rule: add_acls(core, "default", rule), 60)
                answered.append(rule)
            except RefusedError as refusal:
                codes.add(refusal.code)

    adding = asyncio.create_task(add_rules())
    await until(lambda: answered)
    assert not adding.done()
    world.cut_power(leader)
    await adding
    assert len(answered) >= 28
    assert codes <= {ErrorCode.NOT_CONTROLLER, ErrorCode.REQUEST_TIMED_OUT}
    await world.start(leader)
    await world.settled()
    assert set(answered) <= set(world.brokers[leader].catalog.access.acls_of("default"))

    ended = []
    await world.on(one, lambda core: make_user(core, "bob"))
    await world.on(
        other, lambda core: core.access.watch(caller_of(core, "bob"), lambda: ended.append(1))
    )
    world.isolate(other)
    await asyncio.sleep(30)
    await world.on(one, lambda core: core.access.users.remove(admin_of(core), "bob"), 60)
    assert not ended
    world.heal()
    await until(lambda: ended)
    world.wipe(leader)
    await world.start(leader, settings={"auth.admin.password": "the way back in"})
    await world.settled()
    world.kill(one)
    await world.start(one)
    await world.settled()
    assert stored(world.brokers[1]) == stored(world.brokers[2]) == stored(world.brokers[3])
    await world.on(one, lambda core: scram(core, ADMIN, "the way back in"))
