"""What a classic consumer asks of one node, over a socket."""

import json
import uuid
from dataclasses import replace

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

import siltmq
from siltmq._broker.pulling.positions import Positions
from siltmq._broker.pulling.retrying import Retries
from siltmq._errors import ErrorCode, RefusedError
from siltmq._rocketmq.remoting.requests import pull as pull_request
from siltmq._rocketmq.remoting.wire import frames
from tests.support.classic_consumers import (
    commit_fields,
    consumer_data,
    heartbeat_body,
    join,
    lock_body,
    locked,
    member_ids,
    next_message,
    outcome,
    pull,
    pull_fields,
    pulled,
    send_back,
    stored_offset,
)
from tests.support.remoting import RemotingClient, frame, send_fields
from tests.support.rest import Api

FOUND, NOT_FOUND, NO_MATCH, MOVED = 0, 19, 20, 21
SETTINGS = {
    "auto.create.topics.enable": False,
    "rocketmq.delay.levels": "1ms,2ms,3ms,4ms,5ms,6ms,1h",
}


@pytest.fixture(scope="module")
def broker():
    with siltmq.Broker(settings=SETTINGS, rocketmq=True) as running:
        yield running


@pytest.fixture
def connect(broker):
    clients = []
    yield lambda: clients.append(RemotingClient(broker.rocketmq_address)) or clients[-1]
    for each in clients:
        each.close()


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def group():
    return f"g-{uuid.uuid4().hex}"


@pytest.fixture
def topic(client):
    name = f"t-{uuid.uuid4().hex}"
    client.ok(17, {"topic": name, "readQueueNums": 2, "writeQueueNums": 2, "perm": 6})
    return name


def send_tagged(client, topic, tags):
    for number, tag in enumerate(tags):
        client.send(topic, b"%d" % number, 0, {"TAGS": tag, "KEYS": f"k{number}", "n": number})


def kafka_consumer(broker, group):
    return Consumer({"bootstrap.servers": broker.bootstrap_servers, "group.id": group})


def first_kafka_record(broker, topic):
    consumer = kafka_consumer(broker, "reader")
    consumer.assign([TopicPartition(topic, 0, 0)])
    record = consumer.poll(20)
    consumer.close()
    return record


def trim(broker, topic, offset):
    admin = AdminClient({"bootstrap.servers": broker.bootstrap_servers})
    for done in admin.delete_records([TopicPartition(topic, 0, offset)]).values():
        done.result()


# Pulls


def test_a_pull_tells_what_it_found_and_where_to_go_on(broker, client, topic):
    assert outcome(pull(client, topic)) == (NOT_FOUND, [], 0)
    send_tagged(client, topic, "abab")
    assert outcome(pull(client, topic, 1, maxMsgNums=2)) == (FOUND, [b"1", b"2"], 3)
    assert outcome(pull(client, topic, maxMsgBytes=1)) == (FOUND, [b"0"], 1)
    assert outcome(client.call(361, pull_fields(topic, wanted="a"))) == (FOUND, [b"0", b"2"], 4)
    assert outcome(pull(client, topic, wanted="c || d")) == (NO_MATCH, [], 4)
    assert outcome(pull(client, topic, 4, wait_ms=20)) == (NOT_FOUND, [], 4)
    assert outcome(pull(client, topic, 5, wait_ms=60_000)) == (MOVED, [], 4)
    trim(broker, topic, 2)
    moved = pull(client, topic, 0)
    assert outcome(moved) == (MOVED, [], 2)
    assert (moved.fields["minOffset"], moved.fields["maxOffset"]) == ("2", "4")
    assert pull(client, "missing").code == pull(client, topic, queue=2).code == 17


def test_a_pull_of_what_was_read_ahead_takes_no_task_and_still_commits(
    client, topic, group, monkeypatch
):
    send_tagged(client, topic, "a" * 6)
    pull(client, topic, maxMsgNums=2)
    monkeypatch.delattr(pull_request.Pull, "answer")
    answer = pull(client, topic, 2, maxMsgNums=2, group=group, commit=1)
    assert outcome(answer) == (FOUND, [b"2", b"3"], 4)
    assert stored_offset(client, group, topic) == 1


