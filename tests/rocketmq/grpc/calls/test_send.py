import gzip
import hashlib
import time
import zlib

import pytest

from tests.support.observation import eventually, metric
from tests.support.rocketmq_grpc import code_of, message, span

MIB = 1 << 20


def in_ms(ms):
    return span(int(time.time() * 1000) + ms)


def bodies(messages):
    return sorted(each.body for each in messages)


def test_a_message_comes_back_with_all_that_it_was_sent_with(stubs, topic, group):
    system = {"tag": "paid", "keys": ["k1", "k2"], "message_group": "ü", "trace_context": "00-ab"}
    system |= {"born_host": "shop-7", "born_timestamp": span(1_234_567), "message_type": "FIFO"}
    properties = {"région": "eu\x01", "empty": "", "TAGS": "mine", "silt-delay-ms": "99999"}
    receipt = stubs.send(topic, b"\x00\xff", properties, **system)
    [got] = stubs.receive(topic, group)
    assert (got.topic.name, got.body, dict(got.user_properties)) == (topic, b"\x00\xff", properties)
    sent, shown = message(topic, **system).system_properties, got.system_properties
    for name in system:
        assert getattr(shown, name) == getattr(sent, name), name
    assert (shown.message_id, shown.queue_offset) == (receipt.message_id, receipt.offset)
    assert shown.body_digest.checksum == hashlib.md5(b"\x00\xff").hexdigest().upper()
    assert (shown.delivery_attempt, shown.body_encoding) == (1, 1)


def test_a_batch_gets_a_receipt_for_each_message_and_keeps_each_groups_order(stubs, topic, group):
    batch = [message(topic, b"%03d" % n, message_group=f"g{n % 7}") for n in range(200)]
    entries = stubs.ok("SendMessage", messages=batch).entries
    assert [e.message_id for e in entries] == [m.system_properties.message_id for m in batch]
    got = [(m.system_properties, m.body) for m in stubs.receive(topic, group, batch_size=5000)]
    assert {s.message_id: s.queue_offset for s, _ in got} == {
        e.message_id: e.offset for e in entries
    }
    assert len({(s.message_group, s.queue_id) for s, _ in got}) == 7
    assert [b for s, b in got if s.message_group == "g3"] == [m.body for m in batch[3::7]]


def test_sends_go_to_the_queue_that_a_client_names_or_else_all_over(stubs, topic, group):
    for _ in range(60):
        stubs.send(topic)
    assert {m.system_properties.queue_id for m in stubs.receive(topic, group)} == {0, 1, 2, 3}
    for queue in (2, 0, 0, 0, 3, 0):
        stubs.send(topic, b"%d" % queue, queue_id=queue)
    got = stubs.receive(topic, group)
    assert [b"%d" % m.system_properties.queue_id for m in got] == [m.body for m in got]


@pytest.mark.parametrize("pack", [gzip.compress, zlib.compress])
@pytest.mark.parametrize("size", [10, 4 * MIB])
def test_a_compressed_body_is_stored_inflated(stubs, topic, group, pack, size):
    stubs.send(topic, pack(b"z" * size), body_encoding="GZIP")
    [got] = stubs.receive(topic, group)
    assert (got.body == b"z" * size, got.system_properties.body_encoding) == (True, 1)


@pytest.mark.parametrize(
    ("kind", "checksum"),
    [
        ("CRC32", f"{zlib.crc32(b'c'):X}"),
        ("CRC32", f"{zlib.crc32(b'c'):08x}"),
        ("MD5", hashlib.md5(b"c").hexdigest().upper()),
        ("SHA1", hashlib.sha1(b"c").hexdigest()),
    ],
)
def test_a_digest_is_verified(stubs, topic, kind, checksum):
    digest = {"type": kind, "checksum": checksum}
    stubs.send(topic, b"c", body_digest=digest)
    response = stubs.call("SendMessage", messages=[message(topic, b"d", body_digest=digest)])
    assert code_of(response) == "MESSAGE_CORRUPTED"


