import asyncio
import socket
import ssl
import struct
from contextlib import ExitStack, suppress

import pytest

from siltmq import Broker
from siltmq._rocketmq.remoting import running
from siltmq._rocketmq.remoting.dispatch import HANDLERS, Handler
from siltmq._rocketmq.remoting.rules import RULES
from siltmq._rocketmq.remoting.wire.codes import RequestCode
from siltmq._rocketmq.remoting.wire.command import Response
from tests.support.observation import eventually
from tests.support.probes import consume, http_get
from tests.support.remoting import RemotingClient, frame, framed, send_fields

# Nothing serves a request that only the broker sends, so tests may.
SPARE = RequestCode.NOTIFY_CONSUMER_IDS_CHANGED


@pytest.fixture(scope="module")
def broker():
    with Broker(None, {"request.stall.timeout.ms": 300}, rocketmq=True) as broker:
        yield broker


@pytest.fixture
def client(broker):
    with RemotingClient(broker.rocketmq_address) as client:
        yield client


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setitem(RULES, SPARE, ())
    return lambda answer, **how: monkeypatch.setitem(HANDLERS, SPARE, Handler(answer, **how))


def bytes_taken(sock, data, most_bytes):
    """Sends it over and over, until the broker stops reading."""
    sock.settimeout(0.3)
    sent = 0
    with suppress(TimeoutError):
        while sent < most_bytes:
            sock.sendall(data)
            sent += len(data)
    return sent


@pytest.mark.parametrize("binary", [False, True])
def test_an_unknown_request_is_not_supported_in_its_own_encoding(client, binary):
    client.binary = binary
    client.start(9999, one_way=True)
    reply = client.call(9999)
    assert (reply.code, reply.remark) == (3, " request type 9999 not supported")
    assert reply.is_binary == binary
    assert client.send("alive", b"v").is_binary == binary


@pytest.mark.parametrize(
    "start",
    [
        struct.pack(">II", (16 << 20) + 1, 100),
        struct.pack(">II", 0xFFFFFFFF, 100),
        struct.pack(">II", 10 << 20, 7 << 24),
        struct.pack(">II", 10 << 20, 1 << 20),
        struct.pack(">II", 100, 97),
        bytes(8),
        b"GET / HTTP/1.1\r\n",
        framed(b'{"code":310,"extFields":{"b":"guarded","e":"0"}', b"v"),
        framed(frame(310, send_fields("guarded"), binary=True)[8:-1], b"v", 1),
    ],
    ids=lambda start: start[:8].hex(),
)
def test_a_bad_frame_is_refused_by_its_first_bytes_and_nothing_behind_it_is_stored(
    broker, client, start, caplog
):
    client.send("guarded", b"good")
    client.socket.sendall(start + frame(310, send_fields("guarded"), b"behind"))
    assert client.is_closed_by_broker()
    assert "Closing a connection" in caplog.text
    assert "stalled" not in caplog.text
    assert set(consume(broker, "guarded")) == {b"good"}


def test_a_tls_hello_is_closed_with_a_line_that_says_so(client, caplog):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with pytest.raises((ssl.SSLError, ConnectionError)):
        context.wrap_socket(client.socket.dup(), server_hostname="localhost").close()
    assert "speaks TLS" in caplog.text


def test_a_frame_may_arrive_byte_by_byte(broker, client):
    client.send("slow", b"first")
    for byte in frame(310, send_fields("slow"), b"second", opaque=77):
        client.socket.sendall(bytes([byte]))
    assert client.response(77).fields["queueOffset"] == "1"


def test_a_frame_that_stalls_half_way_is_closed(client, caplog):
    client.socket.sendall(frame(310, send_fields("slow"), bytes(100_000))[:-1])
    assert client.is_closed_by_broker()
    assert "stalled half-way" in caplog.text


