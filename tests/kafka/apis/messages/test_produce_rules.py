"""What a topic's settings do to the batches that it is sent."""

from dataclasses import replace

import pytest

from siltmq._clock import system_clock
from tests.support.admin_requests import create_topic
from tests.support.batches import CODECS, Record, build_batch, parse_batches
from tests.support.data_requests import fetch, outcomes, produce_request, stored_values, write

HOUR_MS = 3_600_000
LIMITS = {"message.timestamp.before.max.ms": "2h", "message.timestamp.after.max.ms": "4h"}
KEYED, KEYLESS = Record(b"value", b"key"), Record(b"value")


def blamed(client, batches, version=11):
    """Each partition's outcome, and the records that its answer names."""
    reply = client.call(produce_request(dict(enumerate(batches)), version=version))
    (topic,) = reply.responses
    named = [[each.batch_index for each in one.record_errors] for one in topic.partition_responses]
    return list(zip(outcomes(reply), named, strict=True))


def timed(*hours, key=b"key"):
    return [Record(b"value", key, system_clock() + each * HOUR_MS) for each in hours]


@pytest.mark.parametrize("version", [8, 11])
def test_the_answer_names_the_records_that_lack_a_needed_key(client, version):
    create_topic(client, partitions=3, settings={"cleanup.policy": "compact"})
    batches = [
        build_batch([KEYLESS, KEYED, KEYLESS]),
        build_batch([KEYED]),
        build_batch([KEYED, KEYLESS], codec="zstd"),
    ]
    expected = [("invalid_record", [0, 2]), (0, []), ("invalid_record", [1])]
    assert blamed(client, batches, version) == expected
    assert write(client, batches[0], version=7) == "invalid_record"


def test_a_batch_with_too_many_such_records_to_name_has_none_named(client):
    create_topic(client, partitions=3, settings={"cleanup.policy": "compact"})
    batches = [build_batch([KEYLESS] * count, codec="zstd") for count in (200, 16_200, 1)]
    assert [named for _, named in blamed(client, batches)] == [list(range(200)), [], [0]]


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_timestamps_must_lie_within_the_topics_limits(client, codec):
    create_topic(client, partitions=4, settings=LIMITS | {"cleanup.policy": "compact"})
    records = [
        [*timed(-1, 0, 3), replace(KEYED, timestamp=-1)],
        timed(0, -3, 5, 1),
        [*timed(5), *timed(0, key=None)],
        [replace(KEYED, timestamp=-(2**63))],
    ]
    assert blamed(client, [build_batch(each, codec=codec) for each in records]) == [
        (0, []),
        ("invalid_timestamp", [1, 2]),
        ("invalid_timestamp", [0, 1]),
        ("invalid_timestamp", [0]),
    ]


def test_a_topic_that_stamps_messages_itself_takes_any_timestamp(client):
    create_topic(client, settings=LIMITS | {"message.timestamp.type": "LogAppendTime"})
    assert write(client, timed(-9, 9)) == 0


@pytest.mark.parametrize("kept", ["uncompressed", "gzip", "snappy", "lz4", "zstd"])
def test_batches_are_stored_in_their_topics_codec(client, kept):
    create_topic(client, partitions=len(CODECS), settings={"compression.type": kept})
    # The first request is done on the loop, and the second on the thread.
    for first, size in ((0, 10), (2, 100_000)):
        sent = [
            Record(b"value" * size, b"key", headers=(("h", b"1"),), offset=first),
            Record(None, None, 7, offset=first + 1),
        ]
        sender = {"producer_id": 7, "producer_epoch": 0, "base_sequence": first}
        batches = {n: build_batch(sent, codec=codec, **sender) for n, codec in enumerate(CODECS)}
        for _ in ("sent", "retried"):
            assert outcomes(client.call(produce_request(batches))) == [first] * len(CODECS)
        for partition in batches:
            (batch,) = parse_batches(fetch(client, first, partition=partition).records)
            name = {"none": "uncompressed", "xerial": "snappy"}.get(batch.codec, batch.codec)
            assert (name, batch.records, batch.base_sequence) == (kept, sent, first)


def test_a_batch_must_fit_its_topic_once_it_is_recompressed(client):
    create_topic(client, settings={"compression.type": "uncompressed", "max.message.bytes": "1000"})
    assert write(client, build_batch([bytes(1000)], codec="gzip")) == "message_too_large"
    assert write(client, build_batch([bytes(900)], codec="gzip")) == 0
    assert stored_values(client) == [bytes(900)]


def test_a_malformed_batch_is_refused_and_not_recompressed(client):
    create_topic(client, settings={"compression.type": "lz4"})
    lying = build_batch([b"a", b"b"], count=3, last_offset_delta=2)
    assert write(client, lying) == "invalid_record"
