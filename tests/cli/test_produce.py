import json
import signal

import pytest

from siltmq._broker.messages.sending import Sender
from siltmq._cli.client.remote import RefusalError, Remote
from siltmq._cli.status import CommandError
from siltmq._errors import ErrorCode, RefusedError
from tests.support.observation import eventually


@pytest.fixture
def stored(api):
    def read(topic, field="value"):
        messages, fields = [], {"limit": 10_000}
        while page := (reply := api.ask("POST", f"topics/{topic}/read", fields)[1]).get("messages"):
            messages += page
            fields["positions"] = reply["positions"]
        messages.sort(key=lambda each: (each["partition"], each["offset"]))
        return [each[field] for each in messages]

    return read


def test_lines_become_messages_with_keys_headers_and_a_tag(command, stored):
    line = r"produce p-lines --key-separator '\t' --tag paid -H amount=a=b"
    told = command(line, "k\tv\tw\r\n\r\n \r\n\té".encode("utf-16")).out
    assert told == "Sent 2 messages to p-lines. Passed over 2 blank lines.\n"
    assert (stored("p-lines", "key"), stored("p-lines")) == (["k", ""], ["v\tw", "é"])
    headers = [{"name": "amount", "value": "a=b"}, {"name": "silt-tag", "value": "paid"}]
    assert stored("p-lines", "headers") == [headers, headers]


def test_files_are_sent_in_order_and_in_as_many_requests_as_they_need(command, stored, tmp_path):
    values = [*map(str, range(1200)), *["\x01" * 60_000] * 15, "é" * 400_000]
    (tmp_path / "a").write_text("\n".join(values[:1100]))
    (tmp_path / "b").write_text("\n".join(values[1100:]))
    assert "missing" in command("produce p-files a missing", status=2).err
    headers = " ".join(f"-H h{n}=1" for n in range(7))
    assert json.loads(command(f"produce p-files a b --json {headers}").out)["sent"] == len(values)
    assert stored("p-files") == values


def test_json_lines_give_fields_and_documents_keep_every_digit(command, stored, api):
    lines = b"""
        {"key": 7, "value": {"sum": 1.10, "id": 12345678901234567890123}, "headers": {"n": 5}}
        { "value" : null , "key" : {"base64": "/w=="}, "timestamp": 5 }
        {"value": "later", "delay": "1h"}"""
    command("produce p-fields", lines)
    assert stored("p-fields") == ['{"sum": 1.10, "id": 12345678901234567890123}', None]
    assert stored("p-fields", "key") == ["7", {"base64": "/w=="}]
    assert stored("p-fields", "headers")[0] == [{"name": "n", "value": "5"}]
    command("produce p-fields --delay 2h", b"also later")
    assert len(api.get("topics/p-fields/delayed")["messages"]) == 2


def test_documents_are_sent_as_they_are_and_a_doubtful_one_is_not_guessed_at(command, stored):
    order, reading = '{"id": 7,  "value": 1.50}', '{"timestamp": 1, "value": 21.5}'
    command("produce p-documents", order.encode())
    command("produce p-documents --key-field id", order.encode())
    assert "--format" in command("produce p-documents", reading.encode(), status=2).err
    command("produce p-documents --format lines", reading.encode())
    assert stored("p-documents") == [order, order, reading]
    assert stored("p-documents", "key") == [None, "7", None]


def test_a_file_that_is_named_as_json_lines_must_have_them(command, stored, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"sum": 1}\n{"sum": ')
    assert "a.jsonl, line 2: it is not JSON" in command("produce p-named a.jsonl", status=2).err
    assert stored("p-named") == ['{"sum": 1}']


def test_bytes_and_whole_files_are_not_decoded(command, stored):
    command("produce p-bytes --format bytes", b"\xff\r\n\x00")
    command("produce p-bytes --format whole --key é", b"\xff\n\n")
    assert stored("p-bytes") == [{"base64": "/w0="}, "\0", {"base64": "/woK"}]
    assert stored("p-bytes", "key")[2] == "é"


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (b'{"value": "x"', "not JSON"),
        (b"[1]", "not a JSON object"),
        (b'{"valeu": "x"}', "Is it 'value'?"),
        (b'{"value": "x", "value": "y"}', "twice"),
        (b'{"value": "x", "truncated": true}', "cut short"),
        (b'{"value": "caf\xe9"}', "--encoding"),
        (b'{"value": "x", "delay": "soon"}', "delay: 'soon'"),
        (b'{"value": "x", "partition": 9}', "no partition 9"),
        (b'{"value": "%s"}' % (b"x" * 1_100_000), "max.message.bytes"),
        (b'{"value": "%s"}' % (b"x" * 5_000_000), "max.message.bytes"),
    ],
    ids=range(10),
)
def test_all_before_a_bad_line_is_sent_and_nothing_after_it(command, stored, request, bad, words):
    topic = f"p-bad-{request.node.callspec.id}"
    lines = b'{"value": "a"}\n\n{"value": "b"}\n%s\n{"value": "c"}\n' % bad
    error = command(f"produce {topic} --jsonl", lines, status=2).err
    assert error.startswith("siltmq: the standard input, line 4: ")
    assert words in error
    assert "Sent 2 messages: all before line 4" in error
    assert stored(topic) == ["a", "b"]
    command(f"produce {topic} --jsonl --from-line 5", lines)
    assert stored(topic) == ["a", "b", "c"]


