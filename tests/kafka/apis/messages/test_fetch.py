import random
import select

import pytest

from siltmq import Broker
from tests.support.admin_requests import create_topic
from tests.support.batches import build_batch, parse_records
from tests.support.data_requests import (
    FOREVER_MS,
    answers,
    fetch,
    fetch_request,
    leader_epoch,
    stored_values,
    trim,
    values,
    write,
)
from tests.support.wire import WireClient

VALUE = bytes(1000)
BATCH_BYTES = len(build_batch([VALUE]))


@pytest.fixture
def client(client):
    create_topic(client, partitions=40)
    return client


@pytest.fixture
def poller(siltmq_broker):
    with WireClient(siltmq_broker.bootstrap_servers) as poller:
        yield poller


def is_still_waiting(poller, client):
    for _ in range(5):  # turns of the broker's loop, in which it could have answered
        client.ask("api_versions", 0)
    return not select.select([poller.socket], [], [], 0)[0]


@pytest.mark.parametrize("isolation_level", [0, 1])
@pytest.mark.parametrize("version", range(4, 13))
def test_every_version_returns_batches_and_the_bounds_of_the_log(client, version, isolation_level):
    for batch in ([b"a"], [b"b", b"c"], [b"d"]):
        write(client, batch)
    trim(client, 1)
    answer = fetch(client, 1, version=version, isolation_level=isolation_level)
    assert values(answer) == [b"b", b"c", b"d"]
    assert (answer.high_watermark, answer.last_stable_offset) == (4, 4)
    assert version < 5 or answer.log_start_offset == 1
    assert not answer.aborted_transactions


