import random
import re
import signal
import socket
import stat
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from siltmq import Broker
from siltmq._traffic.capture.reader import Capture
from siltmq._traffic.recorder import Recorder
from tests.support.batches import Record
from tests.support.observation import eventually
from tests.support.probes import http_get, produce
from tests.support.process import DIE_WITH_PARENT, SILTMQ
from tests.support.traffic import (
    PAST_MS,
    Stored,
    client_settings,
    create,
    fill,
    refusal,
    topics_of,
    traffic,
)

WHOLE = "--from", "start", "--until", "end"


@pytest.fixture(scope="module")
def record(broker):
    """Its topic `ticks` has ten messages a second apart, by turns in two partitions."""
    create(broker, "ticks", 2)
    fill(broker, "ticks", [Stored(n % 2, PAST_MS + 1000 * n, None, b"%d" % n) for n in range(10)])

    def run(path, *arguments):
        result = traffic("record", path, "-b", broker.bootstrap_servers, *arguments)
        assert result.status == 0, result.err
        return Capture(path)

    return run


@contextmanager
def recording(broker, path, topic):
    arguments = "traffic", "record", path, "-b", broker.bootstrap_servers, "-t", topic
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*DIE_WITH_PARENT, *SILTMQ, *arguments], **pipes) as process:
        try:
            assert process.stderr.readline().startswith("Recording 1 topic")
            yield process
        finally:
            process.kill()


def test_it_only_reads_even_with_the_properties_of_a_live_consumer(path):
    def requests():
        pattern = r'request_duration_seconds_count{api="(\w+)"} (\S+)'
        return dict(re.findall(pattern, http_get(f"{broker.http_url}/metrics")[1]))

    live = "group.id=billing", "enable.auto.commit=true", "allow.auto.create.topics=true"
    with Broker() as broker:
        produce(broker, "orders", b"one", b"two")
        before = requests()
        command = "record", path, "-b", broker.bootstrap_servers, *(f"-X{each}" for each in live)
        assert "did you mean orders?" in refusal(*command, "-t", "order")
        assert traffic(*command, "-t", "orders", *WHOLE, "--json").json["messages"] == 2
        asked = {
            api for api, count in requests().items() if float(count) > float(before.get(api, 0))
        }
        assert asked - {"FindCoordinator"} == {"ApiVersions", "Metadata", "ListOffsets", "Fetch"}
        assert topics_of(broker) == {"orders": 1}


def test_a_shape_holds_no_sequence_of_the_contents(broker, record, path):
    secret = random.Random(4).randbytes
    written = [
        Stored(0, PAST_MS, secret(12), secret(200), [(secret(6).hex(), secret(20))])
        for _ in range(50)
    ]
    create(broker, "payments")
    fill(broker, "payments", written)
    fields = [
        field
        for each in written
        for field in (each.key, each.value, each.headers[0][0].encode(), each.headers[0][1])
    ]
    pieces = {field[at : at + 6] for field in fields for at in range(len(field) - 5)}

    def leaked(*options):
        assert record(path, "-t", "payments", *WHOLE, "--force", *options).messages == 50
        held = path.read_bytes()
        return pieces & {held[at : at + 6] for at in range(len(held))}

    assert leaked() == pieces
    assert leaked("--shape") == set()


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        (["--from", PAST_MS + 2500, "--until", PAST_MS + 6000], "3456"),
        (["--from", PAST_MS + 8000, "--until", "end"], "89"),
        (["--from", "start", "--duration", "2.5s"], "012"),
        (["--duration", "50ms"], ""),
    ],
)
def test_it_records_the_time_that_was_asked_for(record, path, limits, expected):
    assert (
        b"".join(each.value for each in record(path, "-t", "ticks", *limits)).decode() == expected
    )


@pytest.mark.parametrize("limit", [("--count", "3"), ("--size", "3 bytes")])
def test_it_stops_at_a_count_or_a_size(record, path, limit):
    assert record(path, "--pattern", "t.c.*", "--from", "start", *limit).messages == 3


