"""The pages of topics and messages, in Chromium."""

import pytest
from confluent_kafka import Producer
from playwright.sync_api import expect

from tests.support.browser import visiting
from tests.support.probes import consume
from tests.support.rest import Api

MARKUP = "<img src=x onerror=alert(1)></td>"
HUGE = bytes(range(256)) * 6000
START_MS = 1_772_366_400_000  # 2026-03-01 12:00 UTC


@pytest.fixture(scope="module", autouse=True)
def topics(server):
    api = Api(server)
    api.post("topics", name="browsed", partitions=2, settings={"retention.ms": -1})
    settings = {"max.message.bytes": "4MB", "trace.enable": True}
    api.post("topics", name="browsed-odd", partitions=1, settings=settings)
    producer = Producer({"bootstrap.servers": server.bootstrap_servers, "message.max.bytes": 4e6})
    for n in range(120):
        producer.produce("browsed", f"v{n}", f"k{n % 40}", 1, timestamp=START_MS + n * 60_000)
    producer.produce("browsed-odd", None, b"")
    producer.produce("browsed-odd", f"{MARKUP}\u202e\x1b", MARKUP, headers={MARKUP: MARKUP})
    producer.produce("browsed-odd", HUGE, b"\xff\x00")
    assert producer.flush(60) == 0


def column(page, number):
    return page.locator(f"tbody td:nth-child({number})")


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


def test_contents_stay_text_and_a_huge_value_is_cut_but_downloads_whole(server):
    with visiting(server) as page:
        page.goto("/topics/browsed-odd/messages?by=offset")
        expect(column(page, 3)).to_have_text(["empty", MARKUP, "binary ff 00"])
        expect(column(page, 4).first).to_have_text("null")
        page.get_by_role("link", name="0-1").click()
        expect(page.locator("#value")).to_have_text(rf"{MARKUP}\u202e\x1b")
        expect(page.locator(".card", has_text="Headers").locator("dl")).to_have_text(MARKUP * 2)
        expect(page.locator(".journey b")).to_have_text(["Stored"])
        assert page.locator("main img").count() == 0

        assert len(page.goto("/topics/browsed-odd/messages/0-2").body()) < 100_000
        expect(page.locator("#value")).to_contain_text("00000010  10 11 12")
        with page.expect_download() as saved:
            page.get_by_role("link", name="Download the value").click()
        assert saved.value.path().read_bytes() == HUGE
        page.get_by_role("link", name="All with this key").click()
        expect(column(page, 1)).to_have_text(["0-2"])


def test_held_messages_are_cancelled_committed_and_rolled_back(server, api):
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


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("browsed/messages?from=soon", 400, "is not a time such as"),
        ("browsed/messages?from=1h&to=2h", 400, "from is later than to"),
        ("browsed/messages?partition=9", 400, "partitions are 0 to 1"),
        ("browsed/messages?offset=1.5", 400, "is not a whole number"),
        ("browsed/messages?offset=1&filter=a+%3E", 400, "filter: "),
        ("browsed/messages?key=xyz&key_as=hex", 400, "pairs of digits"),
        ("browsed/messages?before=%E2%82%AC", 400, "the next of an earlier page"),
        ("browsed/messages/1-500", 404, "Nothing is committed there yet"),
        ("browsed/messages/7-0", 400, "partitions are 0 to 1"),
        ("browsed/messages/seven", 400, "such as 0-17"),
        ("browsed/held?after=x", 400, "after: "),
        ("browsed-odd/messages/0-0/download", 404, "no message 0-0 with a value"),
        ("browsed-odd/messages/0-9/download", 404, "no message 0-9 with a value"),
        ("unheard-of", 404, "Go to the overview"),
    ],
)
def test_a_mistake_gets_a_page_that_says_what_is_wrong(api, path, status, words):
    got, headers, text = api.exchange("GET", f"/topics/{path}")
    assert (got, headers.get_content_type()) == (status, "text/html")
    assert words in text
