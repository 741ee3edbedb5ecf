import asyncio
from types import SimpleNamespace

from siltmq._broker.messages.appending import Appender, Bundle
from siltmq._errors import ErrorCode
from siltmq._records.batch import NewRecord
from tests.support.cluster.world import World
from tests.support.simulation import simulated

CLIENT = SimpleNamespace(client_id="test", client_host="here")


def bundle(*values, key=b"k"):
    return Bundle.of([NewRecord(5, key, value) for value in values], may_hold=False)


async def append_all(broker, bundles):
    appender, topic, outcomes = Appender(broker, CLIENT), broker.topics.require("t"), []
    for each in bundles:
        await appender.ready()
        outcomes.append(appender.append(topic, 0, each))
    return [getattr(each, "code", each) for each in await asyncio.gather(*outcomes)]


@simulated
async def test_messages_for_another_node_go_together_in_order_and_fail_alone():
    world = await World().start(1, 2, 3)
    await world.create("t", settings={"cleanup.policy": "compact", "max.message.bytes": "5MiB"})
    follower = world.followers_of("t")[0]
    sender, calls = world.brokers[follower].sender, []
    send = sender.send
    sender.send = lambda *given, **options: calls.append(given) or send(*given, **options)

    bundles = [bundle(b"%d" % number, b"twin") for number in range(100)]
    outcomes = await world.on(follower, lambda broker: append_all(broker, bundles))
    assert (outcomes, len(calls)) == (list(range(0, 200, 2)), 1)

    bundles = [bundle(b"a"), bundle(b"keyless", key=None), bundle(b"b")]
    outcomes = await world.on(follower, lambda broker: append_all(broker, bundles))
    assert outcomes == [200, ErrorCode.INVALID_RECORD, 201]
    assert (await world.values_of("t"))[198:202] == [b"99", b"twin", b"a", b"b"]

    bundles = [bundle(b"c"), bundle(bytes(4 << 20)), bundle(b"d")]
    assert await world.on(follower, lambda broker: append_all(broker, bundles)) == [202, 203, 204]

    sender.send = None
    outcomes = await world.on(follower, lambda broker: append_all(broker, [bundle(b"e")]))
    assert outcomes == [ErrorCode.UNKNOWN_SERVER_ERROR]


@simulated
async def test_when_a_leader_is_out_of_reach_all_that_waits_for_it_is_refused_at_once():
    world = await World().start(1, 2, 3)
    await world.create("t", factor=1)
    other = next(node for node in (1, 2, 3) if node != world.leader_of("t"))
    world.kill(world.leader_of("t"))
    bundles = [bundle(bytes(200_000))] * 20
    outcomes = await world.on(other, lambda broker: append_all(broker, bundles), timeout_s=40)
    assert len(outcomes) == 20
    assert all(isinstance(each, ErrorCode) for each in outcomes)
