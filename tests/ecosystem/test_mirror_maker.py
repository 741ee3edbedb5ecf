"""The steps of docs/move-from-kafka.md, with the MirrorMaker 2 properties of that page."""

import json
import re
import subprocess
from pathlib import Path

import javaproperties
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from siltmq._config import unserved
from siltmq._config.broker import BROKER_SETTINGS
from siltmq._config.listeners import KEYS as LISTENER_KEYS
from siltmq._config.topic import REFUSED_TOPIC_KEYS, TOPIC_SETTINGS
from tests.clients.inspection import (
    AN_HOUR_AGO_MS,
    committed_offsets,
    create_topic,
)
from tests.clients.kafka_process import KafkaProcess
from tests.ecosystem.connect_process import ConnectProcess, patiently
from tests.ecosystem.topic_contents import contents
from tests.support import programs
from tests.support.data_requests import list_offset
from tests.support.observation import PATIENCE_SECONDS, eventually
from tests.support.probes import metadata
from tests.support.process import BrokerProcess
from tests.support.real_cluster import STEADY, RealCluster
from tests.support.wire import WireClient

pytestmark = pytest.mark.long

PAGE = (Path(__file__).parents[2] / "docs/move-from-kafka.md").read_text()
(PROPERTIES,) = re.findall(r"```properties\n(.*?)```", PAGE, re.DOTALL)
POM = Path(__file__).with_name("mirror_maker") / "pom.xml"

KEPT_SETTINGS = {
    "orders": {"retention.ms": "2592000000", "max.message.bytes": "3000000"},
    "prices": {
        "cleanup.policy": "compact",
        "segment.ms": "100",
        "min.cleanable.dirty.ratio": "0.01",
    },
    "payments": {"compression.type": "zstd"},
}
LEFT_OUT_SETTINGS = {
    "orders": {"compression.zstd.level": "5", "remote.storage.enable": "false"},
    "prices": {"message.timestamp.type": "LogAppendTime"},
    "payments": {"unclean.leader.election.enable": "true"},
}
PARTITIONS = {"orders": 3, "prices": 1, "payments": 2}
USUAL_COMPLAINTS = ("consider reconfiguring plugin.discovery",)


def mirror_maker(directory, source, target):
    addresses = {"localhost:9092": source, "localhost:19092": target}
    properties, count = re.subn(
        "|".join(addresses), lambda found: addresses[found[0]].bootstrap_servers, PROPERTIES
    )
    assert count == len(addresses)
    classpath = programs.require(lambda: programs.maven_classpath("mirror-maker", POM))
    main_class = "org.apache.kafka.connect.mirror.MirrorMaker"
    return ConnectProcess(directory, classpath, main_class, properties)


def producer_for(broker, **settings):
    common = {"enable.idempotence": True, "message.max.bytes": 3_000_000}
    return Producer({"bootstrap.servers": broker.bootstrap_servers} | common | settings)


def send_orders(broker, numbers):
    producer = producer_for(broker)
    for number in numbers:
        producer.produce(
            "orders",
            b"order %d" % number,
            key=b"customer %d" % (number % 50) if number % 7 else None,
            partition=number % PARTITIONS["orders"],
            timestamp=AN_HOUR_AGO_MS + number,
            headers=[("trace", b"%d" % number), ("trace", b"again"), ("empty", None)],
        )
    assert producer.flush(PATIENCE_SECONDS) == 0


def send_payments(broker):
    """Every third transaction is aborted."""
    producer = producer_for(broker, **{"transactional.id": "payer"})
    producer.init_transactions(PATIENCE_SECONDS)
    for transaction in range(20):
        producer.begin_transaction()
        for number in range(10):
            producer.produce("payments", b"%d.%d" % (transaction, number), partition=number % 2)
        producer.flush(PATIENCE_SECONDS)
        end = producer.abort_transaction if transaction % 3 == 0 else producer.commit_transaction
        end(PATIENCE_SECONDS)


def send_prices(broker):
    """Returns when Kafka has compacted them, so that their offsets have gaps."""
    producer = producer_for(broker)
    for number in range(200):
        producer.produce("prices", b"%d" % number, key=b"item %d" % (number % 20))
    producer.produce("prices", None, key=b"item 3")

    def is_compacted():
        producer.produce("prices", b"rolls the segment", key=b"other")
        assert producer.flush(PATIENCE_SECONDS) == 0
        return contents(broker.bootstrap_servers, "prices")[0][0].offset() > 0

    patiently(is_compacted)


