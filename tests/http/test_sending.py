import base64
import json

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from siltmq import Broker
from siltmq._broker.messages.sending import Sender
from siltmq._errors import ErrorCode, RefusedError
from siltmq._http import bodies
from siltmq._http.routes.sending import SendRefusal, SentMessages
from tests.support.observation import eventually
from tests.support.rest import Api

MIB = 1 << 20


def stored(api, topic):
    found = api.get(f"topics/{topic}/messages?limit=1000")["messages"]
    return sorted(found, key=lambda message: (message["partition"], message["offset"]))


def test_a_kafka_client_reads_every_field_of_a_message(server, api):
    reply = api.post(
        "topics/fields/messages",
        key={"base64": "/wA="},
        value="é",
        headers={"region": "eu", "none": None},
        tag="paid",
        keys=["ann", "invoice-7"],
        partition=2,
        timestamp="2030-01-01T01:00:00.5+01:00",
    )
    assert reply == {"messages": [{"outcome": "stored", "id": "2-0", "partition": 2, "offset": 0}]}
    SentMessages.model_validate(reply, strict=True)
    consumer = Consumer({"bootstrap.servers": server.bootstrap_servers, "group.id": "fields"})
    consumer.assign([TopicPartition("fields", 2, 0)])
    message = consumer.poll(30)
    consumer.close()
    assert (message.key(), message.value()) == (b"\xff\0", "é".encode())
    assert message.timestamp()[1] == 1_893_456_000_500
    assert message.headers() == [
        ("region", b"eu"),
        ("none", None),
        ("silt-tag", b"paid"),
        ("silt-keys", b"ann invoice-7"),
    ]


def test_what_a_look_up_gives_can_be_sent_again(api):
    headers = [{"name": "h", "value": {"base64": "/w=="}}, {"name": "h", "value": ""}]
    fields = {"key": "", "value": None, "headers": headers, "timestamp": 5, "partition": 1}
    api.post("topics/again/messages", **fields)
    assert fields.items() <= stored(api, "again")[0].items()


def test_a_key_goes_where_a_java_client_would_put_it_and_keyless_ones_stay_together(server, api):
    keys = [f"order-{n}" for n in range(12)]
    messages = [{"key": key, "value": key} for key in keys] + [{"value": "x"}] * 3
    sent = api.post("topics/dealt/messages", messages=messages)["messages"]
    values = {f"{m['partition']}-{m['offset']}": m["value"] for m in stored(api, "dealt")}
    assert [values[each["id"]] for each in sent] == [*keys, "x", "x", "x"]
    assert len({each["partition"] for each in sent[12:]}) == 1
    producer = Producer({"bootstrap.servers": server.bootstrap_servers, "partitioner": "murmur2"})
    theirs = {}
    for key in keys:
        producer.produce("dealt", "", key, on_delivery=lambda _, m: theirs.update({m.key(): m}))
    assert producer.flush(30) == 0
    assert [e["partition"] for e in sent[:12]] == [theirs[k.encode()].partition() for k in keys]


def test_messages_that_outgrow_one_batch_are_stored_in_order(api):
    messages = [{"value": str(n) * 400_000, "partition": 0} for n in range(7)]
    sent = api.post("topics/split/messages", messages=messages)["messages"]
    assert [each["offset"] for each in sent] == list(range(7))


def test_the_largest_message_passes_in_base64_and_a_larger_one_stores_nothing(api):
    def message(size):
        return {"value": {"base64": base64.b64encode(b"\xff" * size).decode()}, "partition": 0}

    largest = 1_048_588 - 72
    body = {"messages": [{"value": "small"}, message(largest + 1)]}
    detail = "message 1 takes 1,048,589 bytes, and max.message.bytes is 1,048,588"
    assert api.ask("POST", "topics/largest/messages", body) == (413, {"detail": detail})
    assert stored(api, "largest") == []
    api.post("topics/largest/messages", **message(largest))
    assert [each["value_bytes"] for each in stored(api, "largest")] == [largest]


