"""The pages of topics and messages, in Chromium."""

import re

import pytest
from confluent_kafka import Producer
from playwright.sync_api import expect

from tests.support.browser import visiting
from tests.support.rest import Api

MARKUP = "<img src=x onerror=alert(1)></td>"
HUGE = bytes(range(256)) * 6000
START_MS = 1_772_366_400_000  # 2026-03-01 12:00 UTC


@pytest.fixture(scope="module", autouse=True)
def topics(server):
    fill_topics(server)


def fill_topics(server):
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


@pytest.mark.parametrize(
    ("query", "numbers"),
    [
        ("by=offset&partition=1&from=2026-03-01+13:00", range(60, 110)),
        ("partition=1&offset=-3", range(117, 120)),
        (f"before={START_MS + 120_000}.1.2", [1, 0]),
        ("key=k7&to=2026-03-01+14:00%2B01:00", [47, 7]),
    ],
)
def test_messages_are_found_by_offset_time_and_key(api, query, numbers):
    text = api.exchange("GET", f"/topics/browsed/messages?{query}")[2]
    assert re.findall(r">v(\d+)<", text) == list(map(str, numbers))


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