def fill(kafka):
    for topic, partitions in PARTITIONS.items():
        create_topic(kafka, topic, partitions, KEPT_SETTINGS[topic] | LEFT_OUT_SETTINGS[topic])
    producer = producer_for(kafka)
    producer.produce("orders", bytes(range(250)) * 8000, partition=0)
    assert producer.flush(PATIENCE_SECONDS) == 0
    send_orders(kafka, range(30_000))
    send_payments(kafka)
    send_prices(kafka)


def consumer_for(broker, group):
    return Consumer(
        {
            "bootstrap.servers": broker.bootstrap_servers,
            "group.id": group,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
        }
    )


def read_on(broker, group, topics):
    """As a member of the group, to the end of each partition. Returns the values, and commits."""
    values, ends = [], set()
    with consumer_for(broker, group) as consumer:
        consumer.subscribe(topics)
        while len(ends) < sum(PARTITIONS[topic] for topic in topics):
            message = consumer.poll(PATIENCE_SECONDS)
            if message.error():
                ends.add((message.topic(), message.partition()))
            else:
                values.append(message.value())
        if values:
            consumer.commit(asynchronous=False)
    return values


def records(broker, topic):
    return [
        [(each.key(), each.value(), each.headers(), each.timestamp()[1]) for each in partition]
        for partition in contents(broker.bootstrap_servers, topic)
    ]


def assert_same_records(copy, original):
    assert records(copy, "orders") == records(original, "orders")
    assert records(copy, "payments") == records(original, "payments")
    # Each broker compacts at its own pace.
    copied, latest = (
        {key: rest for key, *rest in records(broker, "prices")[0]} for broker in (copy, original)
    )
    assert copied == latest
    assert copied[b"item 3"][0] is None


def has_caught_up(source, target, topics):
    """By the page's method: MirrorMaker's own offsets name the last record of each partition."""
    progress = "mm2-offsets.kafka.internal"
    if progress not in {topic.name for topic in metadata(target.bootstrap_servers).topics}:
        return False
    copied = {}
    for partition in contents(target.bootstrap_servers, progress):
        for message in partition:
            connector, place = json.loads(message.key())
            if connector == "MirrorSourceConnector":
                copied[place["topic"], place["partition"]] = json.loads(message.value())["offset"]
    return all(
        copied.get((topic, number)) == partition[-1].offset()
        for topic in topics
        for number, partition in enumerate(contents(source.bootstrap_servers, topic))
    )


def has_no_lag(broker, group, topics):
    offsets = committed_offsets(broker, group)
    return all(
        offsets.get((topic, number), -1) > partition[-1].offset()
        for topic in topics
        for number, partition in enumerate(contents(broker.bootstrap_servers, topic))
    )


def end_of_orders(broker):
    with WireClient(broker.bootstrap_servers) as client:
        return list_offset(client, -1).offset


def own_settings(broker, topic):
    with AdminClient({"bootstrap.servers": broker.bootstrap_servers}) as admin:
        (described,) = admin.describe_configs([ConfigResource("topic", topic)]).values()
        return {key: each.value for key, each in described.result().items() if each.source == 1}


def set_topic_setting(broker, topic, key, value):
    entry = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
    with AdminClient({"bootstrap.servers": broker.bootstrap_servers}) as admin:
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        admin.incremental_alter_configs([resource])[resource].result()


@pytest.fixture
def kafka(tmp_path):
    (tmp_path / "kafka").mkdir()
    settings = {"log.cleaner.backoff.ms": 500, "log.retention.bytes": 10**10}
    with KafkaProcess(tmp_path / "kafka", settings) as process:
        yield process


@pytest.fixture
def siltmq(tmp_path):
    with BrokerProcess(tmp_path / "siltmq") as process:
        yield process
    assert "Traceback" not in process.log


@pytest.fixture
def cluster(tmp_path):
    with RealCluster(tmp_path / "cluster", settings=STEADY) as nodes:
        yield nodes


