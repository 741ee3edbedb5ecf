from tests.support.admin_requests import create_topic
from tests.support.group_requests import commit, committed, settle


def delete(client, *names):
    topics = [{"name": name, "partitions": [{"partition_index": 0}]} for name in names]
    return client.ask("offset_delete", 0, group_id="billing", topics=topics)


def test_only_offsets_of_topics_that_nobody_reads_are_deleted(client):
    create_topic(client, partitions=2)
    create_topic(client, "refunds", 2)
    commit(client, {0: 5})
    commit(client, {0: 8, 1: 9}, topic="refunds")
    settle(client)

    reply = delete(client, "orders", "refunds", "missing")

    assert {topic.name: topic.partitions[0].error_code.name for topic in reply.topics} == {
        "orders": "group_subscribed_to_topic",
        "refunds": "none",
        "missing": "unknown_topic_or_partition",
    }
    assert committed(client) == {("orders", 0): 5, ("refunds", 1): 9}


def test_an_unknown_group_is_not_found(client):
    assert delete(client, "orders").error_code.name == "group_id_not_found"


def test_a_live_group_that_is_not_of_consumers_is_refused(client):
    settle(client, protocol_type="connect")
    assert delete(client, "orders").error_code.name == "non_empty_group"
