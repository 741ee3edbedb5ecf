"""A real client reads a backlog from the real disk, which the simulated one can't stand for."""

import random

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

import siltmq
from tests.support.certificates import Authority
from tests.support.observation import PATIENCE_SECONDS

PARTITIONS, MESSAGES_EACH = 4, 50
SETTINGS = {"num.partitions": PARTITIONS, "cache.bytes": "8MiB", "flush.mode": "async"}


@pytest.fixture(scope="module")
def backlog(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("backlog"), random.Random(1)
    sent = [[rng.randbytes(50_000) for _ in range(MESSAGES_EACH)] for _ in range(PARTITIONS)]
    with siltmq.Broker(directory, SETTINGS) as broker:
        producer = Producer({"bootstrap.servers": broker.bootstrap_servers})
        for values in zip(*sent, strict=True):
            for partition, value in enumerate(values):
                producer.produce("t", value, partition=partition)
            assert producer.flush(PATIENCE_SECONDS) == 0  # so that the log is interleaved
    return directory, sent


@pytest.mark.parametrize("has_tls", [False, True])
@pytest.mark.parametrize("partitions", [[1], [0, 1, 3]])
def test_an_interleaved_backlog_is_read_whole_after_a_restart(
    backlog, partitions, has_tls, tmp_path
):
    (directory, sent), ca = backlog, Authority(tmp_path)
    with siltmq.Broker(directory, SETTINGS | (ca.broker_settings() if has_tls else {})) as broker:
        settings = {"bootstrap.servers": broker.bootstrap_servers, "group.id": "readers"}
        settings |= {"check.crcs": True, "fetch.wait.max.ms": 10, "enable.auto.commit": False}
        with Consumer(settings | (ca.librdkafka(None) if has_tls else {})) as consumer:
            consumer.assign([TopicPartition("t", partition, 0) for partition in partitions])
            messages = consumer.consume(len(partitions) * MESSAGES_EACH, PATIENCE_SECONDS)
    for partition in partitions:
        values = [each.value() for each in messages if each.partition() == partition]
        assert values == sent[partition]
