import random
import signal
import time
from dataclasses import replace

import pytest

from tests.support.admin_requests import create_topic
from tests.support.batches import (
    CODECS,
    CONTROL,
    DEFAULT_TIMESTAMP,
    LOG_APPEND_TIME,
    TRANSACTIONAL,
    Record,
    build_batch,
    encode_record,
    parse_batches,
)
from tests.support.data_requests import (
    fetch,
    new_producer_id,
    outcomes,
    produce_request,
    stored,
    stored_values,
    trim,
    write,
)
from tests.support.observation import eventually, metric
from tests.support.process import BrokerProcess
from tests.support.wire import WireClient, frame

GOOD = build_batch([b"a", b"b"])


@pytest.fixture
def client(client):
    create_topic(client, partitions=3)
    return client


def numbered(sequence, count=1, producer=7, epoch=0):
    values = [b"%d" % (sequence + index) for index in range(count)]
    return build_batch(values, producer_id=producer, producer_epoch=epoch, base_sequence=sequence)


@pytest.mark.parametrize("version", range(3, 12))
def test_every_version_gives_consecutive_offsets(client, version):
    assert [write(client, GOOD, version=version) for _ in range(3)] == [0, 2, 4]
    assert stored_values(client) == [b"a", b"b"] * 3


@pytest.mark.parametrize("codec", CODECS)
def test_records_come_back_as_they_were_sent(client, codec):
    sent = [
        Record(b"value" * 9000, b"key", headers=(("h", b"1"), ("h", None)), offset=0),
        Record(None, b"tombstone", DEFAULT_TIMESTAMP - 5, offset=1),
        Record(b"", None, offset=2),
    ]
    write(client, build_batch(sent, codec=codec))
    (batch,) = parse_batches(fetch(client).records)
    assert (batch.codec, batch.records) == (codec, sent)


def test_each_partition_has_an_outcome_of_its_own(client):
    write(client, GOOD, partition=2)
    reply = client.call(produce_request({2: GOOD, 3: GOOD, 1: GOOD[:-1], -1: GOOD, 0: GOOD}))
    unknown = "unknown_topic_or_partition"
    assert outcomes(reply) == [2, unknown, "invalid_record", unknown, 0]
    assert write(client, GOOD, "missing") == unknown


def test_one_request_may_span_both_flush_modes(client):
    create_topic(client, "clicks", settings={"flush.mode": "async"})
    data = [{"index": 0, "records": GOOD}]
    topics = [{"name": name, "partition_data": data} for name in ("clicks", "orders", "clicks")]
    assert outcomes(client.ask("produce", 11, acks=-1, topic_data=topics)) == [0, 0, 2]


def test_the_reply_names_the_start_of_the_log(client):
    write(client, GOOD)
    trim(client, 1)
    reply = client.call(produce_request(GOOD))
    assert reply.responses[0].partition_responses[0].log_start_offset == 1


BAD_BATCHES = {
    "null": (None, "invalid_record"),
    "no bytes": (b"", "invalid_record"),
    "cut short": (GOOD[:-1], "invalid_record"),
    "half a header": (GOOD[:30], "invalid_record"),
    "tiny length": (GOOD[:8] + (5).to_bytes(4) + GOOD[12:], "corrupt_message"),
    "future format": (GOOD[:16] + b"\x03" + GOOD[17:], "corrupt_message"),
    "an offset of its own": (build_batch([b"a"], base_offset=7), "invalid_record"),
    "wrong crc": (GOOD[:-2] + b"c\x00", "corrupt_message"),
    "old format": (GOOD[:16] + b"\x01" + GOOD[17:], "invalid_record"),
    "two batches": (GOOD + GOOD, "invalid_record"),
    "no records": (build_batch([]), "invalid_record"),
    "count and offsets differ": (build_batch([b"a"], last_offset_delta=5), "invalid_record"),
    "offset out of turn": (
        build_batch([b"a"], payload=encode_record(Record(b"a"), 1)),
        "invalid_record",
    ),
    "control": (build_batch([b"a"], flags=CONTROL), "invalid_record"),
    "transactional": (
        build_batch([b"a"], flags=TRANSACTIONAL),
        "transactional_id_authorization_failed",
    ),
    "producer without sequence": (build_batch([b"a"], producer_id=1), "invalid_record"),
    "unknown codec": (build_batch([b"a"], flags=5), "unsupported_compression_type"),
    "not gzip": (build_batch([b"a"], codec="gzip", payload=b"nonsense"), "invalid_record"),
    "too large": (build_batch([bytes(1 << 20)]), "message_too_large"),
}


