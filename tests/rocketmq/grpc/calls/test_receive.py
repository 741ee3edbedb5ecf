import pytest

from tests.support.observation import eventually
from tests.support.remoting import RemotingClient
from tests.support.rocketmq_grpc import Stubs, code_of, message

SHORT_LEASE = {"share.record.lock.duration.ms": 600}


def bodies(messages):
    return sorted(each.body for each in messages)


def attempts(messages):
    return [each.system_properties.delivery_attempt for each in messages]


def begin_poll(stubs, api, topic, group, **fields):
    """Returns once the broker has it."""
    poll = stubs.poll(topic, group, 50_000, **fields)
    eventually(lambda: api.ask("GET", f"groups/{group}")[0] == 200)
    return poll


def test_a_long_poll_on_one_queue_gets_a_message_of_another(stubs, api, topic, group):
    poll = begin_poll(stubs, api, topic, group, message_queue={"topic": {"name": topic}, "id": 1})
    stubs.send(topic, queue_id=3)
    assert [each.system_properties.queue_id for each in stubs.messages_of(poll)] == [3]


def test_a_long_poll_ends_before_its_clients_deadline(stubs, topic, group):
    stubs.receive(topic, group)
    stubs.options["timeout"] = 1.5
    assert stubs.receive(topic, group, 50_000) == []


def test_a_filter_is_read_as_its_type_says(stubs, topic, group):
    stubs.send(topic, b"tagged", tag="a = 1", keys=["k"])
    stubs.send(topic, b"flagged", {"urgent": "true"}, tag="other")
    stubs.send(topic, b"equal", {"a": "1"}, tag="urgent")
    for n, (kind, text, expected) in enumerate(
        [
            ("TAG", "a = 1", [b"tagged"]),
            ("SQL", "a = 1", [b"equal"]),
            ("TAG", "urgent || other", [b"equal", b"flagged"]),
            ("SQL", "KEYS = 'k'", [b"tagged"]),
            ("SQL", "urgent", [b"flagged"]),
            ("SQL", "", [b"equal", b"flagged", b"tagged"]),
        ]
    ):
        matching = {"type": kind, "expression": text}
        assert bodies(stubs.receive(topic, f"{group}{n}", filter_expression=matching)) == expected


@pytest.mark.parametrize(
    ("code", "fields"),
    [
        ("ILLEGAL_FILTER_EXPRESSION", {"filter_expression": {"type": "SQL", "expression": "a ="}}),
        ("ILLEGAL_FILTER_EXPRESSION", {"filter_expression": {"type": 9, "expression": "a"}}),
        ("ILLEGAL_INVISIBLE_TIME", {"lease_ms": 0}),
        ("ILLEGAL_INVISIBLE_TIME", {"lease_ms": 13 * 3_600_000}),
        ("BAD_REQUEST", {"batch_size": 0}),
        ("TOPIC_NOT_FOUND", {"message_queue": {"topic": {"name": "nowhere"}}}),
    ],
)
def test_a_bad_receive_is_refused(stubs, topic, group, code, fields):
    assert [code_of(each) for each in stubs.poll(topic, group, **fields)] == [code]


def test_a_groups_own_start_comes_before_rocketmqs(stubs, api, topic, group):
    stubs.send(topic)
    api.patch(f"groups/{group}/settings", {"share.auto.offset.reset": "latest"})
    assert stubs.receive(topic, group) == []
    assert len(stubs.receive(topic, f"{group}-2")) == 1


def test_a_group_of_classic_consumers_is_no_work_queue(broker, stubs, topic, group):
    with RemotingClient(broker.rocketmq_address) as classic:
        classic.ok(15, {"consumerGroup": group, "topic": topic, "queueId": 0, "commitOffset": 0})
    [refusal] = stubs.poll(topic, group)
    assert code_of(refusal) == "ILLEGAL_CONSUMER_GROUP"
    assert "use another name" in refusal.status.message


def test_each_receipt_of_an_acknowledgement_has_its_own_status(stubs, topic, group):
    stubs.ok("SendMessage", messages=[message(topic), message(topic)])
    first, second = stubs.receive(topic, group)
    assert code_of(stubs.ack(f"{group}-other", first)) == "INVALID_RECEIPT_HANDLE"
    assert code_of(stubs.postpone(group, first, 0)) == "OK"
    response = stubs.ack(group, first, second)
    assert code_of(response) == "MULTIPLE_RESULTS"
    assert list(map(code_of, response.entries)) == ["INVALID_RECEIPT_HANDLE", "OK"]


