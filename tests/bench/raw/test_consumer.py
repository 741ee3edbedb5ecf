from dataclasses import replace
from itertools import count

import pytest

import siltmq
from bench.errors import BenchError
from bench.raw import topics
from bench.raw.connection import Connection
from bench.raw.consumer import Consumer
from bench.raw.producer import Producer, idempotent_stream
from bench.raw.stream import Shape, Stream
from tests.support import data_requests
from tests.support.batches import build_batch

SHAPE = Shape("load", topics=2, partitions=3, message_bytes=40, batch_messages=70, keyed=True)
NUMBERS = count()


@pytest.fixture(scope="module")
def address():
    with siltmq.Broker() as broker:
        yield broker.bootstrap_servers


@pytest.fixture
def connection(address):
    with Connection(address) as connection:
        yield connection


@pytest.fixture
def shape(connection):
    shape = replace(SHAPE, name=f"load{next(NUMBERS)}")
    topics.create(connection, shape)
    return shape


@pytest.fixture
def stream(connection, shape):
    """Of which two laps are written and verified."""
    stream = Stream(shape)
    Producer(connection, stream).write(laps=2)
    Consumer(connection, [stream]).verify()
    return stream


def test_each_message_names_its_queue_and_offset(connection, stream):
    records = data_requests.stored(connection, stream.shape.topic(1), 2)
    assert [record.key.decode() for record in records] == [stream.key(5, i) for i in range(140)]
    assert records[139].key == b"0000005" + b"000000070" + b"069"
    assert all(len(each.value) == 40 and each.value.startswith(each.key) for each in records)
    assert topics.offset_at(connection, stream.shape, 5, stream.timestamp(1)) == 70


def test_reading_counts_each_message_of_its_queues_and_laps(connection, stream):
    assert sum(Consumer(connection, [stream], range(1, 6, 2)).read()) == 3 * 140
    assert sum(Consumer(connection, [stream], [4], end_lap=1).read()) == 70
    assert sum(Consumer(connection, [stream], [4], first_lap=1).read()) == 70


def test_a_session_follows_idempotent_producers_that_share_their_queues(address, connection, shape):
    streams = [idempotent_stream(connection, shape, queues) for queues in ([0, 4], [4, 5])]
    with Connection(address) as own:
        consumer = Consumer(own, streams, fetch_bytes=1)
        for stream in streams * 2:
            Producer(connection, stream, is_alone=False).send_all(stream.next_laps(2, 25))
            assert list(consumer.read()) == [70] * 4
        consumer.verify()


def test_a_retry_is_dropped_only_if_its_producer_is_idempotent(connection, shape):
    for stream in (idempotent_stream(connection, shape, [0]), Stream(shape, [1])):
        writes = list(stream.next_laps(1))
        Producer(connection, stream).send_all(writes)
        if stream.queues == [0]:
            Producer(connection, stream).send_all(writes)
            continue
        with pytest.raises(BenchError, match="-0/1 of message 0 gave error 0 and offset 70"):
            Producer(connection, stream).send_all(writes)


def test_a_refused_login_write_or_deletion_voids_the_run(address, connection, stream):
    topics.delete(connection, stream.shape)
    with pytest.raises(BenchError, match="can't delete load"):
        topics.delete(connection, stream.shape)
    with pytest.raises(BenchError, match="gave error 3"):
        Producer(connection, stream, is_alone=False).write(laps=1)
    with pytest.raises(BenchError, match="can't log in"):
        Connection(address, ("nobody", "guess"))


def test_a_missing_batch_voids_the_run(connection, stream):
    list(stream.next_laps(1))
    with pytest.raises(BenchError, match="-0/0 should end at 210"):
        Consumer(connection, [stream]).verify()


def test_a_batch_after_the_last_voids_the_run(connection, stream):
    consumer = Consumer(connection, [stream])
    sum(consumer.read())
    data_requests.write(connection, build_batch([b"more"]), stream.shape.topic(1), 1)
    with pytest.raises(BenchError, match="-1/1 should end at 140"):
        consumer.verify()


def test_batches_out_of_order_void_the_run(connection, stream):
    third, fourth = stream.next_laps(2)
    Producer(connection, stream, is_alone=False).send_all([fourth._replace(first_number=0), third])
    with pytest.raises(BenchError, match=r"batch 2 of load\d+-0/0 is wrong"):
        Consumer(connection, [stream]).verify()


def test_a_changed_message_voids_the_run_even_under_a_right_crc(connection, shape):
    sent, believed = Stream(shape, origin_ms=2**41), Stream(shape, origin_ms=2**41)
    Producer(connection, sent).send_all(sent.next_laps(1, message_bytes=39))
    list(believed.next_laps(1))
    with pytest.raises(BenchError, match=r"batch 0 of .* is wrong"):
        Consumer(connection, [believed]).verify()


def test_a_trimmed_queue_voids_the_run(connection, stream):
    data_requests.trim(connection, 70, stream.shape.topic(0), 1)
    with pytest.raises(BenchError, match=r"-0/1 .* gave error 1"):
        Consumer(connection, [stream]).verify()
