import pytest

from tests.support.admin_requests import (
    DEFAULT_SOURCE,
    NODE_ID,
    TOPIC_SOURCE,
    codes,
    create_topic,
    new_topic,
    overrides,
    partition_counts,
)


def create(client, *topics, version=7, **fields):
    return client.ask("create_topics", version, topics=topics, **fields).topics


def assigned(*brokers_by_partition):
    return [{"partition_index": p, "broker_ids": ids} for p, ids in brokers_by_partition]


@pytest.mark.parametrize("version", range(2, 8))
def test_a_topic_is_created_with_its_partitions_and_settings(client, version):
    topic = new_topic("orders", 3, {"retention.ms": "60000"}, replication_factor=1)
    assert codes(create(client, topic, version=version)) == ["none"]
    assert partition_counts(client) == {"orders": 3}
    assert overrides(client) == {"retention.ms": "60000"}


@pytest.mark.siltmq({"num.partitions": 5})
def test_the_reply_tells_the_defaults_and_settings_in_force(client):
    (result,) = create(client, new_topic(settings={"retention.ms": "60000"}))
    assert (result.num_partitions, result.replication_factor) == (5, 1)
    assert result.topic_id == client.ask("metadata", 12, topics=None).topics[0].topic_id
    configs = {each.name: (each.value, each.config_source) for each in result.configs}
    assert configs["retention.ms"] == ("60000", TOPIC_SOURCE)
    assert configs["cleanup.policy"] == ("delete", DEFAULT_SOURCE)


def test_validate_only_judges_and_creates_nothing(client):
    results = create(client, new_topic("good", 2), new_topic("bad", 0), validate_only=True)
    assert codes(results) == ["none", "invalid_partitions"]
    assert results[0].num_partitions == 2
    assert partition_counts(client) == {}


def test_assignments_set_the_number_of_partitions(client):
    topic = new_topic(assignments=assigned((1, [NODE_ID]), (0, [NODE_ID])))
    assert codes(create(client, topic)) == ["none"]
    assert partition_counts(client) == {"orders": 2}


@pytest.mark.parametrize(
    ("topic", "code"),
    [
        (new_topic("a/b"), "invalid_topic_exception"),
        (new_topic("x" * 32_767), "invalid_topic_exception"),
        (new_topic(partitions=0), "invalid_partitions"),
        (new_topic(partitions=-2), "invalid_partitions"),
        (new_topic(replication_factor=0), "invalid_replication_factor"),
        (new_topic(replication_factor=3), "invalid_replication_factor"),
        (new_topic(settings={"no.such.setting": "1"}), "invalid_config"),
        (new_topic(settings={"retention.ms": "soon"}), "invalid_config"),
        (new_topic(settings={"retention.ms": None}), "invalid_config"),
        (new_topic(partitions=1, assignments=assigned((0, [NODE_ID]))), "invalid_request"),
        (new_topic("a/b", assignments=assigned((1, [NODE_ID]))), "invalid_topic_exception"),
        (new_topic(settings={"x": "1"}, assignments=assigned((1, [NODE_ID]))), "invalid_config"),
        (new_topic(settings={"x": "1"}, replication_factor=3), "invalid_config"),
        (new_topic(assignments=assigned((1, [NODE_ID]))), "invalid_replica_assignment"),
        (new_topic(assignments=assigned((0, [NODE_ID])) * 2), "invalid_replica_assignment"),
        (new_topic(assignments=assigned((0, [99]))), "invalid_replica_assignment"),
        (new_topic(assignments=assigned((0, []))), "invalid_replica_assignment"),
        (new_topic(assignments=assigned((0, [NODE_ID] * 2))), "invalid_replica_assignment"),
    ],
)
def test_a_bad_topic_is_refused_with_a_reason_and_its_neighbour_is_created(client, topic, code):
    results = create(client, topic, new_topic("neighbour"))
    assert codes(results) == [code, "none"]
    assert results[0].error_message
    assert partition_counts(client) == {"neighbour": 1}


def test_an_existing_topic_is_left_as_it_is(client):
    create_topic(client, partitions=2)
    assert codes(create(client, new_topic(partitions=9))) == ["topic_already_exists"]
    assert partition_counts(client) == {"orders": 2}


def test_a_name_given_twice_gets_one_refusal_and_is_not_created(client):
    results = create(client, new_topic("twice"), new_topic("once"), new_topic("twice", 2))
    assert codes(results) == ["invalid_request", "none"]
    assert partition_counts(client) == {"once": 1}


def test_a_huge_request_is_carried_out_and_answered_without_settings(client):
    names = [f"topic-{n}" for n in range(10_001)]
    results = create(client, *map(new_topic, names))
    assert [(each.name, each.error_code, each.configs) for each in results] == [
        (name, 0, None) for name in names
    ]
    assert partition_counts(client) == dict.fromkeys(names, 1)


def test_a_topic_that_exists_is_told_so_whatever_else_is_wrong(client):
    create_topic(client)
    topic = new_topic(partitions=1, assignments=assigned((1, [NODE_ID])))
    assert codes(create(client, topic)) == ["topic_already_exists"]
