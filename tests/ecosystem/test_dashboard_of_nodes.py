"""The dashboard of a real cluster, in Chromium on a phone, while nodes go, come and are drained."""

import pytest

from tests.support.browser import PHONE, expect, is_wider_than_the_window, visiting
from tests.support.real_cluster import STEADY, RealCluster
from tests.support.rest import Api

pytestmark = pytest.mark.long


def test_any_node_shows_all_nodes_acts_on_them_and_says_which_is_silent(tmp_path):
    with RealCluster(tmp_path, 3, STEADY | {"history.interval.ms": 200}) as cluster:
        cluster.create_topic("orders", replication_factor=3)
        cluster.write([b"one"], "orders")
        api = Api(cluster.nodes[2])

        def drained():
            return [node["id"] for node in api.get("cluster")["nodes"] if node["is_draining"]]

        with visiting(cluster.nodes[2], statuses=[400], **PHONE) as page:

            def answer(node, button, choice):
                node.get_by_role("button", name=button, exact=True).click()
                page.get_by_role("dialog").get_by_role("button", name=choice).click()

            page.goto("/")
            for link in page.get_by_role("navigation", name="Pages").get_by_role("link").all():
                address = link.get_attribute("href")
                assert page.goto(address).ok, address
                expect(link).to_have_attribute("aria-current", "page")
                assert not is_wider_than_the_window(page), address

            page.goto("/nodes")
            catalog = page.get_by_role("row").filter(has_text="catalog")
            third = page.get_by_role("region", name="Node 3")
            expect(page.locator(".nodes .badge")).to_have_text(["up"] * 3)
            expect(catalog.locator(".replica")).to_have_count(3)
            expect(catalog.locator(".leader")).to_have_count(1)

            answer(third, "Drain", "Drain")
            expect(page.get_by_role("status")).to_contain_text("add a node first")

            third.get_by_role("link", name="Storage").click()
            expect(page.locator(".disk")).to_have_count(3)
            expect(page.locator("tbody")).to_contain_text("node-3")

            assert cluster.stop(3) == 0
            cluster.wait_for(lambda: api.get("cluster")["nodes"][2]["state"] == "down")
            page.reload()
            expect(page.locator(".empty")).to_have_text("Node 3 gave no answer")
            page.goto("/")
            expect(page.locator(".health")).to_contain_text("node 3 is down")
            expect(page.locator("main .notice")).to_contain_text("Node 3 gave no answer")
            expect(page.get_by_role("link", name="orders")).to_be_visible()
            page.goto("/nodes")
            expect(page.locator(".stat", has_text="Nodes up")).to_contain_text("2 of 3")
            expect(catalog.locator(".replica").last).to_contain_text("down")

            cluster.start(3)
            fourth = page.get_by_role("region", name=f"Node {cluster.add()}")
            answer(fourth, "Drain", "Cancel")  # it has come without a reload
            assert drained() == []
            answer(fourth, "Drain", "Drain")
            expect(fourth.locator(".badge")).to_have_text("up, draining")
            assert drained() == [4]
            answer(fourth, "Undrain", "Undrain")
            expect(page.get_by_role("status")).to_have_text("Node 4 takes replicas again")
            assert drained() == []
