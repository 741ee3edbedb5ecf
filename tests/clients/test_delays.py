"""Unmodified clients send delayed messages by a header, and step over the offsets left empty."""

import asyncio
import random
import subprocess
import sys
import time
from contextlib import closing

import aiokafka
import confluent_kafka
import kafka
import pytest

from tests.clients.confluent.calls import receive, send, values_of
from tests.clients.inspection import PATIENCE_SECONDS, create_topic, eventually
from tests.faults import stepping_clock
from tests.support import programs
from tests.support.process import BrokerProcess
from tests.support.real_cluster import RealCluster

DELAYS = {"delay.enable": "true"}


def producer_of(broker, **settings):
    return confluent_kafka.Producer(
        {"bootstrap.servers": broker.bootstrap_servers, "enable.idempotence": True, **settings}
    )


def consumer_of(broker, topic, **more):
    settings = {
        "group.id": topic,
        "enable.auto.commit": False,
        "reconnect.backoff.max.ms": 100,
        "fetch.queue.backoff.ms": 10,
        **more,
    }
    consumer = confluent_kafka.Consumer({"bootstrap.servers": broker.bootstrap_servers, **settings})
    consumer.assign([confluent_kafka.TopicPartition(topic, 0, 0)])
    return closing(consumer)


def now_ms():
    return time.time_ns() // 10**6


def with_confluent(broker, topic, count):
    with consumer_of(broker, topic) as consumer:
        return values_of(receive(consumer, count))


def with_kafka_python(broker, topic, count):
    options = {"auto_offset_reset": "earliest", "consumer_timeout_ms": 1000 * PATIENCE_SECONDS}
    consumer = kafka.KafkaConsumer(topic, bootstrap_servers=broker.bootstrap_servers, **options)
    with closing(consumer):
        return [next(consumer).value for _ in range(count)]


def with_aiokafka(broker, topic, count):
    async def read():
        options = {"bootstrap_servers": broker.bootstrap_servers, "auto_offset_reset": "earliest"}
        async with aiokafka.AIOKafkaConsumer(topic, **options) as consumer:
            return [(await consumer.getone()).value for _ in range(count)]

    return asyncio.run(asyncio.wait_for(read(), PATIENCE_SECONDS))


def with_kcat(broker, topic, count):
    options = ["-C", "-q", "-b", broker.bootstrap_servers, "-t", topic, "-c", str(count)]
    command = [programs.require(programs.kcat), *options]
    return subprocess.run(command, capture_output=True, timeout=PATIENCE_SECONDS).stdout.split()


@pytest.mark.parametrize("read", [with_confluent, with_kafka_python, with_aiokafka, with_kcat])
def test_a_client_reads_what_is_left_of_a_batch_and_then_what_was_held(broker, new_topic, read):
    topic, producer = new_topic(settings=DELAYS), producer_of(broker, **{"compression.type": "lz4"})
    never, at = {"silt-delay-ms": "86400000"}, {"silt-deliver-at": str(now_ms() + 300)}
    send(producer, topic, [b"never"] * 3, headers=never)
    for value, headers in [(b"never", never), (b"plain", None), (b"late", at), (b"never", never)]:
        producer.produce(topic, value, headers=headers)
    send(producer, topic, [b"never"], headers=never)
    assert read(broker, topic, 2) == [b"plain", b"late"]


@pytest.mark.parametrize("codec", ["none", "lz4"])
def test_a_consumer_at_the_tail_gets_no_error_however_many_are_held(broker, new_topic, codec):
    topic, producer = new_topic(settings=DELAYS), producer_of(broker, **{"compression.type": codec})
    settings = {"enable.partition.eof": True, "fetch.wait.max.ms": 1}
    with consumer_of(broker, topic, **settings) as consumer:
        for offset in range(14):
            end = consumer.poll(PATIENCE_SECONDS)
            assert (end.error().name(), end.offset()) == ("_PARTITION_EOF", offset)
            send(producer, topic, [b"never" * 100], headers={"silt-delay-ms": "86400000"})


def test_a_consumer_that_closes_commits_past_no_message_for_a_held_one(broker, new_topic):
    topic, producer = new_topic(settings=DELAYS), producer_of(broker)
    send(producer, topic, [b"read", b"unread"])
    settings = {"bootstrap.servers": broker.bootstrap_servers, "group.id": topic}
    own = {"auto.offset.reset": "earliest", "fetch.wait.max.ms": 1}
    with closing(confluent_kafka.Consumer(settings | own)) as consumer:
        consumer.subscribe([topic])
        assert consumer.poll(PATIENCE_SECONDS).value() == b"read"
        send(producer, topic, [b"never"], headers={"silt-delay-ms": "86400000"})
        queue = confluent_kafka.TopicPartition(topic, 0)
        eventually(lambda: consumer.get_watermark_offsets(queue, cached=True)[1] == 3)
    with closing(confluent_kafka.Consumer(settings)) as consumer:
        assert consumer.committed([queue], PATIENCE_SECONDS)[0].offset == 1


def test_a_bad_time_fails_its_send_and_the_producer_goes_on(broker, new_topic):
    topic, producer = new_topic(settings=DELAYS), producer_of(broker)
    with pytest.raises(confluent_kafka.KafkaException, match="INVALID_RECORD"):
        send(producer, topic, [b"bad"], headers={"silt-delay-ms": "soon"})
    send(producer, topic, [b"good"], headers={"silt-delay-ms": "1"})
    assert with_confluent(broker, topic, 1) == [b"good"]


