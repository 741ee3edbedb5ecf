"""Kafka's Java share consumer on a real cluster whose leader is killed, and Kafka's tools."""

from functools import partial

import pytest

from tests.clients.inspection import create_topic, store
from tests.clients.java_programs import outcome, run_tool, scenario, table
from tests.clients.share_groups import configure_group, standing
from tests.ecosystem.outages import coordinator
from tests.support.process import BrokerProcess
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


def test_the_tools_read_list_describe_reset_and_delete_a_share_group(tmp_path):
    with BrokerProcess(tmp_path) as broker:
        address = broker.bootstrap_servers
        kafka, both = partial(run_tool, address), "--group billing --topic orders"
        store(broker, create_topic(broker, "orders"), [b"0", b"1", b"2"])
        configure_group(address, "billing")
        assert kafka(f"console-share-consumer {both} --max-messages 3").split() == ["0", "1", "2"]
        store(broker, "orders", [b"3", b"4"])
        assert kafka("share-groups --list").split() == ["billing"]
        (row,) = table(kafka("share-groups --describe --group billing"))
        assert (row["TOPIC"], row["START-OFFSET"], row["LAG"]) == ("orders", "3", "2")
        (row,) = table(kafka("share-groups --describe --state --group billing"))
        assert "Empty" in row.values()

        kafka(f"share-groups --reset-offsets {both} --to-earliest --execute")
        assert standing(address, "billing") == [(0, 5)]
        assert "Successful" in kafka(f"share-groups --delete-offsets {both}")
        assert standing(address, "billing") == []
        assert "was successful" in kafka("share-groups --delete --group billing")
        assert kafka("share-groups --list").split() == []
