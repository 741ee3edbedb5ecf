"""Kafka's command-line tools, run as its bin/ scripts run them."""

import json
from datetime import UTC, datetime
from functools import partial

import pytest

from tests.clients.inspection import (
    AN_HOUR_AGO_MS,
    committed_offsets,
    numbered,
    store,
    stored_codecs,
    wait_for_partitions,
)
from tests.clients.java_programs import run_tool, table


@pytest.fixture
def kafka(broker):
    return partial(run_tool, broker.bootstrap_servers)


def test_topics_creates_widens_describes_lists_and_deletes(broker, kafka, name):
    kafka(f"topics --create --topic {name} --partitions 2 --config retention.ms=86400000")
    kafka(f"topics --alter --topic {name} --partitions 3")
    wait_for_partitions(broker, name, 3)
    summary, *partitions = kafka(f"topics --describe --topic {name}").splitlines()
    assert "PartitionCount: 3\tReplicationFactor: 1" in summary
    assert "retention.ms=86400000" in summary
    assert [line.split("\t")[2] for line in partitions] == [f"Partition: {n}" for n in range(3)]
    assert name in kafka("topics --list").split()

    kafka(f"topics --delete --topic {name}")
    assert "does not exist" in kafka(f"topics --describe --topic {name}", status=1)


def test_the_console_consumer_prints_what_the_console_producer_read(broker, kafka, topic):
    reader = "--reader-property parse.key=true --reader-property parse.headers=true"
    typed = "colour:red\tone\tfirst\ncolour:blue\ttwo\tsecond\n"
    kafka(f"console-producer --topic {topic} --compression-codec zstd {reader}", typed)
    assert stored_codecs(broker, topic) == {"zstd"}

    formatter = "--formatter-property print.key=true --formatter-property print.headers=true"
    read = f"console-consumer --topic {topic} --from-beginning --max-messages 2 {formatter}"
    assert kafka(read) == typed


def test_consumer_groups_shows_lag_resets_offsets_and_deletes(broker, kafka, topic, group):
    store(broker, topic, numbered(10))
    kafka(f"console-consumer --topic {topic} --group {group} --from-beginning --max-messages 4")
    assert group in kafka("consumer-groups --list").split()
    (row,) = table(kafka(f"consumer-groups --describe --group {group}"))
    shown = [row[heading] for heading in ("TOPIC", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG")]
    assert shown == [topic, "4", "10", "6"]

    reset = f"consumer-groups --group {group} --topic {topic} --reset-offsets --execute"
    moment = datetime.fromtimestamp(AN_HOUR_AGO_MS / 1000 + 6.5, UTC)
    kafka(f"{reset} --to-datetime {moment.isoformat(timespec='milliseconds')}")
    assert committed_offsets(broker, group) == {(topic, 0): 7}
    kafka(f"{reset} --to-earliest")
    assert committed_offsets(broker, group) == {(topic, 0): 0}

    assert "successful" in kafka(f"consumer-groups --delete --group {group}")
    assert committed_offsets(broker, group) == {}


def test_configs_changes_and_shows_a_topics_settings(kafka, new_topic):
    topic = new_topic(settings={"retention.bytes": 10**9})
    entity = f"--entity-type topics --entity-name {topic}"
    changes = "--add-config retention.ms=86400000 --delete-config retention.bytes"
    kafka(f"configs {entity} --alter {changes}")
    _, *settings = kafka(f"configs {entity} --describe").splitlines()
    assert [line.split()[0] for line in settings] == ["retention.ms=86400000"]


def test_configs_shows_the_brokers_settings(kafka):
    lines = kafka("configs --entity-type brokers --describe --all").splitlines()
    assert "num.partitions=2" in [line.split()[0] for line in lines]


def test_get_offsets_follows_delete_records(broker, kafka, topic, tmp_path):
    store(broker, topic, numbered(10))
    request = tmp_path / "offsets.json"
    partitions = [{"topic": topic, "partition": 0, "offset": 6}]
    request.write_text(json.dumps({"version": 1, "partitions": partitions}))
    assert "low_watermark: 6" in kafka(f"delete-records --offset-json-file {request}")
    assert kafka(f"get-offsets --topic {topic} --time earliest") == f"{topic}:0:6\n"
    assert kafka(f"get-offsets --topic {topic} --time latest") == f"{topic}:0:10\n"


def test_log_dirs_shows_each_partitions_size(broker, kafka, new_topic):
    topic = new_topic(2)
    store(broker, topic, [bytes(50_000)], partition=1)
    report = json.loads(kafka(f"log-dirs --describe --topic-list {topic}").splitlines()[-1])
    (directory,) = report["brokers"][0]["logDirs"]
    sizes = {each["partition"]: each["size"] for each in directory["partitions"]}
    assert sizes[f"{topic}-0"] == 0
    assert 50_000 < sizes[f"{topic}-1"] < 51_000


def test_features_shows_the_levels_and_refuses_one_that_does_not_exist(kafka):
    rows = [line.split() for line in kafka("features describe").splitlines()]
    levels = {row[1]: row[row.index("FinalizedVersionLevel:") + 1] for row in rows}
    assert (levels["transaction.version"], levels["group.version"]) == ("2", "1")
    assert levels["metadata.version"].startswith("4.")
    refused = kafka("features upgrade --feature group.version=9", status=1)
    assert "Could not upgrade group.version to 9" in refused


def test_metadata_quorum_shows_the_one_voter(kafka):
    lines = kafka("metadata-quorum describe --status").splitlines()
    status = dict(line.split(maxsplit=1) for line in lines)
    assert (status["LeaderId:"], status["MaxFollowerLag:"]) == ("1", "0")
    assert [voter["id"] for voter in json.loads(status["CurrentVoters:"])] == [1]


def test_configs_finds_the_topics_by_itself(kafka, new_topic):
    topic = new_topic(settings={"retention.bytes": 12345})
    shown = kafka("configs --entity-type topics --describe")
    assert f"topic {topic} are:\n  retention.bytes=12345 " in shown
