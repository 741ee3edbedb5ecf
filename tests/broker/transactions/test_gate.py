import asyncio
from dataclasses import replace

import pytest

from siltmq._broker.transactions.markers import MarkerWriter
from siltmq._errors import ErrorCode
from siltmq._records.batch import Marker
from tests.broker.transactions.stories import Story
from tests.support import direct
from tests.support.data_requests import outcomes
from tests.support.simulation import simulated
from tests.support.transactions import OK, fetch, offset_at, read, started


@pytest.mark.parametrize(
    ("version", "error"), [(9, "invalid_txn_state"), (11, "transaction_abortable")]
)
@simulated
async def test_the_old_protocol_writes_only_to_partitions_that_were_added(version, error):
    story = await Story.begin()
    producer = await started(story, bumps=False)
    assert await producer.produce("a", [b"early"], version=version) == error
    await producer.send("a", [b"value"])
    assert await producer.produce("a", [b"stray"], 1, version=version) == error
    await producer.commit()
    assert await producer.produce("a", [b"late"], version=version) == error
    assert await offset_at(story, "a") == await offset_at(story, "a", committed=False) == 2


@simulated
async def test_a_late_batch_does_not_join_the_next_transaction():
    story = await Story.begin()
    producer = await started(story)
    await producer.send("a", [b"first"])
    late = producer.twin()
    await producer.abort()
    await producer.send("a", [b"second"])
    for partition in (0, 1):
        assert await late.produce("a", [b"late"], partition) == "invalid_producer_epoch"
    await producer.commit()
    assert await read(story, "a") == [b"second"]


@pytest.mark.parametrize("meanwhile", ["abort", "recreate"])
@simulated
async def test_a_batch_opens_nothing_if_the_coordinators_word_is_out_of_date(
    meanwhile, monkeypatch
):
    story = await Story.begin()
    producer = await started(story, bumps=False)
    enrol = story.broker.transactions.enrol

    async def answer_slowly(*arguments):
        answer = await enrol(*arguments)
        if meanwhile == "abort":
            await producer.abort()
        else:
            await story.broker.topics.delete("a")
            await story.broker.topics.create("a", 1, None, {})
        return answer

    monkeypatch.setattr(story.broker.transactions, "enrol", answer_slowly)
    assert await producer.add("a") == OK
    assert await producer.produce("a", [b"overtaken"]) == "invalid_txn_state"
    assert await read(story, "a", committed=False) == []


@simulated
async def test_a_late_marker_does_not_end_the_next_transaction():
    story = await Story.begin()
    broker, producer = story.broker, await started(story, bumps=False)
    await producer.send("a", [b"first"])
    await producer.commit()
    await producer.send("a", [b"second"])
    late = Marker(producer.id, producer.epoch, commits=True, serial=1)
    queue = broker.topics.require("a").queue_id(0)
    assert await MarkerWriter(broker.catalog, broker.shards).write(late, [queue]) == []
    await producer.abort()
    assert await read(story, "a") == [b"first"]


@simulated
async def test_a_retried_batch_is_stored_once_and_an_overtaking_one_not_at_all():
    story = await Story.begin()
    producer = await started(story)
    unanswered, overtaking = producer.twin(), producer.twin()
    overtaking.sequences["a", 0] = 1
    assert await overtaking.produce("a", [b"second"]) == "out_of_order_sequence_number"
    assert await producer.produce("a", [b"first"]) == await unanswered.produce("a", [b"first"]) == 0
    await producer.commit()
    assert await read(story, "a") == [b"first"]


@simulated
async def test_a_transactional_batch_needs_an_id_and_a_plain_one_no_open_transaction():
    story = await Story.begin()
    producer = await started(story)
    await producer.send("a", [b"value"])
    fields = {"producer_id": producer.id, "producer_epoch": producer.epoch, "base_sequence": 1}
    error, _ = await direct.send(story.broker, "a", [b"plain"], **fields)
    assert error == ErrorCode.INVALID_TXN_STATE
    producer.name = None
    assert await producer.produce("a", [b"nameless"]) == "transactional_id_authorization_failed"


@simulated
async def test_a_transactional_write_to_an_async_topic_is_synced_before_its_answer():
    for seed in range(5):
        story = await Story.begin({"log.flush.interval.ms": 60_000})
        story.disk.rng.seed(seed)
        producer = await started(story)
        assert await producer.produce("b", [b"value"], acks=1) == 0
        await story.restart()
        await producer.commit()
        await story.restart()
        assert await read(story, "b") == [b"value"]


@simulated
async def test_a_waiting_reader_is_woken_by_the_marker():
    story = await Story.begin()
    producer = await started(story)
    await producer.send("a", [b"value"])
    poll = asyncio.create_task(fetch(story, "a", max_wait=30_000, min_bytes=1))
    await asyncio.sleep(5)
    assert not poll.done()
    await producer.commit()
    answer = await asyncio.wait_for(poll, 1)
    assert (answer.last_stable_offset, bool(answer.records)) == (2, True)


@simulated
async def test_a_batch_opens_nothing_if_its_marker_has_come_and_been_forgotten(monkeypatch):
    story = await Story.begin({"producer.id.expiration.ms": 1000})
    producer, enrol = await started(story), story.broker.transactions.enrol

    async def answer_slowly(*arguments):
        answer = await enrol(*arguments)
        await producer.twin().abort()
        await asyncio.sleep(3)
        return answer

    monkeypatch.setattr(story.broker.transactions, "enrol", answer_slowly)
    assert await producer.produce("a", [b"overtaken"]) == "invalid_producer_epoch"
    assert await read(story, "a", committed=False) == []


@simulated
async def test_a_queue_with_the_transaction_open_does_not_share_its_neighbours_refusal():
    story = await Story.begin()
    producer = await started(story)
    await producer.send("a", [b"first"])
    producer.name = "stranger"
    ongoing, opening = (producer.produce_request(topic, [b"v"]) for topic in "ab")
    both = replace(ongoing, topic_data=ongoing.topic_data + opening.topic_data)
    assert outcomes(await story.to_leader("a", 0, both)) == [1, "invalid_producer_id_mapping"]
