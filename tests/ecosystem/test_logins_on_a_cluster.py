"""Tenants and users on real nodes that require a login."""

import httpx
import pytest

from tests.clients import logins
from tests.support.access import ADMIN, ADMIN_PASSWORD, LOCKED, password_of
from tests.support.admin_requests import codes
from tests.support.data_requests import FOREVER_MS, fetch_request
from tests.support.observation import PATIENCE_SECONDS
from tests.support.real_cluster import STEADY, RealCluster
from tests.support.sasl import LoginError, logged_in

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]


class LockedCluster(RealCluster):
    def connect(self, node_id=None, user=ADMIN):
        node = self.nodes[self.live[0] if node_id is None else node_id]
        return logged_in(node.bootstrap_servers, user)


def test_users_made_on_one_node_trade_side_by_side_and_are_removed_on_another(tmp_path):
    with LockedCluster(tmp_path, 2, STEADY | LOCKED | {"default.replication.factor": 2}) as cluster:
        with httpx.Client(
            base_url=cluster.http_urls[1], auth=(ADMIN, ADMIN_PASSWORD), timeout=PATIENCE_SECONDS
        ) as api:
            for name in "north", "south":
                api.post("/api/v1/tenants", json={"name": name}).raise_for_status()
                user = {"name": name, "password": password_of(name), "tenant": name}
                api.post("/api/v1/users", json=user).raise_for_status()
        logins.trade_under_the_same_names(cluster.nodes[2].bootstrap_servers, ["north", "south"])

        with cluster.connect(1, "north") as first, cluster.connect(2, "north") as second:
            leader = first.ask("metadata", 12, topics=None).topics[0].partitions[0].leader_id
            poll = fetch_request({0: 3}, min_bytes=1, max_wait=FOREVER_MS)
            (first if leader == 1 else second).send(poll)
            deletions = [{"name": "north", "mechanism": each} for each in (1, 2)]
            with cluster.connect(2) as admin:
                reply = admin.ask("alter_user_scram_credentials", 0, deletions=deletions)
            assert codes(reply.results) == ["none"]
            assert first.was_closed()
            assert second.was_closed()
        for node_id in 1, 2:
            cluster.connect(node_id, "south").close()
            with pytest.raises(LoginError):
                cluster.connect(node_id, "north")
    assert ADMIN_PASSWORD not in cluster.log
