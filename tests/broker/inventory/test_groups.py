import asyncio

from siltmq._broker.access.rules import Operation, Resource, allow
from siltmq._broker.groups.offsets.bookmarks import Scope
from siltmq._broker.work import Verdict
from siltmq._errors import ErrorCode
from tests.broker.inventory.scenes import broker_with, names, pages_of, refused
from tests.support import work
from tests.support.access import LOCKED, admin_of, make_user
from tests.support.direct import commit_offset, produce
from tests.support.holding import delayed, half
from tests.support.pulling import attend
from tests.support.simulation import simulated
from tests.support.views import create_view


def lags(rows):
    return [(row.name, row.lag) for row in rows]


@simulated
async def test_groups_are_paged_by_name_or_lag_and_searched():
    broker, inventory, admin = await broker_with(t=1)
    await produce(broker, "t", work.numbered(50))
    expected = [(f"Group/{n:02}", 50 - n * 7 % 20) for n in range(30)]
    for name, lag in reversed(expected):
        await commit_offset(broker, name, "t", 50 - lag)

    async def listed(**options):
        pages = await pages_of(inventory.groups, "groups", admin, limit=4, **options)
        return [row for page in pages for row in lags(page)]

    assert await listed() == expected
    assert await listed(order="lag") == sorted(expected, key=lambda row: -row[1])
    assert await listed(search="P/1") == expected[10:20]


@simulated
async def test_a_topic_lists_the_groups_that_read_it_with_their_lag_there():
    broker, inventory, admin = await broker_with(t=2, u=1)
    await create_view(broker)
    for topic, partition in ("t", 0), ("t", 1), ("u", 0):
        await produce(broker, topic, work.numbered(10), partition)
    offsets = ("both", "t", 1, 0), ("both", "t", 8, 1), ("both", "u", 5), ("done", "t", 10)
    for offset in (*offsets, ("viewer", "v", 3)):
        await commit_offset(broker, *offset)

    assert lags((await inventory.groups(admin)).groups) == [
        ("both", 16),
        ("done", 0),
        ("viewer", 7),
    ]
    assert lags((await inventory.groups(admin, topic="t")).groups) == [("both", 11), ("done", 0)]
    assert lags((await inventory.groups(admin, topic="u", order="lag")).groups) == [("both", 5)]
    assert sum(each.lag for each in (await broker.bookmarks.of("both", Scope())).bookmarks) == 16


@simulated
async def test_callers_see_only_their_own_groups_and_the_lag_in_their_topics():
    broker, inventory, _ = await broker_with(LOCKED, t=1, secret=1)
    ann = await make_user(broker, "ann", "acme")
    shown = (Resource.TOPIC, "t"), (Resource.GROUP, "g")
    bob = await make_user(broker, "bob", acls=[allow("bob", Operation.DESCRIBE, *s) for s in shown])
    await broker.topics.create("@acme:t", 1, None, {})
    for group, topic, count in ("g", "t", 1), ("g", "secret", 10), ("@acme:g", "@acme:t", 100):
        await produce(broker, topic, work.numbered(count))
        await commit_offset(broker, group, topic, 0)
    await commit_offset(broker, "hidden", "t", 0)

    assert lags((await inventory.groups(ann, order="lag")).groups) == [("g", 100)]
    assert lags((await inventory.groups(bob, order="lag")).groups) == [("g", 1)]
    assert lags((await inventory.groups(bob, topic="t")).groups) == [("g", 1)]
    with refused(ErrorCode.GROUP_AUTHORIZATION_FAILED):
        await inventory.delete_group(bob, "g")
    await inventory.delete_group(ann, "g")
    assert lags((await inventory.groups(admin_of(broker))).groups) == [("g", 11), ("hidden", 1)]


@simulated
async def test_members_that_pull_are_listed_and_keep_their_group_from_deletion():
    broker, inventory, admin = await broker_with(orders=1)
    for client_id in ("cat", "ann", "bob"):
        await attend(broker, client_id)

    (group,) = (await inventory.groups(admin)).groups
    pages = await pages_of(inventory.members, "members", admin, "billing", limit=2)

    assert (group.name, group.type, group.state, group.members) == (
        "billing",
        "classic",
        "Stable",
        3,
    )
    assert [[row.client_id for row in page] for page in pages] == [["ann", "bob"], ["cat"]]
    assert [each.topic for each in pages[0][0].assignment] == ["orders"]
    with refused(ErrorCode.NON_EMPTY_GROUP, "has members"):
        await inventory.delete_group(admin, "billing")
    for call in inventory.delete_group, inventory.members:
        with refused(ErrorCode.GROUP_ID_NOT_FOUND, "'nobody' does not exist"):
            await call(admin, "nobody")


@simulated
async def test_a_deleted_work_queue_starts_afresh():
    broker = await work.working()
    await produce(broker, "t", [b"job"])
    assert await work.receive(broker)

    await broker.inventory.delete_group(admin_of(broker), "g")

    assert names((await broker.inventory.groups(admin_of(broker))).groups) == []
    await broker.groups.membership.open_share("g")
    assert [each.deliveries for each in await work.receive(broker)] == [1]


@simulated
async def test_dead_letters_are_counted_until_they_are_resent_and_are_no_lag():
    broker = await work.working()
    inventory, admin = broker.inventory, admin_of(broker)
    await work.configure(broker, {"share.auto.offset.reset": "earliest"}, "h")
    await broker.groups.membership.open_share("h")
    await produce(broker, "t", work.numbered(4))
    for group, rejected in ("g", 3), ("h", 4):
        got = await work.receive(broker, group=group)
        await work.settle(broker, got[:rejected], Verdict.REJECT, group=group)
    await asyncio.sleep(5)

    async def counts(**options):
        found = await inventory.dead_letters(admin, **options)
        return [(row.group, row.topic, row.count) for row in found.groups]

    assert await counts() == [("h", "dlq.h", 4), ("g", "dlq.g", 3)]
    await broker.work.resend("h", ["0-1", "0-3"])
    assert await counts(limit=1) == [("g", "dlq.g", 3)]
    await broker.work.resend("g")
    assert await counts() == [("h", "dlq.h", 2)]
    await work.settle(broker, await work.receive(broker, group="h"), group="h")
    await asyncio.sleep(5)
    assert lags((await inventory.groups(admin, search="h")).groups) == [("h", 0)]


@simulated
async def test_held_messages_are_counted_by_topic_and_kind():
    broker, inventory, admin = await broker_with()
    for name in "abc":
        await broker.topics.create(name, 2, None, {"delay.enable": "true"})
    await produce(broker, "a", [delayed(b"", 10_000)])
    await produce(broker, "b", [delayed(b"", 900_000)] * 2)
    await produce(broker, "b", [half(b"")], 1)

    async def counts(**options):
        found = await inventory.held(admin, **options)
        return [(row.topic, row.delayed, row.half) for row in found.topics]

    assert await counts() == [("b", 2, 1), ("a", 1, 0)]
    assert await counts(limit=1) == [("b", 2, 1)]
    await asyncio.sleep(11)
    assert await counts() == [("b", 2, 1)]
