"""The scenarios of tests/rocketmq/clients/ on three nodes, where a topic has several brokers."""

import pytest

from tests.rocketmq.clients import scenario_runs
from tests.rocketmq.clients.kafka_side import KafkaSide
from tests.support.real_cluster import RealCluster

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def run_of(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    # The producers retry nothing, so a leader must not move back while they send.
    settings = scenario_runs.SETTINGS | {"auto.leader.rebalance.enable": "false"}
    with RealCluster(directory, settings=settings, rocketmq=True) as cluster:

        def kill_and_restart(topic):
            leader = cluster.leader_of(topic)
            cluster.kill(leader)
            cluster.wait_for_leader(topic)
            cluster.start(leader)

        @scenario_runs.once_per_client
        def run(client):
            cluster.wait_until_in_sync()
            node = cluster.nodes[1]
            actions = KafkaSide(cluster, client.compressions).actions
            actions["kill_and_restart"] = kill_and_restart
            scenarios = scenario_runs.selected(request, client)
            home = tmp_path_factory.mktemp(client.name)
            return scenario_runs.run(client, scenarios, node.rocketmq_address, home, actions)

        yield run


@scenario_runs.each_scenario()
def test_cluster(run_of, client, scenario):
    run_of(client).check(scenario)
