"""`siltmq traffic` between Apache Kafka and siltmq, and against a cluster."""

import pytest
from confluent_kafka.admin import AdminClient

from tests.clients.kafka_process import KafkaProcess
from tests.support.real_cluster import RealCluster
from tests.support.traffic import (
    PAST_MS,
    awkward,
    client_settings,
    contents,
    create,
    fill,
    message,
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