@pytest.mark.parametrize("binary", [False, True])
def test_pulls_that_come_together_are_each_answered_as_if_alone(
    broker, topic, group, binary, monkeypatch
):
    with RemotingClient(broker.rocketmq_address, binary=binary) as client:
        for queue in (0, 1):
            for number in range(8):
                client.send(topic, b"%d.%d" % (queue, number), queue)
            pull(client, topic, queue=queue, maxMsgNums=1)
        places = [(0, 1), (1, 2), (2, 0), (0, 3), (1, 8), (1, 99), (1, 4)]
        asked = [
            (11, pull_fields(topic, at, queue=queue, group=group, commit=at, maxMsgNums=2), b"")
            for queue, at in places
        ]
        decoded, decode = [], frames.decode
        with monkeypatch.context() as patch:
            patch.setattr("siltmq._serving.link._TURN_S", 60)
            patch.setattr(frames, "decode", lambda data: decoded.append(1) or decode(data))
            together = [client.response(each) for each in client.start_together(asked)]
        assert len(decoded) == 4  # the first, and the three without messages
        assert [stored_offset(client, group, topic, queue) for queue in (0, 1)] == [3, 4]
        assert outcome(together[1]) == (FOUND, [b"1.2", b"1.3"], 4)
        for request, answer in zip(asked, together, strict=True):
            assert replace(client.call(*request), opaque=answer.opaque) == answer


def test_a_pull_overtakes_no_commit_and_no_heartbeat(client, topic, group):
    send_tagged(client, topic, "abab")
    join(client, "c", group, {topic: "*"})
    pull(client, topic, maxMsgNums=1)
    narrower = json.dumps(heartbeat_body("c", consumer_data(group, {topic: "a"}))).encode()
    *_, asked = client.start_together(
        [
            (15, commit_fields(group, topic, 0), b""),
            (34, {}, narrower),
            (11, pull_fields(topic, 1, group=group, wanted=None, commit=1), b""),
        ]
    )
    assert outcome(client.response(asked)) == (FOUND, [b"2"], 4)
    assert stored_offset(client, group, topic) == 1


def test_a_waiting_pull_holds_up_nothing_and_ends_at_its_first_match(client, topic):
    waiting = client.start(11, pull_fields(topic, wanted="b", wait_ms=60_000))
    send_tagged(client, topic, "aab")
    assert outcome(client.response(waiting)) == (FOUND, [b"2"], 3)


@pytest.mark.parametrize(
    ("text", "bodies"),
    [
        ("n BETWEEN 1 AND 2 AND TAGS = 'b'", [b"1"]),
        ("KEYS = 'k2' OR UNIQ_KEY IS NULL", [b"2"]),
        ("CORRELATION_ID = 'c' AND \"silt-own\" = 'x'", [b"last"]),
    ],
)
def test_sql_sees_properties_by_the_names_that_the_producer_gave(client, topic, text, bodies):
    send_tagged(client, topic, "abab")
    client.send(topic, b"last", 0, {"CORRELATION_ID": "c", "silt-own": "x"})
    assert outcome(pull(client, topic, wanted=text, expressionType="SQL92"))[1] == bodies


def test_a_bad_filter_is_refused_with_its_reason(client, topic):
    def check(kind, text):
        return client.call(
            46, body={"subscriptionData": {"expressionType": kind, "subString": text}}
        )

    assert check("SQL92", "a > 1").code == check("TAG", "a > 1").code == 0
    refused = check("SQL92", "a >")
    assert (refused.code, refused.remark[:24]) == (23, "bad filter at position 4")
    assert check("XPATH", "/a").code == 23
    assert pull(client, topic, wanted="a >", expressionType="SQL92").code == 23


def test_each_member_pulls_with_the_subscription_of_its_own_heartbeat(connect, topic, group):
    one, other, stranger = connect(), connect(), connect()
    send_tagged(one, topic, "ab")
    join(one, "one", group, {topic: "a"})
    join(other, "other", group, {topic: ("SQL92", "n = 1")}, version=2)
    assert outcome(pull(one, topic, group=group, wanted=None))[1] == [b"0"]
    assert outcome(pull(other, topic, group=group, wanted=None))[1] == [b"1"]
    assert outcome(pull(other, topic, group=group, wanted="n = 1"))[1] == [b"1"]
    assert outcome(pull(stranger, topic, group=group, wanted=None))[1] == [b"0"]


