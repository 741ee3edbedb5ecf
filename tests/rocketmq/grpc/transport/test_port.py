"""TLS, and what a connection of HTTP/2 may cost."""

import socket
import ssl
import struct
import time
from contextlib import closing, suppress

import grpc
import pytest
from h2 import events
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.settings import SettingCodes
from hypothesis import given, settings
from hypothesis import strategies as st

import siltmq
from siltmq._config import Address
from tests.support.observation import eventually, metric
from tests.support.rocketmq_grpc import PATIENCE_S, Stubs, code_of, message, service, span
from tests.support.wire import WireClient

MIB = 1 << 20


def connect(broker):
    return socket.create_connection(Address.parse(broker.rocketmq_grpc_address), PATIENCE_S)


def framed(request):
    data = request if isinstance(request, bytes) else request.SerializeToString()
    return struct.pack(">BI", 0, len(data)) + data


def read_until_closed(sock):
    with suppress(ConnectionError):
        while sock.recv(1 << 16):
            pass


class Raw:
    """A client that sends whatever it is told to."""

    def __init__(self, broker, window_bytes=65_535):
        self.socket, self.http = connect(broker), H2Connection()
        self.http.initiate_connection()
        self.http.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: window_bytes})
        self.events = []

    def close(self):
        self.socket.close()

    def begin(self, method, data, *, ends=True, kind="application/grpc"):
        stream = self.http.get_next_available_stream_id()
        path = f"/apache.rocketmq.v2.MessagingService/{method}"
        head = {":method": "POST", ":scheme": "http", ":authority": "x", ":path": path}
        self.http.send_headers(stream, [*head.items(), ("content-type", kind)])
        self.http.send_data(stream, data, end_stream=ends)
        self.socket.sendall(self.http.data_to_send())
        return stream

    def wait_for(self, kind, stream):
        while not any(isinstance(e, kind) and e.stream_id == stream for e in self.events):
            data = self.socket.recv(1 << 16)
            assert data, "the broker has closed the connection"
            self.events += self.http.receive_data(data)

    def headers_of(self, stream):
        """With the trailers."""
        self.wait_for(events.StreamEnded, stream)
        own = (e for e in self.events if hasattr(e, "headers") and e.stream_id == stream)
        return dict(header for event in own for header in event.headers)


def secure_stubs(broker, trusted):
    port = Address.parse(broker.rocketmq_grpc_address).port
    options = [("grpc.ssl_target_name_override", "localhost")]
    credentials = grpc.ssl_channel_credentials(trusted)
    return Stubs(None, channel=grpc.secure_channel(f"127.0.0.1:{port}", credentials, options))


def certificate_of(broker):
    return ssl.get_server_certificate(Address.parse(broker.rocketmq_grpc_address)).encode()


def test_without_a_certificate_one_is_made_up_and_plaintext_is_taken_too(
    broker, stubs, topic, group
):
    with secure_stubs(broker, certificate_of(broker)) as secure:
        secure.send(topic, bytes(MIB))
    assert [len(each.body) for each in stubs.receive(topic, group)] == [MIB]


@pytest.mark.parametrize(
    ("data", "outcome"),
    [
        (b"", b"3"),
        (b"\0\0\0", b"3"),
        (b"\0\0\0\0\x09short", b"3"),
        (framed(b"") * 2, b"3"),
        (b"\1\0\0\0\0", b"12"),
        (framed(b""), b"0"),
    ],
)
def test_a_call_needs_exactly_one_plain_message(broker, data, outcome):
    with closing(Raw(broker)) as raw:
        assert raw.headers_of(raw.begin("Heartbeat", data))[b"grpc-status"] == outcome
        assert raw.headers_of(raw.begin("Heartbeat", data, kind="text/html"))[b":status"] == b"415"


def test_an_oversized_request_is_refused_before_it_has_come(broker):
    with closing(Raw(broker)) as raw:
        stream = raw.begin("SendMessage", b"\0\xff\xff\xff\xff", ends=False)
        raw.wait_for(events.StreamReset, stream)
        [reply] = (each.data for each in raw.events if isinstance(each, events.DataReceived))
    assert code_of(service.SendMessageResponse.FromString(reply[5:])) == "PAYLOAD_TOO_LARGE"


@pytest.mark.parametrize(
    "frames",
    [
        b"\xff\xff\xff\0\0\0\0\0\1" + bytes(40_000),
        b"".join(struct.pack(">xHBBI", 16_000, kind, 0, 3) + bytes(16_000) for kind in (1, 9, 9)),
    ],
    ids=["data", "headers"],
)
def test_an_oversized_frame_is_not_waited_for(broker, frames):
    with closing(Raw(broker)) as raw:
        raw.headers_of(raw.begin("Heartbeat", framed(b"")))
        raw.socket.sendall(frames)
        read_until_closed(raw.socket)


