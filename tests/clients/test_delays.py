"""Unmodified clients send delayed messages by a header, and step over the offsets left empty."""

import asyncio
import subprocess
import time
from contextlib import closing

import aiokafka
import confluent_kafka
import kafka
import pytest

from tests.clients.confluent.calls import receive, send, values_of
from tests.clients.inspection import PATIENCE_SECONDS, create_topic
from tests.support import programs
from tests.support.real_cluster import RealCluster

DELAYS = {"delay.enable": "true"}


def producer_of(broker, **settings):
    return confluent_kafka.Producer(
        {"bootstrap.servers": broker.bootstrap_servers, "enable.idempotence": True, **settings}
    )


def consumer_of(broker, topic):
    settings = {"group.id": topic, "enable.auto.commit": False, "reconnect.backoff.max.ms": 100}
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