def test_a_pull_that_overtakes_its_heartbeat_waits_for_it(client, topic, group):
    send_tagged(client, topic, "ab")
    join(client, "c", group, {topic: "a"})
    early = client.start(11, pull_fields(topic, group=group, wanted=None, subVersion=2))
    join(client, "c", group, {topic: "b"}, version=2)
    assert outcome(client.response(early))[1] == [b"1"]


def test_a_waiting_pull_skips_nothing_that_a_newer_subscription_wants(client, topic, group):
    join(client, "c", group, {topic: "a"})
    waiting = client.start(11, pull_fields(topic, group=group, wanted=None, wait_ms=60_000))
    join(client, "c", group, {topic: "a || b"}, version=2)
    send_tagged(client, topic, "ba")
    assert outcome(client.response(waiting)) == (NOT_FOUND, [], 0)


def test_a_pull_without_its_subscription_is_refused(client, topic, group, monkeypatch):
    monkeypatch.setattr("siltmq._broker.pulling.members._SETTLE_S", 0.05)
    assert pull(client, topic, group=group, wanted=None).code == 24
    join(client, "c", group, {topic: "a"})
    assert pull(client, topic, group=group, wanted=None, subVersion=2).code == 25


@pytest.mark.parametrize("wait_ms", [0, 60_000])
def test_replies_do_not_pile_up_for_a_client_that_stops_reading(
    connect, topic, wait_ms, monkeypatch
):
    stalled, other, built, encode = connect(), connect(), [], pull_request.encode_batches
    monkeypatch.setattr(pull_request, "encode_batches", lambda *a: built.append(1) or encode(*a))
    if not wait_ms:
        other.send(topic, bytes(512 << 10))
    pulls = stalled.start_together([(11, pull_fields(topic, wait_ms=wait_ms), b"")] * 100)
    if wait_ms:
        stalled.ok(30, {"topic": topic, "queueId": 0})
        other.send(topic, bytes(512 << 10))
    for _ in range(300):  # turns of the broker's loop, in which it could go on
        other.ok(30, {"topic": topic, "queueId": 0})
    assert 0 < len(built) < 60
    assert {stalled.response(each).code for each in pulls} == {FOUND}


# Offsets


@pytest.mark.parametrize("failure", [RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER), OSError()])
def test_a_passing_failure_is_never_told_to_a_client_that_asks_for_its_offset(
    client, topic, group, monkeypatch, failure
):
    client.ok(15, commit_fields(group, topic, 1))
    failures, fetch = [failure], Positions.fetch

    async def fail_once(*arguments):
        if failures:
            raise failures.pop()
        return await fetch(*arguments)

    monkeypatch.setattr(Positions, "fetch", fail_once)
    assert (stored_offset(client, group, topic), failures) == (1, [])


def test_a_consumer_is_not_sent_to_the_end_of_a_queue_that_its_node_is_about_to_learn_of(
    client, topic, group
):
    asked = client.start(14, {"consumerGroup": group, "topic": topic, "queueId": 2})
    client.ok(17, {"topic": topic, "readQueueNums": 3, "writeQueueNums": 3, "perm": 6})
    assert client.response(asked).fields == {"offset": "0"}


def test_a_new_group_reads_all_retries_that_are_left(broker, client, topic, group):
    client.send(topic, b"x")
    send_back(client, group, next_message(client, topic))
    next_message(client, f"%RETRY%{group}")
    trim(broker, f"retry.{group}", 1)
    assert stored_offset(client, group, f"%RETRY%{group}") == 1


def test_a_new_group_reads_a_young_queue_from_its_start(broker, client, topic, group, monkeypatch):
    send_tagged(client, topic, "abc")
    assert stored_offset(client, group, topic) == 0
    assert stored_offset(client, group, topic, setZeroIfNotFound=False) is None
    with monkeypatch.context() as patch:
        patch.setattr("siltmq._rocketmq.remoting.requests.offsets.YOUNG_BYTES", 100)
        assert stored_offset(client, group, topic) is None
    trim(broker, topic, 1)
    assert stored_offset(client, group, topic) is None


