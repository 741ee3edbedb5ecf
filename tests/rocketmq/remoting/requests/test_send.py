import base64
import random
import signal
import time
import zlib

import cramjam
import pytest

from siltmq import Broker
from siltmq._records.compression import Codec, deflate
from tests.support.batches import parse_records
from tests.support.data_requests import fetch
from tests.support.observation import eventually
from tests.support.probes import metadata
from tests.support.process import BrokerProcess
from tests.support.remoting import RemotingClient, batch_body, send_fields
from tests.support.rest import Api
from tests.support.rocketmq_records import decode_records
from tests.support.wire import WireClient

ILLEGAL_MESSAGE, NO_TOPIC, INVALID, ILLEGAL_OPERATION = 13, 17, 29, 604
COMMIT, ROLL_BACK = 8, 12
HALF = {"TRAN_MSG": "true"}
SETTINGS = {
    "rocketmq.delay.levels": "100ms,1h",
    "half.first.check.ms": 50,
    "half.check.interval.ms": 50,
    "half.max.checks": 2,
}
CODECS = {
    0x001: zlib.compress,
    0x301: zlib.compress,
    0x101: lambda body: bytes(deflate(Codec.LZ4, body)),
    0x201: lambda body: bytes(cramjam.zstd.compress(body)),
}


@pytest.fixture(scope="module")
def broker():
    with Broker(None, SETTINGS, rocketmq=True) as broker:
        yield broker


@pytest.fixture
def client(broker):
    with RemotingClient(broker.rocketmq_address) as client:
        yield client


@pytest.fixture
def topic():
    return f"t{random.SystemRandom().getrandbits(64):x}"


def records(broker, topic, partition=0):
    with WireClient(broker.bootstrap_servers) as kafka:
        return parse_records(fetch(kafka, 0, topic, partition).records)


def values(broker, topic, partition=0):
    return [record.value for record in records(broker, topic, partition)]


def create(broker, topic, settings):
    with WireClient(broker.bootstrap_servers) as kafka:
        configs = [{"name": name, "value": value} for name, value in settings.items()]
        asked = {"name": topic, "num_partitions": 1, "replication_factor": -1, "configs": configs}
        assert not kafka.ask("create_topics", 7, topics=[asked], timeout=9000).topics[0].error_code


def send_together(client, requests):
    return [client.response(opaque) for opaque in client.start_together(requests)]


def end(client, sent, verdict, group):
    fields = {"producerGroup": group, "commitOrRollback": verdict}
    fields["commitLogOffset"] = int(sent.fields["msgId"][-16:], 16)
    return client.call(37, fields | {"tranStateTableOffset": sent.fields["queueOffset"]})


def held(broker, topic, kind, query=""):
    return Api(broker).get(f"topics/{topic}/{kind}{query}")["messages"]


def test_a_first_send_creates_its_topic_and_later_ones_are_stored_and_answered_alike(
    broker, client, topic
):
    properties = {"UNIQ_KEY": "ID", "TAGS": "paid", "KEYS": "a b", "color": "red"}
    first, second = (client.send(topic, b"v", 2, properties, g=5, h=9, d=3) for _ in range(2))
    one, other = records(broker, topic, 2)
    assert (one.key, one.value, one.headers) == (other.key, other.value, other.headers)
    assert {("color", b"red"), ("silt-tag", b"paid"), ("silt-flag", b"9")} < set(one.headers)
    later_id = f"{int(first.fields['msgId'], 16) + 1:032X}"
    assert second.fields == first.fields | {"queueOffset": "1", "msgId": later_id}
    assert client.call(310, send_fields(topic, 3), b"v").code == NO_TOPIC


def test_request_10_has_long_names(broker, client, topic):
    for number in range(2):
        reply = client.ok(10, {"topic": topic, "queueId": 1, "properties": "k\x01v"}, b"v")
        assert (reply.fields["queueId"], reply.fields["queueOffset"]) == ("1", str(number))
    assert [record.headers[0] for record in records(broker, topic, 1)] == [("k", b"v")] * 2


