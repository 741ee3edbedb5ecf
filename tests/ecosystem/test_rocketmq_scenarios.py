"""The scenarios of tests/rocketmq/clients/ against Apache RocketMQ, which shows that they expect
what it does."""

import pytest

from tests.rocketmq.clients import scenario_runs
from tests.support import programs
from tests.support.apache_rocketmq import RocketMQProcess

pytestmark = pytest.mark.long

SETTINGS = {
    "messageDelayLevel": " ".join(scenario_runs.DELAY_LEVELS),
    "timerPrecisionMs": 100,
    "transactionTimeOut": 5000,
    "transactionCheckInterval": 500,
    "transactionOpBatchInterval": 100,
    "transactionCheckMax": 1000,
    # Features that are off by default
    "enablePropertyFilter": True,
    "traceTopicEnable": True,
    "recallMessageEnable": True,
    # Else it refuses sends on a busy machine
    "brokerFastFailureEnable": False,
    "osPageCacheBusyTimeOutMills": 60_000,
}


@pytest.fixture(scope="module")
def rocketmq(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rocketmq")
    with programs.require(lambda: RocketMQProcess(directory, SETTINGS)) as process:
        yield process


@pytest.fixture(scope="module")
def run_of(rocketmq, request, tmp_path_factory):
    def kill_and_restart(topic):
        rocketmq.kill()
        rocketmq.start()

    @scenario_runs.once_per_client
    def run(client):
        return scenario_runs.run(
            client,
            scenario_runs.selected(request, client),
            rocketmq.rocketmq_address,
            tmp_path_factory.mktemp(client.name),
            {"kill_and_restart": kill_and_restart},
            is_siltmq=False,
            command_prefix=rocketmq.network.command_prefix,
        )

    return run


# With short heartbeats, RocketMQ misses a subscription's new version and refuses every pull.
@scenario_runs.each_scenario(but=("kafka", "Version5.shortHeartbeatsKeepASubscription"))
def test_rocketmq(run_of, client, scenario):
    run_of(client).check(scenario)