@pytest.mark.parametrize(
    ("body", "start"),
    [
        ({}, "value: Field required"),
        ({"vaule": "x"}, "vaule: Extra inputs"),
        ({"value": {"a": 1}}, "value: it must be text or"),
        ({"value": {"base64": "a"}}, "value: it is not base64"),
        ({"value": "\ud800"}, "value: it has half of a surrogate"),
        ({"value": "", "headers": {"n": 1}}, "headers[0].value: it must be text"),
        ({"value": "", "tag": "a", "headers": {"silt-tag": "b"}}, "body: silt-tag is given both"),
        ({"value": "", "headers": [{"name": "", "value": ""}] * 1001}, "headers: "),
        ({"value": "", "keys": ["a b"]}, "body: each of keys is one word"),
        ({"value": "", "partition": 3}, "message 0: there is no partition 3; the topic has 3"),
        ({"value": "", "timestamp": -1}, "timestamp: it is negative"),
        ({"value": "", "timestamp": 2**63}, "timestamp: it is too large"),
        ({"value": "", "delay": "soon"}, "delay: 'soon' is not a time such as"),
        ({"value": "", "delay": "-5s"}, "delay: it is negative"),
        ({"value": "", "delay": True}, "delay: it must be whole milliseconds"),
        ({"value": "", "delay": 1, "deliver_at": 1}, "body: give delay or deliver_at"),
        ({"value": "", "deliver_at": "2030-01-01T10:00"}, "deliver_at: it must be milliseconds"),
        ({"messages": []}, "messages: List should have at least 1"),
        ({"messages": [{"value": ""}] * 1001}, "messages: List should have at most 1000"),
        ({"messages": [{"value": ""}, {"value": 1}]}, "messages[1].value: it must be text"),
        (b"", "body: Field required"),
        (b'{"value": "a", "value": "b"}', "body: an object has one name twice"),
        (b"null", "body: Input should be"),
        (b"[]", "body: Input should be"),
        (b'{"value": ', "body: it is not JSON: Expecting value: line 1 column 11"),
        (b'{"value": "\xff"}', "body: it is not UTF-8"),
        (b"[" * 5000, "body: it is nested too deeply"),
        (b'{"delay": ' + b"1" * 4000 + b"}", "body: it is not JSON: a number has more"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_bad_input_gets_400_with_its_place_and_stores_nothing(api, body, start):
    api.ask("POST", "topics/bad/messages", {"value": "", "partition": 9})
    status, reply = api.ask("POST", "topics/bad/messages", body)
    assert (status, reply["detail"][: len(start)]) == (400, start)
    assert stored(api, "bad") == []


def test_a_web_page_cannot_send(api):
    origin = {"Origin": "https://page.example"}
    assert api.ask("POST", "topics/paged/messages", {"value": ""}, origin)[0] == 403
    assert api.ask("GET", "topics/paged/messages")[0] == 404


def test_a_body_is_limited_in_bytes_and_in_values_but_a_text_may_hold_anything(api):
    too_long = {"Content-Length": str(4 * MIB + 1)}
    assert api.ask("POST", "topics/limits/messages", None, too_long)[0] == 413
    for value in ([], "", 0, "\\"):
        status, reply = api.ask("POST", "topics/limits/messages", {"keys": [value] * 50_000})
        assert (status, reply["detail"]) == (413, "a body has at most 20,000 JSON values")
    assert api.ask("POST", "topics/limits/messages", dict.fromkeys(range(1001)))[0] == 413
    api.post("topics/limits/messages", value=json.dumps([{"a": "\\"}] * 50_000))


def test_clients_that_stall_in_large_bodies_keep_out_only_large_ones_and_not_for_ever(monkeypatch):
    monkeypatch.setattr(bodies, "MAX_HELD_BYTES", MIB)
    large = {"value": "x" * 100_000}
    with Broker() as broker:
        api = Api(broker)
        headers = {"Content-Length": str(MIB), "Expect": "100-continue"}
        stalled = api.begin("POST", "topics/t/messages", None, headers)
        assert stalled.sock.recv(100).startswith(b"HTTP/1.1 100")
        assert api.ask("POST", "topics/t/messages", large)[0] == 503
        api.post("topics/t/messages", value="small")
        stalled.close()
        eventually(lambda: api.ask("POST", "topics/t/messages", large)[0] == 200)
        with monkeypatch.context() as impatient:
            impatient.setattr(bodies, "READ_TIMEOUT_S", 0.05)
            assert (
                api.ask("POST", "topics/t/messages", None, {"Content-Length": str(MIB)})[0] == 408
            )
        api.post("topics/t/messages", **large)


def test_a_topic_is_not_created_if_the_settings_or_its_name_forbid_it():
    with Broker(settings={"auto.create.topics.enable": "false"}) as broker:
        assert Api(broker).ask("POST", "topics/new/messages", {"value": ""})[0] == 404
        assert Api(broker).ask("POST", "topics/a%20b/messages", {"value": ""})[0] == 400


def test_a_partial_failure_says_what_became_of_each_message(monkeypatch):
    send = Sender.send

    async def failing(self, topic, partition, records, **options):
        codes = {b"r": ErrorCode.NOT_ENOUGH_REPLICAS, b"u": ErrorCode.REQUEST_TIMED_OUT}
        if code := codes.get(records[0].value[:1]):
            raise RefusedError(code, "injected")
        return await send(self, topic, partition, records, **options)

    monkeypatch.setattr(Sender, "send", failing)
    places = [("a", 0), ("r", 1), ("b", 2), ("u", 2), ("c", 2)]
    messages = [{"value": letter * 600, "partition": partition} for letter, partition in places]
    with Broker(settings={"num.partitions": 3, "message.max.bytes": 1024}) as broker:
        status, reply = Api(broker).ask("POST", "topics/t/messages", {"messages": messages})
        assert [each["value"][0] for each in stored(Api(broker), "t")] == ["a", "b"]
    SendRefusal.model_validate(reply, strict=True)
    assert (status, reply["detail"]) == (503, "injected (2 of 5 messages are stored)")
    assert [(each["outcome"], each["id"]) for each in reply["messages"]] == [
        ("stored", "0-0"),
        ("refused", None),
        ("stored", "2-0"),
        ("unknown", None),
        ("refused", None),
    ]
