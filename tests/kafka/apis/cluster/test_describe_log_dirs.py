import pytest

import siltmq
from tests.support.admin_requests import create_topic, produce
from tests.support.wire import WireClient


def sizes(directory):
    return [
        (topic.name, each.partition_index, each.partition_size)
        for topic in directory.topics
        for each in topic.partitions
    ]


@pytest.mark.parametrize("version", range(1, 5))
def test_null_lists_every_partition_with_its_size(siltmq_broker, client, version):
    create_topic(client, partitions=2)
    produce(client, [bytes(10_000)], partition=1)
    (directory,) = client.ask("describe_log_dirs", version, topics=None).results
    assert directory.log_dir == str(siltmq_broker.data_dir)
    assert sizes(directory) == [("orders", 0, 0), ("orders", 1, pytest.approx(10_100, abs=100))]


def test_only_existing_partitions_that_were_asked_for_are_listed_and_each_once(client):
    create_topic(client, partitions=3)
    topics = [{"topic": name, "partitions": [2, 2, 3, -1]} for name in ("orders", "missing")]
    (directory,) = client.ask("describe_log_dirs", 4, topics=topics * 2).results
    assert sizes(directory) == [("orders", 2, 0)]
    assert 0 < directory.usable_bytes <= directory.total_bytes


def test_each_partition_is_listed_under_its_own_directory(tmp_path):
    paths = [str(tmp_path / "a"), str(tmp_path / "b")]
    with (
        siltmq.Broker(settings={"log.dirs": paths}) as broker,
        WireClient(broker.bootstrap_servers) as client,
    ):
        create_topic(client, partitions=4)
        first, second = client.ask("describe_log_dirs", 4, topics=None).results
    assert [first.log_dir, second.log_dir] == paths
    assert len(sizes(first)) == 2
    assert sorted(sizes(first) + sizes(second)) == [("orders", index, 0) for index in range(4)]
