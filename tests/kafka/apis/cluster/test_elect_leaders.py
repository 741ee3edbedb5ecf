import pytest

from tests.support.admin_requests import create_topic

PREFERRED, UNCLEAN = 0, 1


def elect(client, asked, version=2, election_type=PREFERRED):
    topics = asked and [{"topic": name, "partitions": indexes} for name, indexes in asked]
    return client.ask(
        "elect_leaders", version, election_type=election_type, topic_partitions=topics
    )


def outcomes(reply):
    return [
        (topic.topic, each.partition_id, each.error_code.name)
        for topic in reply.replica_election_results
        for each in topic.partition_result
    ]


@pytest.mark.parametrize(("version", "kind"), [(0, PREFERRED), (1, UNCLEAN), (2, PREFERRED)])
def test_a_single_node_needs_no_election_and_names_each_partition_once(client, version, kind):
    create_topic(client, partitions=2)
    asked = [("orders", [1, 2]), ("x" * 300, [0]), ("orders", [1, -1])]
    assert outcomes(elect(client, asked, version, kind)) == [
        ("orders", 1, "election_not_needed"),
        ("orders", 2, "unknown_topic_or_partition"),
        ("orders", -1, "unknown_topic_or_partition"),
        ("x" * 300, 0, "unknown_topic_or_partition"),
    ]


def test_an_election_for_all_leaves_out_those_that_need_none(client):
    create_topic(client, partitions=2)
    reply = elect(client, None)
    assert (reply.error_code, outcomes(reply)) == (0, [])


def test_an_unknown_kind_of_election_is_refused(client):
    create_topic(client)
    reply = elect(client, [("orders", [0])], election_type=7)
    assert reply.error_code.name == "invalid_request"
    assert outcomes(reply) == [("orders", 0, "invalid_request")]