def test_offsets_that_come_in_any_way_are_those_that_kafka_sees(broker, client, topic, group):
    send_tagged(client, topic, "abc")
    client.ok(15, commit_fields(group, topic, 1))
    assert stored_offset(client, group, topic) == 1
    client.start(15, commit_fields(group, topic, 2), one_way=True)
    assert stored_offset(client, group, topic) == 2
    pull(client, topic, 3, group=group, commit=3)
    assert stored_offset(client, group, topic) == 3
    consumer = kafka_consumer(broker, group)
    assert consumer.committed([TopicPartition(topic, 0)], 20)[0].offset == 3
    consumer.close()
    assert client.call(15, commit_fields(group, topic, -1)).code == 29


def test_a_queue_is_searched_by_time(broker, client, topic):
    producer = Producer({"bootstrap.servers": broker.bootstrap_servers})
    for time_ms in (1000, 2000, 2000, 3000):
        producer.produce(topic, b"", partition=0, timestamp=time_ms + 4 * 10**11)
    assert producer.flush(20) == 0

    def offset(code, time_ms=0, **more):
        fields = {"topic": topic, "queueId": 0, "timestamp": time_ms + 4 * 10**11} | more
        return int(client.ok(code, fields).fields["offset"])

    assert [offset(29, each) for each in (0, 1500, 2000, 3001)] == [0, 1, 1, 4]
    assert [offset(29, each, boundaryType="upper") for each in (0, 2000, 9000)] == [0, 2, 3]
    assert (offset(31), offset(30)) == (0, 4)


# Sessions


def test_members_are_listed_and_told_as_others_come_and_go(connect, topic, group):
    first, second, third = connect(), connect(), connect()

    def after_notice():
        notice = first.next_request()
        assert (notice.code, notice.fields) == (40, {"consumerGroup": group})
        return member_ids(first, group)

    assert member_ids(first, group) is None
    join(first, "b", group, {topic: "*"})
    assert after_notice() == ["b"]
    join(second, "a", group, {topic: "*"})
    assert after_notice() == ["a", "b"]
    join(third, "c", group, {topic: "*"})
    assert after_notice() == ["a", "b", "c"]
    second.ok(35, {"clientID": "a", "consumerGroup": group})
    assert after_notice() == ["b", "c"]
    third.close()
    assert after_notice() == ["b"]


def test_a_heartbeat_without_subscriptions_keeps_those_before(client, topic, group):
    send_tagged(client, topic, "ab")
    join(client, "c", group, {topic: "b"})
    short = heartbeat_body("c", consumer_data(group, {})) | {"withoutSub": True}
    assert client.ok(34, body=short).fields["IS_SUB_CHANGE"] == "true"
    assert outcome(pull(client, topic, group=group, wanted=None))[1] == [b"1"]


def test_a_refused_group_does_not_keep_a_client_out_of_its_others(client, topic, group):
    groups = (consumer_data(name, {topic: "*"}) for name in ("no.dots", group))
    refused = client.call(34, body=heartbeat_body("c", *groups))
    assert (refused.code, "group's name" in refused.remark) == (29, True)
    assert member_ids(client, group) == ["c"]


@pytest.mark.parametrize(
    ("code", "body"),
    [
        (34, {"clientID": 1}),
        (34, {"clientID": "c", "consumerDataSet": [1]}),
        (34, heartbeat_body("c" * 513, consumer_data("g", {}))),
        (34, heartbeat_body("\ud800", consumer_data("g", {}))),
        (41, {"consumerGroup": "g", "clientId": "c", "mqSet": [{"topic": "t", "queueId": "0"}]}),
        (41, lock_body("g", "", "t", [0])),
    ],
)
def test_a_malformed_body_is_refused(client, code, body):
    assert client.call(code, body=body).code == 29


def test_a_clustering_push_consumer_brings_its_groups_topics(broker, client, topic, group):
    join(client, "c", group + "b", {topic: "*"}, broadcast=True)
    join(client, "c", group, {topic: "*"})
    listed = client.ok(206).json()["topicList"]
    assert sorted(name for name in listed if group in name) == [f"%DLQ%{group}", f"%RETRY%{group}"]


