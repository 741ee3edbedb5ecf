"""A running cluster moves to TLS by the two rounds of restarts that docs/security.md gives."""

from itertools import count

import pytest

from tests.support.certificates import Authority
from tests.support.data_requests import stored_values
from tests.support.tap import tapped_cluster

pytestmark = pytest.mark.long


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
