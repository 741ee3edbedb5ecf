import pytest

from tests.support.admin_requests import NODE_ID, create_topic


@pytest.mark.parametrize("version", range(2))
def test_on_a_single_node_each_partition_can_only_stay_where_it_is(client, version):
    create_topic(client, partitions=4)
    wishes = [[NODE_ID], [NODE_ID, 2], [], None, [NODE_ID]]
    partitions = [{"partition_index": n, "replicas": nodes} for n, nodes in enumerate(wishes)]
    topics = [
        {"name": "orders", "partitions": partitions},
        {"name": "missing", "partitions": partitions[:1]},
    ]
    reply = client.ask("alter_partition_reassignments", version, topics=topics)
    assert [
        (topic.name, each.partition_index, each.error_code.name)
        for topic in reply.responses
        for each in topic.partitions
    ] == [
        ("orders", 0, "none"),
        ("orders", 1, "invalid_replica_assignment"),
        ("orders", 2, "invalid_replica_assignment"),
        ("orders", 3, "no_reassignment_in_progress"),
        ("orders", 4, "unknown_topic_or_partition"),
        ("missing", 0, "unknown_topic_or_partition"),
    ]
    listed = client.ask("list_partition_reassignments", 0, topics=None)
    assert (listed.error_code, listed.topics) == (0, ())
