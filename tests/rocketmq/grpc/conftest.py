import logging
import uuid

import pytest

import siltmq
from tests.support.rest import Api
from tests.support.rocketmq_grpc import Stubs

SETTINGS = {
    "group.share.min.record.lock.duration.ms": 100,
    "half.first.check.ms": 200,
    "half.check.interval.ms": 500,
}


@pytest.fixture(scope="package")
def broker():
    """In this process, beside grpcio and Apache's stubs."""
    with siltmq.Broker(settings=SETTINGS, rocketmq=True, rocketmq_grpc=True) as broker:
        yield broker


@pytest.fixture(autouse=True)
def _broker_logs_no_error(caplog):
    yield
    errors = [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR]
    assert not [each for each in errors if each.name.startswith(("siltmq", "asyncio"))]


@pytest.fixture
def api(broker):
    return Api(broker)


@pytest.fixture
def stubs(broker):
    with Stubs(broker.rocketmq_grpc_address) as stubs:
        yield stubs


@pytest.fixture
def topic(api):
    """With four partitions."""
    api.post("topics", name=(name := f"t-{uuid.uuid4().hex}"), partitions=4)
    return name


@pytest.fixture
def group():
    return f"g-{uuid.uuid4().hex}"