def test_a_negative_queue_id_lets_the_broker_choose(broker, client, topic):
    queue = int(client.send(topic, b"v", -1).fields["queueId"])
    assert values(broker, topic, queue) == [b"v"]


@pytest.mark.parametrize("settings", [None, {"compression.type": "gzip"}])
def test_one_connections_sends_keep_their_order_whichever_way_each_goes(
    broker, client, topic, settings
):
    if settings:
        create(broker, topic, settings)
    rng, bodies, requests = random.Random(1), [], []
    for number in range(150):
        bodies.append(b"%d" % number + bytes(rng.choice([0] * 12 + [5000, 100_000, 300_000])))
        fields = send_fields(topic, 0, rng.choice([{}, {}, {}, {"DELAY": 0}]))
        is_packed = rng.random() < 0.2
        body = zlib.compress(bodies[-1]) if is_packed else bodies[-1]
        requests.append((310, fields | {"f": int(is_packed)}, body))
    client.start_together(requests[:50], one_way=True)
    replies = send_together(client, requests[50:])
    assert [int(each.fields["queueOffset"]) for each in replies] == list(range(50, 150))
    assert values(broker, topic) == bodies


def test_one_way_sends_are_stored_though_their_client_leaves_at_once(broker, client, topic):
    bodies = [b"%d" % number for number in range(3000)]
    client.start_together([(310, send_fields(topic), body) for body in bodies], one_way=True)
    client.close()
    eventually(lambda: topic in {each.name for each in metadata(broker.bootstrap_servers).topics})
    eventually(lambda: values(broker, topic) == bodies)


def test_a_trace_names_the_client_that_sent(broker, client, topic):
    create(broker, topic, {"trace.enable": "true"})
    client.ok(34, {}, {"clientID": "checkout@7"})
    client.send(topic, b"v", 0, {"KEYS": "order-1"})
    eventually(lambda: "checkout@7" in str(Api(broker).get(f"topics/{topic}/traces?key=order-1")))


@pytest.mark.parametrize("count", [3, 2000])
def test_a_batch_is_stored_whole_with_an_id_for_each_message(broker, client, topic, count):
    body = batch_body(*((b"%d" % n, {"TAGS": f"t{n}"}, n) for n in range(count)))
    for first in (0, count):
        reply = client.ok(320, send_fields(topic, m=True), body)
        offsets = [int(each[-8:], 16) for each in reply.fields["msgId"].split(",")]
        assert offsets == list(range(first, first + count))
    for broken in (body[:-1], body + b"\0", b"", batch_body((b"v", HALF, 0))):
        assert client.call(320, send_fields(topic, m=True), broken).code == ILLEGAL_MESSAGE
    tags = [(each.value, dict(each.headers)["silt-tag"]) for each in records(broker, topic)]
    assert tags == [(b"%d" % n, b"t%d" % n) for n in range(count)] * 2


@pytest.mark.parametrize("flag", CODECS)
def test_a_compressed_body_is_stored_inflated_unless_it_is_a_bomb_or_broken(
    broker, client, topic, flag
):
    bodies = [b"small" * 1000, b"x" * (4 << 20)]
    for body in bodies:
        client.send(topic, CODECS[flag](body), f=flag)
    packed = CODECS[flag](random.Random(0).randbytes(5000))
    for bad, why in [(CODECS[flag](bytes(9 << 20)), "limit"), (packed[:2000], "inflated")]:
        reply = client.call(310, send_fields(topic, f=flag), bad)
        assert (reply.code, why in reply.remark) == (ILLEGAL_MESSAGE, True)
    assert values(broker, topic) == bodies


def test_a_body_of_4_mib_fits_with_the_longest_properties(broker, client, topic):
    client.send(topic, bytes(4 << 20), 0, {"k": "v" * 32_700})
    client.send(topic, bytes(4 << 20), 0, {"k": "v" * 32_700})
    assert client.call(310, send_fields(topic), bytes(5 << 20)).code == ILLEGAL_MESSAGE
    assert client.call(310, send_fields(topic, 0, {"k": "v" * 32_767})).code == ILLEGAL_MESSAGE
    assert len(records(broker, topic)) == 2


