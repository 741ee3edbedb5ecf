import json
import socket
import time

import pytest
from confluent_kafka import Producer

from siltmq import Broker
from siltmq._http.pages import FoundMessages
from tests.support.batches import Record
from tests.support.probes import http_get, produce

MIB = 1 << 20


@pytest.fixture(scope="module")
def broker():
    with Broker() as broker:
        produce(broker, "orders", *(Record(b"%d" % n, b"k%d" % (n % 2), n) for n in range(150)))
        yield broker


def get(broker, topic, query=""):
    status, body = http_get(f"{broker.http_url}/api/v1/topics/{topic}/messages?{query}")
    if status == 200:
        FoundMessages.model_validate_json(body, strict=True)
    return status, json.loads(body)


def offsets(broker, query):
    return [message["offset"] for message in get(broker, "orders", query)[1]["messages"]]


def test_a_real_producers_compressed_message_is_found_by_silt_keys(broker):
    producer = Producer({"bootstrap.servers": broker.bootstrap_servers, "compression.type": "zstd"})
    headers = [("silt-keys", b"ann invoice-7"), ("empty", None)]
    producer.produce("paid", "é" * 200, "order 1", 0, timestamp=1234, headers=headers)
    assert producer.flush(30) == 0
    message = {
        "partition": 0,
        "offset": 0,
        "timestamp": 1234,
        "key": "order 1",
        "value": "é" * 200,
        "headers": [
            {"name": "silt-keys", "value": "ann invoice-7"},
            {"name": "empty", "value": None},
        ],
        "value_bytes": 400,
        "truncated": False,
    }
    reply = {"messages": [message], "next": None, "exhaustive": True}
    for query in ("key=invoice-7", "key=order+1", "key=order%201", ""):
        assert get(broker, "paid", query) == (200, reply)


def test_each_parameter_is_optional(broker):
    assert offsets(broker, "") == offsets(broker, "from=&to=&limit=") == list(range(149, 49, -1))
    assert offsets(broker, "key=k0&limit=2") == [148, 146]
    assert offsets(broker, "from=147") == [149, 148, 147]
    assert offsets(broker, "to=1&partition=0&exhaustive=true") == [1, 0]
    assert offsets(broker, "key=k1&from=3&to=7") == [7, 5, 3]
    assert offsets(broker, "key=") == []


def test_next_leads_to_the_following_page(broker):
    following = get(broker, "orders")[1]["next"]
    assert offsets(broker, f"before={following}") == list(range(49, -1, -1))
    assert get(broker, "orders", f"before={following}&limit=50")[1]["next"] is None


def test_bytes_that_are_not_text_go_in_percent_encoded_and_come_out_as_base64(broker):
    produce(broker, "binary", Record(b"\x80", b"\xff\x00", headers=[("h", b"\xfe")]), Record(None))
    [message] = get(broker, "binary", "key=%FF%00")[1]["messages"]
    assert (message["key"], message["value"]) == ({"base64": "/wA="}, {"base64": "gA=="})
    assert message["headers"] == [{"name": "h", "value": {"base64": "/g=="}}]
    newest = get(broker, "binary")[1]["messages"][0]
    assert (newest["key"], newest["value"]) == (None, None)


def test_a_huge_text_is_cut_between_characters(broker):
    produce(broker, "huge", "€".encode() * MIB, codec="zstd")
    [message] = get(broker, "huge")[1]["messages"]
    assert message["value"] == "€" * (MIB // 3)
    assert (message["truncated"], message["value_bytes"]) == (True, 3 * MIB)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("from=yesterday", "from must be milliseconds since 1970, not 'yesterday'"),
        ("to=9223372036854775808", "to must be milliseconds"),
        ("limit=1.5", "limit must be a whole number"),
        ("limit=-1", "limit must be from 1 to 10,000"),
        ("partition=%D9%A3", "partition must be a whole number"),
        ("from=2&to=1", "from is later than to"),
        ("keys=k1", "'keys' is no parameter"),
        ("key=a&key=b", "key is given twice"),
        ("before=1.2", "before must be the next of an earlier page"),
        ("exhaustive=perhaps", "exhaustive must be true or false"),
    ],
)
def test_a_bad_parameter_is_named(broker, query, words):
    status, reply = get(broker, "orders", query)
    assert status == 400
    assert words in reply["detail"]


def test_an_unknown_topic_is_not_found_and_not_created(broker):
    for _ in range(2):
        assert get(broker, "absent") == (404, {"detail": "the topic does not exist"})


def test_damage_and_an_offline_shard_have_statuses_of_their_own(tmp_path):
    with Broker(tmp_path) as broker:
        produce(broker, "orders", Record(b"first", b"k"))
    (segment,) = tmp_path.glob("shard-*/*.log")
    segment.write_bytes(segment.read_bytes().replace(b"first", b"firsT"))
    with Broker(tmp_path) as broker:
        status, reply = get(broker, "orders", "key=k")
        assert (status, "damaged" in reply["detail"]) == (500, True)
        assert str(tmp_path) not in reply["detail"]
        assert str(segment) in http_get(f"{broker.http_url}/healthz")[1]
    segment.with_name("manifest").write_bytes(b"garbled")
    with Broker(tmp_path) as broker:
        assert get(broker, "orders", "key=k")[0] == 503


def test_clients_that_never_read_hold_only_so_much(broker, monkeypatch):
    monkeypatch.setattr("siltmq._http.pages._MAX_UNSENT_BYTES", 20 * MIB)
    produce(broker, "large", *[b"x" * (MIB - 200)] * 16, codec="zstd")
    host, port = broker.http_url.removeprefix("http://").split(":")
    with socket.create_connection((host, int(port))) as stalled:
        stalled.sendall(b"GET /api/v1/topics/large/messages HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert stalled.recv(12) == b"HTTP/1.1 200"
        status, reply = get(broker, "large")
        assert (status, "yet to read their replies" in reply["detail"]) == (503, True)
        assert get(broker, "orders")[0] == 200
    while get(broker, "large")[0] != 200:
        time.sleep(0.05)
