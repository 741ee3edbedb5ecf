"""The same stories of transactions with each client, and kafka-transactions."""

import signal
from contextlib import ExitStack
from functools import partial

import pytest

from tests.clients.conftest import run_broker
from tests.clients.inspection import (
    committed_offsets,
    eventually,
    store,
    wait_for_partitions,
)
from tests.clients.java_programs import run_tool
from tests.clients.kafka_process import KafkaProcess
from tests.clients.transactors import Aiokafka, Confluent, Java, KafkaPython, RefusedError

SETTINGS = {
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 100,
    "transaction.state.log.num.partitions": 1,
}
LONG_MS = 120_000
FENCED = {
    Confluent: "_FENCED",
    Aiokafka: "ProducerFenced",
    KafkaPython: "ProducerFencedError",
    Java: "ProducerFencedException",
}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    yield from run_broker(tmp_path_factory.mktemp("broker"), SETTINGS)


@pytest.fixture(scope="module", params=FENCED, ids=lambda kind: kind.__name__)
def client(request, broker):
    with ExitStack() as cleanup:
        yield request.param(broker.bootstrap_servers, cleanup)


def begun(client, transactional_id, topic, value, timeout_ms=LONG_MS):
    producer = client.open(transactional_id, timeout_ms)
    producer.begin()
    producer.send(topic, value)
    return producer


def comes_to_read(client, topic, values, partition=0):
    """Kafka answers a commit or abort before readers can see it."""

    def probe():
        found = client.read(topic, partition, "read_committed")
        assert found == values[: len(found)]
        return found == values

    return eventually(probe)


def test_a_commit_shows_in_every_partition_and_an_abort_in_none(client, new_topic, name):
    producer, first, second = client.open(name, LONG_MS), new_topic(), new_topic(2)
    for value, end in [("a", producer.commit), ("b", producer.abort), ("c", producer.commit)]:
        producer.begin()
        producer.send(first, value)
        producer.send(second, value, 1)
        end()
    assert comes_to_read(client, first, ["a", "c"])
    assert comes_to_read(client, second, ["a", "c"], partition=1)
    assert client.read(first, 0, "read_uncommitted") == ["a", "b", "c"]


def test_an_open_transaction_holds_back_what_follows_it(broker, client, topic, name):
    store(broker, topic, [b"before"])
    producer = begun(client, name, topic, "open")
    store(broker, topic, [b"after"])
    assert client.read(topic, 0, "read_committed") == ["before"]
    producer.commit()
    assert comes_to_read(client, topic, ["before", "open", "after"])


def test_offsets_take_effect_only_with_a_commit(broker, client, topic, name, group):
    store(broker, topic, [b"input"] * 5)
    producer = client.open(name, LONG_MS)
    producer.begin()
    producer.send_offset(group, topic, 2)
    assert committed_offsets(broker, group) == {}
    producer.commit()
    eventually(lambda: committed_offsets(broker, group) == {(topic, 0): 2})

    producer.begin()
    producer.send_offset(group, topic, 4)
    producer.abort()
    producer.begin()
    producer.send(topic, "once the abort has finished")
    producer.commit()
    assert committed_offsets(broker, group) == {(topic, 0): 2}


def test_a_successor_aborts_the_open_transaction_and_fences_its_producer(client, topic, name):
    zombie = begun(client, name, topic, "zombie")
    successor = begun(client, name, topic, "successor")
    with pytest.raises(RefusedError, match=f"^{FENCED[type(client)]}$"):
        zombie.commit()
    successor.commit()
    assert comes_to_read(client, topic, ["successor"])


def test_a_transaction_that_has_timed_out_frees_readers_and_cannot_commit(
    broker, client, topic, name
):
    producer = begun(client, name, topic, "slow", timeout_ms=1500)
    store(broker, topic, [b"after"])
    assert comes_to_read(client, topic, ["after"])
    refusal = FENCED[type(client)]
    if isinstance(client, Java) and isinstance(broker, KafkaProcess):
        refusal = "InvalidTxnStateException"  # KAFKA-20785, which Kafka 4.4.0 still has
    with pytest.raises(RefusedError, match=f"^{refusal}$"):
        producer.commit()


def test_open_transactions_go_on_after_the_broker_is_killed(broker, client, topic, name, group):
    kept, dropped = begun(client, name, topic, "a"), begun(client, f"{name}-2", topic, "dropped")
    kept.send_offset(group, topic, 1)
    broker.restart(signal.SIGKILL)
    wait_for_partitions(broker, topic, 1)
    assert client.read(topic, 0, "read_committed") == []
    kept.send(topic, "b")
    kept.commit()
    dropped.abort()
    assert comes_to_read(client, topic, ["a", "b"])
    eventually(lambda: committed_offsets(broker, group) == {(topic, 0): 1})


def rows(output):
    headings, *lines = ([cell.strip() for cell in line.split("\t")] for line in output.splitlines())
    return [dict(zip(headings, line, strict=True)) for line in lines]


def test_an_operator_finds_open_transactions_and_ends_them(broker, new_topic):
    kafka = partial(run_tool, broker.bootstrap_servers)
    client, first, second = Confluent(broker.bootstrap_servers, None), new_topic(), new_topic()
    for topic in (first, second):
        store(broker, topic, [b"before"])
    _producers = [begun(client, topic, topic, "open") for topic in (first, second)]
    for topic in (first, second):
        store(broker, topic, [b"after"])

    listed = {row["TransactionalId"]: row for row in rows(kafka("transactions list"))}
    assert listed[first]["TransactionState"] == "Ongoing"
    (described,) = rows(kafka(f"transactions describe --transactional-id {first}"))
    assert described["TransactionTimeoutMs"] == str(LONG_MS)
    assert described["TopicPartitions"] == f"{first}-0"
    queue = f"--topic {first} --partition 0"
    (producer,) = rows(kafka(f"transactions describe-producers {queue}"))
    assert producer["ProducerId"] == described["ProducerId"] == listed[first]["ProducerId"]
    assert producer["CurrentTransactionStartOffset"] == "1"
    assert rows(kafka(f"transactions find-hanging {queue} --max-transaction-timeout 0")) == []

    kafka(f"transactions abort {queue} --start-offset 1")
    assert comes_to_read(client, first, ["before", "after"])
    assert client.read(second, 0, "read_committed") == ["before"]
    kafka(f"transactions forceTerminateTransaction --transactionalId {second}")
    assert comes_to_read(client, second, ["before", "after"])
