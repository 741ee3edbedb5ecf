import json
import signal
import sys
from itertools import islice

import pytest

from siltmq._cli.client.options import Target
from siltmq._cli.client.remote import Remote, UnreachableError
from siltmq._cli.commands.consume import following
from siltmq._cli.commands.consume.following import Course, Follower
from tests.support.data_requests import trim
from tests.support.rest import Api
from tests.support.wire import WireClient

EPOCH_MS = 1_700_000_000_000


@pytest.fixture(scope="module", autouse=True)
def numbers(shared_broker):
    """0 to 5, of which partition 0 has the even ones."""
    api = Api(shared_broker)
    api.post("topics", name="c-numbers", partitions=2, settings={"retention.ms": -1})
    messages = [
        {"value": str(n), "partition": n % 2, "timestamp": EPOCH_MS + n, "headers": {"n": str(n)}}
        for n in range(6)
    ]
    api.post("topics/c-numbers/messages", messages=messages)


@pytest.mark.parametrize(
    ("options", "values"),
    [
        ("--to-end", "012345"),
        ("--timeout 0", "012345"),
        ("-e --from end", ""),
        (f"-e --from {EPOCH_MS + 3}", "345"),
        ("-e --offset 2", "45"),
        ("-e --last 2", "2345"),
        ("--partition 1 --max 2", "13"),
        ("-e --filter 'n > 3'", "45"),
    ],
)
def test_it_reads_the_part_that_is_asked_for(command, options, values):
    assert sorted(command(f"consume c-numbers {options}").out.split()) == list(values)


def test_its_json_is_copied_by_produce_with_nothing_lost(command, api):
    odd = [
        {"key": None, "value": None, "partition": 1, "timestamp": 7},
        {"key": "", "value": "", "partition": 1},
        {"key": {"base64": "/wA="}, "value": {"base64": "gA=="}, "tag": "t", "keys": ["a", "b"]},
        {"value": '{"base64": "AA=="}\r\n\0\u2028😀' + "x" * 200_000, "partition": 0},
        {"value": "v", "headers": [{"name": "h", "value": v} for v in (None, {"base64": "gA=="})]},
    ]
    for name in "c-odd", "c-copy":
        api.post("topics", name=name, partitions=2)
    api.post("topics/c-odd/messages", messages=odd)
    lines = command("consume c-odd -e --json").out
    assert odd[3]["value"] in [json.loads(line)["value"] for line in lines.splitlines()]
    assert command("produce c-copy", lines.encode()).out == "Sent 5 messages to c-copy.\n"
    assert sorted(command("consume c-copy -e --json").out.split("\n")) == sorted(lines.split("\n"))
    assert "by key, since the topic lacked" in command("produce c-narrow", lines.encode()).out


def test_nothing_acts_on_the_terminal_unless_it_is_asked_for_raw(command, api):
    api.post("topics/c-escapes/messages", key="k\a", value="[red]é\x1b[2J\x9b\x7f\n\t\u202e")
    out, warning = command("consume c-escapes -e --key-separator :")
    assert out == "k\\u0007:[red]é\\u001b[2J\\u009b\\u007f\\n\t\\u202e\n"
    assert "--raw" in warning
    assert command("consume c-escapes -e --details").out.strip().isprintable()
    assert command("consume c-escapes -e --raw").out == "[red]é\x1b[2J\x9b\x7f\n\t\u202e\n"


def test_wrong_options_and_names_give_one_line(command):
    for line, words in {
        "c-nothing": "does not exist",
        "c-numbers --partition 2": "0 to 1",
        "c-numbers --from 42": "--offset 42",
        "c-numbers --from end --offset 1": "only one",
        "c-numbers --filter 'n >'": "filter: ",
        "c-numbers --json --raw": "no other form",
    }.items():
        assert words in command(f"consume {line}", status=2).err