SPREAD = b"".join(b'{"value": "%d", "partition": %d}\n' % (n, n % 2) for n in range(1, 5))


def fail_partition_1_once(monkeypatch, code):
    send, failures = Sender.send, [RefusedError(code, "injected")]

    async def flaky(self, topic, partition, *arguments, **options):
        if partition == 1 and failures:
            raise failures.pop()
        return await send(self, topic, partition, *arguments, **options)

    monkeypatch.setattr(Sender, "send", flaky)


def test_only_what_the_broker_has_refused_is_sent_again(command, stored, api, monkeypatch):
    api.post("topics", name="p-again", partitions=2)
    fail_partition_1_once(monkeypatch, ErrorCode.NOT_ENOUGH_REPLICAS)
    assert command("produce p-again --jsonl", SPREAD).out == "Sent 4 messages to p-again.\n"
    assert stored("p-again") == ["2", "4", "1", "3"]


def test_what_may_be_stored_is_named_and_never_sent_again(command, stored, api, monkeypatch):
    api.post("topics", name="p-doubt", partitions=2)
    fail_partition_1_once(monkeypatch, ErrorCode.REQUEST_TIMED_OUT)
    out, error = command("produce p-doubt --jsonl --json", SPREAD, status=2)
    assert "and lines 2, 4; lines 1, 3 may or may not be stored" in error
    expected = {"sent": 2, "next_line": 1, "later_lines_stored": [2, 4], "lines_in_doubt": [1, 3]}
    assert expected.items() < json.loads(out).items()
    assert stored("p-doubt") == ["2", "4"]


def test_a_lost_reply_leaves_its_lines_in_doubt(command, stored, monkeypatch):
    post = Remote.post_encoded

    def lose_reply(*arguments):
        post(*arguments)
        raise CommandError("it broke off")

    monkeypatch.setattr(Remote, "post_encoded", lose_reply)
    assert "lines 1-2 may or may not be" in command("produce p-lost", b"a\nb", status=2).err
    assert stored("p-lost") == ["a", "b"]


def test_ctrl_c_waits_for_the_reply_that_is_under_way(command, stored, monkeypatch):
    post = Remote.post_encoded

    def interrupt(*arguments):
        signal.raise_signal(signal.SIGINT)
        return post(*arguments)

    monkeypatch.setattr(Remote, "post_encoded", interrupt)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        error = command("produce p-stopped", b"x\n" * 1001, status=130).err
    finally:
        signal.signal(signal.SIGINT, before)
    assert "Sent 1,000 messages: all before line 1001 of" in error
    assert len(stored("p-stopped")) == 1000


def test_a_slow_pipes_lines_are_sent_while_it_is_open(spawn, stored):
    process = spawn("produce p-slow")
    process.stdin.write(b"first\nsec")
    process.stdin.flush()
    eventually(lambda: stored("p-slow") == ["first"])
    assert process.communicate(b"ond", 60) == (b"Sent 2 messages to p-slow.\n", b"")
    assert stored("p-slow") == ["first", "second"]


def test_options_that_make_no_sense_are_refused_before_anything_is_sent(command, stored):
    for options, words in {
        "--key k --key-separator :": "only one",
        "--jsonl --key-separator :": "doesn't go with",
        "--encoding rot13": "--encoding",
        "--header nothing": "NAME=VALUE",
        "--delay 30": "not a time",
        "--deliver-at 15m": "is past",
        "--key-separator :": "line 1: it has no ':'",
        ".": "is a directory",
    }.items():
        assert words in command(f"produce p-none {options}", b"x", status=2).err
    assert stored("p-none") == []


def test_a_documents_own_id_is_not_dropped_as_if_consume_had_printed_it(command, stored):
    row = b'{"id": 1, "key": "theme", "value": "dark"}'
    assert "--format lines" in command("produce p-rows", row, status=2).err
    assert stored("p-rows") == []


def test_a_run_from_a_later_line_reads_the_file_as_a_run_from_its_first(command, stored):
    fields = b'{"key": "a", "value": "1"}\n'
    lines = b"\n" + fields + b'{"key": "b", "valeu": "2"}\n{"value": "3"}'
    assert "Is it 'value'?" in command("produce p-resumed --from-line 3", lines, status=2).err
    command("produce p-resumed --from-line 4", lines)
    assert "--format" in command("produce p-resumed --from-line 2", b"x\n" + fields, status=2).err
    assert stored("p-resumed") == ["3"]


def test_the_way_to_go_on_in_a_later_file_sends_nothing_twice(command, tmp_path):
    (tmp_path / "a").write_bytes(b"1\n2\n")
    (tmp_path / "b").write_bytes(b"3\n\xff\n")
    error = command("produce p-later a b", status=2).err
    assert error.endswith(
        "of b. --from-line 2 goes on there, if you leave out the files before it\n"
    )


def test_a_gateways_timeout_leaves_its_lines_in_doubt(command, monkeypatch):
    def time_out(*_):
        raise RefusalError(504, {"detail": "no answer"}, "")

    monkeypatch.setattr(Remote, "post_encoded", time_out)
    assert "line 1 may or may not be" in command("produce p-gateway", b"a", status=2).err


def test_a_password_in_the_servers_url_is_not_repeated(command, shared_broker):
    url = shared_broker.http_url.replace("://", "://:hunter2@")
    error = command(f"produce p-none --server {url}", b"x", status=2).err
    assert error == "siltmq: --server: expected a URL such as http://127.0.0.1:9080\n"