def test_connections_are_limited_and_idle_ones_make_room():
    settings = {"max.connections": 2, "connections.max.idle.ms": 300}
    with Broker(None, settings, rocketmq=True) as broker, ExitStack() as stack:
        clients = [stack.enter_context(RemotingClient(broker.rocketmq_address)) for _ in range(3)]
        assert [each.call(9999).code for each in clients[:2]] == [3, 3]
        with pytest.raises(ConnectionError):
            clients[2].call(9999)
        assert all(each.is_closed_by_broker() for each in clients)
        assert stack.enter_context(RemotingClient(broker.rocketmq_address)).call(9999).code == 3


def test_a_waiting_poll_holds_up_no_other_request_and_ends_with_its_client(client, serve):
    ended = []

    async def poll(connection, request):
        try:
            await asyncio.Future()
        finally:
            ended.append(connection.is_closed)

    serve(poll, is_poll=True)
    client.start_together([(SPARE, {}, b"")] * 1500)
    client.send("alive", b"v")
    client.close()
    eventually(lambda: ended == [True] * 1500)


def test_polls_beyond_the_limit_are_told_to_come_back(client, serve, monkeypatch):
    monkeypatch.setattr(running, "_MAX_POLLS", 3)
    serve(lambda connection, request: asyncio.Future(), is_poll=True)
    assert client.response(client.start_together([(SPARE, {}, b"")] * 4)[3]).code == 2


def test_a_one_way_flood_that_the_broker_cannot_keep_up_with_is_not_read(serve):
    started = []

    async def never_done(connection, request):
        started.append(request)
        await asyncio.Future()

    serve(never_done)
    with Broker(rocketmq=True) as broker, RemotingClient(broker.rocketmq_address) as client:
        flood = frame(SPARE, {}, bytes(1000), flag=2) * 100
        assert bytes_taken(client.socket, flood, 200 << 20) < 50 << 20
        eventually(lambda: len(started) == 1024)


def test_a_client_that_reads_no_replies_is_not_read(broker, client, serve):
    async def long_reply(connection, request):
        return Response(body=bytes(4000))

    serve(long_reply)
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    assert bytes_taken(client.socket, frame(SPARE, {}, bytes(4000)) * 20, 200 << 20) < 50 << 20
    with RemotingClient(broker.rocketmq_address) as other:
        other.send("alive", b"v")


def test_a_handler_that_fails_costs_only_its_own_request(client, serve, caplog):
    async def fail(connection, request):
        raise KeyError("secret")

    serve(fail)
    reply = client.call(SPARE)
    assert (reply.code, "secret" in reply.remark, "secret" in caplog.text) == (1, False, True)
    client.send("alive", b"v")


def test_the_broker_can_ask_a_client_and_stops_waiting_for_a_silent_one(client, serve):
    async def ask_back(connection, request):
        answer = await connection.ask(307, {"n": 1}, timeout_s=request.integer("ms") / 1000)
        return Response(body=answer.body)

    serve(ask_back)
    asked = client.start(SPARE, {"ms": 20_000})
    question = client.next_request()
    assert (question.code, question.fields, question.flag) == (307, {"n": "1"}, 0)
    client.answer(question, body=b"answer")
    assert client.response(asked).body == b"answer"
    assert "did not answer" in client.call(SPARE, {"ms": 1}).remark


def test_a_refused_one_way_send_is_logged_once(client, caplog):
    client.start_together([(310, send_fields("no spaces"), b"v")] * 3, one_way=True)
    client.call(9999)
    assert caplog.text.count("Refused a one-way request 310") == 1


def test_requests_are_timed_by_name(broker, client):
    def count():
        line = 'siltmq_rocketmq_request_duration_seconds_count{request="SEND_MESSAGE_V2"} '
        return float(http_get(f"{broker.http_url}/metrics")[1].split(line)[1].split()[0])

    client.send("alive", b"v")
    before = count()
    for opaque in client.start_together([(310, send_fields("alive"), b"v")] * 5):
        client.response(opaque)
    assert count() == before + 5
