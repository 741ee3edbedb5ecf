from tests.rocketmq.failover.traffic import Traffic
from tests.support.real_cluster import STEADY, RealCluster


def test_nothing_acknowledged_is_lost_or_reordered_when_a_leader_and_the_coordinator_are_killed(
    tmp_path,
):
    # A client's unlock may go to the node that has just died.
    settings = STEADY | {"rocketmq.lock.timeout.ms": 4000}
    with (
        RealCluster(tmp_path, settings=settings, rocketmq=True) as cluster,
        Traffic(cluster, 300) as traffic,
    ):
        traffic.start_consuming()
        leaders = {each.leader_id for each in cluster.topics()["ordered"]}
        leader = min(leaders - {cluster.coordinator()})
        cluster.kill(leader)
        traffic.wait_for_progress()
        cluster.start(leader)
        cluster.wait_until_in_sync()
        cluster.kill(cluster.coordinator())
        traffic.wait_for_progress()
        traffic.stop_and_check()
