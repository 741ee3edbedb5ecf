"""A broker that requires a login, for tests that share it and each have tenants of their own."""

import json
from contextlib import ExitStack, contextmanager

import siltmq
from siltmq._broker.access.rules import Operation, Resource, allow
from tests.support.access import LOCKED, make_tenant, make_user, prepare
from tests.support.observation import eventually
from tests.support.sasl import logged_in
from tests.support.wire import WireClient


def boss_rights(user):
    kinds = Resource.TOPIC, Resource.GROUP, Resource.TRANSACTIONAL_ID, Resource.CLUSTER
    return [allow(user, Operation.ALL, kind) for kind in kinds]


class Locked:
    def __init__(self, broker, audit_file, stack):
        self.broker = broker
        self.address = broker.bootstrap_servers
        self._audit_file = audit_file
        self._stack = stack

    def stranger(self, **options):
        return self._stack.enter_context(WireClient(self.address, **options))

    def client(self, user, password=None, **options):
        return self._stack.enter_context(logged_in(self.address, user, password, **options))

    def audited(self, **fields):
        """Waits for an entry that has these."""

        def find():
            lines = self._audit_file.read_text().split("\n")[:-1]
            return [each for each in map(json.loads, lines) if fields.items() <= each.items()]

        return eventually(find)[0]


@contextmanager
def locked_broker(directory, tenants, settings=None):
    """`tenants` has the limits of each. A user of the same name may do everything there."""

    async def populate(core):
        for name, limits in tenants.items():
            await make_tenant(core, name, **limits)
            await make_user(core, name, name, boss_rights(name))

    prepare(directory / "data", LOCKED, populate)
    audit_file = directory / "audit.log"
    settings = LOCKED | {"audit.file": str(audit_file)} | (settings or {})
    with siltmq.Broker(directory / "data", settings) as broker, ExitStack() as stack:
        yield Locked(broker, audit_file, stack)