def follow(broker, topic, **course):
    return Follower(Remote(Target(broker.http_url)), f"topics/{topic}", Course(**course)).pages()


def test_the_end_is_where_it_was_at_the_start(shared_broker, api, monkeypatch):
    monkeypatch.setattr(following, "_PAGE_MESSAGES", 2)
    api.post("topics/c-moving/messages", messages=[{"value": "old"}] * 3)
    pages = follow(shared_broker, "c-moving", start="start", stops_at_end=True)
    assert len(next(pages)) == 2
    api.post("topics/c-moving/messages", value="new")
    assert [each["value"] for page in pages for each in page] == ["old"]


@pytest.mark.parametrize("partitions", [1, 1001])
def test_it_follows_a_topic_that_grows_through_an_outage(
    shared_broker, api, monkeypatch, partitions
):
    monkeypatch.setattr(following, "_PAUSE_S", 0.01)
    topic = f"c-wide-{partitions}"
    api.post("topics", name=topic, partitions=partitions)
    api.post(f"topics/{topic}/messages", value="old", partition=partitions - 1)
    pages = follow(shared_broker, topic, start="end", max_messages=2)
    assert next(pages) == []
    api.post(f"topics/{topic}/partitions", count=partitions + 1)
    for partition in partitions - 1, partitions:
        api.post(f"topics/{topic}/messages", value="new", partition=partition)
    post, failures = Remote.post, [UnreachableError("injected")]

    def flaky(*arguments):
        if failures:
            raise failures.pop()
        return post(*arguments)

    monkeypatch.setattr(Remote, "post", flaky)
    assert [each["value"] for page in pages for each in page] == ["new", "new"]
    assert not failures


@pytest.mark.parametrize("ending", ["signal", "closed pipe"])
def test_it_prints_what_comes_and_ends_quietly(spawn, api, ending):
    topic = f"c-{ending.split()[0]}"
    api.post(f"topics/{topic}/messages", value="first")
    process = spawn(f"consume {topic}")
    assert process.stdout.readline() == b"first\n"
    if ending == "signal":
        api.post(f"topics/{topic}/messages", value="second")
        assert process.stdout.readline() == b"second\n"
        process.send_signal(signal.SIGTERM)
    else:
        process.stdout.close()
        api.post(f"topics/{topic}/messages", value="second")
    assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_it_warns_of_messages_that_are_gone_before_it_reads_them(
    shared_broker, api, monkeypatch, capsys
):
    monkeypatch.setattr(following, "_PAGE_MESSAGES", 2)
    api.post("topics/c-overtaken/messages", messages=[{"value": str(n)} for n in range(5)])
    pages = follow(shared_broker, "c-overtaken", start="start", stops_at_end=True)
    assert len(next(pages)) == 2
    with WireClient(shared_broker.bootstrap_servers) as client:
        trim(client, 4, "c-overtaken")
    assert [each["value"] for page in pages for each in page] == ["4"]
    assert "partition 0: its messages from offset 2 were deleted" in capsys.readouterr().err


def test_it_does_not_wait_for_an_end_that_is_gone(shared_broker, api, monkeypatch, capsys):
    monkeypatch.setattr(following, "_PAGE_MESSAGES", 2)
    api.post("topics/c-anew/messages", messages=[{"value": "old"}] * 3)
    pages = follow(shared_broker, "c-anew", start="start", stops_at_end=True)
    assert len(next(pages)) == 2
    api.ask("DELETE", "topics/c-anew")
    api.post("topics", name="c-anew")
    assert list(islice(pages, 2)) == [[]]
    assert "it now ends before offset 2" in capsys.readouterr().err


def test_it_warns_of_what_the_outputs_encoding_lacks(command, api):
    api.post("topics/c-ascii/messages", value="café")
    sys.stdout.reconfigure(encoding="ascii")
    out, warning = command("consume c-ascii -e")
    assert (out, "--raw" in warning) == ("caf\\xe9\n", True)
