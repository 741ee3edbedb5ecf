import asyncio

import pytest

from siltmq._broker.topics.topic import TRACES_TOPIC
from siltmq._broker.tracing import Step, journeys, tracer
from siltmq._broker.tracing.events import Detail
from siltmq._errors import ErrorCode, RefusedError
from tests.support import direct
from tests.support.batches import build_batch
from tests.support.data_requests import fetch_request, produce_request
from tests.support.group_stories import refused
from tests.support.handlers import call
from tests.support.simulation import SimulatedDisk, open_broker, simulated, virtual_clock
from tests.support.traces import (
    TRACED,
    journey_of,
    keyed,
    lines,
    queue_of,
    told,
    traced_broker,
)
from tests.support.transactions import OneBroker, started


@simulated
async def test_a_message_is_stored_fetched_and_acknowledged_by_a_commit_past_it():
    broker, began_ms = await traced_broker(), virtual_clock()
    await call(broker, produce_request(build_batch([keyed(b"a"), keyed(b"b"), keyed(b"c")])))
    await asyncio.sleep(2)
    await call(broker, fetch_request({0: 1}))
    await direct.commit_offset(broker, "billing", "orders", 2)
    assert await told(broker, b"a") == ["stored", "acknowledged billing"]
    assert await told(broker, b"b") == ["stored", "delivered", "acknowledged billing"]
    assert await told(broker, "0-2") == ["stored", "delivered"]
    journey = await journey_of(broker, "0-1")
    stored, delivered, _ = journey.happenings
    assert (journey.start, journey.key, journey.notes) == (("orders", "0-1"), b"b", [])
    assert 0 <= stored.time_ms - began_ms < 100
    assert 2000 <= delivered.time_ms - stored.time_ms < 2100
    assert {(h.detail.client, h.detail.host) for h in (stored, delivered)} == {("test", "client")}


@simulated
async def test_a_fetch_that_its_limit_cuts_short_delivers_only_what_it_carries():
    broker = await traced_broker()
    await asyncio.gather(*(direct.send(broker, "orders", [b"x" * 100]) for _ in range(4)))
    await call(broker, fetch_request({0: 0}, limit=400))
    assert [len(await told(broker, f"0-{n}")) for n in range(4)] == [2, 2, 1, 1]


@simulated
async def test_commits_in_flight_together_acknowledge_once_and_a_lower_one_rewinds():
    broker = await traced_broker()
    await direct.produce(broker, "orders", [b"a", b"b", b"c"])
    await asyncio.gather(*(direct.commit_offset(broker, "g", "orders", n) for n in (1, 2, 2, 3)))
    await direct.commit_offset(broker, "g", "orders", 1)
    await direct.commit_offset(broker, "g", "orders", 2**62)
    assert await told(broker, "0-0") == ["stored", "acknowledged g"]
    assert await told(broker, "0-2") == ["stored", "acknowledged g", "rewound g", "acknowledged g"]


@simulated
async def test_a_commit_that_fails_acknowledges_nothing():
    broker = await traced_broker(disk=(disk := SimulatedDisk()))
    await direct.produce(broker, "orders", [b"a"])
    disk.fail("sync", path_part="coordinator")
    assert await direct.commit_offset(broker, "g", "orders", 1)
    assert await told(broker, "0-0") == ["stored"]


@simulated
async def test_a_transactions_offsets_acknowledge_only_once_it_commits():
    broker = await traced_broker()
    await direct.produce(broker, "orders", [b"a"])
    producer = await started(OneBroker(broker))
    await producer.send_offset("billing", "orders", 1)
    offset = await producer.send("orders", [b"never"])
    await producer.abort()
    await producer.send_offset("billing", "orders", 1)
    assert await told(broker, "0-0") == ["stored"]
    await producer.commit()
    assert await told(broker, "0-0") == ["stored", "acknowledged billing"]
    assert "open or aborted" in (await journey_of(broker, f"0-{offset}")).notes[0]


@simulated
async def test_a_producers_retry_is_shown_as_a_duplicate_and_a_refused_batch_not_at_all():
    broker, fields = await traced_broker(), {"producer_id": 5, "producer_epoch": 0}
    for sequence in (0, 0, 7):
        await direct.send(broker, "orders", [b"a"], base_sequence=sequence, **fields)
    assert await told(broker, "0-0") == ["stored", "duplicate"]
    assert (await broker.traces.find("orders", None, "0-1")).journeys == []


