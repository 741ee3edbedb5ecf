"""Longer walks through the pages of topics and messages, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.http.dashboard.test_messages import column, fill_topics
from tests.support.browser import visiting
from tests.support.probes import consume
from tests.support.process import BrokerProcess
from tests.support.rest import Api

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with BrokerProcess(tmp_path_factory.mktemp("browsing")) as server:
        fill_topics(server)
        yield server


def follow(page, label):
    """A click would first scroll down a long table, which takes a while."""
    page.goto(page.get_by_text(label, exact=True).get_attribute("href"))


def test_a_topic_is_found_and_shows_its_skew_and_settings(server):
    with visiting(server) as page:
        page.goto("/topics?order=largest")
        page.get_by_label("Search topics").fill("BROWSED")
        page.keyboard.press("Enter")
        expect(column(page, 1)).to_have_text(["browsed-odd", "browsed"])
        page.get_by_role("link", name="browsed", exact=True).click()
        expect(page.locator(".stat", has_text="Size skew")).to_contain_text("2.0×partition 1")  # noqa: RUF001
        expect(page.locator("figure", has_text="Size by").locator("dt")).to_have_text(["0", "1"])
        expect(page.locator(".facts").first).to_have_text("retention.ms-1")


def test_messages_are_paged_by_offset_and_found_by_time_and_key(server):
    def values(numbers):
        return [f"v{n}" for n in numbers]

    with visiting(server, java_script_enabled=False) as page:
        page.goto("/topics/browsed/messages?by=offset&partition=1&from=2026-03-01+13:00")
        expect(column(page, 4)).to_have_text(values(range(60, 110)))
        follow(page, "Later")
        expect(column(page, 4)).to_have_text(values(range(110, 120)))
        follow(page, "Earlier")
        expect(column(page, 4)).to_have_text(values(range(60, 110)))

        follow(page, "By key and time")
        follow(page, "Next page")
        expect(column(page, 4)).to_have_text(values(range(69, 19, -1)))
        page.get_by_label("Key", exact=True).fill("k7")
        page.get_by_label("To", exact=True).fill("2026-03-01 14:00+01:00")
        page.keyboard.press("Enter")
        expect(column(page, 4)).to_have_text(values([47, 7]))


def test_held_messages_are_cancelled_committed_and_rolled_back(server):
    api = Api(server)
    api.post("topics", name="held-page", partitions=1)
    api.post("topics/held-page/messages", value="timer", delay="1d")
    for value in "kept", "dropped":
        api.post("topics/held-page/half", value=value, group="shop", first_check="1h")

    def press(row, label):
        page.get_by_role("row").filter(has_text=row).get_by_role("button", name=label).click()
        page.get_by_role("dialog").get_by_role("button", name=label).click()
        expect(page.get_by_role("row").filter(has_text=row)).to_have_count(0)

    with visiting(server) as page:
        page.goto("/held")
        page.get_by_role("link", name="held-page").click()
        press("timer", "Cancel timer")
        page.get_by_role("link", name="Half messages · 2").click()
        press("kept", "Commit")
        press("dropped", "Roll back")
    assert consume(server, "held-page") == [b"kept"]
    assert api.get("topics/held-page/delayed")["messages"] == []
