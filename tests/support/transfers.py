"""A real transactional client that books numbers on two ledgers, and the audit of those."""

import threading
from contextlib import contextmanager

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

LEDGERS = {"debits": {}, "credits": {"storage.layout": "dedicated"}}


@contextmanager
def transfers(servers):
    """Books each number on both ledgers and commits it as an offset. Yields those answered."""
    booked, is_over = [], threading.Event()
    producer = Producer(
        {"bootstrap.servers": servers, "transactional.id": "teller", "linger.ms": 0}
    )
    consumer = Consumer({"bootstrap.servers": servers, "group.id": "tellers"})

    def book():
        producer.init_transactions(60)
        while not is_over.is_set():
            number = len(booked)
            producer.begin_transaction()
            for ledger in LEDGERS:
                producer.produce(ledger, bytes(5000), b"%d" % number, partition=number % 2)
            done = [TopicPartition("debits", 0, number + 1)]
            producer.send_offsets_to_transaction(done, consumer.consumer_group_metadata(), 60)
            producer.commit_transaction(60)
            booked.append(number)

    thread = threading.Thread(target=book)
    thread.start()
    try:
        yield booked
    finally:
        is_over.set()
        thread.join()
        consumer.close()


def booked_in(servers):
    """How many transfers a broker holds, each of which must be whole."""
    Producer({"bootstrap.servers": servers, "transactional.id": "teller"}).init_transactions(60)
    settings = {"enable.partition.eof": True, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
    consumer = Consumer({"bootstrap.servers": servers, "group.id": "tellers", **settings})
    consumer.assign([TopicPartition(ledger, n, 0) for ledger in LEDGERS for n in range(2)])
    found, ended = {ledger: [] for ledger in LEDGERS}, set()
    while len(ended) < 4:
        message = consumer.poll(60)
        if message.error():
            assert message.error().code() == KafkaError._PARTITION_EOF
            ended.add((message.topic(), message.partition()))
        else:
            found[message.topic()].append(int(message.key()))
    [offset] = consumer.committed([TopicPartition("debits", 0)], 60)
    consumer.close()
    assert sorted(found["debits"]) == sorted(found["credits"]) == list(range(offset.offset))
    return offset.offset
