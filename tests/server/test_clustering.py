"""Joining a cluster, in real processes."""

import shutil
import struct
from contextlib import ExitStack

import pytest

from siltmq._cluster.links import messages
from siltmq._cluster.links.handshake import NodeCredentials
from siltmq._records.greeting import GREETING
from tests.support.admin_requests import create_topic
from tests.support.data_requests import stored_values, write
from tests.support.etcd_server import PASSWORD, PREFIX, EtcdServer, encoded
from tests.support.group_requests import commit, committed
from tests.support.probes import metadata, produce
from tests.support.process import BrokerProcess
from tests.support.real_cluster import STEADY, RealCluster
from tests.support.wire import WireClient, request

RACKS = {1: "east", 2: "east", 3: "west"}
MAX_CONNECTIONS = 20


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A single node with data founds it, on an etcd as careful users run it."""
    directory = tmp_path_factory.mktemp("cluster")
    with BrokerProcess(directory / "node-1") as single:
        with WireClient(single.bootstrap_servers) as client:
            create_topic(client, "old", 2)
            assert write(client, [b"a", b"b", b"c"], "old", 1) == 0
            assert commit(client, {1: 2}, topic="old") == ["none"]
        cluster_id = metadata(single.bootstrap_servers).cluster_id
    etcd = EtcdServer(directory / "etcd", 3, tls=True, login=True)
    settings = STEADY | {"etcd.prefix": f"{PREFIX}blue/", "max.connections": MAX_CONNECTIONS}
    with RealCluster(directory, 0, settings, etcd=etcd) as cluster:
        for node_id, rack in RACKS.items():
            cluster.define(node_id, {"broker.rack": rack})
        cluster.start(1)
        cluster.start(2, 3)
        cluster.wait_until_in_sync()
        assert metadata(cluster.nodes[3].bootstrap_servers).cluster_id == cluster_id
        yield cluster
    assert PASSWORD not in cluster.log


def contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def refusal(directory, settings):
    """The last line of a node that must not start."""
    node = BrokerProcess(directory, settings)
    node.launch()
    try:
        assert node.wait() == 2
    finally:
        node.kill()
    assert "Traceback" not in node.log
    return node.log.splitlines()[-1]


def test_the_founder_keeps_its_messages_and_offsets(cluster):
    assert cluster.leader_of("old", 1, via=3) == 1
    assert cluster.write([b"d"], "old", 1) == 3
    with cluster.connect(1) as client:
        assert stored_values(client, "old", 1) == [b"a", b"b", b"c", b"d"]
    with cluster.connect(cluster.coordinator()) as client:
        assert committed(client) == {("old", 1): 2}


def test_replicas_spread_over_racks(cluster):
    cluster.create_topic("spread", 6, replication_factor=2)
    for each in cluster.topics()["spread"]:
        assert sorted(RACKS[node_id] for node_id in each.replica_nodes) == ["east", "west"]


def test_all_records_lie_under_the_prefix(cluster):
    def count(first, end):
        request = {"key": encoded(first), "range_end": encoded(end), "count_only": True}
        return int(cluster.etcd.ask("kv/range", request)["count"])

    assert count("\0", "\0") == count(f"{PREFIX}blue/", f"{PREFIX}blue0")


def test_a_second_node_with_the_same_id_is_refused_and_the_first_goes_on(cluster, tmp_path):
    first = cluster.nodes[2]
    cluster.pause(2)
    shutil.copytree(first.data_dir, tmp_path, dirs_exist_ok=True)  # as in a cloned machine
    cluster.resume(2)
    before = contents(tmp_path)
    message = refusal(tmp_path, first.settings | {"broker.session.timeout.ms": 2000})
    assert f"node id 2 is in use by the node at {first.bootstrap_servers}" in message
    assert contents(tmp_path) == before
    cluster.wait_until_in_sync()
    assert first.running


@pytest.mark.parametrize("prefix", [None, "green"], ids=["single-node", "other-cluster"])
def test_data_from_elsewhere_is_refused_and_left_as_it_is(cluster, tmp_path, prefix):
    settings = cluster.nodes[1].settings | {"node.id": 4}
    elsewhere = settings | {"etcd.prefix": f"{PREFIX}{prefix}/"} if prefix else {}
    with BrokerProcess(tmp_path, elsewhere) as stranger:
        produce(stranger, "foreign", b"value")
    before = contents(tmp_path)
    assert "has the data of another cluster" in refusal(tmp_path, settings)
    assert contents(tmp_path) == before
    assert [each.node_id for each in metadata(cluster.nodes[1].bootstrap_servers).brokers] == [
        1,
        2,
        3,
    ]


def test_a_wrong_password_is_refused(cluster, tmp_path):
    settings = cluster.nodes[1].settings | {"node.id": 4, "etcd.password": "wrong"}
    assert "etcd.password" in refusal(tmp_path, settings)


@pytest.mark.parametrize("answer", ["wrong secret", "call", "follow", "rubbish"])
def test_a_connection_that_cannot_prove_membership_gets_only_a_challenge(cluster, answer):
    with cluster.connect(1) as client:
        client.send_bytes(GREETING)
        challenge, _ = messages.decode(memoryview(client.receive_frame()))
        proof = NodeCredentials("a guess", 2, 1).prove("dialler", bytes(16), 1, challenge.nonce)
        data = {
            "wrong secret": messages.encode(proof),
            "call": messages.encode(messages.Call(0, "records", (0,))),
            "follow": messages.encode(messages.Follow(0, 1, 0, 1, 0, (), 0, False)),
            "rubbish": b"\xff" * 100,
        }[answer]
        client.send_bytes(struct.pack(">I", len(data)) + data)
        assert client.was_closed()


def test_a_node_that_has_all_the_clients_it_may_is_still_joined_by_another(cluster):
    def fill():
        for _ in range(MAX_CONNECTIONS + 1):
            client = crowd.enter_context(cluster.connect(1))
            client.send(request("api_versions", 0))
            if client.was_closed():
                return True
        return False

    cluster.create_topic("crowded", -1, assignments=[{"partition_index": 0, "broker_ids": [1, 3]}])
    cluster.kill(3)
    cluster.wait_for(lambda: 3 not in cluster.topics(2)["crowded"][0].isr_nodes)
    with ExitStack() as crowd:
        assert fill()
        cluster.start(3)
        cluster.wait_for(lambda: len(cluster.topics(2)["crowded"][0].isr_nodes) == 2)


def test_a_failover_needs_only_most_members_of_etcd(cluster):
    cluster.create_topic("hardy")
    cluster.wait_until_in_sync()
    assert cluster.write([b"before"], "hardy") == 0
    cluster.etcd.stop(0)  # the one that every node asks first
    cluster.kill(victim := cluster.wait_for_leader("hardy"))
    assert cluster.write([b"after"], "hardy") == 1
    cluster.start(victim)
    cluster.wait_until_in_sync()
