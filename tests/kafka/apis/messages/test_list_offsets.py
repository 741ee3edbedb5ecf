import random

import pytest

from siltmq import Broker
from tests.support.admin_requests import codes, create_topic
from tests.support.batches import CODECS, DEFAULT_TIMESTAMP, Record, build_batch
from tests.support.data_requests import (
    EARLIEST,
    LATEST,
    MAX_TIMESTAMP,
    leader_epoch,
    list_offset,
    stored,
    trim,
    write,
)
from tests.support.wire import WireClient

T = DEFAULT_TIMESTAMP
NOTHING = (-1, -1)


@pytest.fixture
def client(client):
    create_topic(client, partitions=2)
    return client


def write_at(client, *times, codec="none", size=1, **options):
    records = [Record(bytes(size), timestamp=T + time) for time in times]
    write(client, build_batch(records, codec=codec), **options)


def found(client, timestamp, **options):
    answer = list_offset(client, timestamp, **options)
    assert not answer.error_code
    return answer.offset, answer.timestamp


@pytest.mark.parametrize("version", range(1, 11))
def test_every_version_finds_both_ends_and_a_time(client, version):
    write_at(client, 10, 20, 30)
    trim(client, 1)
    assert found(client, EARLIEST, version=version) == (1, -1)
    assert found(client, LATEST, version=version) == (3, -1)
    assert found(client, T + 21, version=version) == (2, T + 30)


def test_an_empty_partition_has_ends_and_no_times(client):
    assert found(client, EARLIEST) == found(client, LATEST) == (0, -1)
    assert found(client, 0) == found(client, MAX_TIMESTAMP) == NOTHING


@pytest.mark.parametrize("codec", CODECS)
def test_a_time_inside_a_batch_gives_the_first_record_at_or_after_it(client, codec):
    write_at(client, 10, 20, 30, codec=codec)
    write_at(client, 40, 50, 50, 60, codec=codec)
    assert found(client, 0) == (0, T + 10)
    assert found(client, T + 20) == (1, T + 20)
    assert found(client, T + 31) == (3, T + 40)
    assert found(client, T + 45) == (4, T + 50)
    assert found(client, T + 61) == NOTHING


def test_among_times_out_of_order_the_lowest_offset_wins(client):
    write_at(client, 10, 90, 20)
    write_at(client, 50, 95)
    assert found(client, T + 50) == (1, T + 90)


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_deleted_records_are_never_found(client, codec):
    write_at(client, 99, 10, 20, codec=codec)
    write_at(client, 30, 40, codec=codec)
    trim(client, 2)
    assert found(client, 0) == (2, T + 20)
    assert found(client, T + 35) == found(client, MAX_TIMESTAMP) == (4, T + 40)
    assert found(client, T + 50) == NOTHING
    trim(client, 5)
    assert found(client, 0) == found(client, MAX_TIMESTAMP) == NOTHING


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_max_timestamp_gives_the_first_of_the_newest_records(client, codec):
    for times in ((10, 20), (30, 70, 70), (70, 40)):
        write_at(client, *times, codec=codec, size=5000)
    assert found(client, MAX_TIMESTAMP) == (3, T + 70)


def test_with_log_append_time_the_brokers_stamps_are_searched(client):
    create_topic(client, "stamped", settings={"message.timestamp.type": "LogAppendTime"})
    write_at(client, 10, 20, topic="stamped")
    stamp = stored(client, "stamped")[0].timestamp
    assert found(client, stamp, topic="stamped") == (0, stamp)
    assert found(client, MAX_TIMESTAMP, topic="stamped") == (0, stamp)
    assert found(client, stamp + 1, topic="stamped") == NOTHING


@pytest.mark.parametrize(
    ("timestamp", "version"), [(MAX_TIMESTAMP, 6), (-4, 7), (-5, 8), (-6, 10), (-(2**63), 7)]
)
def test_a_special_time_that_the_version_lacks_is_refused(client, timestamp, version):
    assert list_offset(client, timestamp, version=version).error_code.name == "unsupported_version"


def test_no_offset_counts_as_tiered(client):
    write_at(client, 10, 20, 30)
    trim(client, 1)
    assert [list_offset(client, special, version=9).offset for special in (-4, -5)] == [1, -1]


def test_an_unknown_partition_or_epoch_is_refused(client):
    assert codes(
        [
            list_offset(client, LATEST, "missing"),
            list_offset(client, LATEST, partition=2),
            list_offset(client, LATEST, epoch=leader_epoch(client) + 1),
        ]
    ) == ["unknown_topic_or_partition", "unknown_topic_or_partition", "unknown_leader_epoch"]


def test_a_partition_that_is_named_twice_is_refused(client):
    topics = [
        {"name": "orders", "partitions": [{"partition_index": index} for index in indexes]}
        for indexes in ([0, 1], [0])
    ]
    reply = client.ask("list_offsets", 7, replica_id=-1, topics=topics)
    assert [codes(topic.partitions) for topic in reply.topics] == [
        ["invalid_request", "none"],
        ["invalid_request"],
    ]


def test_a_query_that_its_version_lacks_is_refused_before_the_partition_is_looked_up(client):
    answer = list_offset(client, MAX_TIMESTAMP, "missing", version=6)
    assert answer.error_code.name == "unsupported_version"


def test_searches_agree_with_a_scan_before_and_after_a_restart(tmp_path):
    rng, times, start = random.Random(2), [], 25
    broker = Broker(tmp_path, {"log.segment.bytes": 50_000})
    for _ in range(2):
        with broker, WireClient(broker.bootstrap_servers) as client:
            if not times:
                create_topic(client, partitions=2)
            for _ in range(60):
                batch = [len(times) + rng.randrange(60) for _ in range(rng.randint(1, 5))]
                write_at(client, *batch, codec=rng.choice(CODECS), size=rng.choice([1, 2000]))
                times += batch
                if rng.random() < 0.3:
                    write_at(client, 10_000, partition=1)
            trim(client, start)
            live = [(offset, T + time) for offset, time in enumerate(times)][start:]
            for time in range(T, T + max(times) + 5, 3):
                assert found(client, time) == next((at for at in live if at[1] >= time), NOTHING)
            assert found(client, MAX_TIMESTAMP) == max(live, key=lambda at: at[1])
