import asyncio

import pytest

from siltmq._broker.topics.topic import Draft, Topic
from siltmq._broker.work import Verdict
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.writes import Writes
from tests.broker.limits.stories import T, refusal_of, usage_of, with_tenant
from tests.support import direct, work
from tests.support.access import make_tenant
from tests.support.batches import build_batch
from tests.support.simulation import SimulatedDisk, open_broker, simulated


@simulated
async def test_every_way_to_a_new_queue_stops_at_the_limit_also_after_a_restart():
    broker, _ = await with_tenant(disk := SimulatedDisk(seed=1), max_queues=5)
    await broker.topics.create(T, 2, None, {})
    await broker.topics.create("@acme:view", None, None, {"view.source": "t"})
    await broker.topics.create("other", 50, None, {})
    await refusal_of(broker.topics.grow(T, 3))  # the view would grow too
    await broker.topics.create("@acme:own", 1, None, {"storage.layout": "dedicated"})
    await broker.close()
    broker = await open_broker(disk)
    for attempt in (
        lambda: broker.topics.create("@acme:new", 1, None, {}),
        lambda: broker.topics.auto_create("@acme:new"),
        lambda: broker.topics.grow("@acme:own", 2),
        lambda: broker.topics.create("@acme:v", None, None, {"view.source": "own"}),
        lambda: broker.pulling.retries.open("@acme:g"),
    ):
        refusal = await refusal_of(attempt())
        assert refusal.code == ErrorCode.POLICY_VIOLATION
        assert str(refusal) == "this would pass the tenant's limit of 5 queues"
    await broker.topics.delete("@acme:view")
    await broker.topics.grow(T, 4)
    await make_tenant(broker, "acme", max_queues=6)
    await broker.topics.auto_create("@acme:new")
    usage = await usage_of(broker)
    assert (usage.queues, usage.refusals["queues"]) == (6, 5)
    assert (await usage_of(broker, "default")).queues == 50


@simulated
async def test_creations_under_way_count_towards_the_limit():
    broker, _ = await with_tenant(max_queues=7)
    waves = [[Draft(f"@acme:{wave}{n}", 2) for n in range(3)] for wave in "abc"]
    outcomes = await asyncio.gather(*map(broker.topics.create_many, waves))
    assert sum(isinstance(each, Topic) for wave in outcomes for each in wave) == 3
    await broker.topics.create(T, 1, None, {})


@simulated
async def test_a_tenant_has_only_so_many_groups_and_transactional_ids():
    async def commit(group):
        try:
            await direct.commit_offset(broker, group, T, 0)
            return direct.committed_offset(broker, group, T) == 0
        except RefusedError as refusal:
            assert refusal.code == ErrorCode.POLICY_VIOLATION  # noqa: PT017
            return False

    broker, _ = await with_tenant(disk := SimulatedDisk(1), max_groups=2, max_transactional_ids=2)
    await broker.topics.create(T, 1, None, {})
    groups = "@acme:a", "@acme:b", "@acme:c", "@acme:a", "others"
    assert [await commit(each) for each in groups] == [True, True, False, True, True]
    inits = [broker.transactions.init(f"@acme:{n}", 1000, None) for n in range(4)]
    outcomes = await asyncio.gather(*inits, return_exceptions=True)
    assert [isinstance(each, RefusedError) for each in outcomes] == [False, False, True, True]
    await broker.close()

    broker = await open_broker(disk)
    assert not await commit("@acme:c")
    await broker.groups.membership.delete(["@acme:a"])
    assert await commit("@acme:c")
    await broker.transactions.init("@acme:0", 1000, None)
    await broker.transactions.init("others", 1000, None)
    with pytest.raises(RefusedError, match="limit of 2 transactional ids"):
        await broker.transactions.init("@acme:2", 1000, None)
    usage = await usage_of(broker)
    assert (usage.groups, usage.transactional_ids) == (2, 2)


@simulated
async def test_only_so_many_of_a_tenants_groups_have_settings():
    broker, _ = await with_tenant(max_groups=1)
    for group, reset in ("@acme:a", "earliest"), ("@acme:a", "latest"), ("b", "latest"):
        await work.configure(broker, {"share.auto.offset.reset": reset}, group)
    with pytest.raises(RefusedError, match="limit of 1 groups"):
        await work.configure(broker, {"share.auto.offset.reset": "latest"}, "@acme:b")


@simulated
async def test_a_dead_letter_waits_for_a_free_queue_and_the_broker_stays_healthy(caplog):
    broker, _ = await with_tenant(max_queues=1)
    await broker.topics.create(T, 1, None, {})
    await direct.produce(broker, T, [b"bad"])
    await work.configure(broker, {"share.auto.offset.reset": "earliest"}, "@acme:g")
    deliveries = await work.receive(broker, topic=T, group="@acme:g")
    await work.settle(broker, deliveries, Verdict.REJECT, group="@acme:g")
    await asyncio.sleep(10)
    assert ("limit of 1 queues" in caplog.text, broker.problems()) == (True, [])
    await make_tenant(broker, "acme", max_queues=2)
    await asyncio.sleep(10)
    assert await direct.values_of(broker, "@acme:dlq.g") == [b"bad"]


@pytest.mark.parametrize("step", [1, 100])
@simulated
async def test_one_tenants_producers_leave_room_for_the_others_also_after_a_restart(step):
    async def taken(topic, ids, sequence=0):
        fields = {"producer_epoch": 0, "base_sequence": sequence}
        batches = [build_batch([b"v"], producer_id=each, **fields) for each in ids]
        writes, stored = Writes(b"".join(batches)), asyncio.Event()
        for index, batch in enumerate(batches):
            writes.add(topic, 0, index * len(batch), len(batch))
        assert broker.messages.append(writes, True, stored.set)
        await stored.wait()
        return len(batches) - writes.refused

    settings = {"max.producer.states": 50, "producer.id.expiration.ms": "40s"}
    broker, _ = await with_tenant(disk := SimulatedDisk(seed=1), settings)
    for name in T, "t":
        await broker.topics.create(name, 1, None, {})
    assert sum([await taken(T, range(n, n + step)) for n in range(0, 100, step)]) == 40
    await broker.close()
    broker = await open_broker(disk, settings)
    assert await taken(T, [0], sequence=1) == 1
    assert (await taken(T, [200]), await taken("t", range(5))) == (0, 5)
    await asyncio.sleep(85)
    assert await taken(T, range(300, 400)) + await taken(T, range(400, 500)) == 40
