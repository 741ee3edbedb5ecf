from uuid import UUID

import pytest

from tests.support.admin_requests import codes, create_topic, partition_counts


def delete(client, *topics):
    return client.ask("delete_topics", 6, topics=topics).responses


@pytest.mark.parametrize("version", range(1, 7))
def test_a_topic_is_deleted_by_name(client, version):
    create_topic(client, "doomed")
    create_topic(client, "spared")
    reply = client.ask(
        "delete_topics", version, topic_names=["doomed"], topics=[{"name": "doomed"}]
    )
    assert [(each.name, each.error_code) for each in reply.responses] == [("doomed", 0)]
    assert partition_counts(client) == {"spared": 1}


def test_a_topic_is_deleted_by_id_and_the_reply_names_it(client):
    topic_id = create_topic(client)
    (result,) = delete(client, {"topic_id": topic_id})
    assert (result.name, result.topic_id, result.error_code) == ("orders", topic_id, 0)
    assert partition_counts(client) == {}


def test_the_id_of_a_deleted_topic_does_not_delete_its_successor(client):
    old_id = create_topic(client)
    delete(client, {"name": "orders"})
    create_topic(client)
    assert codes(delete(client, {"topic_id": old_id})) == ["unknown_topic_id"]
    assert partition_counts(client) == {"orders": 1}


def test_a_missing_topic_is_unknown_even_if_its_name_is_illegal(client):
    results = delete(client, {"name": "missing"}, {"name": "a/b"})
    assert codes(results) == ["unknown_topic_or_partition"] * 2


def test_an_entry_needs_exactly_one_of_name_and_id(client):
    both = {"name": "orders", "topic_id": create_topic(client)}
    assert codes(delete(client, both, {"topic_id": UUID(int=0)})) == ["invalid_request"] * 2
    assert partition_counts(client) == {"orders": 1}


def test_a_topic_mentioned_twice_gets_one_refusal_and_stays(client):
    by_name, by_id = {"name": "orders"}, {"topic_id": create_topic(client)}
    for entries in ([by_name, by_name], [by_id, by_id], [by_name, by_id]):
        assert codes(delete(client, *entries)) == ["invalid_request"]
    assert partition_counts(client) == {"orders": 1}


@pytest.mark.siltmq({"delete.topic.enable": False})
@pytest.mark.parametrize(
    ("version", "code"), [(2, "invalid_request"), (3, "topic_deletion_disabled")]
)
def test_the_operator_can_forbid_deletion(client, version, code):
    create_topic(client)
    assert codes(client.ask("delete_topics", version, topic_names=["orders"]).responses) == [code]
    assert partition_counts(client) == {"orders": 1}
