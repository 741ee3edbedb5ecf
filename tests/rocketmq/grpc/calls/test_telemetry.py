import time
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from queue import SimpleQueue

from tests.support.rocketmq_grpc import Stubs, code_of, service

MIB = 1 << 20


@contextmanager
def telemetry(stubs, **settings):
    """Gives the commands that follow these settings."""
    commands = SimpleQueue()
    commands.put(service.TelemetryCommand(settings=settings))
    call = stubs.stub.Telemetry(iter(commands.get, None), **stubs.options)
    call.ask_again = lambda: commands.put(service.TelemetryCommand(settings=settings))
    try:
        yield call
    finally:
        commands.put(None)
        list(call)


def producing(stubs, *topics):
    publishing = {"topics": [{"name": each} for each in topics]}
    return telemetry(stubs, client_type="PRODUCER", publishing=publishing)


def test_a_consumer_is_told_its_groups_rules(stubs, api, group):
    def rules():
        subscription = {"group": {"name": group}}
        with telemetry(stubs, client_type="PUSH_CONSUMER", subscription=subscription) as answers:
            settings = next(answers).settings
        policy = settings.backoff_policy
        waits_ms = [each.ToMilliseconds() for each in policy.customized_backoff.next]
        return settings.subscription.fifo, policy.max_attempts, waits_ms[:2], waits_ms[-1]

    assert rules() == (False, 17, [10_000, 30_000], 7_200_000)
    changes = {"share.delivery.count.limit": 3, "share.retry.backoff.ms": "250,2s"}
    api.patch(f"groups/{group}/settings", changes | {"share.ordered": True})
    assert rules() == (True, 3, [250, 2000], 2000)


def test_a_producer_may_send_what_its_largest_topic_takes(stubs, api, topic):
    with producing(stubs, topic, "not yet") as answers:
        assert next(answers).settings.publishing.max_body_size == 4 * MIB
    api.patch(f"topics/{topic}/settings", {"max.message.bytes": 6 * MIB})
    with producing(stubs, topic) as answers:
        allowed = next(answers).settings.publishing.max_body_size
    assert 5 * MIB < allowed < 6 * MIB
    stubs.send(topic, bytes(allowed))


def test_a_kind_of_client_that_is_not_served_is_told_so(stubs):
    with telemetry(stubs, client_type="LITE_PUSH_CONSUMER") as answers:
        assert list(map(code_of, answers)) == ["UNRECOGNIZED_CLIENT_TYPE"]


def test_a_half_message_waits_for_any_producer_of_its_topic(stubs, topic):
    sent = stubs.send(topic, b"half", {"p": "1"}, tag="t", message_type="TRANSACTION")
    with producing(stubs, topic) as commands:
        _, check = next(commands), next(commands).recover_orphaned_transaction_command
    asked, system = check.message, check.message.system_properties
    assert (check.transaction_id, system.message_id) == (sent.transaction_id, sent.message_id)
    assert (asked.topic.name, asked.body, system.tag) == (topic, b"half", "t")
    assert dict(asked.user_properties) == {"p": "1"}


def test_a_producer_is_asked_about_a_topic_that_its_settings_left_out(stubs, topic):
    with producing(stubs) as commands:
        next(commands)
        sent = stubs.send(topic, message_type="TRANSACTION")
        check = next(commands).recover_orphaned_transaction_command
    assert check.transaction_id == sent.transaction_id


def checks_until_settings(commands):
    """How many have come by now."""
    commands.ask_again()
    return len(list(takewhile(lambda each: not each.HasField("settings"), commands)))


def test_producers_of_plain_messages_use_up_no_checks(broker, stubs, topic):
    with Stubs(broker.rocketmq_grpc_address) as other, producing(other, topic) as plain:
        next(plain)
        with producing(stubs, topic) as commands:
            next(commands)
            stubs.send(topic, message_type="TRANSACTION")
            assert next(commands).HasField("recover_orphaned_transaction_command")
            assert checks_until_settings(plain) == 0


def test_all_producers_are_asked_while_none_is_known_to_have_transactions(stubs, topic):
    with ExitStack() as stack:
        others = [Stubs(None, name, stubs.channel) for name in "abc"]
        streams = [stack.enter_context(producing(each, topic)) for each in others]
        for each in streams:
            next(each)
        stubs.send(topic, message_type="TRANSACTION")
        next(streams[0])
        assert all(checks_until_settings(each) for each in streams[1:])


def test_a_silent_producer_uses_up_no_checks(broker, stubs, topic, monkeypatch):
    monkeypatch.setattr("siltmq._rocketmq.grpc.calls.telemetry._MAX_SILENCE_S", 0.3)
    with Stubs(broker.rocketmq_grpc_address) as frozen, producing(frozen, topic) as commands:
        next(commands)
        time.sleep(0.5)
        stubs.send(topic, message_type="TRANSACTION")
        time.sleep(0.8)  # past the first check
        assert checks_until_settings(commands) == 0
        monkeypatch.undo()
        assert next(commands).HasField("recover_orphaned_transaction_command")