@pytest.mark.parametrize("size", [1, 5000, 70_000])
def test_an_offset_inside_a_batch_returns_that_whole_batch_and_no_earlier_one(client, size):
    for _ in range(3):
        write(client, [bytes(size)] * 3)
    for offset in range(10):
        found = [record.offset for record in parse_records(fetch(client, offset).records)]
        assert found == list(range(offset // 3 * 3, 9))


@pytest.mark.parametrize("offset", [-1, 1, 4, 2**63 - 1])
def test_an_offset_outside_the_log_is_out_of_range(client, offset):
    write(client, [b"a", b"b", b"c"])
    trim(client, 2)
    answer = fetch(client, offset, min_bytes=1, max_wait=FOREVER_MS)
    assert (answer.error_code.name, answer.records) == ("offset_out_of_range", b"")


def test_an_unknown_partition_fails_alone_and_at_once(client):
    write(client, [b"a"])
    asked = fetch_request({40: 0, 0: 0, -1: 0}, min_bytes=10**6, max_wait=FOREVER_MS)
    found = answers(client.call(asked))
    assert values(found[0]) == [b"a"]
    for answer in (found[40], found[-1], fetch(client, topic="missing")):
        assert answer.error_code.name == "unknown_topic_or_partition"


def test_a_leader_epoch_from_the_future_is_refused(client):
    epoch = leader_epoch(client)
    assert fetch(client, epoch=epoch).error_code.name == "none"
    assert fetch(client, epoch=epoch + 1).error_code.name == "unknown_leader_epoch"


@pytest.mark.parametrize("limits", [{"limit": 1}, {"limit": 0}, {"max_bytes": 1}, {"max_bytes": 0}])
@pytest.mark.parametrize("size", [10, 100_000])
def test_only_the_first_batch_may_pass_the_limits(client, limits, size):
    for partition in (1, 1, 2):
        write(client, [bytes(size)], partition=partition)
    found = answers(client.call(fetch_request({0: 0, 1: 0, 2: 0}, **limits)))
    assert [len(values(answer)) for answer in found.values()] == [0, 1, 0]


def test_each_partition_stays_within_its_own_limit(client):
    for partition in [0] * 6 + [1] * 6:
        write(client, [VALUE], partition=partition)
    found = answers(client.call(fetch_request({0: 0, 1: 0}, limit=5 * BATCH_BYTES)))
    assert all(1 <= len(values(answer)) <= 5 for answer in found.values())


def test_a_reply_stays_within_max_bytes(client):
    for partition in range(5):
        write(client, [VALUE], partition=partition)
    asked = fetch_request(dict.fromkeys(range(5), 0), max_bytes=3 * BATCH_BYTES)
    assert [len(values(each)) for each in answers(client.call(asked)).values()] == [1, 1, 1, 0, 0]


@pytest.mark.siltmq({"fetch.max.bytes": 25_000})
def test_a_reply_stays_within_the_brokers_limit(client):
    for _ in range(5):
        write(client, [bytes(10_000)])
    assert len(values(fetch(client))) == 2


def test_a_poll_ends_with_what_there_is_when_its_time_is_up(client):
    assert values(fetch(client, min_bytes=1, max_wait=20)) == []
    write(client, [b"a"])
    assert values(fetch(client, min_bytes=10**6, max_wait=20)) == [b"a"]


def test_a_poll_for_no_bytes_does_not_wait(client):
    assert values(fetch(client, min_bytes=0, max_wait=FOREVER_MS)) == []


@pytest.mark.parametrize("width", [1, 39])
def test_a_poll_wakes_for_its_own_partitions_only(client, poller, width):
    poller.send(fetch_request(dict.fromkeys(range(width), 0), min_bytes=1, max_wait=FOREVER_MS))
    write(client, [b"elsewhere"], partition=39)
    assert is_still_waiting(poller, client)
    write(client, [b"here"], partition=width - 1)
    assert values(answers(poller.receive())[width - 1]) == [b"here"]


def test_a_poll_waits_until_its_partitions_together_have_min_bytes(client, poller):
    poller.send(fetch_request({0: 0, 1: 0}, min_bytes=3 * BATCH_BYTES, max_wait=FOREVER_MS))
    for partition in (0, 1, 0):
        assert is_still_waiting(poller, client)
        write(client, [VALUE], partition=partition)
    assert [len(values(answer)) for answer in answers(poller.receive()).values()] == [2, 1]


@pytest.mark.parametrize("limits", [{"limit": 15_000}, {"max_bytes": 15_000}])
def test_a_poll_does_not_wait_for_more_than_its_limits_admit(client, limits):
    for _ in range(3):
        write(client, [bytes(10_000)])
    assert len(values(fetch(client, min_bytes=20_000, max_wait=FOREVER_MS, **limits))) == 1


def test_batches_of_all_sizes_come_back_across_segments_and_a_restart(tmp_path):
    rng = random.Random(1)
    sent = [rng.randbytes(rng.choice([5, 3000, 20_000, 200_000])) for _ in range(90)]
    broker = Broker(tmp_path, {"log.segment.bytes": 500_000})
    for restarted in (False, True):
        with broker, WireClient(broker.bootstrap_servers) as client:
            if not restarted:
                create_topic(client, partitions=3)
                for index, value in enumerate(sent):
                    write(client, [value], partition=index % 3)
            for partition in range(3):
                assert stored_values(client, partition=partition) == sent[partition::3]


def fetch_by_id(client, topic_id, version, partition=0, **fields):
    asked = {"partition": partition, "fetch_offset": 0, "partition_max_bytes": 1000}
    return client.ask(
        "fetch", version, topics=[{"topic_id": topic_id, "partitions": [asked]}], **fields
    )


def id_of(client):
    return client.ask("metadata", 12, topics=[{"name": "orders"}]).topics[0].topic_id


@pytest.mark.parametrize("version", range(13, 18))
def test_later_versions_name_a_topic_by_an_id_which_its_successor_does_not_have(client, version):
    write(client, [b"a"])
    topic_id = id_of(client)
    reply = fetch_by_id(client, topic_id, version)
    assert (reply.responses[0].topic_id, values(answers(reply)[0])) == (topic_id, [b"a"])
    beyond = answers(fetch_by_id(client, topic_id, version, 40))[40]
    assert beyond.error_code.name == "unknown_topic_or_partition"
    client.ask("delete_topics", 5, topic_names=["orders"])
    create_topic(client)
    assert answers(fetch_by_id(client, topic_id, version))[0].error_code.name == "unknown_topic_id"


def test_a_session_keeps_to_ids_and_forgets_by_them(client):
    topic_id = id_of(client)
    session = {"session_id": fetch_by_id(client, topic_id, 16, session_epoch=0).session_id}
    by_name = client.call(fetch_request({0: 0}, session_epoch=1, **session))
    assert by_name.error_code.name == "fetch_session_topic_id_error"
    write(client, [b"a"])
    assert values(answers(client.ask("fetch", 16, session_epoch=1, **session))[0]) == [b"a"]
    forgotten = [{"topic_id": topic_id, "partitions": [0]}]
    reply = client.ask("fetch", 16, session_epoch=2, forgotten_topics_data=forgotten, **session)
    assert (reply.error_code, reply.responses) == (0, ())


def test_an_unknown_isolation_level_closes_the_connection(client):
    client.send(fetch_request({0: 0}, isolation_level=2))
    assert client.was_closed()
