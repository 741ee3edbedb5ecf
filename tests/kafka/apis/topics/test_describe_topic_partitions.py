import pytest

from tests.support.admin_requests import NODE_ID, codes, create_topic


def describe(client, *names, limit=2_000, cursor=None):
    topics = [{"name": name} for name in names]
    return client.ask(
        "describe_topic_partitions", 0, topics=topics, response_partition_limit=limit, cursor=cursor
    )


def listed(reply):
    return [(t.name, partition.partition_index) for t in reply.topics for partition in t.partitions]


def test_a_partition_is_described_as_metadata_describes_it(client):
    topic_id = create_topic(client)
    (topic,) = describe(client, "orders").topics
    (ours,) = topic.partitions
    (expected,) = client.ask("metadata", 12, topics=None).topics[0].partitions
    assert (topic.topic_id, ours.leader_epoch) == (topic_id, expected.leader_epoch)
    assert (ours.leader_id, ours.replica_nodes, ours.isr_nodes) == (NODE_ID, (NODE_ID,), (NODE_ID,))


@pytest.mark.parametrize("names", [(), ("c", "a", "b", "a")])
@pytest.mark.parametrize("limit", [0, 1, 2, 3, 6, 100])
def test_following_the_cursor_lists_every_partition_once_in_order(client, names, limit):
    for name, count in {"b": 1, "c": 2, "a": 3}.items():
        create_topic(client, name, count)
    pages = [describe(client, *names, limit=limit)]
    while cursor := pages[-1].next_cursor:
        place = {"topic_name": cursor.topic_name, "partition_index": cursor.partition_index}
        pages.append(describe(client, *names, limit=limit, cursor=place))
    everything = [("a", 0), ("a", 1), ("a", 2), ("b", 0), ("c", 0), ("c", 1)]
    size = max(limit, 1)
    assert list(map(listed, pages)) == [everything[at : at + size] for at in range(0, 6, size)]


def test_a_page_holds_at_most_2000_partitions(client):
    create_topic(client, partitions=2_001)
    reply = describe(client, limit=2**31 - 1)
    assert (len(listed(reply)), reply.next_cursor.partition_index) == (2_000, 2_000)


def test_missing_and_illegal_names_are_told_apart(client):
    reply = describe(client, "a/b", "missing")
    assert codes(reply.topics) == ["invalid_topic_exception", "unknown_topic_or_partition"]


@pytest.mark.parametrize(("topic_name", "partition_index"), [("other", 0), ("orders", -1)])
def test_a_cursor_outside_the_request_is_invalid(client, topic_name, partition_index):
    create_topic(client)
    cursor = {"topic_name": topic_name, "partition_index": partition_index}
    assert codes(describe(client, "orders", cursor=cursor).topics) == ["invalid_request"]