def test_a_replay_is_refused_until_the_members_have_left(broker, client, topic, group):
    send_tagged(client, topic, "ab")
    join(client, "c", group, {topic: "*"})
    client.ok(15, commit_fields(group, topic, 2))
    api, path = Api(broker), f"groups/{group}/reset"
    assert api.ask("POST", path, {"to": "start"})[0] == 409
    client.ok(35, {"clientID": "c", "consumerGroup": group})
    api.post(path, to="start")
    assert stored_offset(client, group, topic) == 0


# Locks


def test_a_queue_has_one_holder_in_a_group_until_that_lets_go(connect, topic, group):
    one, other = connect(), connect()
    assert locked(one, group, "a", topic, [0, 7]) == [0]
    assert locked(other, group, "b", topic, [0, 1]) == [1]
    assert locked(other, group + "2", "b", topic, [0]) == [0]
    other.ok(42, body=lock_body(group, "b", topic, [0]))
    assert locked(other, group, "b", topic, [0]) == []
    one.ok(42, body=lock_body(group, "a", topic, [0]))
    assert locked(other, group, "b", topic, [0]) == [0]


def test_an_unlock_that_nobody_waits_for_does_not_undo_the_next_lock(client, topic, group):
    body = lock_body(group, "a", topic, [0])
    client.ok(41, body=body)
    asked = [(15, commit_fields(group, topic, 0), b""), (42, {}, body), (41, {}, body)]
    assert [client.response(each).code for each in client.start_together(asked)] == [0, 0, 0]
    assert locked(client, group, "b", topic, [0]) == []


# Retries


def test_a_message_is_retried_until_it_becomes_a_dead_letter(broker, client, topic, group):
    client.send(topic, b"first", 1)
    sent = client.send(topic, b"order", 1, {"TAGS": "paid", "KEYS": "k", "shop": "7", "DELAY": 1})
    message = original = next_message(client, topic, 1, queue=1)
    for times in (1, 2):
        assert send_back(client, group, message, limit=2).code == 0
        message = next_message(client, f"%RETRY%{group}", 2 * times - 2)
        assert (message.reconsume_times, message.born_ms) == (times, original.born_ms)
    assert send_back(client, group, message, limit=2).code == 0

    (dead,) = pulled(client, f"%DLQ%{group}")
    origin_id = f"{sent.fields['msgId'][:16]}{original.physical_offset:016X}"
    expected = original.properties | {"RETRY_TOPIC": topic, "ORIGIN_MESSAGE_ID": origin_id}
    assert message.properties == expected
    assert (dead.body, dead.reconsume_times) == (b"order", 3)
    assert dead.properties.items() >= expected.items()
    headers = dict(first_kafka_record(broker, f"dlq.{group}").headers())
    facts = "topic", "partition", "offset", "group", "delivery.count", "message"
    told = [headers[f"__dlq.errors.{fact}"].decode() for fact in facts]
    assert told == [topic, "1", str(original.offset), group, "3", "no tries are left"]


def test_a_consumer_may_choose_the_delay_or_no_retry_at_all(broker, client, topic, group):
    client.send(topic, b"x")
    (message,) = pulled(client, topic)
    assert send_back(client, group, message, level=7).code == 0
    assert send_back(client, group, message, level=-1).code == 0
    api, path = Api(broker), f"topics/retry.{group}/delayed"
    soon, late = (message.stored_ms + minutes * 60_000 for minutes in (59, 70))
    assert [len(api.get(f"{path}?from={each}")["messages"]) for each in (soon, late)] == [1, 0]
    (dead,) = pulled(client, f"%DLQ%{group}")
    assert dead.properties["__dlq.errors.message"] == "rejected by its consumer"


def test_the_largest_message_fits_a_retry_and_a_dead_letter(client, topic, group):
    client.send(topic, body := bytes(range(256)) * (16 << 10), 0, {"long": "x" * 30_000})
    send_back(client, group, next_message(client, topic), limit=1)
    send_back(client, group, next_message(client, f"%RETRY%{group}"), limit=1)
    (dead,) = pulled(client, f"%DLQ%{group}")
    assert (dead.body == body, len(dead.properties["long"])) == (True, 30_000)


