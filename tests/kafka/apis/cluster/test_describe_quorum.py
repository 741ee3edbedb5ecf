import pytest

from tests.support.admin_requests import NODE_ID, codes, create_topic


def describe(client, version=2, name="__cluster_metadata", indexes=(0,)):
    topics = [{"topic_name": name, "partitions": [{"partition_index": n} for n in indexes]}]
    return client.ask("describe_quorum", version, topics=topics)


@pytest.mark.parametrize("version", range(3))
def test_a_single_node_is_the_only_voter_and_its_log_grows_with_the_catalog(client, version):
    (before,) = describe(client, version).topics[0].partitions
    create_topic(client)
    (after,) = describe(client, version).topics[0].partitions
    assert (after.error_code, after.leader_id, after.observers) == (0, NODE_ID, ())
    assert after.high_watermark > before.high_watermark
    (voter,) = after.current_voters
    assert (voter.replica_id, voter.log_end_offset) == (NODE_ID, after.high_watermark)


def test_a_voters_address_is_given(siltmq_broker, client):
    (node,) = describe(client).nodes
    assert [f"{each.host}:{each.port}" for each in node.listeners] == [
        siltmq_broker.bootstrap_servers
    ]


@pytest.mark.parametrize(("name", "indexes"), [("orders", [0]), ("__cluster_metadata", [0, 1])])
def test_nothing_but_the_metadata_log_is_described(client, name, indexes):
    create_topic(client)
    (topic,) = describe(client, name=name, indexes=indexes).topics
    assert codes(topic.partitions) == ["unknown_topic_or_partition"] * len(indexes)
