"""A real broker, real clients and a real S3 server."""

import json
import subprocess
import time
from contextlib import suppress

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from siltmq import Broker
from tests.faults.workload import Workload
from tests.support import probes
from tests.support.observation import PATIENCE_SECONDS, eventually, metric
from tests.support.process import SILTMQ, BrokerProcess, clean_environment
from tests.support.real_cluster import RealCluster

PARTITIONS = 4
COUNT = 3000
BASE_MS = int(time.time() * 1000)


@pytest.fixture
def settings(s3, tmp_path):
    return {
        "tier.warm.dir": tmp_path / "warm",
        "tier.warm.after.ms": 200,
        "tier.cold.url": s3.new_url(),
        "tier.cold.after.ms": 1000,
        "log.cleaner.backoff.ms": 100,
        "log.retention.check.interval.ms": 200,
    }


def value(number):
    return b"<%d>" % number * 700


def write(broker, topic, numbers):
    producer, errors = Producer({"bootstrap.servers": broker.bootstrap_servers}), []
    for n in numbers:
        producer.produce(
            topic,
            value(n),
            b"key-%d" % n,
            n % PARTITIONS,
            lambda error, _: errors.append(error),
            timestamp=BASE_MS + n,
        )
    assert producer.flush(PATIENCE_SECONDS) == 0
    assert errors == [None] * len(numbers)


def consumer_of(broker, *topics):
    consumer = Consumer(
        {"bootstrap.servers": broker.bootstrap_servers, "group.id": "g", "check.crcs": True}
    )
    consumer.assign([TopicPartition(t, n, 0) for t in topics for n in range(PARTITIONS)])
    return consumer


def take(consumer, count):
    values = []

    def has_all():
        for message in consumer.consume(count - len(values), 0.1):
            assert not message.error()
            values.append(message.value())
        return len(values) == count

    eventually(has_all)
    return sorted(values)


def is_all_cold(broker):
    hot, warm, cold = (
        metric(broker, f'tier_size_bytes{{tier="{tier}"}}') for tier in ("hot", "warm", "cold")
    )
    return hot < 100_000 and not warm and cold


def check(directory, *options, **variables):
    command = [*SILTMQ, "check", directory, "--json", *options]
    done = subprocess.run(command, env=clean_environment(**variables), capture_output=True)
    return done.returncode, json.loads(done.stdout)


def test_messages_reach_s3_and_are_served_from_it_until_their_topic_goes(s3, settings, tmp_path):
    everything = sorted(map(value, range(COUNT)))
    with BrokerProcess(tmp_path / "data", settings) as broker:
        admin = AdminClient({"bootstrap.servers": broker.bootstrap_servers})
        for created in admin.create_topics([NewTopic(t, PARTITIONS) for t in "ab"]).values():
            created.result()
        write(broker, "a", range(COUNT))
        eventually(lambda: is_all_cold(broker))
        assert broker.stop() == 0
        assert sum(s3.objects(settings["tier.cold.url"]).values()) > sum(map(len, everything))

        status, report = check(broker.data_dir)
        assert (status, report["damage"], report["unchecked"]) == (0, [], [])
        assert report["checked_bytes"] > sum(map(len, everything))
        status, report = check(broker.data_dir, AWS_SECRET_ACCESS_KEY="a-wrong-key")
        assert (status, report["damage"]) == (2, [])
        assert "SignatureDoesNotMatch" in report["unchecked"][0]
        assert check(broker.data_dir, "--skip-cold", AWS_SECRET_ACCESS_KEY="a-wrong-key")[0] == 0

        # One consumer reads both topics, and gets the hot one while the store hangs.
        s3.pause()
        broker.start()
        write(broker, "b", range(8))
        consumer = consumer_of(broker, "a", "b")
        assert take(consumer, 8) == sorted(map(value, range(8)))
        s3.resume()
        assert take(consumer, COUNT) == everything

        [found] = consumer.offsets_for_times([TopicPartition("a", 1, BASE_MS + 1000)], 30)
        assert found.offset == 250
        consumer.close()
        _, page = probes.http_get(f"{broker.http_url}/api/v1/topics/a/messages?key=key-77")
        assert [m["value"].encode() for m in json.loads(page)["messages"]] == [value(77)]

        for deleted in admin.delete_topics(["a", "b"]).values():
            deleted.result()
        eventually(lambda: not s3.objects(settings["tier.cold.url"]))
        assert probes.http_get(f"{broker.http_url}/healthz")[0] == 200


def test_kills_under_load_lose_and_leak_nothing(s3, settings, tmp_path):
    def is_tidy():
        stored = sum(s3.objects(settings["tier.cold.url"]).values())
        listed = metric(broker, 'tier_size_bytes{tier="cold"}')
        return is_all_cold(broker) and stored == listed and not list(tmp_path.glob("warm/*/*"))

    with BrokerProcess(tmp_path / "data", settings) as broker:
        with Workload(broker, {"orders": {}}) as workload:
            for _ in range(2):
                workload.wait_for_progress(300)
                eventually(lambda: metric(broker, "tier_move_bytes_total"))
                broker.kill()
                broker.start()
            workload.finish()
            eventually(is_tidy)
            assert workload.anomalies() == []
        assert broker.stop() == 0
    assert check(broker.data_dir)[0] == 0


def test_an_embedded_broker_uses_the_store_and_stops_while_it_hangs(s3, settings, tmp_path):
    with Broker(tmp_path / "data", settings=settings) as broker:
        probes.produce(broker, "a", b"first")
        eventually(lambda: is_all_cold(broker))
        assert eventually(lambda: probes.consume(broker, "a")) == [b"first"]
        s3.pause()
        probes.produce(broker, "a", b"second")
        eventually(lambda: is_uploading(tmp_path))
    s3.resume()
    with Broker(tmp_path / "data", settings=settings) as broker:
        assert eventually(lambda: probes.consume(broker, "a"))[0] == b"first"
        eventually(lambda: len(probes.consume(broker, "a")) == 2)


def test_three_nodes_share_one_copy_in_s3_and_one_warm_directory(s3, settings, tmp_path):
    everything, url = sorted(map(value, range(COUNT))), settings["tier.cold.url"]
    with RealCluster(tmp_path, settings=settings) as cluster:
        cluster.create_topic("a", partitions=PARTITIONS)
        write(cluster, "a", range(COUNT))
        eventually(lambda: all(map(is_all_cold, cluster.nodes.values())))
        assert 1 < sum(s3.objects(url).values()) / sum(map(len, everything)) < 1.2
        eventually(lambda: not any((tmp_path / "warm").rglob("*.silt")))

        cluster.kill(old := cluster.leader_of("a"))
        consumer = consumer_of(cluster, "a")
        assert take(consumer, COUNT) == everything
        consumer.close()
        status, report = check(cluster.nodes[old].data_dir)
        assert (status, report["damage"], report["unchecked"]) == (0, [], [])

        admin = AdminClient({"bootstrap.servers": cluster.bootstrap_servers})
        admin.delete_topics(["a"])["a"].result()
        eventually(lambda: not s3.objects(url))
        cluster.start(old)
        cluster.wait_until_in_sync()


def is_uploading(directory):
    segments = (directory / "data" / "shard-2").glob("*.log")
    with suppress(FileNotFoundError):
        log = b"".join(path.read_bytes() for path in sorted(segments))
        return log.rfind(b'"begin"') > log.rfind(b'"announce"')
    return False
