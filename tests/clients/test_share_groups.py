"""Share consumers of the Java client and of confluent-kafka. tests/ecosystem has the tools."""

import signal

import pytest
from confluent_kafka import AcknowledgeType, ShareConsumer

from tests.clients.conftest import run_broker
from tests.clients.inspection import (
    AN_HOUR_AGO_MS,
    create_topic,
    eventually,
    store,
    stored_batches,
    stored_values,
)
from tests.clients.java_programs import outcome, scenario
from tests.clients.share_groups import configure_group, standing
from tests.support.admin_requests import config_list, produce, resource
from tests.support.batches import Record
from tests.support.process import BrokerProcess
from tests.support.wire import WireClient

SETTINGS = {
    "group.share.min.record.lock.duration.ms": 1000,
    "group.share.min.heartbeat.interval.ms": 200,
    "group.share.heartbeat.interval.ms": 200,
    "errors.deadletterqueue.auto.create.topics.enable": "true",
}
DEAD_LETTERS = "dlq.java"
SIX = [b"%d" % n for n in range(6)]
JAVA_SCENARIOS = {
    "implicit": (SIX, {}),
    "explicit": (
        [b"ACCEPT", b"REJECT", b"RELEASE"],
        {
            "share.delivery.count.limit": 3,
            "errors.deadletterqueue.topic.name": DEAD_LETTERS,
            "errors.deadletterqueue.copy.record.enable": "true",
        },
    ),
    "crowd": (SIX, {}),  # each of the three may fetch one ahead
    "expiry": (SIX[:2], {"share.record.lock.duration.ms": 2000}),
    "renew": (SIX[:1], {}),
    "closing": (SIX[:1], {"share.record.lock.duration.ms": 60_000}),
    "gaps": ([], {"share.record.lock.duration.ms": 60_000}),
    "outage": (SIX, {"share.record.lock.duration.ms": 60_000}),
}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    yield from run_broker(tmp_path_factory.mktemp("broker"), SETTINGS)


def is_done(broker, group, end):
    """The start offset that Kafka shows may trail."""
    ((start, lag),) = standing(broker.bootstrap_servers, group)
    return lag == 0 and (start == end or not isinstance(broker, BrokerProcess))


def store_with_gaps(broker, topic):
    """Delayed messages leave gaps at the start, in the middle and at the end of their batch."""
    headers = [(("silt-delay-ms", b"300"),) if n % 2 == 0 else () for n in range(5)]
    with WireClient(broker.bootstrap_servers) as client:
        if isinstance(broker, BrokerProcess):  # Kafka has no delays, and so no gaps
            own = resource(topic, configs=config_list({"delay.enable": "true"}))
            client.ask("incremental_alter_configs", 1, resources=[own])
        produce(client, [Record(SIX[n], None, AN_HOUR_AGO_MS, headers[n]) for n in range(5)], topic)
    eventually(lambda: len(stored_values(broker, topic)) == 5)


@pytest.fixture(scope="module")
def java(broker):
    """What each scenario saw. One JVM plays them all, and the broker is killed in the last."""
    for name, (values, settings) in JAVA_SCENARIOS.items():
        create_topic(broker, f"java-{name}")
        if values:
            store(broker, f"java-{name}", values, codec="lz4")
        configure_group(broker.bootstrap_servers, f"java-{name}", settings)
    store_with_gaps(broker, "java-gaps")
    names = ",".join(JAVA_SCENARIOS)
    with scenario(names, broker.bootstrap_servers, "java", main_class="Workers") as process:
        assert process.stdout.readline() == "paused\n"
        broker.restart(signal.SIGKILL)
        return outcome(process)


def test_java_acknowledges_implicitly(broker, java):
    assert java["implicit"] == [f"{n}#1" for n in range(6)]
    assert is_done(broker, "java-implicit", 6)


def test_java_rejects_and_releases_into_the_dead_letter_topic(broker, java):
    assert java["explicit"] == ["ACCEPT#1", "REJECT#1", "RELEASE#1", "RELEASE#2", "RELEASE#3"]
    eventually(lambda: is_done(broker, "java-explicit", 3))
    letters = [each for batch in stored_batches(broker, DEAD_LETTERS) for each in batch.records]
    assert sorted(each.value for each in letters) == [b"REJECT", b"RELEASE"]


def test_three_java_consumers_work_on_one_partition_at_once(broker, java):
    assert len(set(java["crowd"])) == len(java["crowd"]) == 3
    assert set(java["crowd"]) < {f"{n}#1" for n in range(6)}
    ((_, lag),) = standing(broker.bootstrap_servers, "java-crowd")
    assert lag == 3


def test_a_java_consumer_loses_a_message_whose_lease_has_run_out(java):
    assert java["expiry"] == ["0#1", "0#2", "InvalidRecordStateException"]


def test_java_renews_a_lease(java):
    assert java["renew"] == ["0#1", "0#1", "lease 30000"]


def test_a_java_consumer_that_closes_gives_its_messages_back(java):
    assert java["closing"] == ["0#1", "0#2"]


def test_java_gets_delayed_messages_once_and_passes_the_gaps_that_they_left(broker, java):
    assert sorted(java["gaps"]) == [f"{n}#1" for n in range(5)]
    assert [lag for _, lag in standing(broker.bootstrap_servers, "java-gaps")] == [0]


def test_a_java_consumer_goes_on_after_the_broker_was_killed(broker, java):
    values = [each[0] for each in java["outage"] if "#" in each]
    assert (values.count("0"), sorted(set(values))) == (1, list("012345"))
    assert is_done(broker, "java-outage", 6)


def test_confluent_accepts_releases_and_rejects(broker, topic, group):
    store(broker, topic, [b"ACCEPT", b"REJECT", b"RELEASE"], codec="zstd")
    configure_group(broker.bootstrap_servers, group, {"share.delivery.count.limit": 2})
    settings = {"bootstrap.servers": broker.bootstrap_servers, "group.id": group}
    seen = []
    with ShareConsumer(settings | {"share.acknowledgement.mode": "explicit"}) as consumer:
        consumer.subscribe([topic])
        while len(seen) < 4:
            for message in eventually(lambda: consumer.poll(0.1)):
                seen.append((message.value(), message.delivery_count()))
                consumer.acknowledge(message, AcknowledgeType[message.value().decode()])
            assert list(consumer.commit_sync().values()) == [None]
    assert seen == [(b"ACCEPT", 1), (b"REJECT", 1), (b"RELEASE", 1), (b"RELEASE", 2)]
    eventually(lambda: is_done(broker, group, 3))
