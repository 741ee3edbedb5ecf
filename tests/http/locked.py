"""A broker on a thread, whose users and rules a test can change as it goes."""

import asyncio
import time

import pytest

from siltmq import Broker
from siltmq._http import app
from tests.support import access
from tests.support.rest import Api, basic

ADMIN = basic(access.ADMIN, access.ADMIN_PASSWORD)


class Locked:
    def __init__(self, settings, tls=None):
        self.broker = Broker(settings=settings)
        self.app = self.core = self._loop = None
        self._tls = tls

    def __enter__(self):
        create_app = app.create_app

        def create_and_keep(core, *arguments):
            self._loop, self.core = asyncio.get_running_loop(), core
            self.app = create_app(core, *arguments)
            return self.app

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(app, "create_app", create_and_keep)
            self.broker.start()
            self.api().ask("GET", "/healthz")
        return self

    def __exit__(self, *exception):
        self.broker.stop()

    def run(self, work, *arguments, **keywords):
        """Awaits a function that takes the core, as those of tests.support.access do."""
        running = work(self.core, *arguments, **keywords)
        return asyncio.run_coroutine_threadsafe(running, self._loop).result(60)

    def api(self, headers=None):
        return Api(self.broker, headers, self._tls)

    def user(self, name, tenant="acme", acls=None):
        self.run(access.make_user, name, tenant, acls)
        return self.api(basic(name, access.password_of(name)))


def until(is_so):
    deadline = time.monotonic() + 30
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.01)
