"""Look-ups by key and id, and what each kind of client gets of the other's messages."""

import random
import time
import uuid
import zlib
from contextlib import ExitStack

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

import siltmq
from siltmq._rocketmq.remoting.wire.records import MAX_BODY_BYTES
from tests.support.classic_consumers import next_message, pulled, send_back
from tests.support.real_cluster import RealCluster
from tests.support.remoting import RemotingClient
from tests.support.rocketmq_queries import by_key, by_offset_id

MIB = 1 << 20


@pytest.fixture(scope="module")
def broker():
    with siltmq.Broker(settings={"rocketmq.delay.levels": "1ms"}, rocketmq=True) as running:
        yield running


@pytest.fixture
def client(broker):
    with RemotingClient(broker.rocketmq_address) as connected:
        yield connected


@pytest.fixture
def topic(client):
    """Its name for Kafka is the same."""
    name = uuid.uuid4().hex
    client.ok(17, {"topic": name, "readQueueNums": 2, "writeQueueNums": 2, "perm": 6})
    return name


@pytest.fixture(scope="module")
def consumer(broker):
    options = {"bootstrap.servers": broker.bootstrap_servers, "group.id": "k"}
    reader = Consumer(options | {"fetch.wait.max.ms": 10, "enable.auto.commit": False})
    yield reader
    reader.close()


def producer_of(broker, **options):
    options = {name.replace("_", "."): value for name, value in options.items()}
    return Producer({"bootstrap.servers": broker.bootstrap_servers} | options)


def produce(producer, topic, *messages):
    errors = []
    producer.list_topics(topic)
    for each in messages:
        producer.produce(topic, partition=0, on_delivery=lambda e, _: errors.append(e), **each)
    producer.flush(30)
    assert errors == [None] * len(messages)


def consume(consumer, topic, count=1, partition=0):
    consumer.assign([TopicPartition(topic, partition, 0)])
    records = consumer.consume(count, 30)
    consumer.unassign()
    return records


def bodies(records):
    return [each.body for each in records]


def test_kafka_gets_a_rocketmq_message_with_its_store_time_and_inflated(client, topic, consumer):
    properties = {"UNIQ_KEY": "ID", "TAGS": "paid", "KEYS": "a b", "__SHARDINGKEY": "k", "n": "é"}
    before_ms = time.time() * 1000 - 1
    client.send(topic, zlib.compress(b"body" * 9), 0, properties, f=1, g=5, h=7)
    (record,) = consume(consumer, topic)
    assert (record.key(), record.value()) == (b"k", b"body" * 9)
    assert before_ms <= record.timestamp()[1] <= time.time() * 1000
    host, port = client.socket.getsockname()
    assert {name: value.decode() for name, value in record.headers()} == {
        "n": "é",
        "silt-tag": "paid",
        "silt-keys": "a b",
        "silt-id": "ID",
        "silt-flag": "7",
        "silt-born": f"5 {host}:{port}",
    }
    (message,) = pulled(client, topic)
    assert (message.properties, message.flag, message.born_ms) == (properties, 7, 5)
    assert (message.born_host, message.stored_ms) == ((host, port), record.timestamp()[1])


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_rocketmq_gets_kafkas_batches_in_any_codec_a_few_at_a_time(broker, client, topic, codec):
    values = [b"value %d " % number * 20 for number in range(100)]
    sent = [{"value": each, "key": b"k", "headers": {"n": "1"}} for each in values]
    produce(producer_of(broker, compression_type=codec, linger_ms=1000), topic, *sent)
    pulls = [pulled(client, topic, offset) for offset in range(0, 100, 32)]
    assert [bodies(each) for each in pulls] == [values[at : at + 32] for at in range(0, 100, 32)]
    seen = [each.properties for some in pulls for each in some]
    assert len({each.pop("UNIQ_KEY") for each in seen}) == 100
    assert seen == [{"n": "1", "KEYS": "k", "__SHARDINGKEY": "k"}] * 100


def test_bodies_of_4_mib_pass_both_ways_and_are_found_whole(broker, client, topic, consumer):
    body = random.Random(0).randbytes(4 * MIB)
    sent = client.send(topic, body, 1, {"KEYS": "k"})
    assert consume(consumer, topic, partition=1)[0].value() == body
    assert by_offset_id(client, sent.fields["msgId"]).body == body
    produce(producer_of(broker, message_max_bytes=5 * MIB), topic, {"value": body, "key": b"k"})
    assert bodies(pulled(client, topic)) == [body]
    assert bodies(by_key(client, topic, "k")) == [body] * 2


def test_a_reply_with_large_matches_stays_within_a_clients_frame(client, topic):
    for _ in range(5):
        client.send(topic, zlib.compress(bytes(4 * MIB), 1), 0, {"KEYS": "k"}, f=1)
    assert len(by_key(client, topic, "k")) == MAX_BODY_BYTES // (4 * MIB)


def test_a_record_that_a_rocketmq_client_sends_on_is_the_same(broker, client, topic, consumer):
    headers = [("a", b"\0\1"), ("a", None), ("e", b""), ("DELAY", b"18"), ("TRAN_MSG", b"true")]
    sent = {"key": b"\xff", "value": None, "headers": [*headers, ("silt-delay-ms", b"999999")]}
    produce(producer_of(broker), topic, sent)
    (message,) = pulled(client, topic)
    client.send(topic, message.body, 1, message.properties)
    (copy,) = consume(consumer, topic, partition=1)
    assert (copy.key(), copy.value()) == (b"\xff", None)
    own = [each for each in copy.headers() if not each[0].startswith("silt-")]
    assert sorted(own, key=lambda each: each[0]) == sorted(headers, key=lambda each: each[0])
    assert pulled(client, topic, queue=1)[0].properties == message.properties


