"""Kafka's Java share consumer on a real cluster whose leader is killed."""

import pytest

from tests.clients.java_programs import outcome, scenario
from tests.clients.share_groups import configure_group, standing
from tests.ecosystem.outages import coordinator
from tests.support.real_cluster import RealCluster

pytestmark = pytest.mark.long

NAME = "jobs-outage"


@pytest.mark.parametrize("victim", ["leader", "coordinator"])
def test_a_consumer_finishes_its_work_and_repeats_nothing_that_was_acknowledged(tmp_path, victim):
    with RealCluster(tmp_path) as cluster:
        cluster.create_topic(NAME)
        cluster.wait_until_in_sync()
        assert cluster.write([b"%d" % n for n in range(6)], NAME) == 0
        configure_group(cluster.nodes[1].bootstrap_servers, NAME)
        with scenario("outage", cluster.bootstrap_servers, "jobs", main_class="Workers") as process:
            assert process.stdout.readline() == "paused\n"
            cluster.kill(cluster.leader_of(NAME) if victim == "leader" else coordinator(cluster))
            values = [each[0] for each in outcome(process)["outage"] if "#" in each]
        assert (values.count("0"), sorted(set(values))) == (1, list("012345"))
        cluster.wait_until_in_sync()
        assert standing(cluster.nodes[coordinator(cluster)].bootstrap_servers, NAME) == [(6, 0)]
