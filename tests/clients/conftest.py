"""Real clients against a broker process.

With CLIENT_TESTS_BROKER=kafka they meet Apache Kafka, to show that they expect what it does.
"""

import os
import uuid

import pytest
from confluent_kafka.admin import AdminClient

from tests.clients.inspection import create_topic
from tests.clients.kafka_process import KafkaProcess
from tests.support.process import BrokerProcess

Process = {"siltmq": BrokerProcess, "kafka": KafkaProcess}[
    os.environ.get("CLIENT_TESTS_BROKER", "siltmq")
]
SETTINGS = {"num.partitions": 2, "group.min.session.timeout.ms": 1000}


def run_broker(directory, settings=None):
    with Process(directory, SETTINGS | (settings or {})) as process:
        yield process
    if isinstance(process, BrokerProcess):
        assert "Traceback" not in process.log  # a client's retry could hide it otherwise


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """Shared by a file's tests, each of which has topics and groups of its own."""
    yield from run_broker(tmp_path_factory.mktemp("broker"))


@pytest.fixture
def own_broker(tmp_path):
    """For a test that stops it."""
    yield from run_broker(tmp_path)


@pytest.fixture(scope="module")
def admin(broker):
    with AdminClient({"bootstrap.servers": broker.bootstrap_servers}) as client:
        yield client


@pytest.fixture
def name():
    """One that no topic or group has yet."""
    return f"test-{uuid.uuid4().hex}"


@pytest.fixture
def group(name):
    return f"group-of-{name}"


@pytest.fixture
def new_topic(broker):
    def create(partitions=1, settings=None):
        return create_topic(broker, f"topic-{uuid.uuid4().hex}", partitions, settings)

    return create


@pytest.fixture
def topic(new_topic):
    return new_topic()
