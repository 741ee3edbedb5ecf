import asyncio

import pytest

from siltmq._broker.access.rules import Operation, Resource, allow
from siltmq._broker.inventory import topics
from siltmq._broker.topics.topic import Draft
from siltmq._errors import ErrorCode
from tests.broker.inventory.scenes import broker_with, names, pages_of, refused
from tests.support.access import LOCKED, make_user
from tests.support.direct import partition_of, produce
from tests.support.simulation import SimulatedDisk, simulated
from tests.support.views import create_view


@simulated
async def test_topics_are_paged_by_name_and_searched_in_any_letter_case():
    broker, inventory, admin = await broker_with(Orders=1, reorders=2)
    await broker.topics.create_many([Draft(f"t{n:04}") for n in range(2100)])

    pages = await pages_of(inventory.topics, "topics", admin, limit=1000)

    assert list(map(len, pages)) == [1000, 1000, 102]
    assert [name for page in pages for name in names(page)] == [t.name for t in broker.topics]
    found = await pages_of(inventory.topics, "topics", admin, search=" oRDER", limit=1)
    assert list(map(names, found)) == [["Orders"], ["reorders"]]
    assert names((await inventory.topics(admin, search="2099", order="largest")).topics) == [
        "t2099"
    ]
    assert (await inventory.topics(admin, search="é%")).topics == []


@simulated
async def test_a_write_shows_in_the_very_first_request_and_fades():
    broker, inventory, admin = await broker_with(idle=1, large=1, lively=2)
    await produce(broker, "large", [bytes(50_000)])
    await asyncio.sleep(100)
    await produce(broker, "lively", [b"x"] * 30, 1)

    lively, large, idle = (await inventory.topics(admin, order="busiest")).topics
    window_s = (await inventory.partitions(admin, "lively")).summary.window_s

    assert names([lively, large, idle]) == ["lively", "large", "idle"]
    assert 15 <= window_s <= 30
    assert (lively.partitions, lively.messages, large.messages_per_s) == (2, 30, 0)
    assert lively.messages_per_s == pytest.approx(30 / window_s, 0.01)
    assert lively.bytes_per_s == pytest.approx(lively.size_bytes / window_s, 0.01)
    assert names((await inventory.topics(admin, order="largest")).topics)[0] == "large"
    await asyncio.sleep(31)
    later = (await inventory.topics(admin, order="busiest")).topics
    assert [(row.name, row.messages_per_s) for row in later[:2]] == [("large", 0), ("lively", 0)]


@simulated
async def test_a_steady_rate_stays_true_through_trims_and_deleted_topics():
    broker, inventory, admin = await broker_with(doomed=3, steady=1)
    for partition in range(3):
        await produce(broker, "doomed", [b"x"], partition)
    for second in range(100):
        await produce(broker, "steady", [bytes(100)] * 20)
        await asyncio.sleep(1)
        if second == 50:
            await broker.topics.delete("doomed")
            await partition_of(broker, "steady").delete_before(900)
        (row,) = (await inventory.topics(admin, search="steady")).topics
        assert row.messages_per_s == pytest.approx(20, 0.1)
        assert row.bytes_per_s == pytest.approx(2240, 0.1)


@simulated
async def test_what_a_restart_recovers_is_no_traffic():
    broker, _, _ = await broker_with(disk=(disk := SimulatedDisk()), t=1)
    await produce(broker, "t", [b"old"] * 50)
    await broker.close()
    broker, inventory, admin = await broker_with(disk=disk)

    (row,) = (await inventory.topics(admin)).topics
    assert (row.messages, row.messages_per_s, row.bytes_per_s) == (50, 0, 0)
    await produce(broker, "t", [b"new"])
    assert 0 < (await inventory.topics(admin)).topics[0].messages_per_s <= 1


@simulated
async def test_a_ranking_is_paged_as_deep_as_it_goes(monkeypatch):
    monkeypatch.setattr(topics, "MAX_RANKS", 5)
    broker, inventory, admin = await broker_with(**dict.fromkeys("abcdefg", 1))
    for count, name in enumerate("cab", 1):
        await produce(broker, name, [b""] * count)

    pages = await pages_of(inventory.topics, "topics", admin, order="busiest", limit=2)

    assert list(map(names, pages)) == [["b", "a"], ["c", "d"], ["e"]]


