import pytest

from tests.support.admin_requests import NODE_ID, codes, create_topic, partition_counts, produce


@pytest.fixture(autouse=True)
def _orders(client):
    create_topic(client, partitions=2)


def growth(count, brokers=None, name="orders"):
    assignments = None if brokers is None else [{"broker_ids": [each]} for each in brokers]
    return {"name": name, "count": count, "assignments": assignments}


def grow(client, *topics, version=3, **fields):
    return codes(client.ask("create_partitions", version, topics=topics, **fields).results)


@pytest.mark.parametrize("version", range(4))
def test_new_partitions_appear_and_take_messages(client, version):
    assert grow(client, growth(5), version=version) == ["none"]
    assert partition_counts(client) == {"orders": 5}
    produce(client, [b"value"], partition=4)


def test_assignments_to_this_broker_are_accepted(client):
    assert grow(client, growth(4, [NODE_ID, NODE_ID])) == ["none"]
    assert partition_counts(client) == {"orders": 4}


def test_validate_only_changes_nothing(client):
    assert grow(client, growth(5), validate_only=True) == ["none"]
    assert partition_counts(client) == {"orders": 2}


@pytest.mark.parametrize(
    ("topics", "code"),
    [
        ([growth(2)], "invalid_partitions"),
        ([growth(1, [NODE_ID])], "invalid_partitions"),
        ([growth(4, [NODE_ID])], "invalid_replica_assignment"),
        ([growth(3, [99])], "invalid_replica_assignment"),
        ([growth(3, name="missing")], "unknown_topic_or_partition"),
        ([growth(3), growth(4)], "invalid_request"),
    ],
)
def test_a_bad_request_is_refused_and_changes_nothing(client, topics, code):
    assert grow(client, *topics) == [code]
    assert partition_counts(client) == {"orders": 2}