def test_topics_and_groups_move_from_kafka_and_back(tmp_path, kafka, siltmq):
    topics = list(PARTITIONS)
    fill(kafka)
    read_on(kafka, "billing", topics)
    with mirror_maker(tmp_path / "there", kafka, siltmq) as mirror:
        patiently(lambda: has_caught_up(kafka, siltmq, topics))
        assert {topic: own_settings(siltmq, topic) for topic in topics} == KEPT_SETTINGS
        set_topic_setting(kafka, "payments", "retention.ms", "1000000000")
        patiently(lambda: "retention.ms" in own_settings(siltmq, "payments"))

        send_orders(kafka, range(30_000, 33_000))
        assert len(read_on(kafka, "billing", topics)) == 3000
        patiently(lambda: has_caught_up(kafka, siltmq, topics))
        patiently(lambda: has_no_lag(siltmq, "billing", topics))
        assert mirror.complaints(*USUAL_COMPLAINTS) == []
        mirror.stop()
    assert_same_records(siltmq, kafka)
    send_orders(siltmq, range(33_000, 33_100))
    expected = [b"order %d" % number for number in range(33_000, 33_100)]
    assert sorted(read_on(siltmq, "billing", topics)) == expected

    with AdminClient({"bootstrap.servers": kafka.bootstrap_servers}) as admin:
        for deletion in admin.delete_topics(topics).values():
            deletion.result()
    patiently(lambda: not committed_offsets(kafka, "billing"))
    with mirror_maker(tmp_path / "back", siltmq, kafka) as mirror:
        patiently(lambda: has_caught_up(siltmq, kafka, topics))
        patiently(lambda: has_no_lag(kafka, "billing", topics))
        mirror.stop()
    assert_same_records(kafka, siltmq)
    send_orders(kafka, [33_100])
    assert read_on(kafka, "billing", topics) == [b"order 33100"]


def test_a_group_that_is_behind_misses_nothing_in_a_cluster(tmp_path, kafka, cluster):
    """With -s, it prints the page's figures."""
    siltmq = cluster.nodes[cluster.coordinator()]
    count = 100_000
    create_topic(kafka, "prices")
    producer = producer_for(kafka)
    for number in range(count):
        producer.produce("prices", b"%d" % number)
    assert producer.flush(PATIENCE_SECONDS) == 0
    lags = (0, 10, 100, 1000, 10_000, 50_000)
    for lag in lags:
        with consumer_for(kafka, f"behind-{lag}") as consumer:
            consumer.commit(offsets=[TopicPartition("prices", 0, count - lag)], asynchronous=False)

    with mirror_maker(tmp_path / "mirror", kafka, siltmq) as mirror:
        patiently(lambda: has_caught_up(kafka, siltmq, ["prices"]))
        patiently(lambda: has_no_lag(siltmq, "behind-0", ["prices"]))
        patiently(lambda: all(committed_offsets(siltmq, f"behind-{lag}") for lag in lags))
        mirror.stop()
    assert {len(each[0].replica_nodes) for each in cluster.topics().values()} == {3}
    for lag in lags:
        numbers = [int(value) for value in read_on(siltmq, f"behind-{lag}", ["prices"])]
        print(f"{lag} behind: reads {len(numbers) - lag} again")
        assert len(numbers) >= lag
        assert numbers == list(range(count - len(numbers), count))


def test_each_record_is_copied_once_although_siltmq_and_mirror_maker_are_killed(
    tmp_path, kafka, siltmq
):
    create_topic(kafka, "orders", PARTITIONS["orders"])
    send_orders(kafka, range(3))
    with mirror_maker(tmp_path / "mirror", kafka, siltmq) as mirror:
        patiently(lambda: has_caught_up(kafka, siltmq, ["orders"]))
        for start, victim in ((3, siltmq), (50_003, mirror)):
            before = end_of_orders(siltmq)
            siltmq.pause()  # so that the kill comes in the midst of a backlog
            send_orders(kafka, range(start, start + 50_000))
            siltmq.resume()
            eventually(lambda before=before: end_of_orders(siltmq) > before + 2000)
            victim.kill()
            victim.start()
            patiently(lambda: has_caught_up(kafka, siltmq, ["orders"]))
    assert records(siltmq, "orders") == records(kafka, "orders")


def documented_settings(config_class):
    """Kafka's classes of settings print their own page of the manual."""
    classpath = programs.require(programs.kafka_classpath)
    command = [programs.java(), *programs.QUICK_START, "-cp", classpath, config_class]
    manual = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return set(re.findall(r'<h4><a id="([\w.]+)">', manual))


def test_each_of_kafkas_topic_settings_is_taken_or_left_out_by_the_page():
    keys = documented_settings("org.apache.kafka.storage.internals.log.LogConfig")
    assert "retention.ms" in keys
    excluded = javaproperties.loads(PROPERTIES)["config.properties.exclude"].replace(", ", "|")
    assert {key for key in keys if not re.fullmatch(excluded, key)} <= TOPIC_SETTINGS.keys()
    assert keys <= {*TOPIC_SETTINGS, *REFUSED_TOPIC_KEYS}


def test_none_of_kafkas_broker_settings_is_taken_for_a_typing_mistake():
    keys = documented_settings("kafka.server.KafkaConfig")
    assert "log.dirs" in keys
    served = {name for key, each in BROKER_SETTINGS.items() for name in (key, *each.aliases)}
    assert [
        key
        for key in keys - served - set(LISTENER_KEYS)
        if not (unserved.is_without_effect(key) or unserved.why_refused(key))
    ] == []
