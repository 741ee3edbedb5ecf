import asyncio

from siltmq._broker.topics.topic import TRACES_TOPIC
from siltmq._errors import RefusedError
from tests.support import direct
from tests.support.cluster.world import World, simulated
from tests.support.consumer_stories import Client
from tests.support.data_requests import answers, fetch_request, values
from tests.support.handlers import call
from tests.support.traces import TRACED, keyed, lines


async def trace_on(world, node, key):
    return await world.retrying(lambda: world.on(node, lambda b: b.traces.find("orders", key), 40))


async def read_and_commit(world, group, offset):
    def read(broker):
        return call(broker, fetch_request({0: 0}))

    async def commit(broker):
        for code in (await direct.commit_offset(broker, group, "orders", offset)).values():
            raise RefusedError(code)

    await world.retrying(lambda: world.on_leader("orders", 0, read))
    await asyncio.sleep(0.01)
    await world.retrying(lambda: world.on_coordinator(commit))


@simulated
async def test_any_node_tells_at_once_what_all_have_seen_and_no_failover_loses_it():
    world = await World().start(1, 2, 3)
    await world.create("orders", settings=TRACED)
    await world.produce("orders", [keyed(b"k")])
    await read_and_commit(world, "before", 1)
    whole = ["stored", "delivered", "acknowledged before"]
    for node in (3, 2, 1):
        trace = await trace_on(world, node, b"k")
        assert (lines(*trace.journeys), trace.notes) == (whole, [])
    assert len(world.record_of(TRACES_TOPIC).hosts) == 3

    for node in (1, 2, 3):  # so each leader fails: the topic's, the traces' and the groups'
        await world.settled()
        world.cut_power(node)
        await world.produce("orders", [b"once it has a leader"])
        await read_and_commit(world, f"without-{node}", 1)
        whole += ["delivered", f"acknowledged without-{node}"]
        trace = await trace_on(world, world.any_node(), b"k")
        assert lines(*trace.journeys) == whole
        assert f"node {node} " in trace.notes[0]
        await world.start(node)


@simulated
async def test_a_follower_records_what_it_serves_and_has_the_coordinator_name_the_group():
    world = World()
    world.racks = {1: "a", 2: "b", 3: "c"}
    await world.start(1, 2, 3)
    await world.create("orders", settings=TRACED)
    await world.produce("orders", [keyed(b"k")])
    who = {"client_id": "test", "client_host": "client", "rebalance_timeout_ms": 9, "owned": ()}
    await Client(world.on_coordinator, "ann").send(topic_names=("orders",), **who)
    await asyncio.sleep(2)  # until followers know that they have caught up
    followers = world.followers_of("orders")
    for node in followers:
        asked = fetch_request({0: 0}, rack_id=world.racks[node])
        reply = await world.on(node, lambda broker, asked=asked: call(broker, asked))
        assert values(answers(reply)[0]) == [b"v"]
        await asyncio.sleep(0.01)
    (journey,) = (await trace_on(world, 1, b"k")).journeys
    assert lines(journey) == ["stored", "delivered billing", "delivered billing"]
    assert [each.node for each in journey.happenings[1:]] == followers


@simulated
async def test_a_node_that_is_stopped_writes_its_events_first():
    world = await World().start(1, 2, 3)
    await world.create("orders", settings=TRACED)
    await world.produce("orders", [keyed(b"k")])
    await world.stop(world.leader_of("orders"))
    assert lines(*(await trace_on(world, world.any_node(), b"k")).journeys) == ["stored"]