@simulated
async def test_partitions_show_their_bounds_and_skew():
    broker, inventory, admin = await broker_with(t=4, empty=2)
    await produce(broker, "t", [b""] * 9, 2)
    await produce(broker, "t", [bytes(9000)] * 3, 1)
    await partition_of(broker, "t", 2).delete_before(4)

    found = await inventory.partitions(admin, "t")

    bounds = [(row.start_offset, row.end_offset) for row in found.partitions]
    assert bounds == [(0, 0), (0, 3), (4, 9), (0, 0)]
    assert {(row.leader, *row.replicas, *row.in_sync) for row in found.partitions} == {(1, 1, 1)}
    summary = found.summary
    assert (summary.messages, summary.rate_skew, summary.busiest_partition) == (8, 3, 2)
    assert (round(summary.size_skew), summary.largest_partition) == (4, 1)
    for order, expected in {"index": [0, 1, 2], "busiest": [2, 1, 0], "largest": [1, 2, 0]}.items():
        pages = await pages_of(inventory.partitions, "partitions", admin, "t", order=order, limit=3)
        assert [[row.partition for row in page] for page in pages] == [expected, [3]]
    summary = (await inventory.partitions(admin, "empty")).summary
    assert (summary.rate_skew, summary.size_skew, summary.busiest_partition) == (None, None, None)


@simulated
async def test_a_view_holds_nothing_and_grows_with_its_source():
    broker, inventory, admin = await broker_with(t=1)
    await create_view(broker)
    await produce(broker, "t", [b"x"])
    await inventory.grow(admin, "t", 3)

    rows = (await inventory.topics(admin, order="largest")).topics

    assert [(r.name, r.partitions, r.messages, r.view_of) for r in rows] == [
        ("t", 3, 1, None),
        ("v", 3, 0, "t"),
    ]
    assert (await inventory.partitions(admin, "v")).partitions[0].end_offset == 1
    with refused(ErrorCode.INVALID_PARTITIONS):
        await inventory.grow(admin, "t", 2)


@pytest.mark.parametrize("order", ["name", "busiest", "largest"])
@simulated
async def test_callers_see_only_their_own_topics_and_figures(order):
    broker, inventory, admin = await broker_with(LOCKED, t=1, secret=1)
    await create_view(broker, "tv", "secret")
    ann = await make_user(broker, "ann", "acme")
    rights = [allow("bob", Operation.DESCRIBE, Resource.TOPIC, name) for name in ("t", "tv")]
    bob = await make_user(broker, "bob", acls=rights)
    for name, count in {"@acme:t": 2, "@acme:u": 1}.items():
        await broker.topics.create(name, 1, None, {})
        await produce(broker, name, [b"x"] * count)
    await produce(broker, "secret", [b"x"] * 9)

    async def shown(caller, **options):
        pages = await pages_of(inventory.topics, "topics", caller, order=order, limit=1, **options)
        return [(row.name, row.messages, row.view_of) for page in pages for row in page]

    assert await shown(ann) == [("t", 2, None), ("u", 1, None)]
    assert await shown(ann, search="acme") == []
    assert await shown(bob) == [("t", 0, None), ("tv", 0, "")]
    assert await shown(admin) == [("secret", 9, None), ("t", 0, None), ("tv", 0, "secret")]
    with refused(ErrorCode.TOPIC_AUTHORIZATION_FAILED):
        await inventory.partitions(bob, "secret")
    with refused(ErrorCode.TOPIC_AUTHORIZATION_FAILED):
        await inventory.grow(bob, "t", 2)


@simulated
async def test_an_offline_shard_makes_the_figures_incomplete():
    broker, inventory, admin = await broker_with({"log.dirs": "/a,/b"}, t=2)
    for partition in (0, 1):
        await produce(broker, "t", [b"x"], partition)
    assert (await inventory.topics(admin)).is_complete
    broker.shards.withdraw([broker.topics.require("t").shard_id(1)])

    for order in ("name", "busiest"):
        found = await inventory.topics(admin, order=order)
        assert (found.topics[0].messages, found.is_complete) == (1, False)
    found = await inventory.partitions(admin, "t")
    assert [(row.leader, row.end_offset) for row in found.partitions] == [(1, 1), (None, None)]
    assert not found.is_complete
    assert not (await inventory.held(admin)).is_complete
    assert not (await inventory.groups(admin)).is_complete
