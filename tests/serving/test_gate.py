"""TLS at every port of a running broker."""

import asyncio
import os
import random
import re
import socket
import ssl
import struct
from contextlib import ExitStack, suppress
from pathlib import Path

import grpc
import pytest
import uvloop

import siltmq
from siltmq._clock import system_clock
from siltmq._config import Address, Settings
from siltmq._loop.pace import STEP_BYTES
from siltmq._serving import gate as gates
from siltmq._serving.budget import Budget
from siltmq._serving.outbox import Outbox
from siltmq._tls.keyring import Keyring
from siltmq._tls.secrecy import Secrecy, secrecy_of
from tests.support.admin_requests import new_topic
from tests.support.batches import build_batch
from tests.support.certificates import Authority
from tests.support.data_requests import (
    fetch_request,
    outcomes,
    produce_request,
    stored_values,
    write,
)
from tests.support.observation import eventually
from tests.support.probes import http_get
from tests.support.remoting import RemotingClient
from tests.support.rocketmq_grpc import Stubs
from tests.support.wire import WireClient

PORTS = "Kafka", "RocketMQ", "RocketMQ gRPC", "HTTP"
ROCKETS = {"rocketmq": True, "rocketmq_grpc": True}


@pytest.fixture(scope="module")
def ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def broker(ca):
    with siltmq.Broker(settings=ca.broker_settings(), **ROCKETS) as broker:
        yield broker


def address_of(broker, port):
    http = broker.http_url.partition("://")[2]
    every = broker.bootstrap_servers, broker.rocketmq_address, broker.rocketmq_grpc_address, http
    return every[PORTS.index(port)]


def connect(address, source="127.0.0.1"):
    return socket.create_connection(Address.parse(address), 30, (source, 0))


def read_to_end(sock):
    data = b""
    with suppress(ConnectionError):
        while more := sock.recv(1 << 16):
            data += more
    return data


def create(client, topic):
    client.ask("create_topics", 7, topics=[new_topic(topic, 1)], timeout=30_000)


def use_every_port(broker, topic, ca=None, issued=None):
    """Writes one message through each. Returns what the topic then holds."""
    tls = ca and ca.client_context(issued)
    with WireClient(broker.bootstrap_servers, tls=tls) as client:
        create(client, topic)
        write(client, [b"kafka"], topic)
        with RemotingClient(broker.rocketmq_address, tls=tls) as classic:
            assert classic.send(topic, b"classic").code == 0
        address = broker.rocketmq_grpc_address
        channel = ca and grpc.secure_channel(address, ca.grpc(issued))
        with Stubs(address, channel=channel) as stubs:
            stubs.send(topic, b"grpc")
        url = f"{'https' if ca else 'http'}://{address_of(broker, 'HTTP')}/healthz"
        assert http_get(url, tls)[0] == 200
        return stored_values(client, topic)


def test_the_docs_list_exactly_the_metrics_of_tls(broker, ca):
    page = (Path(__file__).parents[2] / "docs/tls.md").read_text()
    _, text = http_get(f"{broker.http_url}/metrics", ca.client_context())
    served = re.findall(r"# TYPE (siltmq_tls\w+) (\w+)", text)
    assert re.findall(r"^\| `(siltmq_\w+)` \| (\w+)", page, re.MULTILINE) == served


def test_every_port_speaks_tls(broker, ca):
    assert broker.http_url.startswith("https://")
    assert use_every_port(broker, "all", ca) == [b"kafka", b"classic", b"grpc"]


@pytest.mark.parametrize("port", PORTS)
def test_plaintext_is_refused_and_the_log_says_so_once(broker, port, caplog):
    for _ in range(3):
        with connect(address_of(broker, port)) as sock:
            sock.sendall(b"GET / HTTP/1.1\r\n\r\n")
            answer = read_to_end(sock)
        assert answer.endswith(b"needs https://.\n") if port == "HTTP" else not answer
    assert caplog.text.count(f"127.0.0.1 to the {port} port: it speaks plaintext") == 1


def test_while_plaintext_is_allowed_each_port_takes_both(ca):
    settings = ca.broker_settings() | {"tls.allow.plaintext": True}
    with siltmq.Broker(settings=settings, **ROCKETS) as broker:
        assert use_every_port(broker, "plain") == use_every_port(broker, "secret", ca)
        _, text = http_get(f"{broker.http_url}/metrics", ca.client_context())
    assert "\nsiltmq_tls_plaintext_connections_total 4.0\n" in text


def test_a_required_certificate_is_required_on_every_port(ca, tmp_path, caplog):
    refused = {
        "showed no certificate": None,
        "not trusted: unable to get local issuer": Authority(tmp_path, "other").issue("ann"),
        "not trusted: certificate has expired": ca.issue("ann", days=(-2, -1)),
    }
    with siltmq.Broker(settings=ca.broker_settings("required"), **ROCKETS) as broker:
        assert len(use_every_port(broker, "vetted", ca, ca.issue("ann"))) == 3
        for port in PORTS:
            for words, issued in refused.items():
                caplog.clear()
                tls, sock = ca.client_context(issued), connect(address_of(broker, port))
                with tls.wrap_socket(sock, server_hostname="localhost") as sock:
                    with pytest.raises(ssl.SSLError, match="ALERT"):
                        sock.recv(1)
                    assert words in caplog.text


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_tls_1_2_is_the_oldest(broker, ca, caplog):
    tls = ca.client_context()
    tls.maximum_version = ssl.TLSVersion.TLSv1_2
    with WireClient(broker.bootstrap_servers, tls=tls) as client:
        assert client.ask("metadata", 12, topics=[]).brokers
    tls.set_ciphers("ALL:@SECLEVEL=0")
    tls.minimum_version = tls.maximum_version = ssl.TLSVersion.TLSv1_1
    with pytest.raises(ssl.SSLError):
        WireClient(broker.bootstrap_servers, tls=tls)
    assert "a version of TLS below 1.2" in caplog.text


