"""A broker in this process whose users and rules a test changes while clients are connected."""

import asyncio
import json
import uuid
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import siltmq
from siltmq._broker.access.rules import Operation, Resource, full_rights
from siltmq._server import node
from tests.support import access
from tests.support.access import admin_of, allow, password_of
from tests.support.observation import PATIENCE_SECONDS
from tests.support.remoting import RemotingClient
from tests.support.rocketmq_grpc import Stubs

TENANT = "shop"
OWNER = "owner"
"""It has full rights in that tenant."""


def key_of(user):
    return user, password_of(user)


def wrong_key_of(user):
    return user, "not-its-secret"


def unique(stem):
    return f"{stem}-{uuid.uuid4().hex[:12]}"


def every_right(user):
    return [*full_rights(user), allow(user, Operation.ALL, Resource.CLUSTER)]


class Premises(ExitStack):
    def __init__(self, directory: Path, settings):
        super().__init__()
        self._audit_file = directory / "audit.log"
        own = access.key_file(directory) | {"audit.file": str(self._audit_file)}
        self.broker = siltmq.Broker(settings=own | settings, rocketmq=True, rocketmq_grpc=True)
        open_core = node._open_core

        async def keep_core(*arguments, **keywords):
            self._loop = asyncio.get_running_loop()
            self.core = await open_core(*arguments, **keywords)
            return self.core

        with mock.patch.object(node, "_open_core", keep_core):
            self.enter_context(self.broker)

    def run(self, work, *arguments, **keywords):
        """Awaits `work(core, ...)` on the broker's loop."""
        coroutine = work(self.core, *arguments, **keywords)
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(PATIENCE_SECONDS)

    def add_user(self, name, tenant=TENANT, acls=None):
        """With the key `key_of(name)`. Returns the name."""

        async def add(core):
            if tenant not in core.access.tenants.by_name:
                await access.make_tenant(core, tenant)
            await core.access.users.create(admin_of(core), name, None, tenant, False, acls)
            await access.make_key(core, name)

        self.run(add)
        return name

    def set_rights(self, user, acls):
        self.run(lambda core: core.access.users.change(admin_of(core), user, acls=acls))

    def set_limits(self, tenant, **limits):
        self.run(access.make_tenant, tenant, **limits)

    def create_topic(self, name, tenant=TENANT, partitions=1):
        self.run(
            lambda core: core.topics.create(
                admin_of(core, tenant).qualify(name), partitions, None, {}
            )
        )
        return name

    def classic(self, key=None, **options):
        return RemotingClient(self.broker.rocketmq_address, key=key, **options)

    def grpc(self, key=None, **options):
        return Stubs(self.broker.rocketmq_grpc_address, key=key, **options)

    def audited(self, **fields):
        """The events so far that have these fields."""
        lines = self._audit_file.read_text().split("\n")[:-1]
        return [each for each in map(json.loads, lines) if each.items() >= fields.items()]
