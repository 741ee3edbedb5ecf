"""Kafka's own client, through the scenarios in java/Scenarios.java."""

import signal
from contextlib import ExitStack

import pytest

from tests.clients.inspection import (
    AN_HOUR_AGO_MS,
    CODECS,
    committed_offsets,
    create_topic,
    stored_batches,
    stored_codecs,
)
from tests.clients.java_programs import outcome, scenario

ASSIGNOR = "partition.assignment.strategy=org.apache.kafka.clients.consumer."


@pytest.fixture
def launch(broker):
    with ExitStack() as cleanup:

        def start(name, topic, *settings, to=broker):
            return cleanup.enter_context(scenario(name, to.bootstrap_servers, topic, *settings))

        yield start


@pytest.mark.parametrize("codec", CODECS)
def test_every_field_arrives_idempotently_and_compressed(broker, launch, new_topic, codec):
    topic = new_topic(settings={"retention.ms": -1})
    assert outcome(launch("roundTrip", topic, f"compression.type={codec}")) == [
        ["key", "value", {"colour": "red", "absent": None}, "CreateTime", 1_700_000_000_000],
        [None, None, {}, "CreateTime", 1_700_000_001_000],
    ]
    assert stored_codecs(broker, topic) == {codec}
    assert all(batch.producer_id >= 0 for batch in stored_batches(broker, topic))


def test_log_append_time_replaces_the_producers_time(launch, new_topic):
    topic = new_topic(settings={"message.timestamp.type": "LogAppendTime"})
    messages = outcome(launch("roundTrip", topic, "acks=0"))
    assert [kind for *_, kind, _ in messages] == ["LogAppendTime"] * 2
    assert all(time_ms > AN_HOUR_AGO_MS for *_, time_ms in messages)


def test_an_idempotent_producer_carries_on_after_a_too_large_message(launch, new_topic):
    topic = new_topic(settings={"max.message.bytes": 1000})
    assert outcome(launch("largeThenSmall", topic)) == ["RecordTooLargeException", 0]


def test_idle_fetches_in_a_session_do_not_list_the_partitions(launch, new_topic):
    seen = outcome(launch("idleFetches", new_topic(300)))
    assert seen["bytes_per_fetch"] < 1000  # listing them would take some 20,000
    assert seen["partition"] == 299


def test_an_eager_rebalance_revokes_every_partition(launch, new_topic):
    seen = outcome(launch("secondMemberJoins", new_topic(4), ASSIGNOR + "RangeAssignor"))
    assert seen["revoked"] == [0, 1, 2, 3]
    assert sorted([seen["first"], seen["second"]]) == [[0, 1], [2, 3]]


def test_a_cooperative_rebalance_revokes_only_what_moves(launch, new_topic):
    assignor = ASSIGNOR + "CooperativeStickyAssignor"
    seen = outcome(launch("secondMemberJoins", new_topic(4), assignor))
    assert seen["revoked"] == seen["second"]
    assert sorted(seen["first"] + seen["second"]) == [0, 1, 2, 3]


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_a_static_member_and_a_producer_carry_on_after_a_restart(own_broker, launch, name, stop):
    topic = create_topic(own_broker, name)
    process = launch("withPause", topic, "group.instance.id=only", to=own_broker)
    assert process.stdout.readline() == "paused\n"
    own_broker.restart(stop)
    assert outcome(process) == [str(number) for number in range(10)]
    assert committed_offsets(own_broker, f"group-of-{topic}") == {(topic, 0): 10}


def test_a_topic_is_described_page_by_page(launch, new_topic):
    assert outcome(launch("describeInPagesOfTen", new_topic(25))) == list(range(25))
