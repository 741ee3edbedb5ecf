"""DescribeProducers, DescribeTransactions, ListTransactions and an operator's WriteTxnMarkers."""

import asyncio

import pytest

from tests.broker.transactions.stories import Story
from tests.support import direct
from tests.support.simulation import simulated, virtual_clock
from tests.support.transactions import offset_at, read, started
from tests.support.wire import request


async def producers_of(story, **topics):
    asked = [{"name": name, "partition_indexes": indexes} for name, indexes in topics.items()]
    reply = await story.to_coordinator(request("describe_producers", 0, topics=asked))
    return {
        (topic.name, each.partition_index): each.error_code.name
        if each.error_code
        else [
            (p.producer_id, p.producer_epoch, p.last_sequence, p.current_txn_start_offset)
            for p in each.active_producers
        ]
        for topic in reply.topics
        for each in topic.partitions
    }


async def listed(story, **filters):
    reply = await story.to_coordinator(request("list_transactions", 2, **filters))
    names = {each.transactional_id: each.transaction_state for each in reply.transaction_states}
    return names, list(reply.unknown_state_filters)


async def write_marker(story, producer, topic="a", commits=False):
    marker = {
        "producer_id": producer.id,
        "producer_epoch": producer.epoch,
        "transaction_result": commits,
        "topics": [{"name": topic, "partition_indexes": [0]}],
    }
    reply = await story.to_coordinator(request("write_txn_markers", 1, markers=[marker]))
    return reply.markers[0].topics[0].partitions[0].error_code.name


@simulated
async def test_each_partition_tells_its_producers_and_where_their_transactions_start():
    story = await Story.begin()
    await direct.produce(
        story.broker, "a", [b"v"], producer_id=99, producer_epoch=4, base_sequence=0
    )
    producer = await started(story)
    await producer.send("b", [b"v"])
    await producer.commit()
    await producer.send("a", [b"v", b"v"])
    assert await producers_of(story, a=[0, 1, 2], b=[0], c=[0]) == {
        ("a", 0): [(99, 4, 0, -1), (producer.id, 1, 1, 1)],
        ("a", 1): [],
        ("a", 2): "unknown_topic_or_partition",
        ("b", 0): [(producer.id, 1, -1, -1)],
        ("c", 0): "unknown_topic_or_partition",
    }


@simulated
async def test_a_transaction_is_described_with_its_partitions():
    story = await Story.begin()
    producer = await started(story, timeout_ms=5000)
    assert await listed(story) == ({"payments": "Empty"}, [])
    began_ms = virtual_clock()
    for place in (("a", 1), ("b", 0), ("a", 0)):
        await producer.send(place[0], [b"v"], place[1])
    found = await producer.describe()
    assert (found.transaction_state, found.transaction_timeout.seconds) == ("Ongoing", 5)
    assert 0 <= found.transaction_start_time.timestamp() * 1000 - began_ms + 1 < 1000
    assert {each.topic: each.partitions for each in found.topics} == {"a": (0, 1), "b": (0,)}
    await producer.commit()
    found = await producer.describe()
    assert (found.transaction_state, found.producer_epoch, found.topics) == (
        "CompleteCommit",
        1,
        (),
    )


@simulated
async def test_transactions_are_listed_by_state_producer_age_and_name():
    story = await Story.begin()
    old, young = await started(story, "old"), await started(story, "young")
    await old.send("a", [b"v"])
    await asyncio.sleep(10)
    await young.send("a", [b"v"])
    await young.abort()
    assert await listed(story) == ({"old": "Ongoing", "young": "CompleteAbort"}, [])
    assert await listed(story, state_filters=["Ongoing", "odd"]) == ({"old": "Ongoing"}, ["odd"])
    assert await listed(story, state_filters=["odd"]) == ({}, ["odd"])
    assert await listed(story, producer_id_filters=[young.id]) == ({"young": "CompleteAbort"}, [])
    assert await listed(story, duration_filter=5000) == ({"old": "Ongoing"}, [])
    assert await listed(story, transactional_id_pattern="o.d|you") == ({"old": "Ongoing"}, [])
    bad = await story.to_coordinator(request("list_transactions", 2, transactional_id_pattern="("))
    assert bad.error_code.name == "invalid_regular_expression"


@simulated
async def test_an_operators_abort_in_one_partition_aborts_the_whole_transaction():
    story = await Story.begin()
    producer = await started(story, bumps=False)
    await producer.send("a", [b"v"])
    await producer.send("b", [b"v"])
    assert await write_marker(story, producer, commits=True) == "invalid_request"
    assert await write_marker(story, producer, "c") == "unknown_topic_or_partition"
    other = producer.twin()
    other.epoch += 1
    assert await write_marker(story, other) == "invalid_producer_epoch"
    assert await write_marker(story, producer) == "none"
    assert await producer.end(True) == "producer_fenced"
    assert (await offset_at(story, "b"), await read(story, "b")) == (2, [])


@pytest.mark.parametrize("earlier", [0, 2])
@simulated
async def test_a_transaction_whose_coordinator_has_lost_it_can_be_aborted(earlier):
    story = await Story.begin()
    producer = await started(story)
    await story.broker.close()
    backup = story.disk.files("/data/coordinator")
    await story.restart()
    for _ in range(earlier):
        await producer.send("a", [b"v"])
        await producer.abort()
    first_offset = await producer.send("a", [b"hanging"])
    await direct.produce(story.broker, "a", [b"behind it"])
    await story.broker.close()
    for path in story.disk.files("/data/coordinator") | backup:
        story.disk.tamper(path, backup.get(path))
    await story.restart()
    await asyncio.sleep(100)
    assert await offset_at(story, "a") == first_offset
    assert await write_marker(story, producer) == "none"
    assert await read(story, "a") == [b"behind it"]


@simulated
async def test_an_abort_with_an_old_epoch_is_refused_even_if_nothing_is_open():
    story = await Story.begin()
    producer = await started(story)
    await producer.send("a", [b"v"])
    late = producer.twin()
    await producer.commit()
    assert await write_marker(story, late) == "invalid_producer_epoch"
    assert await write_marker(story, producer) == "none"


@simulated
async def test_a_transaction_that_is_aborted_before_its_first_write_starts_then():
    story = await Story.begin()
    producer = await started(story)
    await producer.send("a", [b"v"])
    await producer.commit()
    await asyncio.sleep(10)
    assert await listed(story, duration_filter=5000) == ({"payments": "CompleteCommit"}, [])
    await producer.abort()
    assert await listed(story, duration_filter=5000) == ({}, [])
