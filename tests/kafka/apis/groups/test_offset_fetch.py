import pytest

from tests.support.admin_requests import create_topic
from tests.support.group_requests import commit

ORDERS = {"name": "orders", "partition_indexes": [0, 1]}


@pytest.fixture(autouse=True)
def one_offset(client):
    create_topic(client, partitions=2)
    partition = {
        "partition_index": 0,
        "committed_offset": 5,
        "committed_leader_epoch": 2,
        "committed_metadata": "naïve",
    }
    topics = [{"name": "orders", "partitions": [partition]}]
    client.ask("offset_commit", 9, group_id="billing", topics=topics)


def rows(answer):
    return [
        (topic.name, p.partition_index, p.committed_offset, p.metadata, p.error_code)
        for topic in answer.topics
        for p in topic.partitions
    ]


@pytest.mark.parametrize("version", range(1, 8))
def test_a_partition_without_an_offset_reads_as_minus_one(client, version):
    topics = [ORDERS, {"name": "missing", "partition_indexes": [0]}]
    assert rows(client.ask("offset_fetch", version, group_id="billing", topics=topics)) == [
        ("orders", 0, 5, "naïve", 0),
        ("orders", 1, -1, "", 0),
        ("missing", 0, -1, "", 0),
    ]


def test_null_topics_mean_all_and_no_topics_mean_none(client):
    everything = client.ask("offset_fetch", 7, group_id="billing", topics=None)
    assert rows(everything) == [("orders", 0, 5, "naïve", 0)]
    assert everything.topics[0].partitions[0].committed_leader_epoch == 2
    assert rows(client.ask("offset_fetch", 7, group_id="billing", topics=[])) == []


@pytest.mark.parametrize("version", [8, 9])
def test_several_groups_are_read_at_once(client, version):
    commit(client, {1: 8}, group_id="audit")
    groups = [{"group_id": name, "topics": None} for name in ("billing", "audit", "nobody")]
    reply = client.ask("offset_fetch", version, groups=groups)
    assert [(group.group_id, group.error_code, rows(group)) for group in reply.groups] == [
        ("billing", 0, [("orders", 0, 5, "naïve", 0)]),
        ("audit", 0, [("orders", 1, 8, "", 0)]),
        ("nobody", 0, []),
    ]


def test_repeating_a_group_or_a_partition_does_not_multiply_the_reply(client):
    groups = [{"group_id": "billing", "topics": [ORDERS] * 50}] * 50
    (group,) = client.ask("offset_fetch", 9, groups=groups).groups
    assert len(rows(group)) == 2


@pytest.mark.parametrize("version", range(2, 8))
def test_a_topic_that_has_grown_is_listed_once_with_its_partitions_in_order(client, version):
    create_topic(client, "refunds")
    client.ask("create_partitions", 3, topics=[{"name": "orders", "count": 5}])
    commit(client, {0: 9}, topic="refunds")
    commit(client, {4: 7, 2: 6})
    reply = client.ask("offset_fetch", version, group_id="billing", topics=None)
    assert [topic.name for topic in reply.topics] == ["orders", "refunds"]
    assert [row[:3] for row in rows(reply)] == [
        ("orders", 0, 5),
        ("orders", 2, 6),
        ("orders", 4, 7),
        ("refunds", 0, 9),
    ]
