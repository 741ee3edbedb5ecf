import os
import signal
import time

import pytest

from siltmq import Broker
from siltmq._traffic.replay.ledger import Ledger
from tests.support.traffic import (
    PAST_MS,
    awkward,
    contents,
    create,
    fill,
    message,
    on_first,
    refusal,
    topics_of,
    traffic,
    write_capture,
)


@pytest.fixture
def replay(broker, path):
    return "replay", path, "-b", broker.bootstrap_servers


def test_a_replay_leaves_an_exact_copy_and_reports_the_brokers_figures(broker, path, replay):
    with Broker() as source:
        create(source, "orders", 3)
        fill(source, "orders", awkward(PAST_MS))
        whole = "-t", "orders", "--from", "start", "--until", "end"
        assert traffic("record", path, "-b", source.bootstrap_servers, *whole).status == 0
    result = traffic(*replay, "--server", broker.http_url, "--reread", "--json")
    report = result.json
    assert (result.status, report["sent"], report["consumed"], report["lost"]) == (0, 6, 6, 0)
    assert topics_of(broker)["orders"] == 3
    assert contents(broker, "orders") == awkward(PAST_MS)
    assert 0 < report["end_to_end"]["p50_ms"] <= report["end_to_end"]["max_ms"]
    assert report["reread_per_s"] > 0
    figures = report["broker"]
    assert figures["messages_in"] == 6
    assert min(figures["fsyncs"], figures["fsync_mean_ms"], figures["cache_reads"]) > 0


def test_a_shape_at_full_speed_keeps_order_and_keys_under_new_names(broker, path, replay):
    written = [message(n, bytes(n % 500), b"key-%d" % (n % 6), n % 3) for n in range(3000)]
    written.append(message(3000, bytes(1_500_000), b"key-0"))
    write_capture(path, written, {"orders": 3}, is_shape=True, per_block=100)
    naming = "--prefix", "test.", "--rename", "orders=sales", "--timestamps", "now"
    assert traffic(*replay, "--speed", "max", "--producers", 2, *naming).status == 0
    copied = contents(broker, "test.sales")
    expected = sorted(written, key=lambda each: each.partition)
    assert [len(each.value) for each in copied] == [len(each.value) for each in expected]
    assert len({each.key for each in copied}) == len({(e.key, e.partition) for e in copied}) == 6
    assert min(each.timestamp for each in copied) > PAST_MS + 3000


def test_no_message_goes_before_its_time_and_a_cut_capture_says_so(path, replay):
    write_capture(path, map(message, (0, 20, 40)), per_block=1)
    path.write_bytes(path.read_bytes()[:-40])
    result = traffic(*replay, "--prefix", "slow.", "--speed", "0.1x", "--json")
    assert (result.status, result.json["consumed"]) == (0, 2)
    assert result.json["duration_s"] >= 0.2
    assert "cut off" in result.json["warnings"][0]


def test_the_source_is_written_to_only_after_a_confirmation_of_its_own(broker, path, replay):
    create(broker, "live")
    fill(broker, "live", awkward(PAST_MS)[:1])
    traffic("record", path, *replay[2:], "-t", "live", "--from", "start", "--until", "end")
    assert "--allow-source" in refusal(*replay, "--yes")
    assert "nothing was changed" in refusal(*replay, "--prefix", "again.", answer="\n")
    assert "already has live" in refusal(*replay, "--allow-source")
    assert (len(contents(broker, "live")), "again.live" in topics_of(broker)) == (1, False)
    assert traffic(*replay, answer="y\ny\n").status == 0
    assert len(contents(broker, "live")) == 2


def test_refused_messages_are_counted_and_fail_the_replay(path, replay):
    write_capture(path, [message(0, bytes(5000))])
    status, out, _ = traffic(*replay, "--prefix", "small.", "--set", "max.message.bytes=1000")
    assert status == 1
    assert "1 failed: Broker: Message size too large" in out


def test_an_acknowledged_message_that_is_never_read_fails_the_replay(path, replay, monkeypatch):
    original = Ledger.read
    monkeypatch.setattr(Ledger, "read", lambda *a: a[2] == 1 or original(*a))
    write_capture(path, map(message, range(3)))
    result = traffic(*replay, "--prefix", "lossy.", "--json")
    assert (result.status, result.json["acknowledged"], result.json["lost"]) == (1, 3, 1)


def test_a_replayer_that_falls_behind_says_so(path, replay, monkeypatch):
    on_first(monkeypatch, "send", lambda: time.sleep(0.1))
    write_capture(path, map(message, range(10)))
    report = traffic(*replay, "--prefix", "late.", "--json").json
    assert not report["replayer_kept_up"]
    assert "The replayer couldn't keep up" in report["warnings"][0]


def test_ctrl_c_ends_the_sending_and_still_reports(path, replay, monkeypatch):
    on_first(monkeypatch, "send", lambda: os.kill(os.getpid(), signal.SIGINT))
    write_capture(path, map(message, (0, 3_600_000)))
    status, out, _ = traffic(*replay, "--prefix", "stopped.")
    assert status == 130
    assert "Sent 1 of 2 messages: 1 acknowledged, 1 read back" in out


def test_the_page_has_plots_loads_nothing_and_keeps_names_text(broker, tmp_path):
    path = write_capture(tmp_path / "<img src=x>.cap", map(message, range(5)))
    page = tmp_path / "report.html"
    replay = "replay", path, "-b", broker.bootstrap_servers, "--prefix", "page.", "--html", page
    out = traffic(*replay, "--server", broker.http_url).out
    html = page.read_text()
    for name in ("Throughput", "End to end", "Cache hit rate", "Index hit rate", "Fsync time"):
        assert name in out
        assert name in html
    assert html.count('class="chart-plot"') >= 5
    assert "&lt;img src=x&gt;.cap" in html
    assert not any(each in html for each in ("<img", "<script", "<link", "url(", "@import"))
    assert "--overwrite" in refusal(*replay)
    assert "the capture itself" in refusal(*replay[:-1], path, "--force")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--speed", "0"], "not a speed"),
        (["--speed", "nan"], "not a speed"),
        (["--rename", "c=d"], "has no topic c"),
        (["--rename", "a=b"], "2 topics would be named b"),
        (["--prefix", "x/"], "can't name a topic"),
        (["-X", "acks=0"], "nothing can be measured"),
        (["--replicas", "3"], "cannot create topic"),
        (["--user", "ann"], "is for --server"),
    ],
)
def test_a_wrong_argument_gives_one_line_and_creates_nothing(
    broker, path, replay, arguments, words
):
    write_capture(path, [message(0)], {"a": 2, "b": 1})
    assert words in refusal(*replay, *arguments)
    assert "a" not in topics_of(broker)


def test_a_topic_with_too_few_partitions_is_refused(broker, path, replay):
    create(broker, "narrow")
    write_capture(path, [message(0)], {"narrow": 2})
    assert "1 of the capture's 2 partitions" in refusal(*replay, "--yes")
