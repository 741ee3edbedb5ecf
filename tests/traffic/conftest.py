import pytest

from siltmq import Broker


@pytest.fixture(scope="module")
def broker():
    with Broker(settings={"log.retention.ms": -1}) as running:
        yield running


@pytest.fixture
def path(tmp_path):
    return tmp_path / "traffic.cap"
