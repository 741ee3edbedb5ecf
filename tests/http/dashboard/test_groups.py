"""The pages of groups in Chromium, and what their buttons do to real clients."""

from contextlib import closing
from urllib.parse import quote

import pytest
from confluent_kafka import Consumer
from playwright.sync_api import expect

from siltmq._broker.groups.offsets import bookmarks
from siltmq._http.dashboard import groups
from tests.http.locked import Locked, until
from tests.support.browser import visiting

ODD_GROUP = "eu/../<b>100%?#&x y"


def fill(api, topic, count):
    api.post("topics", name=topic, partitions=1)
    api.post(f"topics/{topic}/messages", messages=[{"value": f"v{n}"} for n in range(count)])


def answer(page, label, choice):
    page.locator("main").get_by_role("button", name=label, exact=True).first.click()
    page.get_by_role("dialog").get_by_role("button", name=choice, exact=True).click()


def test_a_reset_is_previewed_and_confirmed_and_a_consumer_goes_on_from_there(server, api):
    fill(api, "replayed", 10)
    path = f"groups/{quote(ODD_GROUP, safe='')}"
    api.post(f"{path}/reset", topic="replayed", to_offset=9, create_as="consumer")
    with visiting(server) as page:
        page.goto("/groups?topic=replayed")
        page.get_by_role("link", name=ODD_GROUP).click()
        page.get_by_role("link", name="Reset offsets").click()
        page.get_by_label("Move to").select_option("offset")
        page.get_by_label("Time or offset").fill("4")
        page.get_by_role("button", name="Preview").click()
        expect(page.locator("tbody td")).to_have_text(["replayed", "0", "9", "4", "5 again"])
        answer(page, "Reset offsets", "Cancel")
        assert api.get(path)["partitions"][0]["offset"] == 9
        answer(page, "Reset offsets", "Reset offsets")
        expect(page.locator(".stat b").first).to_have_text("6")

        settings = {"group.id": ODD_GROUP, "client.id": "<i>reader", "enable.auto.commit": False}
        with closing(
            Consumer({"bootstrap.servers": server.bootstrap_servers} | settings)
        ) as client:
            client.subscribe(["replayed"])
            assert client.poll(60).value() == b"v4"
            page.reload()
            expect(page.get_by_role("row", name="<i>reader")).to_contain_text("replayed 0")
            text = api.exchange("GET", f"/{path}/reset?to=end")[2]
            assert ("stop them" in text, "data-api" in text) == (True, False)


def test_dead_letters_are_resent_even_of_a_group_whose_id_is_a_step_in_a_path(server, api):
    fill(api, "lettered", 3)
    path = "groups/%FE.."

    def receive():
        reply = api.post(f"{path}/receive", topic="lettered", max_messages=3, wait="30s")
        return reply["messages"]

    api.post(f"{path}/reject", receipts=[each["receipt"] for each in receive()], reason="<u>no")
    until(lambda: len(api.get(f"{path}/dead-letters")["messages"]) == 3)
    with visiting(server) as page:
        page.goto("/dead-letters")
        row = page.get_by_role("row").filter(has=page.get_by_role("link", name="..", exact=True))
        row.get_by_role("link", name="Review").click()
        expect(page.locator(".reason")).to_have_text(["rejected: <u>no"] * 3)
        answer(page, "Resend", "Resend")
        expect(page.get_by_role("status")).to_contain_text("Resent: 1.")
        assert [each["value"] for each in receive()] == ["v0"]
        expect(page.get_by_role("status")).not_to_contain_text("Not finished")
        postponed = {"resent": 0, "republished": 0, "missing": 0, "is_complete": False}
        page.route("**/resend", lambda route: route.fulfill(json=postponed), times=1)
        answer(page, "Resend all", "Resend all")
        expect(page.get_by_role("status")).to_contain_text("Not finished: resend again")
        answer(page, "Resend all", "Resend all")
        expect(page.locator("main")).to_contain_text("No dead letters")
    assert [each["value"] for each in receive()] == ["v1", "v2"]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("to=time", "Time: say which"),
        ("to=time&at=1500", "looks like an offset"),
        ("to=start&at=5", "leave it empty"),
        ("to=offset&at=-1", "greater than or equal to 0"),
        ("to=end&partitions=0", "partitions need a topic"),
        ("to=end&topic=misread&partitions=0,9", "there is no partition 9"),
    ],
)
def test_a_mistake_in_a_reset_is_told_beside_its_form(api, query, words):
    api.post("topics/misread/messages", value="v")
    api.post("groups/misreader/reset", topic="misread", to="start", create_as="consumer")
    status, _, text = api.exchange("GET", f"/groups/misreader/reset?{query}")
    assert (status, words in text, "data-api" in text) == (400, True, False)


def test_a_group_with_too_many_partitions_for_one_request_is_shown_in_parts(monkeypatch):
    with Locked({}) as locked:
        api = locked.api()
        api.post("topics", name="wide", partitions=5)
        api.post("groups/g/reset", topic="wide", to="start", create_as="consumer")
        for module in bookmarks, groups:
            monkeypatch.setattr(module, "MAX_PARTITIONS", 3)
        assert "Name a topic" in api.exchange("GET", "/groups/g")[2]
        assert "first=3" in api.exchange("GET", "/groups/g?topic=wide")[2]
        assert "partitions 3 to 4" in api.exchange("GET", "/groups/g?topic=wide&first=3")[2]