def test_batches_of_any_size_pass_both_ways_and_none_goes_by_sendfile(broker, ca, monkeypatch):
    monkeypatch.delattr(os, "sendfile")
    rng = random.Random(1)
    sizes = [1, 16_300, 16_384, 50_000, 70_000, 900_000, 5, STEP_BYTES, *[3000] * 300, 1_000_000]
    sent = [rng.randbytes(size) for size in sizes]
    with WireClient(broker.bootstrap_servers, tls=ca.client_context()) as client:
        create(client, "sizes")
        client.send_together(produce_request(build_batch([each]), "sizes") for each in sent)
        assert [outcomes(client.receive()) for _ in sent] == [[n] for n in range(len(sent))]
        assert stored_values(client, "sizes") == sent


def test_requests_that_wait_inside_the_cipher_are_served_without_another_byte(broker, ca):
    """Only one fetch runs at a time, and these are more than a connection takes in at once."""
    with WireClient(broker.bootstrap_servers, "x" * 9000, tls=ca.client_context()) as client:
        create(client, "empty")
        client.send_together([fetch_request({0: 0}, "empty", max_wait=1, min_bytes=1)] * 60)
        assert all(client.receive().responses for _ in range(60))


def test_a_reader_that_stalls_is_counted_and_holds_only_a_step(broker, ca, monkeypatch):
    charges, charge = [], Budget.charge
    with WireClient(broker.bootstrap_servers, tls=ca.client_context()) as client:
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 << 10)
        create(client, "long")
        for _ in range(12):
            write(client, [bytes(1_000_000)], "long")
        monkeypatch.setattr(
            Budget, "charge", lambda *given: (charges.append(given), charge(*given))
        )
        client.send(fetch_request({0: 0}, "long"))
        [(budget, outbox)] = eventually(
            lambda: {(budget, owner) for budget, owner, *_ in charges if type(owner) is Outbox}
        )
        assert eventually(outbox._transport.get_write_buffer_size) < 1.01 * STEP_BYTES
        # What the fetch reserved is released a turn after the outbox has the reply.
        eventually(lambda: STEP_BYTES <= budget.used_bytes < 2 * STEP_BYTES)
        assert len(client.receive().responses[0].partitions[0].records) > 12_000_000
        eventually(lambda: budget.used_bytes == 0)


def test_a_forged_record_closes_only_its_connection(broker, ca):
    with WireClient(broker.bootstrap_servers, tls=ca.client_context()) as client:
        client.ask("metadata", 12, topics=[])
        os.write(client.socket.fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))
        assert read_to_end(client.socket) == b""
    assert len(use_every_port(broker, "after", ca)) == 3


def test_a_handshake_is_bounded_in_time(ca, caplog):
    with siltmq.Broker(settings=ca.broker_settings() | {"tls.handshake.timeout.ms": 50}) as broker:
        for opening in b"", b"\x16\x03\x01":
            with connect(broker.bootstrap_servers) as sock:
                sock.sendall(opening)
                assert read_to_end(sock) == b""
    assert caplog.text.count("took longer than tls.handshake.timeout.ms") == 1


def test_a_handshake_is_bounded_in_bytes(broker, caplog):
    """A hello of the greatest length that OpenSSL takes, in records of one byte."""
    hello = b"\x01" + (130_000).to_bytes(3) + bytes(40_000)
    with connect(broker.bootstrap_servers) as sock:
        with suppress(ConnectionError):
            sock.sendall(b"".join(struct.pack(">BHHB", 0x16, 0x301, 1, each) for each in hello))
        read_to_end(sock)
    assert "its handshake is too long" in caplog.text


def test_one_address_cannot_take_all_places_for_handshakes(broker, ca, monkeypatch):
    monkeypatch.setattr(gates, "MAX_HANDSHAKES", 4)
    with ExitStack() as stack:
        patient = stack.enter_context(connect(broker.bootstrap_servers, "127.0.0.2"))
        crowd = [stack.enter_context(connect(broker.bootstrap_servers)) for _ in range(8)]
        assert [read_to_end(each) for each in crowd[:5]] == [b""] * 5
        ca.client_context().wrap_socket(patient, server_hostname="localhost").close()


@pytest.mark.parametrize(
    ("client_auth", "names", "name"),
    [
        ("optional", ["ann"], "ann"),
        ("optional", None, None),
        ("optional", [], None),
        ("optional", ["ann", "admin"], None),
        ("none", ["ann"], None),
    ],
)
def test_a_front_end_learns_the_one_name_that_was_verified(ca, client_auth, names, name):
    settings = Settings.from_mapping(ca.broker_settings(client_auth))
    keyring = Keyring(settings, system_clock)
    tls = ca.client_context(None if names is None else ca.issue(*names))

    async def story():
        loop = asyncio.get_running_loop()
        learnt = loop.create_future()

        class FrontEnd(asyncio.Protocol):
            def connection_made(self, transport):
                learnt.set_result((secrecy_of(transport), transport.get_extra_info("socket")))
                transport.close()

        gate = gates.Gate("test", settings, keyring.server, keyring)
        async with await loop.create_server(gate.before(FrontEnd), "127.0.0.1", 0) as server:
            reader, writer = await asyncio.open_connection(
                *server.sockets[0].getsockname(), ssl=tls
            )
            assert await reader.read() == b""
            writer.close()
            return await learnt

    assert uvloop.run(story()) == (Secrecy(True, name), None)