def test_only_a_committed_transactions_messages_come(broker, new_topic):
    topic = new_topic(settings=DELAYS)
    producer = producer_of(broker, **{"transactional.id": topic})
    producer.init_transactions(PATIENCE_SECONDS)
    for value, end in [(b"no", producer.abort_transaction), (b"yes", producer.commit_transaction)]:
        producer.begin_transaction()
        send(producer, topic, [value], headers={"silt-delay-ms": "1"})
        end(PATIENCE_SECONDS)
    assert with_confluent(broker, topic, 1) == with_kafka_python(broker, topic, 1) == [b"yes"]


def test_a_message_of_the_largest_size_comes_and_blocks_no_other(broker, new_topic):
    largest = 4 << 20
    topic = new_topic(settings=DELAYS | {"max.message.bytes": largest})
    producer = producer_of(broker, **{"message.max.bytes": 2 * largest})
    at = {"silt-deliver-at": str(now_ms() + 500)}
    # The batch's header, the record's own fields and its one header take the rest.
    value = random.Random(1).randbytes(largest - 61 - 13 - 30)
    with pytest.raises(confluent_kafka.KafkaException, match="MSG_SIZE_TOO_LARGE"):
        send(producer, topic, [value + b"x"], headers=at)
    for each in (value, b"small"):
        send(producer, topic, [each], headers=at)
    assert sorted(with_confluent(broker, topic, 2), key=len) == [b"small", value]


def test_a_step_of_the_clock_makes_none_early_and_loses_none(tmp_path):
    def step_to(ms):
        (new := tmp_path / "new").write_text(str(ms))
        new.replace(tmp_path / "step")

    step_to(0)
    options = {
        "command": (sys.executable, stepping_clock.__file__),
        "environment": {"CLOCK_STEP": str(tmp_path / "step")},
    }
    with BrokerProcess(tmp_path / "data", **options) as broker:
        create_topic(broker, "t", 1, DELAYS)
        producer = producer_of(broker)
        for value, delay_ms in [
            (b"month", 30 * 86_400_000),
            (b"hour", 3_600_000),
            (b"year", 360 * 86_400_000),
        ]:
            send(producer, "t", [value], headers={"silt-delay-ms": str(delay_ms)})
        with consumer_of(broker, "t") as consumer:
            step_to(31 * 86_400_000)
            assert values_of(receive(consumer, 2)) == [b"hour", b"month"]
            step_to(-86_400_000)
            send(producer, "t", [b"soon"], headers={"silt-delay-ms": "100"})
            [soon] = receive(consumer, 1)
            assert soon.value() == b"soon"
            assert soon.timestamp()[1] >= int(dict(soon.headers())["silt-deliver-at"])
            assert consumer.poll(0.7) is None
            step_to(361 * 86_400_000)
            assert values_of(receive(consumer, 1)) == [b"year"]


def test_a_million_that_are_due_at_once_come_once_and_in_order(own_broker):
    create_topic(own_broker, "t", 1, DELAYS)
    create_topic(own_broker, "other", 1, DELAYS)
    producer, count = producer_of(own_broker, **{"queue.buffering.max.messages": 0}), 1_000_000
    at_ms = now_ms() + 5000
    at = [("silt-deliver-at", b"%d" % at_ms)]
    for number in range(count):
        producer.produce("t", b"%d" % number, headers=at)
    producer.produce("other", b"x", headers={"silt-deliver-at": str(at_ms + 2)})
    assert producer.flush(PATIENCE_SECONDS) == 0
    assert with_confluent(own_broker, "other", 1) == [b"x"]
    held, plain = [], []
    with consumer_of(own_broker, "t") as consumer:
        while len(held) + len(plain) < count:
            for message in receive(consumer, 10_000):
                # On a slow machine the last ones arrive when their time has come.
                (held if len(message.headers()) > 1 else plain).append(int(message.value()))
        assert consumer.poll(0.3) is None
    assert held + plain == list(range(count))
    assert held


def check_a_kill_at_the_due_time(broker, kill):
    """The kill falls among 5,000 that are due at once, and between others that are spread out."""
    producer, at_ms = producer_of(broker), now_ms() + 1500
    times = [at_ms] * 5000 + list(range(at_ms - 250, at_ms + 750, 2)) + [at_ms + 1000]
    for number, due_ms in enumerate(times):
        producer.produce("t", b"%0999d" % number, headers={"silt-deliver-at": str(due_ms)})
    assert producer.flush(PATIENCE_SECONDS) == 0
    time.sleep(max(0, at_ms + 10 - now_ms()) / 1000)
    kill()
    with consumer_of(broker, "t") as consumer:
        messages = receive(consumer, len(times))
        assert consumer.poll(0.3) is None
    assert sorted(map(int, values_of(messages))) == list(range(len(times)))
    assert all(each.timestamp()[1] >= times[int(each.value())] for each in messages)


def test_each_comes_once_though_the_broker_is_killed_at_the_due_time(own_broker):
    create_topic(own_broker, "t", 1, DELAYS)
    check_a_kill_at_the_due_time(own_broker, lambda: (own_broker.kill(), own_broker.start()))


def test_each_comes_once_though_the_leader_is_killed_at_the_due_time(tmp_path):
    with RealCluster(tmp_path) as cluster:
        cluster.create_topic("t", 1, DELAYS | {"flush.mode": "async"})
        cluster.wait_until_in_sync()
        leader = cluster.leader_of("t")
        check_a_kill_at_the_due_time(cluster, lambda: cluster.kill(leader))
