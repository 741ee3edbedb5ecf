"""Real nodes with certificates. Each is dialled through a tap."""

from itertools import count

import pytest

from tests.support.batches import Record
from tests.support.certificates import Authority
from tests.support.data_requests import stored_values
from tests.support.tap import tapped_cluster

pytestmark = pytest.mark.long
MARK = b"pay 100 to ann "


def test_nothing_passes_in_the_clear_through_a_failover_and_a_rebuild(tmp_path):
    ca = Authority(tmp_path)
    settings = {"log.segment.bytes": "256KiB", "log.cleaner.backoff.ms": 100}
    tls = ca.client_context(ca.issue("ann"))
    sent = [MARK * times for times in (1, 40_000, 300, 9000, 40_000, 2)]
    with tapped_cluster(tmp_path, settings, tls, lambda _: ca.broker_settings("required")) as (
        cluster,
        seen,
    ):
        cluster.create_topic(
            "payments", 1, {"storage.layout": "dedicated", "cleanup.policy": "compact"}
        )
        keyed = [[Record(value, key=b"%d" % key)] for key, value in enumerate(sent)]
        assert [cluster.write(each, "payments") for each in keyed[:3]] == [0, 1, 2]
        cluster.wait_for(lambda: all(map(has_settled, cluster.nodes.values())))
        cluster.wipe(lost := cluster.leader_of("payments"))
        assert [cluster.write(each, "payments") for each in keyed[3:]] == [3, 4, 5]
        cluster.start(lost)
        cluster.nodes[lost].wait_for_log(r"Rebuilding \S+/payments-0 from node")
        cluster.wait_until_in_sync()
        cluster.wait_for(lambda: hand_to(cluster, lost))
        with cluster.connect(lost) as client:
            assert stored_values(client, "payments") == sent
        assert len(seen()) > 2 * sum(map(len, sent))
        assert MARK not in seen()
        assert b"payments" not in seen()
        assert '"name": "siltmq"' not in cluster.log  # as a failed login


def has_settled(node):
    return min(int(path.stem) for path in node.data_dir.glob("payments-0/*.log")) > 0


def hand_to(cluster, node):
    """It was the first leader, and so is the preferred one."""
    with cluster.connect(cluster.controller()) as client:
        topics = [{"topic": "payments", "partitions": [0]}]
        client.ask("elect_leaders", 2, election_type=0, topic_partitions=topics, timeout=5000)
    return cluster.leader_of("payments", via=node) == node


def test_a_cluster_moves_to_tls_node_by_node_and_stays_in_sync(tmp_path):
    ca, numbers, sent = Authority(tmp_path), count(), []

    def write_and_see():
        """Whether the taps could read it."""
        sent.append(value := b"payment number %d." % next(numbers))
        assert cluster.write([value], "payments") == len(sent) - 1
        return value in seen()

    def restart(node, settings):
        cluster.stop(node)
        cluster.nodes[node].settings |= settings
        cluster.start(node)
        cluster.wait_until_in_sync()

    with tapped_cluster(tmp_path, {"min.insync.replicas": 3}) as (cluster, seen):
        cluster.create_topic("payments")
        assert write_and_see()

        cluster.stop(3)
        cluster.nodes[3].settings |= ca.broker_settings()
        cluster.nodes[3].launch()
        cluster.nodes[3].wait_for_log("No link to node . at .*: it has no certificate")
        for node in 3, 1, 2:
            restart(node, ca.broker_settings() | {"tls.allow.plaintext": True})
            is_readable = write_and_see()
        assert not is_readable

        cluster.tls = ca.client_context()
        for node in 1, 2, 3:
            restart(node, {"tls.allow.plaintext": False})
            assert not write_and_see()
        with cluster.connect(cluster.wait_for_leader("payments")) as client:
            assert stored_values(client, "payments") == sent