def test_a_message_that_its_topic_refuses_takes_no_neighbour_with_it(broker, client, topic):
    create(broker, topic, {"cleanup.policy": "compact"})
    keys = ["a", None, "b", "c"]
    requests = [(310, send_fields(topic, 0, {"__SHARDINGKEY": key}), b"v") for key in keys]
    assert [each.code for each in send_together(client, requests)] == [0, ILLEGAL_MESSAGE, 0, 0]
    assert [record.key for record in records(broker, topic)] == [b"a", b"b", b"c"]


@pytest.mark.parametrize("changes", [{"b": None}, {"b": "a.b"}, {"e": "x"}, {"e": None}])
def test_a_send_with_a_bad_header_is_told_why(client, changes):
    reply = client.call(310, send_fields("t") | changes, b"v")
    assert (reply.code, bool(reply.remark)) == (INVALID, True)


def test_without_auto_creation_a_new_topic_does_not_exist():
    settings = {"auto.create.topics.enable": False}
    with (
        Broker(None, settings, rocketmq=True) as broker,
        RemotingClient(broker.rocketmq_address) as client,
    ):
        assert client.call(310, send_fields("new"), b"v").code == NO_TOPIC


def test_what_was_acknowledged_survives_a_kill(tmp_path):
    with BrokerProcess(tmp_path, rocketmq=True) as broker:
        with RemotingClient(broker.rocketmq_address) as client:
            client.send("kept", b"0")
            bodies = [b"%d" % number for number in range(1, 500)]
            replies = send_together(client, [(310, send_fields("kept"), each) for each in bodies])
            broker.restart(signal.SIGKILL)
        assert not any(each.code for each in replies)
        assert values(broker, "kept") == [b"0", *bodies]


def test_a_send_to_a_topic_of_retries_is_retried_or_buried(broker, client, topic):
    copy = {"RETRY_TOPIC": "orders", "DELAY": 1, "TRAN_MSG": "true"}
    client.send(f"%RETRY%{topic}", zlib.compress(b"again"), 0, copy, f=1, j=2, l=2)
    client.send(f"%RETRY%{topic}", b"dead", 0, copy, j=3, l=2)
    eventually(lambda: values(broker, f"retry.{topic}") == [b"again"])
    assert values(broker, f"dlq.{topic}") == [b"dead"]
    batch = batch_body((b"v", {}, 0))
    assert client.call(320, send_fields(f"%RETRY%{topic}", m=True), batch).code == ILLEGAL_MESSAGE


def test_every_form_of_delay_holds_a_message_for_its_time(broker, client, topic):
    at_ms = int(time.time() * 1000) + 3_600_000
    forms = [{"DELAY": 2}, {"DELAY": 99, "TIMER_DELAY_MS": 1}, {"TIMER_DELAY_SEC": 3600}]
    forms += [{"TIMER_DELAY_MS": 3_600_000}, {"TIMER_DELIVER_MS": at_ms}]
    for form in [*forms, {"__STARTDELIVERTIME": at_ms}]:
        client.send(topic, b"later", 0, form)
    for form in ({"DELAY": 0}, {"TIMER_DELIVER_MS": 5}, {"TIMER_DELAY_MS": -1}):
        assert "recallHandle" not in client.send(topic, b"now", 0, form).fields
    client.send(topic, b"user's", 0, {"silt-delay-ms": 3_600_000})
    client.send(topic, b"soon", 0, {"DELAY": 1})
    for form in ({"DELAY": "x"}, {"TIMER_DELAY_SEC": 400 * 86_400}):
        assert client.call(310, send_fields(topic, 0, form), b"v").code == ILLEGAL_MESSAGE
    eventually(lambda: values(broker, topic) == [b"now"] * 3 + [b"user's", b"soon"])
    assert len(held(broker, topic, "delayed", f"?from={at_ms}&to={at_ms + 60_000}")) == 6


