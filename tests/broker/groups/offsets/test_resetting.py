import asyncio

import pytest

from siltmq._broker.groups.offsets import bookmarks
from siltmq._broker.groups.offsets.bookmarks import Scope
from siltmq._broker.groups.offsets.resetting import Target
from siltmq._errors import ErrorCode, RefusedError
from tests.support import consumer_stories, direct, transactions
from tests.support.batches import Record
from tests.support.cluster import world as worlds
from tests.support.group_stories import refused, story
from tests.support.simulation import EPOCH_MS

START, END, ORDERS = Target("start"), Target("end"), Scope("orders")


def timed(count):
    """The message at offset n is from n seconds after EPOCH_MS."""
    return [Record(b"%d" % n, timestamp=EPOCH_MS + 1000 * n) for n in range(count)]


async def fill(scene, topic="orders", partition=0, count=10):
    await direct.produce(scene.core, topic, timed(count), partition)


async def reset(scene, target, scope=ORDERS, **options):
    return (await scene.core.resetter.reset("billing", scope, target, **options)).moves


async def received(core):
    return [each.offset for each in await core.work.receive("billing", "orders", max_messages=99)]


@pytest.mark.parametrize(
    ("target", "offset"),
    [
        (START, 2),
        (END, 10),
        (Target("offset", 4), 4),
        (Target("offset", 0), 2),
        (Target("offset", 99), 10),
        (Target("time", EPOCH_MS + 5000), 5),
        (Target("time", EPOCH_MS + 5001), 6),
        (Target("time", 0), 2),
        (Target("time", EPOCH_MS + 9001), 10),
    ],
)
@story()
async def test_a_dry_run_shows_what_a_reset_then_does_durably(scene, target, offset):
    await fill(scene)
    await direct.partition_of(scene.core, "orders").delete_before(2)
    await scene.commit(7)
    assert await reset(scene, target, is_dry_run=True) == [("orders", 0, 7, offset)]
    assert scene.offsets() == {"orders": 7}
    assert await reset(scene, target) == [("orders", 0, 7, offset)]
    await scene.cut_power()
    assert scene.offsets() == {"orders": offset}


@story()
async def test_a_reset_takes_all_of_a_groups_topics_or_some_partitions(scene):
    await scene.core.topics.create("wide", 3, None, {})
    await scene.create_topic("unread")
    for partition in range(3):
        await fill(scene, "wide", partition, count=1 + partition)
    await scene.commit(0, "wide")
    await scene.commit(0)
    assert await reset(scene, END, Scope("wide", [2, 2])) == [("wide", 2, None, 3)]
    assert await reset(scene, END, Scope()) == [
        ("orders", 0, 0, 0),
        ("wide", 0, 0, 1),
        ("wide", 1, None, 2),
        ("wide", 2, 3, 3),
    ]


@story()
async def test_a_bad_scope_is_refused(scene, monkeypatch):
    monkeypatch.setattr(bookmarks, "MAX_PARTITIONS", 2)
    await scene.core.topics.create("wide", 3, None, {})
    await scene.commit(1, "wide")
    with refused(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION):
        await reset(scene, START, Scope("missing"))
    for scope in Scope(None, [0]), Scope("wide", [0, 3]), Scope("wide"), Scope():
        with refused(ErrorCode.INVALID_REQUEST):
            await reset(scene, START, scope)
    assert scene.offsets() == {"wide": 1}


@pytest.mark.parametrize("kind", ["classic", "consumer"])
@story()
async def test_a_group_with_members_allows_only_a_dry_run(scene, kind):
    async def call(work):
        return await work(scene.core)

    await fill(scene)
    await scene.commit(7)
    await (scene.stable("ann") if kind == "classic" else consumer_stories.Client(call, "a").beat())
    planned = await scene.core.resetter.reset("billing", ORDERS, START, is_dry_run=True)
    assert planned == (kind, 1, [("orders", 0, 7, 0)])
    with pytest.raises(RefusedError, match=r"has 1 member, .*stop them first"):
        await reset(scene, START)
    assert scene.offsets() == {"orders": 7}