@simulated
async def test_a_key_gives_its_newest_messages_from_all_partitions_and_says_if_there_are_more():
    broker = await traced_broker(partitions=2)
    for number in range(4):
        await asyncio.sleep(1)
        await direct.produce(broker, "orders", [keyed(b"k"), keyed(b"other")], number % 2)
    for limit, ids in ((3, ["1-2", "0-2", "1-0"]), (4, ["1-2", "0-2", "1-0", "0-0"])):
        trace = await broker.traces.find("orders", b"k", None, limit)
        assert ([each.start.id for each in trace.journeys], trace.has_more) == (ids, limit == 3)
    both = await broker.traces.find("orders", b"k", "0-1", 2)
    assert [each.start.id for each in both.journeys] == ["0-1", "1-2"]


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ((None, None), "give a key"),
        ((None, "17"), "such as 0-17"),
        ((None, "0-" + "9" * 19), "such as 0-17"),
        ((b"k", None, 0), "from 1 to 100"),
        ((b"k", None), "index.keys=false"),
    ],
)
@simulated
async def test_a_bad_question_is_refused_with_the_reason(arguments, why):
    broker = await traced_broker(**{"index.keys": "false"})
    with pytest.raises(RefusedError, match=why):
        await broker.traces.find("orders", *arguments)


@simulated
async def test_with_tracing_off_there_is_no_event_task_or_topic():
    broker = await open_broker(SimulatedDisk())
    await broker.topics.create("orders", 1, None, {})
    broker.tracer.note = broker.tracer.after_storing = broker.groups.store.trace_commit = None
    broker.traces.note_fetch = None
    await call(broker, produce_request(build_batch([keyed(b"a")])))
    await call(broker, fetch_request({0: 0}))
    await direct.commit_offset(broker, "billing", "orders", 1)
    broker.tracer.record(Step.DUE, queue_of(broker), 0)
    await asyncio.sleep(5)
    trace = await broker.traces.find("orders", b"a")
    assert [topic.name for topic in broker.topics] == ["orders"]
    assert "trace.enable=false" in trace.notes[0]
    assert "its start is not recorded" in trace.journeys[0].notes[0]


@simulated
async def test_only_traced_topics_are_recorded_and_only_while_they_are():
    broker = await traced_broker()
    await broker.topics.create("plain", 1, None, {})
    for overrides in ({}, TRACED, {}):
        await broker.topics.configure("plain", lambda old, new=overrides: new)
        await direct.produce(broker, "plain", [b"v"])
    await call(broker, fetch_request({0: 0}, "plain"))
    await direct.commit_offset(broker, "billing", "plain", 3)
    assert [await told(broker, f"0-{n}", "plain") for n in range(3)] == [[], ["stored"], []]


@simulated
async def test_a_topic_that_is_made_again_inherits_no_events():
    broker = await traced_broker()
    await direct.produce(broker, "orders", [keyed(b"k")])
    await direct.commit_offset(broker, "billing", "orders", 1)
    broker.tracer.record(Step.DELAYED, queue_of(broker), 5, keys=[b"k"])
    await broker.topics.delete("orders")
    await broker.topics.create("orders", 1, None, TRACED)
    await direct.produce(broker, "orders", [keyed(b"k")])
    assert await told(broker, b"k") == ["stored"]


@simulated
async def test_a_clean_stop_keeps_every_event_and_a_kill_all_but_the_last_moments():
    broker = await traced_broker(disk=(disk := SimulatedDisk()))
    await direct.produce(broker, "orders", [b"a"])
    await broker.close()
    broker = await open_broker(disk)
    await direct.produce(broker, "orders", [b"b"])
    await asyncio.sleep(0.5)
    await direct.produce(broker, "orders", [b"c"])
    broker = await open_broker(disk.after_power_cut())
    assert [await told(broker, f"0-{n}") for n in range(3)] == [["stored"], ["stored"], []]
    assert "a node crashed" in (await journey_of(broker, "0-2")).notes[0]


@simulated
async def test_an_offset_that_is_given_out_again_tells_only_of_its_last_message():
    broker = await traced_broker()
    broker.tracer.record(Step.STORED, queue_of(broker), 0)
    broker.tracer.record(Step.DELIVERED, queue_of(broker), 0)
    await asyncio.sleep(1)
    await direct.produce(broker, "orders", [b"after a lost tail"])
    assert await told(broker, "0-0") == ["stored"]


@simulated
async def test_events_past_the_bound_are_dropped_and_the_traces_concerned_say_so(monkeypatch):
    monkeypatch.setattr(tracer, "MAX_WAITING_EVENTS", 3)
    broker = await traced_broker()
    await direct.produce(broker, "orders", [b"v"] * 6)
    for offset in range(5):
        broker.tracer.record(Step.DELIVERED, queue_of(broker), offset, group=f"g{offset}")
    assert [(await told(broker, f"0-{n}"))[1:] for n in (1, 2, 4, 5)] == [
        ["delivered g1"],
        ["lost"],
        ["lost"],
        [],
    ]
    assert broker.tracer.dropped_events == 3


