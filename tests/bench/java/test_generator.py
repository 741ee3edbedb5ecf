import signal
import time

import pytest

from bench.brokers import Siltmq, launched
from bench.errors import BenchError
from bench.java.generator import JavaLoad
from bench.plan import Plan, Round
from tests.support import programs
from tests.support.batches import build_batch
from tests.support.wire import WireClient


@pytest.fixture
def loaded(tmp_path):
    """A generator and a broker that holds some of its messages, all verified."""
    programs.require(programs.kafka_classpath)
    load = JavaLoad(message_bytes=100, partitions=1)
    with load.generating() as generator, launched(Siltmq(), Plan(tmp_path)) as broker:
        generator.create_topic(broker)
        generator.produce(broker, Round(seconds=60, max_bytes=100 * 100))
        generator.verify(broker)
        yield generator, broker
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("more_bytes", [0, 100], ids=["last", "followed"])
def test_a_doubled_message_voids_the_run(loaded, more_bytes):
    generator, broker = loaded
    message_zero = {"index": 0, "records": build_batch([bytes(100)])}
    with WireClient(broker.address) as client:
        topics = [{"name": "bench", "partition_data": [message_zero]}]
        client.ask("produce", 9, acks=-1, timeout=30_000, topic_data=topics)
    if more_bytes:
        generator.produce(broker, Round(seconds=60, max_bytes=more_bytes))
    with pytest.raises(BenchError, match="verify"):
        generator.verify(broker)


def test_a_paced_round_can_end_with_other_work(tmp_path):
    programs.require(programs.kafka_classpath)
    load = JavaLoad(message_bytes=100, partitions=1, tail=True, msgs_per_s=100)
    with load.generating() as generator, launched(Siltmq(), Plan(tmp_path)) as broker:
        generator.create_topic(broker)
        sample, beside = generator.produce_during(broker, lambda: {"mb_per_s": 7})
        generator.verify(broker)
    assert sample["p99_ms"] > 0
    assert beside == {"mb_per_s": 7}


def test_the_longest_pause_covers_a_time_in_which_the_broker_is_frozen(tmp_path):
    programs.require(programs.kafka_classpath)
    load = JavaLoad(message_bytes=100, partitions=2, keyed=True, msgs_per_s=100)
    with load.generating() as generator, launched(Siltmq(), Plan(tmp_path)) as broker:
        generator.create_topic(broker)

        def freeze():
            broker.process.child.send_signal(signal.SIGSTOP)
            time.sleep(1)
            broker.process.child.send_signal(signal.SIGCONT)

        assert generator.longest_pause_during(broker, freeze) > 0.5
        generator.verify(broker)


def test_a_transactional_load_is_committed_and_verified(tmp_path):
    programs.require(programs.kafka_classpath)
    load = JavaLoad(message_bytes=100, partitions=1, tail=True, transaction_messages=1000)
    with load.generating() as generator, launched(Siltmq(), Plan(tmp_path)) as broker:
        generator.create_topic(broker)
        generator.produce(broker, Round(seconds=60, max_bytes=2500 * 100))
        generator.verify(broker)
        with WireClient(broker.address) as client:
            (found,) = client.ask(
                "describe_transactions", 0, transactional_ids=["bench-0"]
            ).transaction_states
    assert (found.transaction_state, found.producer_epoch) == ("CompleteCommit", 1 + 3)
