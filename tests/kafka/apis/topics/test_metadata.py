from uuid import UUID

import pytest

from tests.support.admin_requests import NODE_ID, codes, create_topic, new_topic, partition_counts


def named(*names):
    return [{"name": name} for name in names]


@pytest.mark.parametrize("version", range(13))
def test_this_broker_leads_every_partition(siltmq_broker, client, version):
    create_topic(client, partitions=3)
    reply = client.ask("metadata", version, topics=named("orders"))
    (node,) = reply.brokers
    assert (node.node_id, f"{node.host}:{node.port}") == (NODE_ID, siltmq_broker.bootstrap_servers)
    assert [
        (p.error_code, p.partition_index, p.leader_id, p.replica_nodes, p.isr_nodes)
        for p in reply.topics[0].partitions
    ] == [(0, index, NODE_ID, (NODE_ID,), (NODE_ID,)) for index in range(3)]


@pytest.mark.siltmq({"node.id": 7, "broker.rack": "r1", "advertise": "broker.invalid:1234"})
def test_the_broker_describes_itself_as_configured(client):
    reply = client.ask("metadata", 12, topics=[])
    (node,) = reply.brokers
    assert (node.node_id, node.host, node.port, node.rack) == (7, "broker.invalid", 1234, "r1")
    assert reply.controller_id == 7


@pytest.mark.parametrize(
    ("version", "topics", "expected"), [(0, [], {"a", "b"}), (1, [], set()), (1, None, {"a", "b"})]
)
def test_null_asks_for_all_topics_and_so_does_empty_in_version_0(client, version, topics, expected):
    create_topic(client, "a")
    create_topic(client, "b")
    assert {t.name for t in client.ask("metadata", version, topics=topics).topics} == expected


@pytest.mark.siltmq({"num.partitions": 4})
def test_a_missing_topic_is_created_and_described_at_once(client):
    reply = client.ask("metadata", 12, topics=named("new"), allow_auto_topic_creation=True)
    assert (codes(reply.topics), len(reply.topics[0].partitions)) == (["none"], 4)
    assert partition_counts(client) == {"new": 4}


def test_a_client_can_decline_auto_creation(client):
    reply = client.ask("metadata", 12, topics=named("new"), allow_auto_topic_creation=False)
    assert codes(reply.topics) == ["unknown_topic_or_partition"]
    assert partition_counts(client) == {}


@pytest.mark.siltmq({"auto.create.topics.enable": False})
def test_the_operator_can_turn_auto_creation_off(client):
    reply = client.ask("metadata", 12, topics=named("new"), allow_auto_topic_creation=True)
    assert codes(reply.topics) == ["unknown_topic_or_partition"]
    assert partition_counts(client) == {}


@pytest.mark.siltmq({"max.partitions": 2, "num.partitions": 3})
def test_the_reason_that_auto_creation_failed_reaches_the_client(client):
    assert codes(client.ask("metadata", 12, topics=named("new")).topics) == ["policy_violation"]


@pytest.mark.parametrize("allow", [True, False])
def test_an_illegal_name_is_called_invalid(client, allow):
    names = ["", "..", "../outside", "x" * 250]
    reply = client.ask("metadata", 12, topics=named(*names), allow_auto_topic_creation=allow)
    assert [topic.name for topic in reply.topics] == names
    assert codes(reply.topics) == ["invalid_topic_exception"] * 4


def test_a_topic_can_be_asked_for_by_id(client):
    known, unknown = create_topic(client), UUID(int=99)
    reply = client.ask("metadata", 12, topics=[{"topic_id": known}, {"topic_id": unknown}])
    assert [(t.name, t.topic_id) for t in reply.topics] == [("orders", known), (None, unknown)]
    assert codes(reply.topics) == ["none", "unknown_topic_id"]


def test_asking_by_id_is_invalid_before_version_12(client):
    reply = client.ask("metadata", 11, topics=[{"topic_id": create_topic(client)}])
    assert codes(reply.topics) == ["invalid_request"]


def test_a_topic_named_many_times_is_described_once(client):
    topic_id = create_topic(client, partitions=10_000)
    by_id = [{"topic_id": topic_id, "name": f"alias-{n}"} for n in range(100)]
    (topic,) = client.ask("metadata", 12, topics=named("orders") * 1_000 + by_id).topics
    assert [partition.partition_index for partition in topic.partitions] == list(range(10_000))


def test_authorized_operations_are_given_only_when_asked_for(client):
    create_topic(client)
    asked = client.ask(
        "metadata",
        10,
        topics=None,
        include_cluster_authorized_operations=True,
        include_topic_authorized_operations=True,
    )
    assert asked.cluster_authorized_operations == 8096
    assert asked.topics[0].topic_authorized_operations == 3576
    unasked = client.ask("metadata", 10, topics=None)
    assert unasked.cluster_authorized_operations == -(2**31)
    assert unasked.topics[0].topic_authorized_operations == -(2**31)


@pytest.mark.parametrize("version", [1, 12])
def test_a_reply_of_many_pieces_lists_every_topic_once(client, version):
    counts = {f"{'t' * (n % 240)}-{n}": 1 + n % 3 for n in range(1100)} | {"a": 700, "b": 700}
    client.ask("create_topics", 4, topics=[new_topic(*each) for each in counts.items()])
    topics = client.ask("metadata", version, topics=None).topics
    assert [(topic.name, len(topic.partitions)) for topic in topics] == sorted(counts.items())
    (directory,) = client.ask("describe_log_dirs", min(version, 4), topics=None).results
    assert {topic.name: len(topic.partitions) for topic in directory.topics} == counts