@pytest.mark.parametrize("flaw", BAD_BATCHES)
def test_a_bad_batch_is_refused_and_takes_no_offset(client, flaw):
    data, error = BAD_BATCHES[flaw]
    assert write(client, data) == error
    assert write(client, GOOD) == 0


def test_a_topics_size_limit_is_exact(client):
    create_topic(client, "small", settings={"max.message.bytes": str(len(GOOD))})
    assert write(client, [b"a", b"bb"], "small") == "message_too_large"
    assert write(client, GOOD, "small") == 0


def test_zstd_needs_version_7(client):
    batch = build_batch([b"a"], codec="zstd")
    assert write(client, batch, version=6) == "unsupported_compression_type"
    assert write(client, batch, version=7) == 0


@pytest.mark.parametrize("acks", [2, -2])
def test_acks_other_than_0_1_and_all_are_refused(client, acks):
    assert write(client, GOOD, acks=acks) == "invalid_required_acks"
    assert write(client, GOOD, acks=1) == 0


def test_only_acks_all_needs_min_insync_replicas(client):
    create_topic(client, "strict", settings={"min.insync.replicas": "2"})
    assert write(client, GOOD, "strict", acks=-1) == "not_enough_replicas"
    assert write(client, GOOD, "strict", acks=1) == 0


def test_acks_0_is_stored_and_not_answered(client):
    client.send(produce_request(GOOD, acks=0), expect_reply=False)
    assert write(client, GOOD) == 2


def test_acks_0_is_stored_though_the_client_hangs_up_at_once(client, siltmq_broker):
    with WireClient(siltmq_broker.bootstrap_servers) as hasty:
        hasty.send_bytes(frame(produce_request(GOOD, acks=0)) * 5000)
    eventually(lambda: fetch(client, limit=1).high_watermark == 10_000)


def test_a_failed_acks_0_write_closes_the_connection(client):
    client.send(produce_request(GOOD, "missing", acks=0), expect_reply=False)
    assert client.was_closed()


def test_pipelined_requests_keep_their_order_and_share_fsyncs(client, siltmq_broker):
    sent = [b"%d" % number for number in range(1500)]
    before = metric(siltmq_broker, "fsync_duration_seconds_count")
    client.send_together([produce_request(build_batch([value])) for value in sent])
    assert [outcomes(client.receive()) for _ in sent] == [[offset] for offset in range(len(sent))]
    assert 0 < metric(siltmq_broker, "fsync_duration_seconds_count") - before < len(sent) / 10
    assert stored_values(client) == sent


def test_a_batch_that_is_slow_to_check_is_not_overtaken(client):
    sent = [b"first", bytes(20 << 20), b"third", bytes(3 << 20), b"fifth"]
    client.send_together([produce_request(build_batch([each], codec="zstd")) for each in sent])
    assert [outcomes(client.receive()) for _ in sent] == [[0], [1], [2], [3], [4]]
    assert stored_values(client) == sent


def test_a_request_of_many_megabytes_is_stored_whole(client):
    create_topic(client, "wide", partitions=12)
    sent = [random.Random(partition).randbytes(900_000) for partition in range(12)]
    data = {partition: build_batch([value]) for partition, value in enumerate(sent)}
    assert outcomes(client.call(produce_request(data, "wide"))) == [0] * 12
    assert [stored_values(client, "wide", partition) for partition in data] == [[v] for v in sent]


@pytest.mark.parametrize("codec", ["none", "lz4"])
def test_log_append_time_replaces_the_producers_timestamps(client, codec):
    create_topic(client, "stamped", settings={"message.timestamp.type": "LogAppendTime"})
    batch = build_batch([Record(b"a", timestamp=1), Record(b"b", timestamp=2)], codec=codec)
    before_ms = time.time_ns() // 10**6
    reply = client.call(produce_request(batch, "stamped"))
    stamp = round(reply.responses[0].partition_responses[0].log_append_time.timestamp() * 1000)
    assert before_ms <= stamp <= time.time_ns() // 10**6
    assert [record.timestamp for record in stored(client, "stamped")] == [stamp, stamp]


