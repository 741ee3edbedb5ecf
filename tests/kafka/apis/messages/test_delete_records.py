import pytest

from tests.support.admin_requests import create_topic, first_offset, produce


@pytest.fixture(autouse=True)
def _ten_orders(client):
    create_topic(client, partitions=2)
    produce(client, [b"value"] * 10)


def before(offsets, name="orders"):
    partitions = [{"partition_index": index, "offset": at} for index, at in offsets.items()]
    return {"name": name, "partitions": partitions}


def delete(client, *topics, version=2):
    return [
        (topic.name, each.partition_index, each.error_code.name, each.low_watermark)
        for topic in client.ask("delete_records", version, topics=topics).topics
        for each in topic.partitions
    ]


@pytest.mark.parametrize("version", range(3))
def test_the_first_offset_moves_even_into_a_batch(client, version):
    assert delete(client, before({0: 4}), version=version) == [("orders", 0, "none", 4)]
    assert first_offset(client) == 4


def test_minus_one_means_the_end(client):
    assert delete(client, before({0: -1})) == [("orders", 0, "none", 10)]
    assert first_offset(client) == 10


def test_the_first_offset_never_moves_back(client):
    delete(client, before({0: 6}))
    assert delete(client, before({0: 2})) == [("orders", 0, "none", 6)]


@pytest.mark.parametrize("offset", [11, -2])
def test_an_offset_outside_the_log_is_out_of_range(client, offset):
    assert delete(client, before({0: offset})) == [("orders", 0, "offset_out_of_range", -1)]
    assert first_offset(client) == 0


def test_each_partition_is_answered_for_itself(client):
    assert delete(client, before({0: 0}, "missing"), before({2: 0, -1: 0, 1: 0, 0: 3})) == [
        ("missing", 0, "unknown_topic_or_partition", -1),
        ("orders", 2, "unknown_topic_or_partition", -1),
        ("orders", -1, "unknown_topic_or_partition", -1),
        ("orders", 1, "none", 0),
        ("orders", 0, "none", 3),
    ]


def test_a_topic_that_is_only_compacted_is_not_trimmed(client):
    for name, policy in (("table", "compact"), ("window", "compact,delete")):
        create_topic(client, name, settings={"cleanup.policy": policy})
    assert delete(client, before({0: 0}, "table"), before({0: 0}, "window")) == [
        ("table", 0, "policy_violation", -1),
        ("window", 0, "none", 0),
    ]
