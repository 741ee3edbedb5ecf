"""Three real nodes, each in a rack of its own, for the tests of one file to share.

shared_cluster, cluster = cluster_fixtures(STEADY)
"""

import pytest

from tests.support.real_cluster import RealCluster


def own_rack(node_id):
    """By which a test reads that node's copy."""
    return f"rack-{node_id}"


def cluster_fixtures(settings):
    @pytest.fixture(scope="module")
    def shared_cluster(tmp_path_factory):
        def each(node_id):
            return {"settings": {"broker.rack": own_rack(node_id)}}

        with RealCluster(tmp_path_factory.mktemp("cluster"), 3, settings, each=each) as cluster:
            yield cluster

    @pytest.fixture
    def cluster(shared_cluster):
        with shared_cluster.borrowed():
            yield shared_cluster

    return shared_cluster, cluster
