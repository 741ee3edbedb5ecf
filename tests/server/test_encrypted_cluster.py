"""Real nodes with certificates. Each is dialled through a tap."""

from tests.support.certificates import Authority
from tests.support.data_requests import stored_values
from tests.support.tap import tapped_cluster

MARK = b"pay 100 to ann "


def test_nothing_passes_in_the_clear_through_a_failover_and_a_rebuild(tmp_path):
    ca = Authority(tmp_path)
    settings = {"log.segment.bytes": "256KiB", "broker.session.timeout.ms": 4000}
    tls = ca.client_context(ca.issue("ann"))
    sent = [MARK * count for count in (1, 40_000, 300, 9000, 40_000, 2)]
    with tapped_cluster(tmp_path, settings, tls, lambda _: ca.broker_settings("required")) as (
        cluster,
        seen,
    ):
        cluster.create_topic("payments")
        assert [cluster.write([each], "payments") for each in sent[:3]] == [0, 1, 2]
        cluster.wipe(lost := cluster.leader_of("payments"))
        assert [cluster.write([each], "payments") for each in sent[3:]] == [3, 4, 5]
        cluster.start(lost)
        cluster.wait_until_in_sync()
        cluster.wait_for(lambda: hand_to(cluster, lost))
        with cluster.connect(lost) as client:
            assert stored_values(client, "payments") == sent
        assert len(seen()) > 2 * sum(map(len, sent))
        assert MARK not in seen()
        assert b"payments" not in seen()


def hand_to(cluster, node):
    """It was the first leader, and so is the preferred one."""
    with cluster.connect(cluster.controller()) as client:
        topics = [{"topic": "payments", "partitions": [0]}]
        client.ask("elect_leaders", 2, election_type=0, topic_partitions=topics, timeout=5000)
    return cluster.leader_of("payments", via=node) == node
