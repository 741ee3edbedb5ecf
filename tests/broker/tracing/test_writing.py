import asyncio

from siltmq._broker.topics.topic import TRACES_TOPIC
from siltmq._errors import ErrorCode, RefusedError
from tests.support import direct
from tests.support.simulation import simulated
from tests.support.traces import keyed, told, traced_broker


@simulated
async def test_events_that_are_written_again_after_a_timeout_are_told_once():
    broker = await traced_broker()
    send, outcomes = broker.sender.send, [RefusedError(ErrorCode.REQUEST_TIMED_OUT)] * 2

    async def send_and_lose_the_reply(*arguments, **options):
        await send(*arguments, **options)
        if outcomes:
            raise outcomes.pop()

    broker.sender.send = send_and_lose_the_reply
    await direct.produce(broker, "orders", [keyed(b"k")])
    assert await told(broker, b"k") == ["stored"]
    assert direct.bounds(broker, TRACES_TOPIC) == (0, 3)


@simulated
async def test_while_events_cannot_be_written_messages_flow_and_a_trace_says_so():
    broker = await traced_broker()
    send = broker.sender.send

    async def refuse(*arguments, **options):
        raise RefusedError(ErrorCode.NOT_ENOUGH_REPLICAS)

    broker.sender.send = refuse
    for key in (b"a", b"b"):
        await direct.produce(broker, "orders", [keyed(key)])
        assert "not written yet" in (await broker.traces.find("orders", key)).notes[0]
    broker.sender.send = send
    assert [await told(broker, key) for key in (b"a", b"b")] == [["stored"]] * 2


@simulated
async def test_an_unforeseen_error_costs_one_round_of_events_and_no_more(caplog):
    broker = await traced_broker()
    send = broker.sender.send

    async def fail_once(*arguments, **options):
        broker.sender.send = send
        await direct.produce(broker, "orders", [b"meanwhile"])
        raise ZeroDivisionError

    broker.sender.send = fail_once
    await direct.produce(broker, "orders", [b"lost"])
    await asyncio.sleep(1)
    assert (len(broker.tracer), "are lost" in caplog.text) == (0, True)
    assert [await told(broker, each) for each in ("0-0", "0-1")] == [[], ["stored"]]