@story()
async def test_a_member_that_joins_while_offsets_are_sought_stops_the_reset(scene, monkeypatch):
    of = scene.core.bookmarks.of

    async def slowly(*arguments):
        standing = await of(*arguments)
        await scene.stable("ann")
        return standing

    monkeypatch.setattr(scene.core.bookmarks, "of", slowly)
    await fill(scene)
    await scene.commit(7)
    with refused(ErrorCode.NON_EMPTY_GROUP):
        await reset(scene, START)
    assert scene.offsets() == {"orders": 7}


@story()
async def test_offsets_in_an_open_transaction_stop_a_reset_until_it_ends(scene):
    await fill(scene)
    producer = transactions.Producer(transactions.OneBroker(scene.core))
    await producer.init()
    await producer.send_offset("billing", "orders", 7)
    with refused(ErrorCode.UNSTABLE_OFFSET_COMMIT):
        await reset(scene, START, create_as="consumer")
    await producer.commit()
    assert await reset(scene, START) == [("orders", 0, 7, 0)]


@pytest.mark.parametrize(("kind", "made"), [("consumer", "classic"), ("share", "share")])
@story()
async def test_a_group_is_created_only_on_request_and_never_by_a_dry_run(scene, kind, made):
    await fill(scene)
    with refused(ErrorCode.GROUP_ID_NOT_FOUND):
        await reset(scene, START)
    await reset(scene, START, create_as=kind, is_dry_run=True)
    assert scene.group is None
    assert await reset(scene, Target("offset", 3), create_as=kind) == [("orders", 0, None, 3)]
    standing = await scene.core.bookmarks.of("billing", Scope())
    assert (standing.type, [(b.offset, b.lag) for b in standing.bookmarks]) == (made, [(3, 7)])
    with refused(ErrorCode.INCONSISTENT_GROUP_PROTOCOL):
        await reset(scene, START, create_as="share" if kind == "consumer" else "consumer")


@story()
async def test_a_work_queue_gets_again_what_it_had_acknowledged_or_leased(scene):
    work = scene.core.work
    await fill(scene, count=4)
    await reset(scene, START, create_as="share")
    first = await work.receive("billing", "orders", max_messages=3)
    assert await work.settle("billing", [each.receipt for each in first[:2]], 1) == [None, None]
    assert await reset(scene, START, Scope(), is_dry_run=True) == [("orders", 0, 2, 0)]
    assert await received(scene.core) == [3]
    await reset(scene, Target("time", EPOCH_MS + 1000), Scope())
    assert await received(scene.core) == [1, 2, 3]


@pytest.mark.parametrize("kind", ["consumer", "share"])
@worlds.simulated
async def test_any_node_resets_a_group_even_while_the_coordinator_fails_over(kind):
    world = await worlds.World().start(1, 2, 3, 4)
    await world.create("orders", partitions=4, factor=3)
    for partition in range(4):
        await world.produce("orders", timed(2 + partition), partition)

    def reset_on(node, target):
        return world.on(
            node, lambda core: core.resetter.reset("billing", ORDERS, target, create_as=kind), 60
        )

    for node in world.brokers:
        moves = (await reset_on(node, Target("time", EPOCH_MS + 1000 * node))).moves
        assert [move.new_offset for move in moves] == [min(node, 2 + p) for p in range(4)]
    world.kill(world.records()[1].leader)
    await asyncio.sleep(0.01)
    moves = (await reset_on(world.any_node(), START)).moves
    assert [move[2:] for move in moves] == [(2, 0), (3, 0), (4, 0), (4, 0)]
    standing = await world.on(world.any_node(), lambda core: core.bookmarks.of("billing", Scope()))
    assert [each.lag for each in standing.bookmarks] == [2, 3, 4, 5]
