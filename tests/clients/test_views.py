"""Every client reads views: narrowed batches, and long stretches without a match."""

import subprocess
from contextlib import closing
from functools import partial

import confluent_kafka
import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from tests.clients.inspection import (
    AN_HOUR_AGO_MS,
    CODECS,
    PATIENCE_SECONDS,
    committed_offsets,
    create_topic,
    eventually,
)
from tests.clients.java_programs import run_tool
from tests.clients.readers import READERS, fields, fill, read_with_kafka_python
from tests.support import programs
from tests.support.batches import Record

COUNT, PER_BATCH = 6000, 100
RARE = [1234, 1235, 1299, 4000]
FILTERS = {
    "by-tag": ("rare || absent", RARE),
    "by-sql": ("n BETWEEN 1000 AND 1650 AND TAGS <> 'rare'", set(range(1000, 1651)) - set(RARE)),
    "nothing": ("absent", []),
}
read_as_an_old_client = partial(read_with_kafka_python, api_version=(1, 0))


def record(n):
    headers = (
        ("origin", b"shop"),
        ("silt-tag", b"rare" if n in RARE else b"usual"),
        ("n", b"%d" % n),
    )
    return Record(b"value %d" % n, b"key", AN_HOUR_AGO_MS + n, headers)


@pytest.fixture(scope="module")
def shown(broker):
    """The offsets that each topic shows. The source's batches have every codec in turn."""
    create_topic(broker, "source")
    for index, start in enumerate(range(0, COUNT, PER_BATCH)):
        batch = [record(n) for n in range(start, start + PER_BATCH)]
        fill(broker, "source", [batch], ("none", *CODECS)[index % (1 + len(CODECS))])
    for name, (text, _) in FILTERS.items():
        create_topic(broker, name, 1, {"view.source": "source", "view.filter": text})
    return {name: sorted(offsets) for name, (_, offsets) in FILTERS.items()} | {
        "source": range(COUNT)
    }


@pytest.mark.parametrize("read", [*READERS, pytest.param(read_as_an_old_client, id="old")])
def test_a_client_reads_only_the_matches_and_reaches_the_end(broker, shown, read):
    start = RARE[1]
    readings = read(broker.bootstrap_servers, 5000, [(topic, start) for topic in shown])
    for (topic, offsets), reading in zip(shown.items(), readings, strict=True):
        records = {n: record(n) for n in offsets if n >= start}.items()
        assert reading == [fields(n, r.timestamp, r.key, r.value, r.headers) for n, r in records], (
            topic
        )


@pytest.mark.parametrize("topic", FILTERS)
def test_kcat_prints_the_matches_and_ends(broker, shown, topic):
    command = [programs.require(programs.kcat), "-b", broker.bootstrap_servers, "-q", "-C", "-e"]
    command += ["-X", "fetch.wait.max.ms=5", "-t", topic, "-f", "%o "]
    done = subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE_SECONDS)
    assert list(map(int, done.stdout.split())) == shown[topic]


def test_a_closing_librdkafka_consumer_commits_past_no_match_that_it_has_not_handed_out(
    broker, shown, group
):
    settings = {
        "bootstrap.servers": broker.bootstrap_servers,
        "group.id": group,
        "group.protocol": "consumer",
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 5,
    }
    with closing(confluent_kafka.Consumer(settings)) as consumer:
        consumer.subscribe(["by-tag"])
        assert consumer.poll(PATIENCE_SECONDS).offset() == RARE[0]
    assert committed_offsets(broker, group) == {("by-tag", 0): RARE[0] + 1}


def test_librdkafka_gives_no_error_for_many_answers_without_a_match(broker, name):
    create_topic(broker, name)
    create_topic(broker, f"{name}-view", 1, {"view.source": name, "view.filter": "absent"})
    settings = {"bootstrap.servers": broker.bootstrap_servers, "group.id": name}
    settings |= {"enable.partition.eof": True, "fetch.wait.max.ms": 5}
    with closing(confluent_kafka.Consumer(settings)) as consumer:
        consumer.assign([confluent_kafka.TopicPartition(f"{name}-view", 0, 0)])
        for n in range(15):
            event = consumer.poll(PATIENCE_SECONDS)
            assert (event.error().name(), event.offset()) == ("_PARTITION_EOF", n)
            fill(broker, name, [[record(n)]], "none")


def test_an_admin_client_makes_and_changes_a_view_and_a_producer_is_refused(
    broker, admin, new_topic, name
):
    source = new_topic(3)
    draft = NewTopic(name, config={"view.source": source, "view.filter": "a"})
    admin.create_topics([draft])[name].result()
    assert len(admin.list_topics(name).topics[name].partitions) == 3

    def set_filter(text):
        entry = ConfigEntry("view.filter", text, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", name, incremental_configs=[entry])
        admin.incremental_alter_configs([resource])[resource].result()

    set_filter("total > 5")
    with pytest.raises(confluent_kafka.KafkaException, match="position 9: expected a number"):
        set_filter("total > 'x'")
    with pytest.raises(confluent_kafka.KafkaException, match="POLICY_VIOLATION"):
        admin.delete_topics([source])[source].result()

    errors, producer = [], confluent_kafka.Producer({"bootstrap.servers": broker.bootstrap_servers})
    producer.produce(name, b"x", on_delivery=lambda error, _: errors.append(error.name()))
    eventually(lambda: producer.poll(0.01) and errors)
    assert errors == ["TOPIC_EXCEPTION"]


def test_kafkas_tool_changes_a_filter(broker, admin, topic, name):
    create_topic(broker, name, 1, {"view.source": topic})
    run_tool(
        broker.bootstrap_servers, f"configs --alter --topic {name} --add-config view.filter=a||b"
    )
    (configs,) = admin.describe_configs([ConfigResource("topic", name)]).values()
    assert configs.result()["view.filter"].value == "a||b"
