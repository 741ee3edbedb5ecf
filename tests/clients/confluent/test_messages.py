import json
import time

import pytest
from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    TIMESTAMP_CREATE_TIME,
    TIMESTAMP_LOG_APPEND_TIME,
    KafkaError,
    KafkaException,
    TopicPartition,
)

from tests.clients.confluent.calls import receive, send, values_of
from tests.clients.inspection import (
    AN_HOUR_AGO_MS,
    CODECS,
    PATIENCE_SECONDS,
    eventually,
    numbered,
    store,
    stored_batches,
    stored_codecs,
    stored_values,
)


@pytest.fixture
def reader(new_consumer):
    def create(topic, offset=OFFSET_BEGINNING, settings=None):
        consumer = new_consumer(settings)
        consumer.assign([TopicPartition(topic, 0, offset)])
        return consumer

    return create


@pytest.mark.parametrize("codec", CODECS)
def test_compressed_messages_are_stored_compressed(broker, new_producer, reader, topic, codec):
    send(new_producer({"compression.type": codec}), topic, numbered(500))
    assert stored_codecs(broker, topic) == {codec}
    assert values_of(receive(reader(topic), 500)) == numbered(500)


def test_null_and_empty_keys_and_values_stay_distinct(new_producer, reader, topic):
    pairs = [(key, value) for key in (None, b"", b"key") for value in (None, b"", b"value")]
    producer = new_producer()
    for key, value in pairs:
        send(producer, topic, [value], key=key)
    assert [(each.key(), each.value()) for each in receive(reader(topic), len(pairs))] == pairs


def test_headers_keep_their_order_repeats_and_nulls(new_producer, reader, topic):
    headers = [("b", b"1"), ("a", None), ("b", b""), ("größe", b"\x00\xff")]
    send(new_producer(), topic, [b"value"], headers=headers)
    assert receive(reader(topic), 1)[0].headers() == headers


def test_a_message_keeps_the_time_that_its_producer_gave(new_producer, reader, topic):
    send(new_producer(), topic, [b"value"], timestamp=AN_HOUR_AGO_MS)
    assert receive(reader(topic), 1)[0].timestamp() == (TIMESTAMP_CREATE_TIME, AN_HOUR_AGO_MS)


@pytest.mark.parametrize("codec", ["none", "lz4"])
def test_log_append_time_replaces_the_producers_time(new_producer, reader, new_topic, codec):
    topic = new_topic(settings={"message.timestamp.type": "LogAppendTime"})
    producer = new_producer({"compression.type": codec})
    before_ms = int(time.time() * 1000)
    reports = send(producer, topic, numbered(3), timestamp=AN_HOUR_AGO_MS)
    after_ms = time.time() * 1000

    stamps = [message.timestamp() for message in receive(reader(topic), 3)]
    assert stamps == [report.timestamp() for report in reports]
    assert all(kind == TIMESTAMP_LOG_APPEND_TIME for kind, _ in stamps)
    assert all(before_ms <= time_ms <= after_ms for _, time_ms in stamps)


@pytest.mark.parametrize("acks", ["1", "all"])
def test_acknowledgements_carry_consecutive_offsets(new_producer, reader, topic, acks):
    reports = send(new_producer({"acks": acks, "batch.num.messages": 7}), topic, numbered(100))
    assert [report.offset() for report in reports] == list(range(100))
    assert values_of(receive(reader(topic), 100)) == numbered(100)


def test_messages_sent_without_acknowledgement_arrive(new_producer, reader, topic):
    producer = new_producer({"acks": 0, "batch.num.messages": 7})
    send(producer, topic, numbered(100))
    assert values_of(receive(reader(topic), 100)) == numbered(100)


def test_idempotent_producers_get_an_id_each_and_keep_their_order(broker, new_producer, topic):
    for start in (0, 1000):
        producer = new_producer({"enable.idempotence": True, "batch.num.messages": 10})
        send(producer, topic, numbered(1000, start))
    ids = {batch.producer_id for batch in stored_batches(broker, topic)}
    assert len(ids) == 2
    assert min(ids) >= 0
    assert stored_values(broker, topic) == numbered(2000)


def test_a_waiting_fetch_is_woken_by_a_new_message(broker, reader, topic):
    # The wait outlasts the test's patience, so only a wake-up can deliver the message.
    wait_ms = PATIENCE_SECONDS * 2000
    statistics = []
    settings = {
        "fetch.wait.max.ms": wait_ms,
        "socket.timeout.ms": wait_ms * 2,
        "statistics.interval.ms": 20,
        "stats_cb": lambda text: statistics.append(json.loads(text)),
    }
    consumer = reader(topic, 0, settings)

    def fetches_sent():
        assert consumer.poll(0.05) is None
        brokers = statistics[-1]["brokers"].values() if statistics else []
        return sum(each["req"]["Fetch"] for each in brokers)

    eventually(fetches_sent)
    assert [fetches_sent() for _ in range(5)] == [1] * 5
    store(broker, topic, [b"wake up"])
    assert values_of(receive(consumer, 1)) == [b"wake up"]


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_seeking_lands_inside_a_batch(broker, reader, topic, codec):
    store(broker, topic, numbered(10), codec=codec)
    consumer = reader(topic, 7)
    assert values_of(receive(consumer, 3)) == numbered(3, start=7)
    consumer.seek(TopicPartition(topic, 0, 2))
    assert values_of(receive(consumer, 8)) == numbered(8, start=2)


