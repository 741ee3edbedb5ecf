import pytest

import siltmq
from bench.pinned import BenchError
from bench.raw.connection import Connection
from bench.raw.loader import Loader
from bench.raw.stream import Shape, Stream
from tests.support import data_requests
from tests.support.wire import WireClient

SHAPE = Shape("load", topics=2, partitions=3, message_bytes=40, batch_messages=70, keyed=True)


@pytest.fixture
def loaded():
    """A loader that has written two laps, its stream, and an independent client."""
    stream = Stream(SHAPE)
    with (
        siltmq.Broker() as broker,
        Connection(broker.bootstrap_servers) as connection,
        WireClient(broker.bootstrap_servers) as client,
    ):
        loader = Loader(connection, stream)
        loader.create_topics()
        loader.write(laps=2)
        loader.verify()
        yield loader, stream, client


def test_each_message_names_its_queue_and_offset(loaded):
    loader, stream, client = loaded
    records = data_requests.stored(client, "load-1", 2)
    assert [record.key.decode() for record in records] == [stream.key(5, i) for i in range(140)]
    assert records[139].key == b"0000005" + b"000000070" + b"069"
    assert all(len(each.value) == 40 and each.value.startswith(each.key) for each in records)
    loader.seek(queue=5, lap=1)


def test_reading_back_counts_each_message_of_its_queues(loaded):
    loader, _, _ = loaded
    assert sum(loader.read_back(range(1, 6, 2))) == 3 * 140


def test_a_refused_login_or_deletion_voids_the_run(loaded):
    loader, _, _ = loaded
    loader.delete_topics()
    with pytest.raises(BenchError, match="can't delete load-0"):
        loader.delete_topics()
    with siltmq.Broker() as broker, pytest.raises(ConnectionError, match="login failed"):
        Connection(broker.bootstrap_servers, ("nobody", "guess"))


def test_a_missing_batch_voids_the_run(loaded):
    loader, _, _ = loaded
    list(loader.next_laps(1))
    with pytest.raises(BenchError, match="load-0/0 should end at 210"):
        loader.verify()


def test_a_doubled_batch_voids_the_run(loaded):
    loader, stream, client = loaded
    data_requests.write(client, stream.batch(4, 1), "load-1", 1)
    with pytest.raises(BenchError, match="load-1/1 should end at 140"):
        loader.verify()
    with pytest.raises(BenchError, match="load-1/1 at offset 140 gave error 0 and offset 210"):
        loader.write(laps=1)


def test_another_queues_batch_voids_the_run(loaded):
    loader, stream, client = loaded
    for queue in range(6):
        batch = stream.batch(min(queue, 4), 2)
        data_requests.write(client, batch, SHAPE.topic(queue // 3), queue % 3)
    stream.laps += 1
    with pytest.raises(BenchError, match="batch 2 of load-1/2 is wrong"):
        loader.verify()


def test_a_trimmed_queue_voids_the_run(loaded):
    loader, _, client = loaded
    data_requests.trim(client, 70, "load-0", 1)
    with pytest.raises(BenchError, match=r"load-0/1 .* gave error 1"):
        loader.verify()
    with pytest.raises(BenchError):
        loader.seek(queue=1, lap=0)
