import asyncio

import pytest

from siltmq._broker.access.rules import Operation, Resource, allow
from siltmq._broker.history.charting import TENANT_SERIES
from siltmq._broker.topics.topic import Draft, only
from siltmq._errors import RefusedError
from tests.support import direct
from tests.support.access import LOCKED, admin_of, make_user
from tests.support.cluster import world as cluster
from tests.support.simulation import SimulatedDisk, open_broker, simulated


async def sampling_broker(settings=None):
    broker = await open_broker(SimulatedDisk(), settings)
    only(await broker.topics.create_many([Draft("t")]))
    broker.history.start()
    return broker


async def window_of(broker, seconds):
    return (await broker.history.windows(seconds)).by_node[1]


async def until_second(second):
    await asyncio.sleep(second - asyncio.get_running_loop().time())


@simulated
async def test_a_window_has_what_happened_in_it_up_to_this_moment():
    broker = await sampling_broker()
    await direct.produce(broker, "t", [b"old"] * 7)
    await until_second(61)
    await direct.produce(broker, "t", [bytes(1000)] * 3)
    await direct.fetch(broker, "t", 7)
    await direct.fetch(broker, "t", 10, wait_ms=100)
    window = await window_of(broker, 10)
    assert (window.messages_in, window.messages_out, window.fetch.samples) == (3, 3, 1)
    assert 10 <= window.duration_s < 15
    assert 3000 < window.bytes_in < 3150
    assert window.fsync.samples >= 1
    assert [(each.directory, each.utilisation) for each in window.disks] == [("/data", None)]
    assert (await window_of(broker, 3600)).messages_in == 10


@simulated
async def test_what_share_consumers_lease_counts_as_sent():
    broker = await sampling_broker()
    await broker.work.receive("g", "t")  # the group starts here
    await direct.produce(broker, "t", [b"value"] * 3)
    await broker.work.acquire("g", "member", [("t", 0)], max_records=9, max_bytes=1000)
    window = await window_of(broker, 10)
    assert (window.messages_out, window.bytes_out) == (3, window.bytes_in)


@simulated
async def test_series_put_traffic_at_its_time_and_have_nothing_before_the_start():
    broker = await sampling_broker()
    await until_second(12)
    await direct.produce(broker, "t", [b"value"] * 50)
    await until_second(21)
    found = await broker.history.series(admin_of(broker), 30)
    assert (found.interval_s, found.times_ms[-1]) == (5, broker.clock() - 1000)
    assert found.series["messages_in_per_s"] == [None, None, 0, 0, pytest.approx(10, 0.01), 0]
    day = await broker.history.series(admin_of(broker), 86_400)
    assert (day.interval_s, len(day.times_ms), day.times_ms[-1]) == (240, 360, broker.clock())
    assert day.series["messages_in_per_s"][-2:] == [None, pytest.approx(2.5, 0.05)]


@simulated
async def test_the_lag_of_all_groups_is_summed_up_at_each_sample():
    broker = await sampling_broker()
    await direct.produce(broker, "t", [b"value"] * 5)
    for group in ("slow", "quick"):
        await direct.commit_offset(broker, group, "t", 1)
    await until_second(30)
    await direct.produce(broker, "t", [b"value"] * 100)
    await direct.commit_offset(broker, "quick", "t", 105)
    await until_second(46)
    lags = (await broker.history.series(admin_of(broker), 30)).series["lag_messages"]
    assert (lags[0], lags[-1]) == (8, 104)


@simulated
async def test_a_tenant_sees_only_its_own_throughput_and_lag():
    broker = await sampling_broker(LOCKED)
    ann = await make_user(broker, "ann", "acme")
    narrow = [allow("bob", Operation.DESCRIBE, Resource.TOPIC, "t")]
    bob = await make_user(broker, "bob", "acme", narrow)
    only(await broker.topics.create_many([Draft("@acme:t")]))
    await until_second(31)
    for prefix, count in (("", 500), ("@acme:", 20)):
        await direct.produce(broker, f"{prefix}t", [b"value"] * count)
        await direct.commit_offset(broker, f"{prefix}g", f"{prefix}t", 0)
    await until_second(46)

    async def seen_by(caller):
        return (await broker.history.series(caller, 20)).series

    own, whole = await seen_by(ann), await seen_by(admin_of(broker))
    assert tuple(own) == TENANT_SERIES
    assert own["messages_in_per_s"] == pytest.approx([0, 4, 0, 0], 0.01)
    assert whole["messages_in_per_s"] == pytest.approx([0, 104, 0, 0], 0.01)
    assert (own["lag_messages"][-1], whole["lag_messages"][-1]) == (20, 520)
    assert await seen_by(bob) == own | {"lag_messages": [None] * 4}
    with pytest.raises(RefusedError, match="not authorized"):
        await broker.history.forecasts(ann)


@simulated
async def test_a_new_tenant_inherits_no_history_with_its_name():
    broker = await sampling_broker(LOCKED)
    ann = await make_user(broker, "ann", "acme")
    await until_second(6)
    broker.limits.note_produced(ann, 1000)
    await until_second(11)
    assert any((await broker.history.series(ann, 60)).series["bytes_in_per_s"])
    await broker.access.users.remove(admin_of(broker), "ann")
    await broker.access.tenants.remove(admin_of(broker), "acme")
    eve = await make_user(broker, "eve", "acme")
    for second in (14, 26):
        await until_second(second)
        assert not any((await broker.history.series(eve, 60)).series["bytes_in_per_s"])


@cluster.simulated
async def test_any_node_joins_the_figures_of_all_and_names_one_that_is_silent():
    world = await cluster.World({"history.interval.ms": 1000}).start(1, 2, 3)
    for node in (1, 2, 3):
        await world.create(f"t{node}", on=[node])
    for node in (1, 2, 3):
        await world.on(node, lambda broker: broker.history.start())
    await asyncio.sleep(2)
    for node in (1, 2, 3):
        await world.produce(f"t{node}", [b"value"] * 10**node)
        await world.on_coordinator(lambda b, n=node: direct.commit_offset(b, "g", f"t{n}", 0))
    await world.on(1, lambda broker: broker.history.series(admin_of(broker), 1))
    await asyncio.sleep(3)

    async def messages_in(asked, node=None):
        found = await world.on(asked, lambda b: b.history.series(admin_of(b), 20, node))
        total = sum(filter(None, found.series["messages_in_per_s"]))
        return pytest.approx(total, 0.01), found.silent_nodes

    for asked in (1, 2, 3):
        assert await messages_in(asked) == (1110, [])
        assert await messages_in(asked, node=2) == (100, [])
        windows = (await world.on(asked, lambda b: b.history.windows(60))).by_node
        assert {node: each.messages_in for node, each in windows.items()} == {
            1: 10,
            2: 100,
            3: 1000,
        }
        found = await world.on(asked, lambda b: b.history.series(admin_of(b), 20))
        assert found.series["lag_messages"][-1] == 1110
    world.kill(3)
    assert await messages_in(1) == (110, [3])
    forecasts = await world.on(2, lambda broker: broker.history.forecasts(admin_of(broker)))
    assert ([each.node for each in forecasts.disks], forecasts.silent_nodes) == ([1, 2], [3])
