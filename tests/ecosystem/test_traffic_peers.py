"""`siltmq traffic` between Apache Kafka and siltmq, against a cluster, and against trouble."""

import pytest
from confluent_kafka.admin import AdminClient

from siltmq import Broker
from siltmq._traffic.replay import replayer
from tests.clients.kafka_process import KafkaProcess
from tests.support.observation import eventually, metric
from tests.support.process import BrokerProcess
from tests.support.real_cluster import RealCluster
from tests.support.traffic import (
    PAST_MS,
    awkward,
    client_settings,
    contents,
    create,
    fill,
    message,
    on_first,
    refusal,
    topics_of,
    traffic,
    write_capture,
)

pytestmark = pytest.mark.long


def test_topics_go_from_kafka_to_siltmq_and_back_unchanged(tmp_path, siltmq_broker):
    def record(broker, name, *options):
        arguments = "-b", broker.bootstrap_servers, "-t", "orders", "--from", "start", *options
        result = traffic("record", tmp_path / name, *arguments, "--until", "end", "--json")
        assert result.json["messages"] == len(written), result.err
        return tmp_path / name

    def replay(path, broker, *options):
        result = traffic("replay", path, "-b", broker.bootstrap_servers, *options, "--json")
        assert (result.status, result.json["consumed"]) == (0, len(written)), result

    written = awkward(PAST_MS)
    with KafkaProcess(tmp_path, {"log.retention.ms": -1}) as kafka:
        create(kafka, "orders", 3)
        fill(kafka, "orders", written)
        source = "-b", kafka.bootstrap_servers
        assert "has no topic" in refusal("record", tmp_path / "none.cap", *source, "-t", "absent")
        whole, shape = record(kafka, "whole.cap"), record(kafka, "shape.cap", "--shape")
        admin = AdminClient(client_settings(kafka))
        assert admin.list_consumer_groups().result().valid == []
        # Kafka makes its own topic for offsets when any consumer first asks for a coordinator.
        assert topics_of(kafka).keys() == {"orders", "__consumer_offsets"}
        assert "--allow-source" in refusal("replay", whole, *source, "--prefix", "again.")

        replay(whole, siltmq_broker)
        replay(shape, siltmq_broker, "--prefix", "shape.", "--speed", "max")
        assert contents(siltmq_broker, "orders") == written
        replay(record(siltmq_broker, "back.cap"), kafka, "--prefix", "back.", "--speed", "10x")
        assert topics_of(kafka)["back.orders"] == 3
        assert contents(kafka, "back.orders") == written


def test_a_clusters_figures_are_summed_and_a_missing_node_is_mentioned(tmp_path):
    written = [message(n, bytes(100), partition=n % 12) for n in range(600)]
    path = write_capture(tmp_path / "traffic.cap", written, {"orders": 12})
    with RealCluster(tmp_path) as cluster:
        replay = "replay", path, "-b", cluster.bootstrap_servers, "--json", "--timestamps", "now"
        urls = [node.http_url for node in cluster.nodes.values()]
        report = traffic(*replay, "--replicas", 3, "--server", ",".join(urls)).json
        assert (report["consumed"], report["problems"]) == (600, [])
        assert (report["broker"]["nodes"], report["broker"]["messages_in"]) == (3, 600)
        partial = traffic(*replay, "--yes", "--server", urls[0]).json
        assert any("1 of 3 nodes" in each for each in partial["warnings"])


def test_a_target_that_stalls_is_charged_for_the_messages_that_had_to_wait(tmp_path, monkeypatch):
    path = tmp_path / "traffic.cap"
    original = replayer.Replayer._nap

    def nap(self):
        original(self)
        if self._outcome.held_s > 0.5:
            target.resume()

    monkeypatch.setattr(replayer, "_MAX_UNACKNOWLEDGED", 10)
    monkeypatch.setattr(replayer.Replayer, "_nap", nap)
    write_capture(path, map(message, range(100)))
    with BrokerProcess(path.parent / "data") as target:
        replay = "replay", path, "-b", target.bootstrap_servers, "--json"
        on_first(monkeypatch, "send", target.pause)
        report = traffic(*replay).json
        assert report["consumed"] == 100
        assert report["produce"]["p50_ms"] > 400
        assert report["replayer_delay"]["p50_ms"] < report["produce"]["p50_ms"] - 400
        assert any("The target couldn't keep up" in each for each in report["warnings"])

        on_first(monkeypatch, "send", target.kill)
        monkeypatch.setattr(replayer.Replayer, "_nap", original)
        monkeypatch.setattr(replayer.Replayer, "run", impatient(replayer.Replayer.run))
        result = traffic(*replay, "--yes")
    assert result.status == 1
    assert "It gave up, with 90 messages unsent" in result.json["problems"][0]


def impatient(run):
    """A short --timeout would also hold for the preparations, which a busy machine can't meet."""

    def shortened(self, *arguments):
        self._connection.timeout_s = 0.2
        return run(self, *arguments)

    return shortened


def test_a_second_reading_of_settled_messages_gives_cache_and_index_rates(tmp_path, monkeypatch):
    original = replayer.Replayer.reread

    def once_settled(*arguments):
        eventually(lambda: metric(broker, "settle_write_bytes_total"))
        original(*arguments)

    monkeypatch.setattr(replayer.Replayer, "reread", once_settled)
    written = [message(n // 2, bytes(1000), partition=n % 20) for n in range(6000)]
    path = write_capture(tmp_path / "traffic.cap", written, {"orders": 20})
    settings = {"log.segment.bytes": "1MiB", "log.hot.window.bytes": "1MiB", "log.retention.ms": -1}
    with Broker(settings=settings | {"log.retention.check.interval.ms": 100}) as broker:
        target = "-b", broker.bootstrap_servers, "--server", broker.http_url
        result = traffic("replay", path, *target, "--reread", "--json")
    figures = result.json["broker"]
    assert result.status == 0
    assert 0 < figures["cache_hit_rate"] < 1
    assert 0 < figures["index_hit_rate"] <= 1
