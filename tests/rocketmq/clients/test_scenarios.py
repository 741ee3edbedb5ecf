"""Apache's classic clients, unmodified, against a broker process.

The scenarios are in java/ and go/. tests/ecosystem/ shows that RocketMQ itself passes them.
"""

import signal

import pytest

from tests.rocketmq.clients import scenario_runs
from tests.rocketmq.clients.kafka_side import KafkaSide
from tests.support.process import BrokerProcess

pytestmark = pytest.mark.timeout(400)  # A client's first test builds it and runs them all.


@pytest.fixture(scope="module")
def run_of(request, tmp_path_factory):
    logs = []

    @scenario_runs.once_per_client
    def run(client):
        home = tmp_path_factory.mktemp(client.name)
        with BrokerProcess(home / "data", scenario_runs.SETTINGS, rocketmq=True) as broker:
            actions = KafkaSide(broker, client.compressions).actions
            actions["kill_and_restart"] = lambda topic: broker.restart(signal.SIGKILL)
            scenarios = scenario_runs.selected(request, client)
            outcome = scenario_runs.run(client, scenarios, broker.rocketmq_address, home, actions)
        logs.append(broker.log)
        return outcome

    yield run
    for log in logs:
        assert "Traceback" not in log, log  # A client's retry could hide it otherwise.


@scenario_runs.each_scenario(long_clients=("java4-binary", "java5-json"))
def test_client(run_of, client, scenario):
    run_of(client).check(scenario)
