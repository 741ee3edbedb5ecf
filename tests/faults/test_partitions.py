"""Three real nodes under real clients, while the network between them is cut."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from tests.clients.confluent.calls import receive, send, values_of
from tests.faults.cluster_workload import NODE_SETTINGS, checked, copy_on
from tests.faults.namespaces import Network
from tests.support.data_requests import write
from tests.support.etcd_server import EtcdServer
from tests.support.process import SILTMQ
from tests.support.programs import require
from tests.support.racked_cluster import own_rack
from tests.support.real_cluster import RealCluster

pytestmark = pytest.mark.timeout(600)  # a busy machine stretches every restart

NODES = 1, 2, 3
ETCD, CLIENTS = "etcd", "clients"
REFUSALS = "not_enough_replicas", "not_enough_replicas_after_append", "not_leader_or_follower"


@pytest.fixture(scope="module")
def network():
    with closing(require(lambda: Network([*NODES, ETCD, CLIENTS]))) as network:
        yield network


@pytest.fixture(scope="module")
def shared_cluster(network, tmp_path_factory):
    def each(node_id):
        return {
            "settings": {"broker.rack": own_rack(node_id)},
            "host": network.host(node_id),
            "command": (*network.command_prefix(node_id), *SILTMQ),
        }

    directory = tmp_path_factory.mktemp("cluster")
    etcd = EtcdServer(
        directory / "etcd", host=network.host(ETCD), command_prefix=network.command_prefix(ETCD)
    )
    with (
        network.entered(CLIENTS),
        RealCluster(directory, len(NODES), NODE_SETTINGS, etcd=etcd, each=each) as cluster,
    ):
        yield cluster


@pytest.fixture
def cluster(network, shared_cluster):
    network.heal()
    with shared_cluster.borrowed():
        yield shared_cluster


def others(victim):
    return [node_id for node_id in NODES if node_id != victim]


def wait_for_successor(cluster, victim, queue):
    """By the word of both other nodes."""

    def successors():
        leaders = {cluster.leader_of(*queue, via=node_id) for node_id in others(victim)}
        return len(leaders) == 1 and leaders & set(others(victim))

    return cluster.wait_for(successors).pop()


def test_an_isolated_leader_acknowledges_nothing_and_sends_its_clients_on(network, cluster):
    cluster.create_topic("fenced")
    # By default, these would look for a new leader only after five minutes.
    defaults = {"bootstrap.servers": cluster.bootstrap_servers, "log_level": 0}
    producer = Producer(defaults | {"enable.idempotence": True})
    with closing(Consumer(defaults | {"group.id": "unused"})) as consumer, checked(cluster) as load:
        consumer.assign([TopicPartition("fenced", 0, 0)])
        send(producer, "fenced", [b"before"])
        assert values_of(receive(consumer, 1)) == [b"before"]
        victim = cluster.wait_for_leader("fenced")
        with cluster.connect(victim) as client:
            network.cut([victim], [*others(victim), ETCD])
            network.cut([*others(victim), ETCD], [victim])
            assert write(client, [b"doomed"], "fenced") in REFUSALS
        send(producer, "fenced", [b"after"])
        assert values_of(receive(consumer, 1)) == [b"after"]
        load.wait_for_progress()
        network.heal()
    for node_id in NODES:
        assert copy_on(cluster, node_id, ("fenced", 0)) == [b"before", b"after"]


@pytest.mark.parametrize(
    ("cannot_send_to", "cannot_hear"),
    [
        pytest.param({"nodes"}, {"nodes"}, id="from-the-nodes-only"),
        pytest.param({ETCD}, {ETCD}, id="from-etcd-only"),
        pytest.param({"nodes"}, set(), id="unheard-by-the-nodes"),
        pytest.param(set(), {"nodes", ETCD, CLIENTS}, id="deaf-to-everybody"),
    ],
)
def test_a_leader_that_is_cut_off_is_replaced(network, cluster, cannot_send_to, cannot_hear):
    def places(names):
        return [*(others(victim) if "nodes" in names else ()), *names - {"nodes"}]

    with checked(cluster) as workload:
        victim = cluster.wait_for_leader(*workload.queues[0])
        network.cut([victim], places(cannot_send_to))
        network.cut(places(cannot_hear), [victim])
        wait_for_successor(cluster, victim, workload.queues[0])
        workload.wait_for_progress()
        network.heal()
