import pytest

from tests.differential import brokers
from tests.differential.twins import Tally

_TALLY = pytest.StashKey()


@pytest.fixture(scope="session")
def siltmq(tmp_path_factory):
    with brokers.siltmq(tmp_path_factory.mktemp("siltmq")) as broker:
        yield broker


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with brokers.kafka(tmp_path_factory.mktemp("kafka")) as broker:
        brokers.warm_up(broker.bootstrap_servers)
        yield broker


@pytest.fixture(scope="session")
def tally(pytestconfig):
    return pytestconfig.stash.setdefault(_TALLY, Tally())


def pytest_terminal_summary(terminalreporter, config):
    if tally := config.stash.get(_TALLY, None):
        terminalreporter.section("compared with Apache Kafka")
        terminalreporter.write_line(tally.summary())


@pytest.fixture(scope="session")
def kafka_with_rules(tmp_path_factory):
    with brokers.kafka(tmp_path_factory.mktemp("kafka"), brokers.AUTHORIZER) as process:
        brokers.warm_up(process.bootstrap_servers)
        yield process