def test_a_key_finds_the_newest_within_the_range_and_the_limit(broker, client, topic):
    now_ms = int(time.time() * 1000)
    sent = [{"value": b"%d" % n, "key": b"k", "timestamp": now_ms - 9 + n} for n in range(5)]
    sent[3]["headers"] = {"silt-keys": "other"}
    produce(producer_of(broker), topic, *sent)
    client.send(topic, b"5", 1, {"KEYS": "j k"})
    for _ in range(3):
        client.send(topic, b"only its sharding key", 1, {"__SHARDINGKEY": "k"})
    found = by_key(client, topic, "k")
    assert bodies(found) == [b"5", b"4", b"3", b"2", b"1", b"0"]
    assert all("k" in each.properties["KEYS"].split() for each in found)
    assert bodies(by_key(client, topic, "k", limit=2)) == [b"5", b"4"]
    assert bodies(by_key(client, topic, "k", now_ms - 8, now_ms - 7)) == [b"2", b"1"]
    assert by_key(client, topic, "k", 2, 1) == by_key(client, topic, "k", limit=0) == []
    assert by_key(client, topic, "absent") == by_key(client, topic, "k", is_id=True) == []


def test_both_ids_find_a_message_of_either_kind_of_producer(broker, client, topic):
    sent = client.send(topic, b"ours", 1, {"UNIQ_KEY": "ID"})
    produce(producer_of(broker), topic, {"value": b"kafka"})
    (ours,), (kafkas,) = pulled(client, topic, queue=1), pulled(client, topic)
    assert by_offset_id(client, sent.fields["msgId"]) == ours
    assert by_offset_id(client, f"{kafkas.physical_offset:016X}") == kafkas
    assert by_key(client, topic, "ID", is_id=True) == [ours]
    assert by_key(client, topic, "ID", to_ms=ours.stored_ms - 1, is_id=True) == []
    assert by_key(client, topic, kafkas.properties["UNIQ_KEY"], is_id=True) == [kafkas]


def test_a_retried_message_keeps_its_id_in_the_groups_topic(broker, client, topic):
    produce(producer_of(broker), topic, {"value": b"v"})
    (first,) = pulled(client, topic)
    assert send_back(client, topic, first).code == 0
    retries, message_id = f"%RETRY%{topic}", first.properties["UNIQ_KEY"]
    again = next_message(client, retries)
    assert by_key(client, retries, message_id, is_id=True) == [again]
    assert by_key(client, topic, message_id, is_id=True) == [first]
    assert by_offset_id(client, again.properties["ORIGIN_MESSAGE_ID"]) == first


def test_no_query_shows_a_record_of_an_open_or_aborted_transaction(broker, client, topic):
    client.send(topic, b"first", 0, {"UNIQ_KEY": None})
    (first,) = pulled(client, topic)

    def seen():
        at = [f"{first.physical_offset + n:016X}" for n in range(1, 5)]
        derived = [f"{first.properties['UNIQ_KEY'][:16]}{n:016X}" for n in range(1, 5)]
        return (
            bodies(by_key(client, topic, "k")),
            bodies(filter(None, (by_offset_id(client, each) for each in at))),
            bodies(found for each in derived for found in by_key(client, topic, each, is_id=True)),
        )

    producer = producer_of(broker, transactional_id=topic, retry_backoff_ms=5)
    producer.init_transactions()
    for value, end in (b"no", producer.abort_transaction), (b"yes", producer.commit_transaction):
        producer.begin_transaction()
        produce(producer, topic, {"value": value, "key": b"k"})
        assert seen() == ([], [], [])
        end()
    assert next_message(client, topic, 3).body == b"yes"
    assert seen() == ([b"yes"],) * 3


def test_any_node_finds_any_id_and_a_routes_brokers_share_a_key_between_them(tmp_path):
    with RealCluster(tmp_path, rocketmq=True) as cluster, ExitStack() as stack:

        def connect(address):
            return stack.enter_context(RemotingClient(address))

        nodes = [connect(node.rocketmq_address) for node in cluster.nodes.values()]
        nodes[0].ok(17, {"topic": "t", "readQueueNums": 2, "writeQueueNums": 2, "perm": 6})
        route = nodes[0].ok(105, {"topic": "t"}).json()
        addresses = [next(iter(each["brokerAddrs"].values())) for each in route["brokerDatas"]]
        assert len(addresses) > 1
        brokers, offset_ids = list(map(connect, addresses)), {}
        for number, each in enumerate(brokers):
            properties = {"KEYS": "k", "UNIQ_KEY": f"ID{number}"}
            offset_ids[b"%d" % number] = each.send("t", b"%d" % number, 0, properties).fields[
                "msgId"
            ]
        assert [bodies(by_key(each, "t", "k")) for each in brokers] == [
            [body] for body in offset_ids
        ]
        assert len([found for each in brokers for found in by_key(each, "t", "k", limit=1)]) == 1
        offset_ids[b"held"] = brokers[0].send("t", b"held", 0, {"DELAY": "18"}).fields["msgId"]
        for node in nodes:
            assert bodies(by_key(node, "t", "ID1", is_id=True)) == [b"1"]
            assert [by_offset_id(node, each).body for each in offset_ids.values()] == [*offset_ids]