@pytest.mark.parametrize("codec", ["none", *CODECS])
def test_a_time_finds_the_first_record_at_or_after_it(
    broker, new_producer, new_consumer, topic, codec
):
    producer = new_producer(
        {"compression.type": codec, "linger.ms": 30_000, "batch.num.messages": 10}
    )
    producer.list_topics(topic, PATIENCE_SECONDS)
    for index, value in enumerate(numbered(10)):
        producer.produce(topic, value, timestamp=AN_HOUR_AGO_MS + 1000 * index)
    assert producer.flush(PATIENCE_SECONDS) == 0
    assert [batch.codec for batch in stored_batches(broker, topic)] == [codec]
    consumer = new_consumer()

    def offset_at(delta_ms):
        wanted = TopicPartition(topic, 0, AN_HOUR_AGO_MS + delta_ms)
        return consumer.offsets_for_times([wanted], PATIENCE_SECONDS)[0].offset

    found = [offset_at(delta_ms) for delta_ms in (-1, 0, 4000, 4001, 9000, 9001)]
    assert found == [0, 0, 4, 5, 9, OFFSET_END]


def test_an_offset_past_the_end_falls_back_to_the_reset_policy(broker, reader, topic):
    store(broker, topic, numbered(3))
    assert values_of(receive(reader(topic, 1000), 3)) == numbered(3)


def test_producing_creates_a_missing_topic(new_producer, admin, reader, name):
    send(new_producer(), name, [b"first"], partition=0)
    assert len(admin.list_topics(timeout=PATIENCE_SECONDS).topics[name].partitions) == 2
    assert values_of(receive(reader(name), 1)) == [b"first"]


def test_subscribing_does_not_create_a_missing_topic(new_consumer, admin, name):
    consumer = new_consumer()
    consumer.subscribe([name])
    with pytest.raises(KafkaException, match="UNKNOWN_TOPIC_OR_PART"):
        receive(consumer, 1)
    assert name not in admin.list_topics(timeout=PATIENCE_SECONDS).topics


@pytest.mark.parametrize(
    ("settings", "size_bytes"), [({}, 2_000_000), ({"max.message.bytes": 1000}, 1001)]
)
def test_a_too_large_message_is_refused_and_the_next_is_taken(
    broker, new_producer, new_topic, settings, size_bytes
):
    topic = new_topic(settings=settings)
    producer = new_producer({"message.max.bytes": 10_000_000})
    with pytest.raises(KafkaException) as refusal:
        send(producer, topic, [bytes(size_bytes)])
    assert refusal.value.args[0].code() == KafkaError.MSG_SIZE_TOO_LARGE
    send(producer, topic, [b"small"])
    assert stored_values(broker, topic) == [b"small"]


def test_a_message_above_the_fetch_limit_still_arrives(new_producer, reader, new_topic):
    topic = new_topic(settings={"max.message.bytes": 6_000_000})
    values = [bytes(range(256)) * 20_000, b"small"]
    send(new_producer({"message.max.bytes": 6_000_000}), topic, values)
    consumer = reader(topic, settings={"max.partition.fetch.bytes": 1000})
    assert values_of(receive(consumer, 2)) == values


def test_keyed_messages_over_a_thousand_partitions_keep_place_and_order(
    new_producer, new_consumer, new_topic
):
    topic = new_topic(1000)
    producer = new_producer({"enable.idempotence": True})
    sent = []
    for value in numbered(10_000):
        producer.produce(topic, value, key=value, on_delivery=lambda _, each: sent.append(each))
    assert producer.flush(PATIENCE_SECONDS) == 0
    consumer = new_consumer()
    consumer.subscribe([topic])

    def by_place(messages):
        return {(each.partition(), each.offset()): each.value() for each in messages}

    assert len({each.partition() for each in sent}) > 900
    assert by_place(receive(consumer, 10_000)) == by_place(sent)


def test_a_topic_with_a_codec_recompresses(broker, new_producer, reader, new_topic):
    topic = new_topic(settings={"compression.type": "zstd"})
    for codec in CODECS:
        send(new_producer({"compression.type": codec}), topic, numbered(200))
    assert stored_codecs(broker, topic) == {"zstd"}
    assert values_of(receive(reader(topic), 200 * len(CODECS))) == numbered(200) * len(CODECS)


def test_a_producer_learns_which_records_had_their_batch_refused(new_producer, new_topic):
    topic = new_topic(settings={"cleanup.policy": "compact"})
    producer, errors = new_producer({"linger.ms": 30_000, "batch.num.messages": 4}), []
    producer.list_topics(topic, timeout=PATIENCE_SECONDS)

    def note(error, message):
        errors.append((message.key(), error.code()))

    for key in (b"first", None, None, b"last"):
        producer.produce(topic, b"value", key, on_delivery=note)
    eventually(lambda: producer.poll(0.1) is not None and len(errors) == 4)
    assert [key for key, code in errors if code == KafkaError.INVALID_RECORD] == [None, None]
