import pytest

import siltmq
from tests.support.admin_requests import create_topic
from tests.support.group_requests import commit, committed, settle
from tests.support.wire import WireClient


@pytest.mark.parametrize("version", range(2, 10))
def test_a_member_commits(client, version):
    create_topic(client, partitions=2)
    assert commit(client, {0: 5, 1: 6}, version, **settle(client)) == ["none", "none"]
    assert committed(client) == {("orders", 0): 5, ("orders", 1): 6}


def test_each_partition_succeeds_or_fails_alone(client):
    create_topic(client, partitions=2)
    partitions = [
        {"partition_index": 0, "committed_offset": 5, "committed_metadata": "x" * 4096},
        {"partition_index": 1, "committed_offset": 5, "committed_metadata": "x" * 4097},
        {"partition_index": 2, "committed_offset": 5},
        {"partition_index": -1, "committed_offset": 5},
    ]
    topics = [{"name": "orders", "partitions": partitions}]
    reply = client.ask("offset_commit", 9, group_id="billing", topics=topics)
    assert [partition.error_code.name for partition in reply.topics[0].partitions] == [
        "none",
        "offset_metadata_too_large",
        "unknown_topic_or_partition",
        "unknown_topic_or_partition",
    ]
    assert committed(client) == {("orders", 0): 5}


@pytest.mark.parametrize(
    ("version", "error"), [(8, "illegal_generation"), (9, "group_id_not_found")]
)
def test_a_member_of_a_missing_group_gets_the_code_that_its_version_knows(client, version, error):
    create_topic(client, partitions=2)
    assert commit(client, {0: 5}, version, member_id="m", generation_id=3) == [error]


def test_ten_thousand_partitions_commit_at_once(client):
    create_topic(client, partitions=10_000)
    offsets = {partition: partition * 3 for partition in range(10_000)}
    assert set(commit(client, offsets)) == {"none"}
    assert committed(client) == {("orders", p): offset for p, offset in offsets.items()}


def test_offsets_survive_a_restart(tmp_path):
    with siltmq.Broker(tmp_path) as broker, WireClient(broker.bootstrap_servers) as client:
        create_topic(client, partitions=2)
        commit(client, {0: 5, 1: 6})
        commit(client, {0: 7})
    with siltmq.Broker(tmp_path) as broker, WireClient(broker.bootstrap_servers) as client:
        assert committed(client) == {("orders", 0): 7, ("orders", 1): 6}


def test_a_recreated_topic_inherits_no_offsets(client):
    create_topic(client, partitions=2)
    create_topic(client, "refunds", 2)
    commit(client, {0: 5})
    commit(client, {0: 9}, topic="refunds")

    assert client.ask("delete_topics", 5, topic_names=["orders"]).responses[0].error_code == 0
    create_topic(client, partitions=2)

    assert committed(client) == {("refunds", 0): 9}
