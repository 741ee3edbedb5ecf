"""Reads a whole topic."""

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from tests.support.observation import PATIENCE_SECONDS


def contents(address, topic, isolation="read_committed"):
    """Each partition's messages, in a list by its number."""
    settings = {
        "bootstrap.servers": address,
        "group.id": "unused",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "isolation.level": isolation,
        "fetch.wait.max.ms": 10,
    }
    with Consumer(settings) as consumer:
        unfinished = set(consumer.list_topics(topic, PATIENCE_SECONDS).topics[topic].partitions)
        partitions = [[] for _ in unfinished]
        consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in unfinished])
        while unfinished:
            message = consumer.poll(PATIENCE_SECONDS)
            assert message is not None, f"{topic} never came to an end"
            if message.error() is None:
                partitions[message.partition()].append(message)
            else:
                assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
                unfinished.discard(message.partition())
    return partitions