def test_create_time_is_kept_whatever_the_batch_header_claims(client):
    records = [Record(b"a", timestamp=DEFAULT_TIMESTAMP + 9), Record(b"b")]
    reply = client.call(
        produce_request(build_batch(records, flags=LOG_APPEND_TIME, max_timestamp=1))
    )
    assert reply.responses[0].partition_responses[0].log_append_time is None
    (batch,) = parse_batches(fetch(client).records)
    assert (batch.flags, batch.max_timestamp) == (0, DEFAULT_TIMESTAMP + 9)


def test_the_last_five_batches_of_a_producer_are_known_again(client):
    assert [write(client, numbered(2 * n, 2)) for n in range(6)] == [0, 2, 4, 6, 8, 10]
    assert [write(client, numbered(2 * n, 2)) for n in range(1, 6)] == [2, 4, 6, 8, 10]
    assert write(client, numbered(0, 2)) == "out_of_order_sequence_number"
    assert len(stored(client)) == 12


def test_a_retry_is_known_before_the_first_copy_is_synced(client):
    client.send_together([produce_request(numbered(n)) for n in (0, 0, 1, 0, 1)])
    assert [outcomes(client.receive()) for _ in range(5)] == [[0], [0], [1], [0], [1]]
    assert stored_values(client) == [b"0", b"1"]


@pytest.mark.parametrize(("sequence", "count"), [(3, 1), (1, 2), (0, 3)])
def test_a_gap_or_an_overlap_in_the_sequence_is_refused(client, sequence, count):
    write(client, numbered(0, 2))
    assert write(client, numbered(sequence, count)) == "out_of_order_sequence_number"
    assert write(client, numbered(2)) == 2


def test_a_new_producer_epoch_starts_at_zero_and_fences_the_old(client):
    write(client, numbered(0))
    assert write(client, numbered(1, epoch=1)) == "out_of_order_sequence_number"
    assert write(client, numbered(0, epoch=1)) == 1
    assert write(client, numbered(1, epoch=0)) == "invalid_producer_epoch"


def test_sequences_are_kept_per_producer_and_partition(client):
    assert write(client, numbered(0)) == 0
    assert write(client, numbered(0, producer=8)) == 1
    assert write(client, numbered(0), partition=1) == 0
    assert stored_values(client, partition=1) == [b"0"]


def test_a_sequence_wraps_around_to_zero(client):
    assert write(client, numbered(2**31 - 2, 3)) == 0
    assert write(client, numbered(1)) == 3


@pytest.mark.parametrize("flush_mode", ["sync", "async"])
@pytest.mark.parametrize("stop", [None, signal.SIGTERM, signal.SIGKILL], ids=["up", "term", "kill"])
def test_a_retry_after_a_lost_reply_leaves_one_copy(tmp_path, flush_mode, stop):
    with BrokerProcess(tmp_path, {"flush.mode": flush_mode}) as broker:
        with WireClient(broker.bootstrap_servers) as client:
            create_topic(client)
            write(client, [b"earlier"])
            producer = new_producer_id(client)
            client.send(produce_request(numbered(0, 2, producer)))
            assert not client.was_closed()  # the reply has come, and is never read
        if stop:
            broker.restart(stop)
        with WireClient(broker.bootstrap_servers) as client:
            assert write(client, numbered(0, 2, producer)) == 1
            assert write(client, numbered(2, 1, producer)) == 3
            assert stored_values(client) == [b"earlier", b"0", b"1", b"2"]


def test_pipelined_requests_of_two_transactional_ids_each_join_their_own_transaction(client):
    messages, producers = [], {}
    for name in ("one", "other"):
        reply = client.ask("init_producer_id", 5, transactional_id=name, transaction_timeout=60_000)
        producers[name] = {"producer_id": reply.producer_id, "producer_epoch": 0}
    for sequence in range(3):
        for name, producer in producers.items():
            batch = build_batch([b"v"], flags=TRANSACTIONAL, base_sequence=sequence, **producer)
            messages.append(replace(produce_request(batch, version=12), transactional_id=name))
    client.send_together(messages)
    assert [outcomes(client.receive()) for _ in messages] == [[n] for n in range(6)]