def test_one_bad_message_refuses_its_whole_request(stubs, topic, group):
    packed = {"body_encoding": "GZIP"}
    cases = [
        ("ILLEGAL_TOPIC", message("a b")),
        ("MESSAGE_CORRUPTED", message("another")),
        ("ILLEGAL_MESSAGE_ID", message(topic, message_id=" ")),
        ("ILLEGAL_MESSAGE_TAG", message(topic, tag="a|b")),
        ("ILLEGAL_MESSAGE_PROPERTY_KEY", message(topic, b"", {"": "x"})),
        ("MESSAGE_PROPERTIES_TOO_LARGE", message(topic, b"", {"p": "x" * 70_000})),
        ("MESSAGE_PROPERTY_CONFLICT_WITH_TYPE", message(topic, message_type="FIFO")),
        ("MESSAGE_PROPERTY_CONFLICT_WITH_TYPE", message(topic, message_type="DELAY")),
        ("ILLEGAL_DELIVERY_TIME", message(topic, delivery_timestamp={"seconds": 1 << 62})),
        ("NOT_IMPLEMENTED", message(topic, message_type="PRIORITY")),
        ("MESSAGE_CORRUPTED", message(topic, b"plain", **packed)),
        ("MESSAGE_CORRUPTED", message(topic, gzip.compress(b"cut short")[:-3], **packed)),
        ("MESSAGE_CORRUPTED", message(topic, gzip.compress(b"twice") * 2, **packed)),
        ("MESSAGE_BODY_TOO_LARGE", message(topic, gzip.compress(bytes(30 * MIB), 1), **packed)),
        ("MESSAGE_BODY_TOO_LARGE", message(topic, bytes(4 * MIB + 140_000))),
        ("PAYLOAD_TOO_LARGE", message(topic, bytes(5 * MIB))),
    ]
    for code, bad in cases:
        assert code_of(stubs.call("SendMessage", messages=[message(topic), bad])) == code
    for count in (0, 1025):
        assert (
            code_of(stubs.call("SendMessage", messages=[message(topic)] * count)) == "BAD_REQUEST"
        )
    assert stubs.receive(topic, group) == []


def test_a_view_takes_no_sends_and_says_why(stubs, api, topic):
    api.post("topics", name=f"{topic}-view", settings={"view.source": topic})
    response = stubs.call("SendMessage", messages=[message(f"{topic}-view")])
    assert code_of(response) == "ILLEGAL_TOPIC"


def test_a_recall_handle_cancels_its_own_message_of_a_batch_and_no_other(stubs, topic, group):
    soon = {"message_type": "DELAY", "delivery_timestamp": in_ms(3_600_000)}
    past = {"message_type": "DELAY", "delivery_timestamp": span(5)}
    batch = [message(topic, b"past", **past), message(topic, b"1", **soon), message(topic, **soon)]
    come, first, second = stubs.ok("SendMessage", messages=batch).entries
    assert not come.recall_handle
    recall = {"topic": {"name": topic}, "recall_handle": second.recall_handle}
    for _ in range(2):
        assert stubs.ok("RecallMessage", **recall).message_id == second.message_id
    stubs.route(f"{topic}-2")
    for wrong in {"topic": {"name": f"{topic}-2"}}, {"recall_handle": "9999999999-1"}:
        assert code_of(stubs.call("RecallMessage", **recall | wrong)) == "BAD_REQUEST"
    assert bodies(stubs.receive(topic, group)) == [b"past"]
    assert stubs.ok("RecallMessage", **recall | {"recall_handle": first.recall_handle})


def test_a_transaction_ends_once_and_an_unknown_verdict_leaves_it_open(stubs, topic, group):
    kept, dropped = (stubs.send(topic, body, message_type="TRANSACTION") for body in (b"k", b"d"))

    def end(receipt, resolution):
        fields = {"transaction_id": receipt.transaction_id, "resolution": resolution}
        return code_of(stubs.call("EndTransaction", topic={"name": topic}, **fields))

    assert end(kept, "TRANSACTION_RESOLUTION_UNSPECIFIED") == "OK"
    assert stubs.receive(topic, group) == []
    assert [end(kept, "COMMIT"), end(kept, "COMMIT"), end(dropped, "ROLLBACK")] == ["OK"] * 3
    assert [end(kept, "ROLLBACK"), end(dropped, "COMMIT")] == ["PRECONDITION_FAILED"] * 2
    kept.transaction_id = "mine"
    assert end(kept, "COMMIT") == "INVALID_TRANSACTION_ID"
    assert bodies(stubs.receive(topic, group)) == [b"k"]


def test_traces_name_the_clients_and_metrics_count_the_calls(broker, stubs, api, topic, group):
    api.patch(f"topics/{topic}/settings", {"trace.enable": True})
    sends = 'rocketmq_grpc_request_duration_seconds_count{request="SendMessage"}'
    before = metric(broker, sends)
    stubs.send(topic, keys=["order-1"])
    stubs.ack(group, *stubs.receive(topic, group))

    def events():
        journeys = api.get(f"topics/{topic}/traces?key=order-1")["messages"]
        return journeys and len(journeys[0]["events"]) == 3 and journeys[0]["events"]

    stored, delivered, _ = eventually(events)
    assert [(e["client"], e["host"]) for e in (stored, delivered)] == [("tester", "127.0.0.1")] * 2
    assert metric(broker, sends) == before + 1
    assert metric(broker, "rocketmq_grpc_connections") >= 1
