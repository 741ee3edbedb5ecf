"""What Kafka's clients write and read beside RocketMQ's."""

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from tests.support.observation import PATIENCE_SECONDS

HEADERS = [("silt-tag", b"paid"), ("region", b"eu")]


def write_transactions(broker, topic):
    """`committed` follows `aborted`. Returns the producer, in which `open` still is."""
    producer = Producer({"bootstrap.servers": broker.bootstrap_servers, "transactional.id": topic})
    producer.init_transactions(PATIENCE_SECONDS)
    endings = producer.abort_transaction, producer.commit_transaction, lambda: None
    for value, end in zip((b"aborted", b"committed", b"open"), endings, strict=True):
        producer.begin_transaction()
        producer.produce(topic, value, b"order-1", partition=0, headers=HEADERS)
        assert producer.flush(PATIENCE_SECONDS) == 0
        end()
    return producer


def first_record(broker, topic):
    """Its key, value and headers."""
    consumer = Consumer({"bootstrap.servers": broker.bootstrap_servers, "group.id": "reader"})
    try:
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        record = consumer.poll(PATIENCE_SECONDS)
        return record.key(), record.value(), dict(record.headers())
    finally:
        consumer.close()
