"""Kafka's tools for operators against three real nodes."""

import json

import pytest

from tests.clients.inspection import numbered
from tests.clients.java_programs import run_tool
from tests.support.data_requests import LATEST, list_offset
from tests.support.real_cluster import STEADY, RealCluster

pytestmark = pytest.mark.timeout(600)  # a busy machine stretches every restart


def test_an_operator_moves_a_partition_finds_a_stopped_node_and_gives_it_back_its_lead(tmp_path):
    with RealCluster(tmp_path, 3, STEADY) as cluster:

        def kafka(command):
            return run_tool(cluster.nodes[1].bootstrap_servers, command)

        placed = [{"partition_index": 0, "broker_ids": [1]}]
        cluster.create_topic("t", -1, {"storage.layout": "dedicated"}, assignments=placed)
        assert cluster.write(numbered(10), "t") == 0
        cluster.stop(3)
        endpoints = kafka("cluster list-endpoints --include-fenced-brokers").splitlines()[1:]
        assert [line.split()[4] for line in endpoints] == ["unfenced", "unfenced", "fenced"]

        plan = tmp_path / "plan.json"
        partitions = [{"topic": "t", "partition": 0, "replicas": [1, 2]}]
        plan.write_text(json.dumps({"version": 1, "partitions": partitions}))
        kafka(f"reassign-partitions --execute --reassignment-json-file {plan}")
        cluster.wait_for(lambda: 2 in cluster.topics()["t"][0].isr_nodes)
        verified = kafka(f"reassign-partitions --verify --reassignment-json-file {plan}")
        assert "t-0 is completed" in verified

        with cluster.connect(1) as client:  # the tool won't name a node that is down
            wish = {"name": "t", "partitions": [{"partition_index": 0, "replicas": [3, 2, 1]}]}
            client.ask("alter_partition_reassignments", 1, topics=[wish])
        assert "t-0: replicas: 3,2,1. adding: 3." in kafka("reassign-partitions --list")
        cluster.start(3)
        cluster.wait_until_in_sync()
        assert cluster.leader_of("t") == 1
        elected = kafka("leader-election --election-type preferred --topic t --partition 0")
        assert "Successfully completed leader election (PREFERRED) for partitions t-0" in elected
        cluster.wait_for(lambda: cluster.leader_of("t") == 3)
        assert cluster.ask_leader(lambda client: list_offset(client, LATEST, "t"), "t").offset == 10

        _, *replicas = kafka("metadata-quorum describe --replication").splitlines()
        assert sorted(line.split()[-1] for line in replicas) == ["Follower", "Follower", "Leader"]
