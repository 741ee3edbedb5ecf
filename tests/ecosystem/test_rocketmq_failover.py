import random

import pytest

from tests.rocketmq.failover.traffic import Traffic
from tests.support.real_cluster import RealCluster

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]


@pytest.mark.parametrize("lanes", [16, 2])
def test_classic_clients_lose_and_reorder_nothing_through_kills_stops_and_freezes(tmp_path, lanes):
    rng, settings = (
        random.Random(lanes),
        {"rocketmq.lanes": lanes, "rocketmq.lock.timeout.ms": 10_000},
    )
    with (
        RealCluster(tmp_path, settings=settings, rocketmq=True) as cluster,
        Traffic(cluster, 1000) as traffic,
    ):
        traffic.start_consuming()
        outages = [(cluster.kill, cluster.start), (cluster.stop, cluster.start)]
        for begin, end in [*outages, (cluster.pause, cluster.resume)]:
            for pick in cluster.coordinator, lambda: rng.choice(cluster.live):
                begin(node := pick())
                traffic.wait_for_progress()
                end(node)
                cluster.wait_until_in_sync()
                traffic.wait_for_progress()
        traffic.stop_and_check()


def test_a_client_with_its_usual_timers_follows_a_failover(tmp_path):
    with RealCluster(tmp_path, rocketmq=True) as cluster, Traffic(cluster, 30_000) as traffic:
        traffic.start_consuming()
        cluster.kill(cluster.coordinator())
        traffic.wait_for_progress()
        traffic.stop_and_check()
