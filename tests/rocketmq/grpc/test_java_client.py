"""rocketmq-client-java with its defaults, so over TLS. One JVM runs the scenarios side by side."""

import re
from pathlib import Path

import pytest

from tests.rocketmq.grpc import neighbours
from tests.rocketmq.grpc.java_programs import java_program
from tests.support.rest import Api

SOURCE = Path(__file__).with_name("java") / "Scenarios.java"
SCENARIOS = re.findall(r"^  void (\w+)\(\)", SOURCE.read_text(), re.MULTILINE)
FROM_KAFKA, RELAYED = "kafkasCommittedRecordsAreReadAndNoOthers", "theClassicClientRelaysAMessage"
THREE_TRIES = {"share.delivery.count.limit": 3, "share.retry.backoff.ms": 50}
GROUPS = {
    "aPushConsumerRetriesAndThenGivesUp": THREE_TRIES,
    "aFifoGroupKeepsOrderThroughRetries": THREE_TRIES | {"share.ordered": True},
    "aSlowPushConsumerKeepsItsMessage": {"share.record.lock.duration.ms": 2000},
}


@pytest.fixture(scope="module")
def outcomes(broker, tmp_path_factory):
    api, home = Api(broker), tmp_path_factory.mktemp("java")
    for topic in FROM_KAFKA, RELAYED, *(f"dlq.{group}" for group in GROUPS):
        api.post("topics", name=topic)
    for group, settings in GROUPS.items():
        api.patch(f"groups/{group}/settings", settings)
    with (
        java_program("classic", home, "Relay", broker.rocketmq_address, RELAYED, "relayed"),
        neighbours.write_transactions(broker, FROM_KAFKA),
        java_program("java", home, "Scenarios", broker.rocketmq_grpc_address, *SCENARIOS) as java,
    ):
        return dict(line.rstrip().split("\t", 1) for line in java.stdout if "\t" in line)


@pytest.mark.parametrize("name", SCENARIOS)
def test_javas_client(outcomes, name):
    assert outcomes[name] == "passed", outcomes[name]


def test_kafka_reads_what_javas_client_sent(broker, outcomes):
    key, value, headers = neighbours.first_record(broker, RELAYED)
    assert (key, value) == (b"order-1", b"ping")
    assert headers.items() >= {*neighbours.HEADERS, ("silt-keys", b"a b")}


def test_a_recalled_message_is_no_longer_held(api, outcomes):
    topic = "aDelayedMessageComesAtItsTimeUnlessItIsRecalled"
    assert api.get(f"topics/{topic}/delayed")["messages"] == []
