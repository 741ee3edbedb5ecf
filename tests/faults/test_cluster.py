"""Three real nodes under real clients, while nodes and etcd are killed, frozen and wiped."""

import time

import pytest

from tests.faults.cluster_workload import NODE_SETTINGS, checked, copy_on
from tests.support.batches import Record
from tests.support.racked_cluster import cluster_fixtures

pytestmark = pytest.mark.timeout(600)  # a busy machine stretches every restart

shared_cluster, cluster = cluster_fixtures(
    NODE_SETTINGS | {"log.segment.bytes": "256k", "log.cleaner.backoff.ms": 200}
)


def test_the_leaders_of_messages_groups_and_the_catalog_are_killed(cluster):
    with checked(cluster) as workload:
        for role in (lambda: cluster.leader_of(*workload.queues[0]), cluster.coordinator):
            victim = cluster.wait_for(lambda role=role: max(role(), 0))
            cluster.kill(victim)
            workload.wait_for_progress()
            assert role() != victim
            cluster.start(victim)
            cluster.wait_until_in_sync()
        cluster.kill(victim := cluster.controller())
        cluster.create_topic("made-without-the-controller", 3)
        workload.wait_for_progress()
        cluster.start(victim)
        cluster.wait_for(lambda: "made-without-the-controller" in cluster.topics(victim))


def test_each_new_leader_is_killed_as_soon_as_it_is_elected(cluster):
    with checked(cluster) as workload:
        topic, partition = workload.queues[0]
        first_epoch = cluster.topics()[topic][partition].leader_epoch
        for _ in range(2):
            cluster.kill(first := cluster.wait_for_leader(topic, partition))
            cluster.kill(second := cluster.wait_for_leader(topic, partition))
            cluster.start(first, second)
        workload.wait_for_progress()
        assert cluster.topics()[topic][partition].leader_epoch >= first_epoch + 4


def test_all_nodes_and_etcd_are_killed_at_once(cluster):
    with checked(cluster) as workload:
        before = workload.epochs()
        cluster.kill(*cluster.nodes)
        cluster.etcd.stop()
        cluster.etcd.start()
        cluster.start(*cluster.nodes)
        workload.wait_for_progress()
        cluster.wait_until_in_sync()
        assert all(epoch > before[queue] for queue, epoch in workload.epochs().items())


def test_a_leader_that_was_frozen_past_its_lease_comes_back_as_a_follower(cluster):
    with checked(cluster) as workload:
        cluster.pause(victim := cluster.wait_for_leader(*workload.queues[0]))
        cluster.wait_until_in_sync()  # which the frozen node's lease has to lapse for
        workload.wait_for_progress()
        assert cluster.leader_of(*workload.queues[0]) != victim
        cluster.resume(victim)


def test_messages_and_commits_flow_while_etcd_is_down(cluster):
    with checked(cluster) as workload:
        cluster.etcd.stop()
        for node in cluster.nodes.values():
            node.wait_for_log("etcd doesn't answer")
        time.sleep(NODE_SETTINGS["broker.session.timeout.ms"] / 1000)  # no lease is renewed
        workload.wait_for_progress()
        cluster.etcd.start()
        for node in cluster.nodes.values():
            node.wait_for_log("etcd answers again")


def test_a_wiped_leader_gets_back_both_raw_and_settled_messages(cluster):
    def has_settled(node):
        return min(int(path.stem) for path in node.data_dir.glob("settled-0/*.log")) > 0

    cluster.create_topic("settled", 1, {"storage.layout": "dedicated", "cleanup.policy": "compact"})
    values = [bytes([number]) * 100_000 for number in range(8)]
    for offset, value in enumerate(values):
        assert cluster.write([Record(value, key=value[:1])], "settled") == offset
    cluster.wait_for(lambda: all(map(has_settled, cluster.nodes.values())))
    with checked(cluster) as workload:
        queue = workload.queues[0]
        victim, epoch = cluster.wait_for_leader(*queue), workload.epochs()[queue]
        cluster.wipe(victim)
        cluster.start(victim)
        cluster.nodes[victim].wait_for_log(r"Rebuilding \S+/settled-0 from node")
        cluster.wait_for(lambda: workload.epochs()[queue] > epoch)
    assert copy_on(cluster, victim, ("settled", 0)) == values
