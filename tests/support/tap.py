"""Passes TCP connections on between two loopback ports, and keeps what they carry."""

import asyncio
import socket
import threading
from contextlib import ExitStack, contextmanager, suppress

from siltmq._config import Address
from tests.support.ports import free_port
from tests.support.real_cluster import RealCluster


class Tap:
    """Give its `address` as a node's `advertise`, and the other nodes dial through it."""

    def __init__(self, target):
        self.target = target
        self._streams = []
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._socket.getsockname()[1]}"
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._serve()])

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        self._loop.close()

    @property
    def seen(self):
        return b"".join(map(bytes, self._streams))

    async def _serve(self):
        async with await asyncio.start_server(self._pass_on, sock=self._socket):
            await self._closing.wait()
            for task in (others := asyncio.all_tasks() - {asyncio.current_task()}):
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

    async def _pass_on(self, reader, writer):
        with suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection(*Address.parse(self.target))
            await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))
        writer.transport.abort()

    async def _copy(self, reader, writer):
        self._streams.append(stream := bytearray())
        try:
            with suppress(OSError):
                while data := await reader.read(1 << 18):
                    stream += data
                    writer.write(data)
                    await writer.drain()
        finally:
            writer.close()


@contextmanager
def tapped_cluster(directory, settings, tls=None, each=lambda node: {}):
    """Yields the cluster, and a function that returns all that has passed between its nodes."""
    with ExitStack() as stack:
        taps = {n: stack.enter_context(Tap(f"127.0.0.1:{free_port()}")) for n in (1, 2, 3)}

        def options(node):
            addresses = {"listen": taps[node].target, "advertise": taps[node].address}
            return {"settings": addresses | each(node)}

        cluster = RealCluster(directory, settings=settings, each=options)
        cluster.tls = tls
        yield stack.enter_context(cluster), lambda: b"".join(tap.seen for tap in taps.values())
