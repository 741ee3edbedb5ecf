"""A locked broker with a real Kafka listener, whose core a test can look into."""

import asyncio
import random
import socket
import threading
from contextlib import AsyncExitStack, ExitStack, contextmanager

from siltmq._broker.core import BrokerCore
from siltmq._clock import system_clock
from siltmq._config import Settings
from siltmq._kafka.listener import KafkaListener
from siltmq._storage.disk.local import LocalDisk
from tests.kafka.locked import boss_rights
from tests.support.access import LOCKED, add_acls, admin_of, make_user
from tests.support.sasl import logged_in

TENANTS = {"ann": "acme", "bob": "acme", "eve": "evil", "dan": "default", "dora": "default"}
"""Of each user. All have every right there at first, and none is an administrator."""


class Site:
    def __init__(self, loop, stack):
        self._loop = loop
        self._stack = stack
        self._clients = {}

    async def start(self, settings, stack):
        disk = LocalDisk()
        stack.callback(disk.close)
        self.core = await BrokerCore.open(settings, disk, system_clock, random.Random())
        stack.push_async_callback(self.core.close)
        for user, tenant in TENANTS.items():
            await make_user(self.core, user, tenant, boss_rights(user))
        sock = socket.create_server(("127.0.0.1", 0))
        host, port = sock.getsockname()
        self.address, listener = f"{host}:{port}", KafkaListener(self.core, None, port)
        await listener.start(sock)
        stack.push_async_callback(listener.close)

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(30)

    def connect(self, user):
        return self._stack.enter_context(logged_in(self.address, user))

    def client(self, user):
        """The same one each time."""
        if user not in self._clients:
            self._clients[user] = self.connect(user)
        return self._clients[user]

    def grant(self, user, acls):
        """In the place of the rights that it has."""

        async def replace():
            core, tenant = self.core, TENANTS[user]
            had = set(core.catalog.access.acls_of(tenant, f"User:{user}"))
            # In this order, or a waiting poll could end for want of a right that is to stay.
            if new := set(acls) - had:
                await add_acls(core, tenant, *new)
            if gone := had.difference(acls):
                await core.access.acls.delete(admin_of(core, tenant), [gone.__contains__])

        self.run(replace())


@contextmanager
def running_site(directory, settings=None):
    given = LOCKED | {"log.dirs": str(directory), "group.initial.rebalance.delay.ms": 0}
    loop, parts = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    with ExitStack() as stack:
        site = Site(loop, stack)
        stack.callback(loop.close)
        stack.callback(thread.join)
        stack.callback(loop.call_soon_threadsafe, loop.stop)
        stack.callback(lambda: site.run(parts.aclose()))
        site.run(site.start(Settings.from_mapping(given | (settings or {})), parts))
        yield site
