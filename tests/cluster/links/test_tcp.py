import asyncio
import functools
import random
import socket
import struct
from contextlib import closing, contextmanager

import pytest
import uvloop

from siltmq._cluster.links.tcp import TcpNetwork, TcpWire
from siltmq._records.file_slice import FileSlice
from siltmq._records.greeting import GREETING

MIB = 1 << 20


def on_uvloop(test):
    @functools.wraps(test)
    def run(*arguments, **keywords):
        uvloop.run(asyncio.wait_for(test(*arguments, **keywords), 60))

    return run


def noise(size):
    return random.Random(size).randbytes(size)


def framed(message):
    return struct.pack(">I", len(message)) + message


class End:
    """A wire, and what it has told its owner."""

    def __init__(self, sock, max_message_bytes=16 * MIB):
        self.wire, self.messages, self.events = TcpWire(sock), [], []
        self.wire.max_message_bytes = max_message_bytes
        self.wire.on_message = lambda data: self.messages.append(bytes(data))
        self.wire.on_drained = lambda: self.events.append("drained")
        self.wire.on_close = lambda: self.events.append("closed")

    def close(self):
        self.wire.close()


async def until(probe):
    while not probe():  # noqa: ASYNC110
        await asyncio.sleep(0.001)


@contextmanager
def connected():
    """Two sockets whose buffers are so small that any long write is partial."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        near = socket.create_connection(server.getsockname())
        far, _ = server.accept()
    with near, far:
        near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 64 << 10)
        far.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 << 10)
        yield near, far


@on_uvloop
async def test_messages_of_any_size_arrive_whole_and_in_order():
    sizes = [0, 1, 4096, 4097, 65_532, 65_533, 3, 3 * MIB, 9 * MIB, 7, *[1000] * 200]
    with connected() as (near, far), closing(End(near)) as sender, closing(End(far)) as receiver:
        for size in sizes:
            sender.wire.send(b"head", noise(size))
        sender.wire.send(b"")
        await until(lambda: len(receiver.messages) > len(sizes))
        assert receiver.messages == [*(b"head" + noise(size) for size in sizes), b""]
        assert receiver.wire.received_bytes == sum(len(framed(each)) for each in receiver.messages)


@on_uvloop
async def test_messages_that_trickle_in_are_put_together():
    stream = framed(b"first") + framed(b"") + framed(b"second")
    with connected() as (near, far), closing(End(far)) as receiver:
        for count in range(1, len(stream) + 1):
            near.send(stream[count - 1 : count])
            await until(lambda count=count: receiver.wire.received_bytes == count)
        assert receiver.messages == [b"first", b"", b"second"]


@on_uvloop
async def test_slices_of_a_file_keep_their_place_among_other_messages(tmp_path):
    (path := tmp_path / "segment").write_bytes(data := noise(3 * MIB))
    with (
        path.open("rb") as file,
        connected() as (near, far),
        closing(End(near)) as sender,
        closing(End(far)) as receiver,
    ):
        sender.wire.send(b"a", FileSlice(file, 5, 2 * MIB))
        sender.wire.send(b"b", b"bytes")
        sender.wire.send(b"c", FileSlice(file, 9, 0))
        sender.wire.send(b"d", FileSlice(file, 3 * MIB - 10, 10))
        await until(lambda: len(receiver.messages) == 4 or receiver.events)
        assert receiver.messages == [
            b"a" + data[5 : 5 + 2 * MIB],
            b"bbytes",
            b"c",
            b"d" + data[-10:],
        ]


@on_uvloop
async def test_a_file_that_is_cut_back_closes_the_wire_and_delivers_no_part(tmp_path):
    (path := tmp_path / "segment").write_bytes(noise(4 * MIB))
    with path.open("r+b") as file, connected() as (near, far), closing(End(near)) as sender:
        sender.wire.send(b"head", FileSlice(file, 0, 4 * MIB))
        file.truncate(2 * MIB)
        with closing(End(far)) as receiver:
            await until(lambda: sender.events and receiver.events)
            assert (sender.events, receiver.events, receiver.messages) == (
                ["closed"],
                ["closed"],
                [],
            )


@pytest.mark.parametrize("oversized", [framed(bytes(101)), b"\xff\xff\xff\xff"])
@on_uvloop
async def test_too_long_a_message_closes_the_wire_as_soon_as_its_size_is_known(oversized):
    with connected() as (near, far), closing(End(far, max_message_bytes=100)) as receiver:
        near.send(framed(bytes(100)) + oversized)
        await until(lambda: receiver.messages)
        await asyncio.sleep(0)
        assert (receiver.messages, receiver.events) == ([bytes(100)], ["closed"])


@on_uvloop
async def test_a_wire_is_congested_until_its_reader_catches_up():
    with connected() as (near, far), closing(End(near)) as sender:
        count = 0
        while not sender.wire.is_congested:
            sender.wire.send(b"", noise(100_000))
            count += 1
            await asyncio.sleep(0)
        assert count * 100_000 < 2 * MIB
        sender.events.clear()
        with closing(End(far)) as receiver:
            await until(lambda: len(receiver.messages) == count)
            assert (sender.wire.is_congested, sender.events) == (False, ["drained"])


@on_uvloop
async def test_both_ends_hear_of_a_close_once_and_not_from_within_it():
    with connected() as (near, far), closing(End(near)) as sender, closing(End(far)) as receiver:
        sender.wire.send(b"last")
        sender.wire.close()
        sender.wire.close()
        sender.wire.send(b"too late")
        assert sender.events == []
        await until(lambda: receiver.events)
        assert (sender.events, receiver.events) == (["closed"], ["closed"])
        assert receiver.messages == [b"last"]


@on_uvloop
async def test_nothing_is_delivered_after_a_message_that_made_its_reader_close():
    with connected() as (near, far), closing(End(far)) as receiver:
        receiver.wire.on_message = lambda data: (receiver.messages.append(1), receiver.close())
        near.send(framed(b"first") + framed(b"second"))
        await until(lambda: receiver.events)
        assert receiver.messages == [1]


@on_uvloop
async def test_a_reset_closes_a_wire_that_has_much_unsent():
    with connected() as (near, far), closing(End(near)) as sender:
        sender.wire.send(b"", bytes(4 * MIB))
        far.close()
        await until(lambda: sender.events)
        assert (sender.events, sender.wire.is_congested) == (["closed"], False)


@on_uvloop
async def test_a_dialler_greets_and_tells_a_port_on_which_nothing_listens():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        with closing(await TcpNetwork().connect("127.0.0.1", port)), server.accept()[0] as far:
            assert far.recv(100) == GREETING
    with socket.socket() as idle:
        idle.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionRefusedError):
            await TcpNetwork().connect(*idle.getsockname())


def test_each_address_of_a_name_is_tried():
    async def resolve(host, port, **options):
        hosts = "127.0.0.2", "127.0.0.1"
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (each, port)) for each in hosts]

    async def dial(port):
        asyncio.get_running_loop().getaddrinfo = resolve
        (await TcpNetwork().connect("node", port)).close()

    with socket.create_server(("127.0.0.1", 0)) as server:
        asyncio.run(dial(server.getsockname()[1]))
        with server.accept()[0] as far:
            assert far.recv(100) == GREETING