def test_a_kafka_record_keeps_its_id_and_bytes_through_a_retry(broker, client, topic, group):
    producer, headers = Producer({"bootstrap.servers": broker.bootstrap_servers}), [("h", b"\xff")]
    producer.produce(topic, None, b"\xfe", partition=0, headers=headers)
    assert producer.flush(20) == 0
    send_back(client, group, original := next_message(client, topic))
    retried = next_message(client, f"%RETRY%{group}")
    assert retried.properties.items() >= original.properties.items()
    record = first_kafka_record(broker, f"retry.{group}")
    assert (record.key(), record.value(), record.headers()[:1]) == (b"\xfe", None, headers)


def test_a_message_that_is_gone_is_left_to_the_clients_own_copy(broker, client, topic, group):
    client.send(topic, b"x")
    (message,) = pulled(client, topic)
    trim(broker, topic, 1)
    assert send_back(client, group, message).code == 1


@pytest.mark.parametrize("failure", [RefusedError(ErrorCode.NOT_ENOUGH_REPLICAS), OSError()])
def test_a_failed_send_back_is_not_answered_to_a_client_that_takes_any_answer_for_success(
    client, topic, group, monkeypatch, caplog, failure
):
    failures, retry = [failure], Retries.retry

    async def fail_once(*arguments):
        if failures:
            raise failures.pop()
        return await retry(*arguments)

    monkeypatch.setattr(Retries, "retry", fail_once)
    client.send(topic, b"x")
    fields = {"group": group, "offset": next_message(client, topic).physical_offset}
    request = frame(36, fields | {"delayLevel": 0}, opaque=-1).replace(b'"JAVA"', b'"GO"  ')
    client.socket.sendall(request * 2)
    assert client.response(-1).code == 0
    assert "request 36" in caplog.text


def test_each_retry_waits_one_level_longer_from_the_third(client, topic, group, monkeypatch):
    delays_ms, retry = [], Retries.retry
    monkeypatch.setattr(Retries, "retry", lambda *a: delays_ms.append(a[2]) or retry(*a))
    client.send(topic, b"x")
    message = next_message(client, topic)
    for offset in (0, 2, 4, 6):
        send_back(client, group, message)
        message = next_message(client, f"%RETRY%{group}", offset)
    send_back(client, group, message)
    assert delays_ms == [3, 4, 5, 6, 3_600_000]


@pytest.mark.parametrize(
    ("times", "level", "kind", "counted"),
    [(1, 3, "RETRY", 1), (2, 4, "RETRY", 2), (3, 5, "DLQ", 3), (2, 5, "DLQ", 3)],
)
def test_a_clients_own_copy_is_retried_or_buried(client, topic, group, times, level, kind, counted):
    properties = {"RETRY_TOPIC": topic, "DELAY": level}
    client.ok(310, send_fields(f"%RETRY%{group}", 0, properties, j=times, l=2), b"x")
    message = next_message(client, f"%{kind}%{group}")
    assert (message.body, message.reconsume_times) == (b"x", counted)
    assert kind == "RETRY" or message.properties["__dlq.errors.topic"] == topic


def test_a_letter_from_a_clients_own_copy_names_the_original(client, topic, group, monkeypatch):
    monkeypatch.setattr("siltmq._rocketmq.remoting.requests.send_back._SEARCH_S", 20)
    for body in (b"first", b"second", b"third"):
        client.send(topic, body, 1)
    unique_id = pulled(client, topic, queue=1)[1].properties["UNIQ_KEY"]
    for each in (unique_id, "F" * 32):
        properties = {"UNIQ_KEY": each, "ORIGIN_MESSAGE_ID": each, "RETRY_TOPIC": topic}
        client.ok(310, send_fields(f"%RETRY%{group}", 0, properties, j=1, l=0), b"second")
    letters = [each.properties for each in pulled(client, f"%DLQ%{group}")]
    places = [(each["__dlq.errors.partition"], each["__dlq.errors.offset"]) for each in letters]
    assert places == [("1", "1"), ("-1", "-1")]