def test_it_leaves_out_aborted_messages_and_ends_behind_the_markers(broker, record, path):
    create(broker, "ledger")
    producer = Producer(client_settings(broker) | {"transactional.id": "t"})
    producer.list_topics("ledger", 60)
    producer.init_transactions()
    for value, end in (("kept", producer.commit_transaction), ("no", producer.abort_transaction)):
        producer.begin_transaction()
        producer.produce("ledger", value)
        producer.flush()
        end()
    assert [each.value for each in record(path, "-t", "ledger", *WHOLE)] == [b"kept"]


def test_a_timestamp_that_cannot_be_true_is_kept_but_does_not_set_the_pace(broker, record, path):
    stamps = [PAST_MS, 2**60, 5, PAST_MS + 7]
    produce(broker, "odd", *(Record(b"v", timestamp=each) for each in stamps))
    read = list(record(path, "-t", "odd", *WHOLE))
    assert [each.timestamp_ms for each in read] == stamps
    assert [each.due_ms - PAST_MS for each in read] == [0, 0, 0, 7]


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_live_recording_survives_its_end(broker, path, ending):
    topic, began_ms = ending.name, time.time() * 1000 - 1
    produce(broker, topic, b"before")
    with recording(broker, path, topic) as process:
        produce(broker, topic, Record(b"during", timestamp=PAST_MS))
        eventually(lambda: Capture(path).messages)
        process.send_signal(ending)
        assert process.wait() == (0 if ending == signal.SIGINT else -ending)
    (read,) = Capture(path)
    assert (read.value, read.timestamp_ms, read.due_ms > began_ms) == (b"during", PAST_MS, True)
    assert ("cut off" in traffic("show", path).out) == (ending == signal.SIGKILL)


def test_what_is_deleted_under_it_is_reported(broker, record, path, monkeypatch):
    original, admin = Recorder.run, AdminClient(client_settings(broker))

    def trimmed(*arguments):
        (answer,) = admin.delete_records([TopicPartition("doomed", 0, 2)]).values()
        answer.result()
        original(*arguments)

    def deleted(recorder, *arguments):
        admin.delete_topics(["doomed"])["doomed"].result()
        recorder._connection.timeout_s = 0.1
        original(recorder, *arguments)

    produce(broker, "doomed", b"0", b"1", b"2")
    monkeypatch.setattr(Recorder, "run", trimmed)
    capture = record(path, "-t", "doomed", *WHOLE)
    assert [each.value for each in capture] == [b"2"]
    assert "were deleted before" in capture.warnings[0]

    monkeypatch.setattr(Recorder, "run", deleted)
    again = "record", path, "-b", broker.bootstrap_servers, "-t", "doomed", *WHOLE, "--force"
    assert traffic(*again).status == 2
    assert "ended early" in Capture(path).warnings[0]


def test_a_capture_is_private_and_replaces_a_file_only_when_told(broker, record, path):
    path.write_text("precious")
    path.chmod(0o644)
    command = "record", path, "-b", broker.bootstrap_servers
    assert "--overwrite" in refusal(*command, "-t", "ticks")
    assert "has no topic" in refusal(*command, "-t", "absent", "--force")
    assert path.read_text() == "precious"
    assert record(path, "-t", "ticks", *WHOLE, "--force").messages == 10
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "--topic or --pattern"),
        (["--pattern", "*"], "regular expression"),
        (["--pattern", "tick"], "no topic's whole name"),
        (["-t", "a b"], "can't name a topic"),
        (["-t", "ticks", "--until", "end"], "give --from"),
        (["-t", "ticks", "--from", "soon"], "--from: 'soon' is not a time"),
        (["-t", "ticks", "--count", "0"], "more than 0"),
        (["-t", "ticks", "-X", "acks"], "KEY=VALUE"),
    ],
)
def test_a_wrong_argument_gives_one_line(broker, path, arguments, words):
    assert words in refusal("record", path, "-b", broker.bootstrap_servers, *arguments)
    assert not path.exists()


def test_an_unreachable_cluster_gives_one_line(path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        line = refusal("record", path, "-b", address, "-t", "a", "--timeout", "200ms")
    assert f"cannot reach a Kafka cluster at {address}" in line


def test_a_missing_extra_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    assert "siltmq[traffic]" in refusal("record", path)
