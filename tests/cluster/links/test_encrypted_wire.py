import asyncio
import socket
from contextlib import ExitStack, closing, contextmanager

import pytest

from siltmq._clock import system_clock
from siltmq._cluster.links import handshake
from siltmq._cluster.links.network import UnsafeError
from siltmq._cluster.links.tcp import EncryptedWire, TcpNetwork, TcpWire
from siltmq._config import Settings
from siltmq._records.file_slice import FileSlice
from siltmq._tls.cipher import Cipher
from siltmq._tls.keyring import Keyring
from tests.cluster.links.test_tcp import MIB, connected, noise, on_uvloop, until
from tests.support.certificates import Authority


@pytest.fixture(scope="module")
def ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


def keyring_of(values, host="127.0.0.1"):
    return Keyring(Settings.from_mapping(values), system_clock, host)


@contextmanager
def wires(ca):
    """Two ends of a connection, with TLS if there is an authority."""
    with connected() as sockets, ExitStack() as stack:
        if ca:
            keyring, flight = keyring_of(ca.broker_settings()), b""
            ciphers = Cipher(keyring.dialler(), "127.0.0.1"), Cipher(keyring.server())
            for cipher in ciphers * 2:
                cipher.shake_hands(flight)
                flight = cipher.take_output()
        ends = map(EncryptedWire, sockets, ciphers) if ca else map(TcpWire, sockets)
        yield [stack.enter_context(closing(each)) for each in ends]


def collect(wire):
    messages = []
    wire.max_message_bytes = 16 * MIB
    wire.on_message = lambda data: messages.append(bytes(data))
    wire.on_close = lambda: messages.append(None)
    return messages


@on_uvloop
async def test_bytes_and_slices_of_any_size_arrive_whole_and_in_order(ca, tmp_path):
    (path := tmp_path / "segment").write_bytes(data := noise(3 * MIB))
    sizes = [0, 1, 4097, 16_376, 65_528, 65_529, 3, 3 * MIB - 5, *[1000, 70_000] * 40]
    with path.open("rb") as file, wires(ca) as (near, far):
        messages, drained = collect(far), asyncio.Event()
        near.on_drained = drained.set
        for size in sizes:
            near.send(b"head", data[:size])
            near.send(b"file", FileSlice(file, 5, size))
        assert near.is_congested
        await until(lambda: len(messages) == 2 * len(sizes) or None in messages)
        assert messages[::2] == [b"head" + data[:size] for size in sizes]
        assert messages[1::2] == [b"file" + data[5 : 5 + size] for size in sizes]
        assert (drained.is_set(), near.is_congested) == (True, False)


@on_uvloop
async def test_a_file_that_is_cut_back_closes_the_wire_and_delivers_no_part(ca, tmp_path):
    (path := tmp_path / "segment").write_bytes(noise(MIB))
    with path.open("rb") as file, wires(ca) as (near, far):
        messages = collect(far)
        near.send(b"head", FileSlice(file, 0, MIB + 1))
        await until(lambda: messages)
        assert messages == [None]


async def prove(dialler, listener):
    ones, others = (handshake.NodeCredentials("secret", node, run=7) for node in (1, 2))
    listening = asyncio.ensure_future(handshake.as_listener(listener, others))
    dialling = asyncio.ensure_future(handshake.as_dialler(dialler, ones, 2))
    try:
        return (await listening).node, (await dialling).node
    finally:
        dialling.cancel()


def relay(one, other):
    for source, target in (one, other), (other, one):
        source.max_message_bytes = MIB
        source.on_message = lambda data, target=target: target.send(bytes(data))


@on_uvloop
async def test_a_proof_holds_only_on_its_own_connection(ca):
    """Without TLS at either end a relay goes unnoticed, which shows that this one works."""
    with wires(ca) as (dialler, listener):
        assert await prove(dialler, listener) == (1, 2)
    for first, second in (None, None), (ca, ca), (ca, None), (None, ca):
        with wires(first) as (dialler, inner), wires(second) as (outer, listener):
            relay(inner, outer)
            if first or second:
                with pytest.raises(handshake.StrangerError, match="is a relay"):
                    await prove(dialler, listener)
            else:
                assert await prove(dialler, listener) == (1, 2)


@on_uvloop
async def test_a_dialler_refuses_a_node_that_it_cannot_verify(ca, tmp_path):
    network = TcpNetwork(keyring_of(ca.broker_settings()))
    impostors = {
        "not valid for '127.0.0.1'": ca.broker_settings(hosts=["elsewhere"]),
        "unable to get local issuer": Authority(tmp_path, "other").broker_settings(),
    }
    for words, values in impostors.items():
        tls, loop = keyring_of(values, None).server(), asyncio.get_running_loop()
        async with await loop.create_server(asyncio.Protocol, "127.0.0.1", 0, ssl=tls) as server:
            with pytest.raises(UnsafeError, match=words):
                await network.connect(*server.sockets[0].getsockname(), has_tls=True)
    with socket.create_server(("127.0.0.1", 0)) as plain:
        with pytest.raises(UnsafeError, match="it has no certificate"):
            await network.connect(*plain.getsockname(), has_tls=False)
        with plain.accept()[0] as far:
            assert far.recv(100) == b""
