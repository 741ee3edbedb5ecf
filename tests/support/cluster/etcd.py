"""An etcd in memory. It can be down or out of reach, lose replies, and take requests late."""

import asyncio
import contextvars
import itertools

from siltmq._cluster.membership.store import Entry, UnreachableError

_TIMEOUT_S = 1.0


class SimulatedEtcd:
    def __init__(self, rng):
        self.rng = rng
        self.revision = 1
        self.entries = {}
        self.cut_off = set()
        """The nodes that can't reach it."""
        self.loss = 0.0
        """The share of requests that get no answer. Some of them are carried out, now or later."""
        self.late_until_s = 0.0
        """Until then a request that got no answer may yet be carried out."""
        self.on_change = lambda key, value: None
        self._is_down = False
        self._history = []
        self._compacted = 0
        self._leases = {}
        self._owners = {}
        self._numbers = itertools.count(1)
        self._changed = asyncio.Event()
        asyncio.get_running_loop().call_later(0.5, self._expire)

    def client(self, node):
        return _Client(self, node)

    def set_down(self, is_down):
        """Its leases start afresh when it comes back."""
        was_down, self._is_down = self._is_down, is_down
        for lease in self._leases if was_down else ():
            self.renew(lease)
        self._wake()

    def compact(self):
        self._history, self._compacted = [], self.revision + 1
        self.put("unrelated", b"")

    def reaches(self, node):
        return not self._is_down and node not in self.cut_off

    def put(self, key, value, lease=0):
        self.revision += 1
        self._history.append(entry := Entry(key, value, self.revision))
        self.entries[key], self._owners[key] = entry, lease
        if value is None:
            del self.entries[key]
        self.on_change(key, value)
        self._wake()

    def swap(self, key, revision, value, lease):
        if lease and lease not in self._leases:
            raise UnreachableError("lease not found")
        if revision == (self.entries[key].revision if key in self.entries else 0):
            self.put(key, value, lease)
        return self.entries.get(key) or Entry(key, None, self.revision)

    def grant(self, ttl_s):
        self._leases[lease := next(self._numbers)] = ttl_s, 0
        self.renew(lease)
        return lease

    def renew(self, lease):
        if lease in self._leases:
            ttl_s = self._leases[lease][0]
            self._leases[lease] = ttl_s, asyncio.get_running_loop().time() + ttl_s
        return lease in self._leases

    def revoke(self, lease):
        self._leases.pop(lease, None)
        for key in [key for key in self.entries if self._owners[key] == lease]:
            self.put(key, None)

    def _wake(self):
        self._changed.set()
        self._changed = asyncio.Event()

    def _expire(self):
        loop = asyncio.get_running_loop()
        for lease, (_, ends_s) in list(self._leases.items()):
            if ends_s < loop.time() and not self._is_down:
                self.revoke(lease)
        self._wake()
        loop.call_later(0.5, self._expire)


class _Client:
    def __init__(self, etcd, node):
        self._etcd = etcd
        self._node = node

    async def read_all(self):
        return await self._ask(lambda: (list(self._etcd.entries.values()), self._etcd.revision))

    async def watch(self, after_revision):
        etcd = self._etcd
        while etcd.reaches(self._node) and after_revision >= etcd._compacted:
            if after_revision < etcd.revision:
                changes = etcd._history[after_revision - etcd.revision :]
                after_revision = etcd.revision
                await asyncio.sleep(etcd.rng.choice((0.001, 0.001, 0.01, 0.1)))
                yield changes
            else:
                await etcd._changed.wait()
        raise UnreachableError("the watch has ended")

    async def swap(self, key, expected_revision, value, lease=0):
        return await self._ask(lambda: self._etcd.swap(key, expected_revision, value, lease))

    async def grant(self, ttl_s):
        return await self._ask(lambda: self._etcd.grant(ttl_s))

    async def renew(self, lease):
        return await self._ask(lambda: self._etcd.renew(lease))

    async def revoke(self, lease):
        await self._ask(lambda: self._etcd.revoke(lease))

    async def close(self):
        pass

    async def _ask(self, request):
        etcd = self._etcd
        await asyncio.sleep(etcd.rng.choice((0.001, 0.002, 0.01)))
        if etcd.reaches(self._node) and etcd.rng.random() >= etcd.loss:
            answer = request()
            await asyncio.sleep(etcd.rng.choice((0.001, 0.002, 0.01)))
            return answer
        if etcd.reaches(self._node) and etcd.rng.random() < 0.7:
            delay_s = etcd.rng.choice((0, 0, 0.5, 3))
            loop = asyncio.get_running_loop()
            etcd.late_until_s = max(etcd.late_until_s, loop.time() + delay_s)
            loop.call_later(delay_s, _attempt, request, context=contextvars.Context())
        await asyncio.sleep(_TIMEOUT_S)
        raise UnreachableError("no answer")


def _attempt(request):
    try:
        request()
    except UnreachableError:
        return
