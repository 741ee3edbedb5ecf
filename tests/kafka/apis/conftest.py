from itertools import count

import pytest

from tests.kafka.locked import locked_broker

_TENANTS = 8


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    tenants = {f"tenant-{number}": {} for number in range(_TENANTS)}
    with locked_broker(tmp_path_factory.mktemp("locked"), tenants) as locked:
        locked.unused = (f"tenant-{number}" for number in count())
        yield locked


@pytest.fixture
def new_boss(locked):
    """Gives a client that may do everything in a tenant that no other test uses."""

    def log_in():
        client = locked.client(name := next(locked.unused))
        client.name = name
        return client

    return log_in
