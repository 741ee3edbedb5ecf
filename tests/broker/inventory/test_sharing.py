import asyncio

from siltmq._broker.access.rules import Operation, Resource, allow
from siltmq._broker.topics.topic import Draft
from tests.broker.inventory.scenes import broker_with, names
from tests.support.access import LOCKED, make_user
from tests.support.direct import commit_offset, produce
from tests.support.simulation import simulated


@simulated
async def test_a_large_broker_reuses_its_ranking_but_not_for_other_rights_or_deleted_topics():
    broker, inventory, admin = await broker_with(LOCKED, a=1, b=1, c=1, late=1)
    await broker.topics.create_many([Draft(f"wide{n}", 10_000) for n in range(6)])
    rights = [allow("bob", Operation.DESCRIBE, Resource.TOPIC, "c")]
    ann, bob = await make_user(broker, "ann", "acme"), await make_user(broker, "bob", acls=rights)
    for count, name in enumerate("cba", 1):
        await produce(broker, name, [b"x"] * count)

    async def busiest(caller=admin):
        return names((await inventory.topics(caller, order="busiest", limit=1)).topics)

    assert await busiest() == ["a"]
    await produce(broker, "late", [b"x"] * 9)
    assert [await busiest(each) for each in (admin, bob, ann)] == [["a"], ["c"], []]
    await asyncio.sleep(2)
    assert await busiest() == ["late"]
    await broker.topics.delete("late")
    await broker.topics.delete("a")
    assert await busiest() == ["b"]


@simulated
async def test_a_costly_ranking_of_groups_is_reused_until_one_of_them_is_deleted(monkeypatch):
    monkeypatch.setattr("siltmq._broker.inventory.groups.GROUP_WORK", 50_000)
    broker, inventory, admin = await broker_with(LOCKED, t=1)
    rights = [allow("bob", Operation.DESCRIBE, Resource.GROUP, "g")]
    bob = await make_user(broker, "bob", acls=rights)
    await produce(broker, "t", [b"x"] * 5)
    await commit_offset(broker, "g", "t", 1)
    await commit_offset(broker, "h", "t", 2)

    async def lags(caller=admin):
        return [(row.name, row.lag) for row in (await inventory.groups(caller, order="lag")).groups]

    assert await lags() == [("g", 4), ("h", 3)]
    await produce(broker, "t", [b"x"])
    assert await lags() == [("g", 4), ("h", 3)]
    assert await lags(bob) == [("g", 0)]
    await inventory.delete_group(admin, "g")
    assert await lags() == [("h", 4)]


@simulated
async def test_a_wide_topic_lists_current_partitions_under_a_reused_summary():
    broker, inventory, admin = await broker_with(wide=60_000)
    await asyncio.sleep(5)
    await inventory.partitions(admin, "wide")
    await asyncio.sleep(1)
    await produce(broker, "wide", [b"x"] * 60)

    listing = await inventory.partitions(admin, "wide")
    await asyncio.sleep(0.3)
    later = await inventory.partitions(admin, "wide")

    assert (listing.partitions[0].end_offset, listing.summary.messages) == (60, 0)
    assert later.summary.messages == 60
    assert abs(listing.partitions[0].messages_per_s - 60 / (later.summary.window_s - 0.3)) < 0.05