def test_a_delayed_message_is_recalled_by_its_handle_until_it_is_delivered(broker, client, topic):
    def recall(handle, topic=topic):
        return client.call(370, {"topic": topic, "recallHandle": handle})

    soon = client.send(topic, b"soon", 0, {"DELAY": 1}).fields["recallHandle"]
    later = client.send(topic, b"later", 0, {"DELAY": 2, "UNIQ_KEY": "ID"}).fields["recallHandle"]
    version, wire_topic, broker_name, _, id_, *_ = base64.urlsafe_b64decode(later).decode().split()
    assert (version, wire_topic, broker_name, id_) == ("v1", topic, "siltmq", "ID")
    assert recall(later, "other").code == ILLEGAL_OPERATION
    assert recall(later).fields == recall(later).fields == {"msgId": "ID"}
    eventually(lambda: values(broker, topic) == [b"soon"])
    assert held(broker, topic, "delayed") == []
    forged = base64.urlsafe_b64encode(f"v1 {topic} b 1 ID -1 {10**30}".encode()).decode()
    assert {recall(each).code for each in (soon, forged, "é", "abc")} == {ILLEGAL_OPERATION}


def test_only_a_committed_half_message_is_delivered_and_only_once(broker, client, topic):
    patient = HALF | {"CHECK_IMMUNITY_TIME_IN_SECONDS": 3600}
    kept, dropped = (client.send(topic, body, 0, patient, group=topic) for body in (b"a", b"b"))
    assert end(client, kept, 0, topic).code == 0
    assert end(client, kept, COMMIT, "another-group").code == ILLEGAL_OPERATION
    assert values(broker, topic) == []
    verdicts = [(kept, COMMIT), (kept, COMMIT), (dropped, ROLL_BACK), (dropped, COMMIT)]
    assert [end(client, *each, topic).code for each in verdicts] == [0, 0, 0, ILLEGAL_OPERATION]
    [record] = records(broker, topic)
    assert record.value == b"a"
    assert not any("TRAN_MSG" in name for name, _ in record.headers)
    assert not client.requests


def test_a_check_back_goes_to_a_producer_of_the_group_and_its_answer_counts(broker, client, topic):
    group = f"ns%{topic}"
    sent = client.send(topic, b"v", 3, HALF | {"UNIQ_KEY": "ID", "k": "v"}, group=group)
    check = client.next_request()
    [message] = decode_records(check.body)
    assert (check.code, check.flag, check.fields["offsetMsgId"]) == (39, 2, sent.fields["msgId"])
    assert (message.topic, message.queue_id, message.body) == (topic, 3, b"v")
    assert {"PGROUP": group, "UNIQ_KEY": "ID", "k": "v"}.items() < message.properties.items()
    client.ok(37, check.fields | {"producerGroup": group, "commitOrRollback": COMMIT})
    assert values(broker, topic, 3) == [b"v"]


def test_checks_are_not_used_up_while_no_producer_of_the_group_is_there(broker, client, topic):
    with RemotingClient(broker.rocketmq_address) as gone:
        gone.send(topic, b"orphan", 0, HALF | {"CHECK_IMMUNITY_TIME_IN_SECONDS": 1}, group=topic)
    client.send(topic, b"clock", 1, HALF | {"CHECK_IMMUNITY_TIME_IN_SECONDS": 1}, group="other")
    eventually(lambda: held(broker, topic, "half", "?state=parked"))
    client.requests.clear()
    with RemotingClient(broker.rocketmq_address) as heir:
        heir.ok(34, {}, {"clientID": "heir", "producerDataSet": [{"groupName": topic}]})
        [message] = decode_records(heir.next_request().body)
    assert (message.body, message.properties["TRANSACTION_CHECK_TIMES"]) == (b"orphan", "1")


def test_no_check_is_spent_on_a_producer_whose_heartbeats_have_stopped():
    settings = SETTINGS | {"rocketmq.session.timeout.ms": 1000, "half.first.check.ms": 1050}
    with Broker(None, settings, rocketmq=True) as broker:
        address = broker.rocketmq_address
        with RemotingClient(address) as silent, RemotingClient(address) as alive:
            silent.send("t", b"v", 0, HALF, group="shop")
            heartbeat = {"clientID": "alive", "producerDataSet": [{"groupName": "shop"}]}
            eventually(lambda: alive.ok(34, {}, heartbeat) and len(alive.requests) == 2)
            silent.call(9999)
            assert not silent.requests
