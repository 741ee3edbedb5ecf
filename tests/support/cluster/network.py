"""A network in memory, which can be cut in either direction between any two nodes."""

import asyncio
from collections import deque

from siltmq._records.file_slice import FileSlice
from tests.support.cluster.processes import CURRENT

_CONGESTED_BYTES = 256 << 10
_RETRANSMIT_S = 0.2
_HUNG_UP = object()


class SimulatedNetwork:
    """A node's host name is its id."""

    def __init__(self, rng):
        self.rng = rng
        self.cuts = set()
        """Pairs of a sender and a receiver."""
        self.listeners = {}
        self.dark = set()
        """Machines without power, which don't even refuse a connection."""
        self.sent_bytes = 0
        self._wires = {}

    def latency_s(self):
        return self.rng.choice((0.0001, 0.0002, 0.001, 0.005))

    def passes(self, sender, receiver):
        return (sender, receiver) not in self.cuts and not {sender, receiver} & self.dark

    def drop(self, process):
        """What the system does for a process that has gone."""
        self.listeners.pop(process.name, None)
        for wire in [each for each in self._wires if each.process is process]:
            wire.close()

    async def connect(self, host, port, has_tls):
        me, node = CURRENT.get(), int(host)
        await asyncio.sleep(self.latency_s())
        while not (self.passes(me.name, node) and self.passes(node, me.name)):  # noqa: ASYNC110
            await asyncio.sleep(_RETRANSMIT_S)
        if node not in self.listeners:
            raise ConnectionRefusedError
        process, accept = self.listeners[node]
        ours, theirs = _Wire(self, me), _Wire(self, process)
        ours.other, theirs.other = theirs, ours
        asyncio.get_running_loop().call_soon(accept, theirs, context=process.context)
        return ours


class _Wire:
    def __init__(self, network, process):
        self.process = process
        self.binding = b""
        self.max_message_bytes = self.received_bytes = 0
        self.on_message = self.on_drained = self.on_close = lambda *_: None
        self._network = network
        self._loop = asyncio.get_running_loop()
        self._is_open = True
        self._on_its_way = deque()
        self._unsent_bytes = 0
        network._wires[self] = None

    @property
    def is_congested(self):
        return self._unsent_bytes > _CONGESTED_BYTES

    def send(self, head, body=b""):
        if isinstance(body, FileSlice):
            body = body.file._inode.visible[body.offset : body.offset + body.size]
        if self._is_open:
            self._unsent_bytes += len(message := head + bytes(body))
            self._network.sent_bytes += len(message)
            self._put(message)

    def close(self):
        if self._is_open:
            self._is_open = False
            del self._network._wires[self]
            # As with a reset, what was not yet delivered may be lost.
            if self._on_its_way and self._network.rng.random() < 0.5:
                while len(self._on_its_way) > 1:
                    self._on_its_way.pop()
            self._put(_HUNG_UP)
            self._loop.call_soon(lambda: self.on_close(), context=self.process.context)

    def _put(self, message):
        self._on_its_way.append(message)
        if len(self._on_its_way) == 1:
            self._later(self._network.latency_s())

    def _later(self, delay_s):
        self._loop.call_later(delay_s, self._deliver, context=self.other.process.context)

    def _deliver(self):
        other = self.other
        if not other._is_open:
            return
        if not self._network.passes(self.process.name, other.process.name):
            self._later(_RETRANSMIT_S)
            return
        # One at a time, and with any that were sent meanwhile, as a socket's reader gets them.
        message = self._on_its_way.popleft()
        if self._on_its_way:
            self._later(0 if self._network.rng.random() < 0.8 else self._network.latency_s())
        if message is _HUNG_UP or len(message) > other.max_message_bytes:
            other.close()
            return
        was_congested = self.is_congested
        self._unsent_bytes -= len(message)
        if was_congested and not self.is_congested:
            self._loop.call_soon(lambda: self.on_drained(), context=self.process.context)
        other.received_bytes += len(message)
        other.on_message(memoryview(message))
