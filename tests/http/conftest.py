import pytest

from tests.support.process import BrokerProcess
from tests.support.rest import Api


def shared_server(tmp_path_factory):
    """A real process. Each test keeps to topics and groups of its own."""
    with BrokerProcess(tmp_path_factory.mktemp("http"), {"num.partitions": 3}) as server:
        yield server
    assert "Traceback" not in server.log


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    yield from shared_server(tmp_path_factory)


@pytest.fixture
def api(server):
    return Api(server)
