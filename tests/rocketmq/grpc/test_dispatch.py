import grpc
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from siltmq._rocketmq.grpc.dispatch import METHODS
from tests.support.observation import metric
from tests.support.rocketmq_grpc import code_of, message, service, span

SERVICE = "/apache.rocketmq.v2.MessagingService/"
quick = settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])


def answers(stubs, method, request):
    call = stubs.channel.unary_stream(SERVICE + method)(request, **stubs.options)
    return [service.HeartbeatResponse.FromString(each) for each in call]


@pytest.mark.parametrize("method", ["PullMessage", "QueryOffset", "SyncLiteSubscription"])
def test_a_call_that_is_not_served_gets_rocketmqs_status(stubs, method):
    assert list(map(code_of, answers(stubs, method, b""))) == ["NOT_IMPLEMENTED"]


def test_an_unknown_method_gets_grpcs_status(stubs):
    with pytest.raises(grpc.RpcError) as error:
        answers(stubs, "Reboot", b"")
    assert error.value.code() == grpc.StatusCode.UNIMPLEMENTED


def test_an_oversized_request_is_refused_and_its_connection_goes_on(stubs):
    assert list(map(code_of, answers(stubs, "Heartbeat", bytes(1 << 20)))) == ["PAYLOAD_TOO_LARGE"]
    stubs.ok("Heartbeat")


def test_noise_is_answered_and_stores_nothing(broker, stubs):
    before = metric(broker, "messages_in_total")

    @quick
    @given(st.sampled_from(sorted(METHODS.keys() - {"Telemetry"})), st.binary(max_size=40))
    def ask(method, request):
        [answer] = answers(stubs, method, request)
        assert code_of(answer) != "INTERNAL_SERVER_ERROR"

    ask()
    assert metric(broker, "messages_in_total") == before


def test_a_damaged_send_is_stored_only_if_it_is_answered_ok(broker, stubs, topic, group):
    system = {"message_id": "A1", "tag": "t", "keys": ["k"], "born_timestamp": span(1500)}
    inner = message("", b"body", {"p": "v"}, **system, body_encoding="IDENTITY", queue_id=1)
    inner.ClearField("topic")
    whole, head = inner.SerializeToString(), type(inner)(topic={"name": topic}).SerializeToString()
    accepted = []

    @quick
    @given(st.integers(0, len(whole)), st.integers(0, 3), st.binary(max_size=3))
    def send(at, lost, gained):
        data = whole[:at] + gained + whole[at + lost :] + head
        [answer] = answers(stubs, "SendMessage", bytes([0x0A, len(data)]) + data)
        assert answer.status.code < 50000 or code_of(answer) == "NOT_IMPLEMENTED"
        accepted.append(code_of(answer) == "OK")

    send()
    assert 0 < sum(accepted) < len(accepted)
    assert len(stubs.receive(topic, group, batch_size=1000)) == sum(accepted)


def test_any_numbers_and_handles_get_a_status(stubs, topic, group):
    stubs.send(topic)
    times = st.fixed_dictionaries(
        {"seconds": st.integers(-(2**63), 2**63 - 1), "nanos": st.integers(-(2**31), 2**31 - 1)}
    )
    handles = st.text(max_size=40) | st.from_regex(r"[0-9]{1,12}-[0-9]{1,20}", fullmatch=True)

    @settings(quick, max_examples=40)
    @given(times, handles, st.integers(-(2**31), 2**31 - 1))
    def ask(time, handle, number):
        own = {"name": topic}
        sent = message(topic, message_type="TRANSACTION", queue_id=number, born_timestamp=time)
        sent.system_properties.orphaned_transaction_recovery_duration.MergeFrom(
            type(sent.system_properties.invisible_duration)(**time)
        )
        responses = [
            stubs.call("SendMessage", messages=[sent, message(topic, delivery_timestamp=time)]),
            stubs.call("RecallMessage", topic=own, recall_handle=handle),
            stubs.call("EndTransaction", topic=own, transaction_id=handle, resolution=number % 4),
            stubs.call("AckMessage", group={"name": group}, entries=[{"receipt_handle": handle}]),
            next(stubs.poll(topic, group, invisible_duration=time, batch_size=number)),
        ]
        assert all(each.status.code < 50000 for each in responses)

    ask()