def test_an_acknowledgement_may_be_repeated_unless_its_message_is_anothers(stubs, topic, group):
    stubs.send(topic)
    [stale] = stubs.receive(topic, group, lease_ms=100)
    [got] = stubs.receive_some(topic, group)
    codes = [code_of(stubs.ack(group, each)) for each in (stale, got, got)]
    assert codes == ["INVALID_RECEIPT_HANDLE", "OK", "OK"]
    assert code_of(stubs.postpone(group, got, 1000)) == "INVALID_RECEIPT_HANDLE"


def test_a_simple_consumer_keeps_a_message_that_it_postpones(stubs, topic, group):
    stubs.send(topic)
    [first] = stubs.receive(topic, group)
    refused = stubs.postpone(group, first, -1)
    assert code_of(refused) == "ILLEGAL_INVISIBLE_TIME"
    assert refused.receipt_handle == first.system_properties.receipt_handle
    assert code_of(stubs.postpone(group, first, 0)) == "OK"
    [second] = stubs.receive(topic, group)
    assert code_of(stubs.postpone(group, second, 3_600_000)) == "OK"
    assert (attempts([second]), code_of(stubs.ack(group, second))) == ([2], "OK")


def test_a_push_consumer_gives_up_a_message_that_it_postpones(stubs, api, topic, group):
    stubs.send(topic)
    [got] = stubs.receive(topic, group, auto_renew=True)
    assert code_of(stubs.postpone(group, got, 3_600_000)) == "OK"
    assert code_of(stubs.postpone(group, got, 0)) == "OK"
    assert code_of(stubs.ack(group, got)) == "INVALID_RECEIPT_HANDLE"
    assert stubs.receive(topic, group) == []


def test_a_forwarded_message_is_a_dead_letter_once_however_often_that_is_asked(stubs, topic, group):
    sent = stubs.send(topic, b"poison", tag="t")
    [got] = stubs.receive(topic, group)
    letters = {"name": f"%DLQ%{group}"}
    assert code_of(stubs.call("QueryRoute", topic=letters)) == "TOPIC_NOT_FOUND"
    for _ in range(2):
        handle = got.system_properties.receipt_handle
        stubs.ok("ForwardMessageToDeadLetterQueue", group={"name": group}, receipt_handle=handle)
    eventually(lambda: code_of(stubs.call("QueryRoute", topic=letters)) == "OK")
    [letter] = stubs.receive_some(letters["name"], f"{group}-undertaker")
    system = letter.system_properties
    assert (letter.body, system.tag, system.message_id) == (b"poison", "t", sent.message_id)
    assert system.dead_letter_queue.topic == topic


def test_a_push_consumers_leases_last_as_long_as_its_connection(broker, stubs, api, topic, group):
    api.patch(f"groups/{group}/settings", SHORT_LEASE)
    stubs.send(topic)
    with Stubs(broker.rocketmq_grpc_address, "pusher") as pusher:
        assert pusher.receive(topic, group, auto_renew=True)
        assert stubs.receive(topic, group, 1300) == []
    assert attempts(stubs.receive_some(topic, group)) == [2]


def test_a_client_that_leaves_frees_its_messages_and_polls_and_no_others(stubs, api, topic, group):
    other = Stubs(None, "other", stubs.channel)
    for body, consumer in (b"mine", stubs), (b"theirs", other):
        stubs.send(topic, body)
        assert consumer.receive(topic, group, auto_renew=True)
    stubs.route(f"{topic}-idle")
    poll = begin_poll(stubs, api, f"{topic}-idle", f"{group}-idle")
    stubs.ok("NotifyClientTermination")
    stubs.send(f"{topic}-idle")
    assert stubs.messages_of(poll) == []
    assert bodies(other.receive(topic, group)) == [b"mine"]


def test_a_repeated_attempt_gets_what_its_lost_reply_had(stubs, topic, group):
    stubs.send(topic)
    for attempt, expected in ("a", [1]), ("a", [1]), ("b", []):
        assert (
            attempts(stubs.receive(topic, group, auto_renew=True, attempt_id=attempt)) == expected
        )


def test_a_cancelled_poll_takes_nothing(stubs, api, topic, group):
    begin_poll(stubs, api, topic, group).cancel()
    stubs.ok("Heartbeat")
    stubs.send(topic)
    assert attempts(stubs.receive_some(topic, group)) == [1]