def test_a_client_that_says_it_is_closing_still_gets_its_answers(broker):
    with closing(Raw(broker)) as raw:
        stream = raw.begin("Heartbeat", b"\0\0", ends=False)
        raw.socket.sendall(b"\0\0\x08\x07" + bytes(13))  # GOAWAY
        raw.http.send_data(stream, bytes(3), end_stream=True)
        raw.socket.sendall(raw.http.data_to_send())
        assert raw.headers_of(stream)[b"grpc-status"] == b"0"


def test_any_bytes_cost_only_their_own_connection(broker, stubs):
    frames = st.tuples(
        st.integers(0, 10), st.integers(0, 63), st.integers(0, 3), st.binary(max_size=12)
    )

    @settings(max_examples=100)
    @given(st.sampled_from(["http2", "tls", "none"]), st.lists(frames, max_size=4))
    def send(opening, frames):
        with closing(raw := Raw(broker)), suppress(ConnectionError):
            if opening == "http2":
                raw.begin("Telemetry", b"\0", ends=False)
            noise = b"".join(
                len(data).to_bytes(3) + struct.pack(">BBI", *head) + data for *head, data in frames
            )
            raw.socket.sendall(b"\x16" * (opening == "tls") + noise)
            with suppress(OSError):
                raw.socket.shutdown(socket.SHUT_WR)
            read_until_closed(raw.socket)

    send()
    stubs.ok("Heartbeat")
    eventually(lambda: metric(broker, "rocketmq_grpc_connections") == 1)


def test_messages_whose_reply_is_never_taken_are_given_back(broker, stubs, topic, group):
    stubs.send(topic)
    wanted = {"message_queue": {"topic": {"name": topic}}, "invisible_duration": span(3_600_000)}
    request = service.ReceiveMessageRequest(group={"name": group}, batch_size=1, **wanted)
    with closing(Raw(broker, window_bytes=0)) as raw:
        raw.wait_for(events.ResponseReceived, raw.begin("ReceiveMessage", framed(request)))
        assert stubs.receive(topic, group) == []
    [again] = stubs.receive_some(topic, group)
    assert again.system_properties.delivery_attempt == 1


def test_a_message_at_which_its_consumer_breaks_off_does_not_stay_first(
    broker, stubs, topic, group
):
    for body in b"before", bytes(MIB), b"after":
        stubs.send(topic, body, queue_id=1)
    wanted = {"message_queue": {"topic": {"name": topic}}, "invisible_duration": span(3_600_000)}
    request = service.ReceiveMessageRequest(group={"name": group}, batch_size=3, **wanted)
    with closing(Raw(broker)) as raw:
        raw.wait_for(events.DataReceived, stream := raw.begin("ReceiveMessage", framed(request)))
        raw.http.reset_stream(stream, ErrorCodes.CANCEL)
        raw.socket.sendall(raw.http.data_to_send())
        again = stubs.receive_some(topic, group)
    tries = [(each.body[:9], each.system_properties.delivery_attempt) for each in again]
    assert tries == [(b"before", 1), (b"after", 1)]


def test_leases_are_not_renewed_if_a_cancellation_has_crossed_their_reply(
    broker, api, stubs, topic, group
):
    api.patch(f"groups/{group}/settings", {"share.record.lock.duration.ms": 400})
    stubs.send(topic)
    wanted = {"message_queue": {"topic": {"name": topic}}, "auto_renew": True}
    request = service.ReceiveMessageRequest(group={"name": group}, batch_size=1, **wanted)
    with closing(Raw(broker)) as raw:
        raw.headers_of(stream := raw.begin("ReceiveMessage", framed(request)))
        raw.socket.sendall(struct.pack(">xHBBII", 4, 3, 0, stream, ErrorCodes.CANCEL))
        assert stubs.receive(topic, group, 10_000)


def test_more_frames_than_one_turn_takes_are_all_served(broker):
    with closing(Raw(broker)) as raw:
        for n in range(2000):
            raw.http.ping(n.to_bytes(8))
        assert raw.headers_of(raw.begin("Heartbeat", framed(b"")))[b"grpc-status"] == b"0"
        assert sum(isinstance(each, events.PingAckReceived) for each in raw.events) == 2000
        assert raw.headers_of(raw.begin("Heartbeat", framed(b"")))[b"grpc-status"] == b"0"


