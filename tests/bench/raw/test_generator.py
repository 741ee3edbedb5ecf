import pytest

from bench.brokers import Siltmq, launched
from bench.errors import BenchError
from bench.plan import Plan, Round
from bench.raw import topics
from bench.raw.generator import RawLoad
from bench.raw.stream import Shape
from tests.support import data_requests
from tests.support.batches import build_batch

SHAPE = Shape("bench", partitions=3, message_bytes=100, batch_messages=5, request_batches=2)


def test_a_tailed_round_ends_at_its_bytes_and_is_verified_until_a_message_is_added(tmp_path):
    load = RawLoad(SHAPE, tail=True)
    with load.generating() as generator, launched(Siltmq(), Plan(tmp_path)) as broker:
        generator.create_topic(broker)
        sample = generator.produce(broker, Round(seconds=60, max_bytes=20 * 3 * 5 * 100))
        generator.verify(broker)
        assert sample["mb_per_s"] == pytest.approx(sample["msgs_per_s"] * 100 / 1e6)
        with broker.connect() as connection:
            assert topics.offset_at(connection, SHAPE, 2, topics.LATEST) == 20 * 5
            data_requests.write(connection, build_batch([b"more"]), "bench", 2)
        with pytest.raises(BenchError, match="bench/2 should end at 100"):
            generator.verify(broker)
