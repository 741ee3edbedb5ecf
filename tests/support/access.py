"""Tenants, users and rules for tests.

On a core, simulated or real (`await` these on its loop):

    core = await open_broker(disk, LOCKED)
    ann = await make_user(core, "ann", tenant="acme")  # a Caller; the tenant is made if need be
    bob = await make_user(core, "bob", acls=[allow("bob", Operation.READ, Resource.TOPIC, "t")])

For a broker in a thread or a process, fill its data directory before it starts:

    prepare(data_dir, settings, story)  # `story` is an `async def` that takes the core
"""

import asyncio
import random
import secrets

from siltmq._broker.access.caller import Caller
from siltmq._broker.access.model import Proof, Tenant
from siltmq._broker.access.names import DEFAULT_TENANT
from siltmq._broker.access.rules import Permission, allow
from siltmq._broker.core import BrokerCore
from siltmq._clock import system_clock
from siltmq._config import Settings
from siltmq._storage.disk.local import LocalDisk

HOST = "127.0.0.1"
ADMIN = "admin"
ADMIN_PASSWORD = "password-of-admin"
QUICK = {"auth.scram.iterations": 4096, "auth.failure.delay.ms": 1}
LOCKED = QUICK | {
    "auth.required": True,
    "auth.admin.user": ADMIN,
    "auth.admin.password": ADMIN_PASSWORD,
}


def password_of(user):
    return f"password-of-{user}"


def key_file(directory):
    """The settings that access keys need. `directory` must not be the data directory."""
    path = directory / "secrets.key"
    if not path.exists():
        path.write_text(secrets.token_hex(32) + "\n")
    return {"auth.secrets.key.file": str(path)}


def caller_of(core, user, host=HOST):
    """Without the cost of a login."""
    found = core.catalog.access.users[user]
    return Caller(core.access.realm, host, found, Proof("certificate"))


def admin_of(core, tenant=None):
    is_locked = core.access.is_required
    caller = caller_of(core, core.settings.auth_admin_user) if is_locked else None
    return (caller or core.access.anonymous(HOST)).acting_in(tenant)


def deny(*arguments, **keywords):
    return allow(*arguments, **keywords)._replace(permission=Permission.DENY)


async def make_tenant(core, name, **limits):
    """Or change it, if it exists."""
    if name in core.access.tenants.by_name:
        return await core.access.tenants.change(admin_of(core), name, limits)
    return await core.access.tenants.create(admin_of(core), Tenant(name, **limits))


async def make_user(core, name, tenant=DEFAULT_TENANT, acls=None, is_admin=False):
    """Its password is `password_of(name)`. It has full rights, unless `acls` are given."""
    if tenant not in core.access.tenants.by_name:
        await make_tenant(core, tenant)
    await core.access.users.create(admin_of(core), name, password_of(name), tenant, is_admin, acls)
    return caller_of(core, name)


async def make_key(core, user):
    """The access key is the user's name, and its secret is `password_of(user)`."""
    return await core.access.credentials.create_key(admin_of(core), user, user, password_of(user))


async def make_token(core, user, lifetime_ms=None):
    return (await core.access.credentials.create_token(admin_of(core), user, lifetime_ms)).secret


async def add_acls(core, tenant, *acls):
    assert not any(await core.access.acls.create(admin_of(core, tenant), acls))


def prepare(data_dir, settings, story):
    """Returns what `story` does. The directory can be copied for any number of brokers."""

    async def run():
        given = Settings.from_mapping({**settings, "log.dirs": str(data_dir)})
        disk = LocalDisk()
        try:
            core = await BrokerCore.open(given, disk, system_clock, random.Random())
            try:
                return await story(core)
            finally:
                await core.close()
        finally:
            disk.close()

    return asyncio.run(run())