@pytest.mark.siltmq(
    {"queued.max.request.bytes": 4 * MIB, "request.stall.timeout.ms": 1000}, rocketmq_grpc=True
)
def test_large_requests_take_turns_and_a_stalled_one_loses_its_place(siltmq_broker, caplog):
    caplog.set_level("INFO")
    request = service.SendMessageRequest(messages=[message("t", bytes(MIB))])
    with closing(Raw(siltmq_broker)) as raw, Stubs(siltmq_broker.rocketmq_grpc_address) as stubs:
        stalled = raw.begin("SendMessage", struct.pack(">BI", 0, 2 * MIB), ends=False)
        raw.wait_for(events.WindowUpdated, stalled)
        sends = [stubs.stub.SendMessage.future(request, **stubs.options) for _ in range(6)]
        stubs.send("t", b"small")
        assert [code_of(each.result()) for each in sends] == ["OK"] * 6
        assert "stalled half-way" in caplog.text
        read_until_closed(raw.socket)


@pytest.mark.siltmq({"queued.max.request.bytes": 200_000}, rocketmq_grpc=True)
def test_half_sent_small_requests_are_bounded_together(siltmq_broker):
    with closing(Raw(siltmq_broker)) as raw:
        streams = [
            raw.begin("Heartbeat", framed(bytes(20_000))[:12_000], ends=False) for _ in "12345"
        ]
        raw.wait_for(events.WindowUpdated, 0)
        assert raw.headers_of(raw.begin("Heartbeat", framed(b"")))[b"grpc-status"] == b"8"
        for stream in streams:
            raw.http.reset_stream(stream)
        eventually(
            lambda: raw.headers_of(raw.begin("Heartbeat", framed(b"")))[b"grpc-status"] == b"0"
        )


@pytest.mark.siltmq(
    {"max.connections": 2, "request.stall.timeout.ms": 1000, "connections.max.idle.ms": 1000},
    rocketmq_grpc=True,
)
def test_connections_are_limited_and_silent_ones_make_room(siltmq_broker, caplog):
    with connect(siltmq_broker) as mute, closing(Raw(siltmq_broker)) as idle:
        with connect(siltmq_broker) as surplus:
            idle.headers_of(idle.begin("Heartbeat", framed(b"")))
            read_until_closed(surplus)
        read_until_closed(mute)
        read_until_closed(idle.socket)
    assert "gRPC connections turned away at max.connections: 1" in caplog.text
    with Stubs(siltmq_broker.rocketmq_grpc_address) as stubs:
        stubs.ok("Heartbeat")


@pytest.mark.siltmq(
    {"queued.max.request.bytes": MIB, "request.stall.timeout.ms": 1500}, rocketmq_grpc=True
)
def test_unread_replies_are_bounded_and_their_connection_goes(siltmq_broker):
    wanted = {"message_queue": {"topic": {"name": "t"}}, "invisible_duration": span(3_600_000)}
    request = service.ReceiveMessageRequest(group={"name": "g"}, batch_size=1, **wanted)
    with Stubs(siltmq_broker.rocketmq_grpc_address) as stubs:
        stubs.send("t", bytes(MIB))
        with closing(Raw(siltmq_broker, window_bytes=0)) as raw:
            raw.wait_for(events.ResponseReceived, raw.begin("ReceiveMessage", framed(request)))
            assert list(map(code_of, stubs.poll("t", "h"))) == ["TOO_MANY_REQUESTS"]
            read_until_closed(raw.socket)
        for group in "gh":
            [again] = stubs.receive_some("t", group)
            assert again.system_properties.delivery_attempt == 1


@pytest.mark.siltmq({"connections.max.idle.ms": -1}, rocketmq_grpc=True)
def test_without_a_limit_no_listener_closes_an_idle_connection(siltmq_broker):
    with closing(Raw(siltmq_broker)) as raw, WireClient(siltmq_broker.bootstrap_servers) as kafka:
        time.sleep(1.2)  # two sweeps
        assert raw.headers_of(raw.begin("Heartbeat", framed(b"")))[b"grpc-status"] == b"0"
        assert kafka.ask("metadata", 12, topics=[]).brokers


def test_a_stop_ends_long_polls_and_frees_the_port():
    with siltmq.Broker(rocketmq_grpc=True) as broker:
        address, mute = broker.rocketmq_grpc_address, connect(broker)
        stubs = Stubs(address)
        stubs.route("t")
        poll = stubs.poll("t", "g", 50_000)
        stubs.ok("Heartbeat")
    with stubs, mute, pytest.raises(grpc.RpcError) as error:
        next(poll)
    assert error.value.code() == grpc.StatusCode.UNAVAILABLE
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(Address.parse(address))