@simulated
async def test_a_burst_is_written_early_so_that_none_of_it_is_dropped():
    broker = await traced_broker()
    queue, detail = queue_of(broker), Detail(Step.DELIVERED)
    for number in range(tracer.MAX_WAITING_EVENTS + 1):
        broker.tracer.note((queue, 2 * number, 2 * number + 1, 0, detail))
        if number % 2000 == 0:
            await asyncio.sleep(0.002)
    assert broker.tracer.dropped_events == 0


@simulated
async def test_a_long_journey_keeps_its_start_and_its_end():
    broker = await traced_broker()
    await direct.produce(broker, "orders", [b"v"])
    for attempt in range(1, journeys.MAX_EVENTS + 100):
        broker.tracer.record(Step.DELIVERED, queue_of(broker), 0, attempt=attempt)
    journey = await journey_of(broker, "0-0")
    assert (lines(journey)[0], lines(journey)[-1]) == ("stored", "delivered #599")
    assert journey.notes == ["100 events from the middle are left out"]


@simulated
async def test_a_journey_is_the_same_from_each_of_its_offsets_and_survives_a_topics_deletion():
    broker = await traced_broker()
    await broker.topics.create("dead", 1, None, {})
    orders, dead = queue_of(broker), queue_of(broker, "dead")
    await direct.produce(broker, "orders", [b"a", b"b"])
    await direct.produce(broker, "dead", [b"other", b"a", b"b"])
    broker.tracer.record(Step.DEAD_LETTERED, orders, 0, 2, group="g", to=(dead, 1))
    await asyncio.sleep(1)
    await direct.produce(broker, "orders", [b"b"])
    broker.tracer.record(Step.RESENT, dead, 2, to=(orders, 2))
    whole = ["stored", "dead-lettered g -> dead/0-2", "resent -> orders/0-2"]
    for topic, message_id in (("orders", "0-1"), ("dead", "0-2"), ("orders", "0-2")):
        journey = await journey_of(broker, message_id, topic)
        assert (journey.start, lines(journey)) == (("orders", "0-1"), whole)
    await broker.topics.delete("dead")
    assert await told(broker, "0-1") == ["stored", "dead-lettered g"]
    assert await told(broker, "0-2") == ["resent -> orders/0-2"]


@simulated
async def test_a_forged_origin_header_joins_no_journeys():
    broker = await traced_broker()
    await direct.produce(broker, "orders", [b"a", keyed(b"k", silt_origin_offset=0)])
    broker.tracer.record(Step.DELAYED, queue_of(broker), 0)
    assert await told(broker, b"k") == ["stored"]


@simulated
async def test_events_expire_by_their_own_retention():
    broker = await traced_broker({"trace.retention.ms": "10m"})
    await direct.produce(broker, "orders", [keyed(b"k")])
    assert await told(broker, b"k") == ["stored"]
    await asyncio.sleep(1000)
    assert await told(broker, b"k") == []


@simulated
async def test_traces_are_written_whatever_the_brokers_defaults_are():
    settings = {
        "auto.create.topics.enable": "false",
        "log.cleanup.policy": "compact",
        "message.max.bytes": 100,
        "num.partitions": 4,
    }
    broker = await traced_broker(settings)
    await direct.produce(broker, "orders", [keyed(b"k")])
    assert await told(broker, b"k") == ["stored"]
    assert broker.topics.require(TRACES_TOPIC).settings.cleanup_policy == "delete"


@simulated
async def test_the_topic_of_traces_is_the_brokers_own():
    broker = await traced_broker()
    with refused(ErrorCode.INVALID_TOPIC_EXCEPTION):
        await broker.topics.create(TRACES_TOPIC, 1, None, {})
    with refused(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION):
        await broker.topics.auto_create(TRACES_TOPIC)
    await direct.produce(broker, "orders", [b"a"])
    assert await told(broker, "0-0") == ["stored"]

    for change in (TRACED, {"index.keys": "false"}, {"cleanup.policy": "compact"}):
        with refused(ErrorCode.INVALID_CONFIG):
            await broker.topics.configure(TRACES_TOPIC, lambda old, new=change: old | new)
    await broker.topics.configure(TRACES_TOPIC, lambda old: {"retention.bytes": "1GiB"})
    settings = broker.topics.require(TRACES_TOPIC).settings
    assert (settings.retention_bytes, settings.compression_type) == (1 << 30, "lz4")
    with refused(ErrorCode.INVALID_TOPIC_EXCEPTION):
        await direct.produce(broker, TRACES_TOPIC, [b"forged"])

    await broker.topics.delete(TRACES_TOPIC)
    await direct.commit_offset(broker, "billing", "orders", 1)
    assert await told(broker, "0-0") == ["acknowledged billing"]
