"""The dashboard's pages of topics, groups and messages, asked of every node."""

import pytest

from tests.http.locked import until
from tests.support.real_cluster import RealCluster
from tests.support.rest import Api

pytestmark = pytest.mark.long

PAGES = {
    "/topics": "orders",
    "/topics/orders": "billing",
    "/topics/orders/messages?key=k": "a teapot",
    "/topics/orders/messages?by=offset": "a teapot",
    "/topics/orders/messages/0-0": "Dead-lettered",
    "/topics/orders/messages/0-0/download": "a teapot",
    "/topics/orders/messages/0-1": "a reminder",
    "/topics/orders/messages/0-1/download": "a reminder",
    "/topics/orders/traces?key=k": "Delivered",
    "/held": "orders",
    "/topics/orders/held": "a reminder",
    "/groups": "billing",
    "/groups/billing": "orders",
    "/groups/billing/reset?to=start": "1 again",
    "/dead-letters": "dlq.billing",
    "/groups/billing/dead-letters": "a teapot",
}


def test_every_node_shows_every_page(tmp_path):
    with RealCluster(tmp_path) as cluster:
        cluster.create_topic("orders", partitions=3, settings={"trace.enable": "true"})
        cluster.wait_until_in_sync()
        api = Api(cluster.nodes[1])
        api.post("topics/orders/messages", key="k", value="a teapot", partition=0)
        (leased,) = api.post("groups/billing/receive", topic="orders", wait="30s")["messages"]
        api.post("groups/billing/reject", receipts=[leased["receipt"]])
        api.post("topics/orders/messages", value="a reminder", partition=0, delay="1d")

        def shows(node, path, words):
            status, _, text = Api(node).exchange("GET", path)
            return status == 200 and words in text

        for node in cluster.nodes.values():
            for page in PAGES.items():
                print(node.http_url, page)  # pytest shows it if the wait fails.
                until(lambda node=node, page=page: shows(node, *page))
