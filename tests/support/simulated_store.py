"""An object store in memory, for the loop with virtual time, with faults that can be switched.

    store = SimulatedStore()
    store.down = True         # every request fails
    store.delay_s = 20        # every request takes this long, and fails if that is over 30
    store.short_reads = True  # a read gives half of what it should
    store.wrong_reads = True  # a read has a flipped bit, in every 16 bytes
    store.put_fault = "fails late"

It outlives loops and brokers, as a real one does.
"""

import asyncio
import errno
from typing import NamedTuple

from siltmq._storage.tiers.store import StoreError
from tests.support.cluster.processes import CURRENT

DEADLINE_S = 30
_FLIPPED = bytes(byte ^ 1 for byte in range(256))
PUT_FAULTS = (
    "fails late",  # takes every chunk, stores nothing, and fails
    "loses its reply",  # stores the object, and fails
    "lands later",  # fails; the object appears at `land()`
    "truncates",  # reports success, and stores all but the last byte
    "garbles",  # reports success, and stores one flipped bit
    "vanishes",  # reports success, and stores nothing
)


class Request(NamedTuple):
    verb: str  # put, read, size or delete
    name: str
    offset: int = 0
    size: int = 0


class SimulatedStore:
    def __init__(self, url="s3://simulated/cold"):
        self.url = url
        self.objects = {}
        self.requests = []
        self.on_request = lambda request: None  # may raise, or switch a fault
        self._in_transit = []
        self.heal()

    def heal(self):
        self.down = False
        self.delay_s = 0.0
        self.short_reads = False
        self.wrong_reads = False
        self.put_fault = None

    def count(self, verb):
        return sum(request.verb == verb for request in self.requests)

    def land(self):
        """Carry out the puts and deletes that were sent, and whose callers have gone."""
        while self._in_transit:
            self._apply(*self._in_transit.pop(0))

    async def put(self, name, chunks, size):
        self._receive(Request("put", name, 0, size))
        data = bytearray()
        async for chunk in chunks:
            data += chunk
        if len(data) != size:
            raise ValueError(f"the chunks of an object of {size} bytes add up to {len(data)}")
        await self._travel(change=(name, bytes(data)))
        fault = self.put_fault
        assert fault is None or fault in PUT_FAULTS
        if fault == "truncates":
            del data[-1:]
        elif fault == "garbles":
            data[size // 2] ^= 1
        if fault == "lands later":
            self._in_transit.append((name, bytes(data)))
        elif fault not in ("fails late", "vanishes"):
            self._apply(name, bytes(data))
        if fault in ("fails late", "loses its reply", "lands later"):
            raise StoreError(f"can't write {self.url}/{name}: the connection was lost")

    async def read_into(self, name, buffer, offset):
        self._receive(Request("read", name, offset, len(buffer)))
        await self._travel()
        data = bytearray(self._object(name)[offset : offset + len(buffer)])
        if self.short_reads:
            del data[len(data) // 2 :]
        if self.wrong_reads:
            data[::16] = data[::16].translate(_FLIPPED)
        buffer[: len(data)] = data
        return len(data)

    async def size(self, name):
        self._receive(Request("size", name))
        await self._travel()
        return len(self._object(name))

    async def delete(self, name):
        self._receive(Request("delete", name))
        await self._travel(change=(name, None))
        self._apply(name, None)

    def _receive(self, request):
        self.requests.append(request)
        self.on_request(request)
        if self.down:
            raise StoreError(f"can't {request.verb} {self.url}/{request.name}: connection refused")

    async def _travel(self, change=None):
        delay_s = self.delay_s
        try:
            await asyncio.sleep(min(delay_s, DEADLINE_S))
            if delay_s > DEADLINE_S:
                raise StoreError(f"{self.url}: no answer in {DEADLINE_S} s")
        except BaseException:
            if change:
                self._in_transit.append(change)
            raise

    def _apply(self, name, data):
        if data is None:
            self.objects.pop(name, None)
        else:
            self.objects[name] = data

    def _object(self, name):
        if name not in self.objects:
            raise FileNotFoundError(errno.ENOENT, "No such object", f"{self.url}/{name}")
        return self.objects[name]


class SharedStore(SimulatedStore):
    """For a simulated cluster, with faults on one node's way to it."""

    def __init__(self):
        super().__init__()
        self.cut_off = set()  # the nodes whose requests get no answer
        self.holds_up = {}  # for a node, the requests that wait until this changes
        self.held = []
        self.garbles = lambda node, name: False  # whether a read or a size is wrong

    async def put(self, name, chunks, size):
        await self._pass("put", name)
        await super().put(name, chunks, size)

    async def read_into(self, name, buffer, offset):
        is_wrong = await self._pass("read", name)
        return await super().read_into(name, buffer, offset + is_wrong)

    async def size(self, name):
        return await self._pass("size", name) + await super().size(name)

    async def delete(self, name):
        await self._pass("delete", name)
        await super().delete(name)

    async def _pass(self, verb, name):
        node = CURRENT.get() and CURRENT.get().name
        if node in self.cut_off:
            await asyncio.sleep(DEADLINE_S)
            raise StoreError(f"{self.url}: no answer in {DEADLINE_S} s")
        if self.holds_up.get(node) == verb:
            self.held.append(name)
        while self.holds_up.get(node) == verb:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        return self.garbles(node, name)
