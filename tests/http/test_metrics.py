import re
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from siltmq import Broker
from siltmq._http.metrics import queues as queue_metrics
from siltmq._http.metrics import scrape as metrics
from tests.support.batches import Record, build_batch
from tests.support.probes import consume, http_get, produce
from tests.support.wire import WireClient


def families(broker, query=""):
    return list(text_string_to_metric_families(http_get(f"{broker.http_url}/metrics{query}")[1]))


def scrape(broker, query=""):
    return samples(http_get(f"{broker.http_url}/metrics{query}")[1])


def samples(text):
    """Values by name, or by a tuple of the name and the label values."""
    return {
        (sample.name, *sample.labels.values()) if sample.labels else sample.name: sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def commit(broker, group, offset):
    topic = {"name": "orders", "partitions": [{"partition_index": 0, "committed_offset": offset}]}
    with WireClient(broker.bootstrap_servers) as client:
        reply = client.ask("offset_commit", 8, group_id=group, topics=[topic])
    assert reply.topics[0].partitions[0].error_code == 0


def test_traffic_is_counted(siltmq_broker):
    produce(siltmq_broker, "orders", b"one", b"two")
    consume(siltmq_broker, "orders")
    consume(siltmq_broker, "orders")
    size_bytes = len(build_batch([Record(b"one"), Record(b"two")]))
    values = scrape(siltmq_broker)
    assert (values["siltmq_messages_in_total"], values["siltmq_messages_out_total"]) == (2, 4)
    assert values["siltmq_in_bytes_total"] == size_bytes
    assert values["siltmq_out_bytes_total"] == 2 * size_bytes
    assert values["siltmq_disk_write_bytes_total"] > size_bytes
    assert values["siltmq_directory_size_bytes", str(siltmq_broker.data_dir)] > size_bytes
    assert values["siltmq_request_duration_seconds_count", "Fetch"] == 2
    assert values["siltmq_request_duration_seconds_bucket", "Produce", "+Inf"] == 1
    assert values["siltmq_fsync_duration_seconds_sum"] > 0
    assert (values["siltmq_topics"], values["siltmq_partitions"]) == (1, 1)


def test_open_connections_are_counted(siltmq_broker):
    with WireClient(siltmq_broker.bootstrap_servers) as client:
        client.ask("api_versions", 0)
        assert scrape(siltmq_broker)["siltmq_connections"] == 1


def test_lag_is_given_per_group_and_topic_whatever_the_group_is_called(siltmq_broker):
    group = 'é"}\n\\'
    produce(siltmq_broker, "orders", b"one", b"two", b"three")
    commit(siltmq_broker, group, 1)
    assert scrape(siltmq_broker)["siltmq_consumer_lag_messages", group, "default", "orders"] == 2


def test_past_the_limit_only_the_largest_lags_are_given(siltmq_broker, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_LAG_SERIES", 1)
    produce(siltmq_broker, "orders", b"one", b"two", b"three")
    for group, offset in [("near", 2), ("far", 0), ("done", 3)]:
        commit(siltmq_broker, group, offset)
    lags = [key for key in scrape(siltmq_broker) if key[0] == "siltmq_consumer_lag_messages"]
    assert lags == [("siltmq_consumer_lag_messages", "far", "default", "orders")]


def test_each_broker_in_a_process_has_its_own_figures(siltmq_broker):
    produce(siltmq_broker, "orders", b"one")
    assert scrape(siltmq_broker)["siltmq_messages_in_total"] == 1
    with Broker() as other:
        assert scrape(other)["siltmq_messages_in_total"] == 0


@pytest.mark.siltmq(rocketmq=True, rocketmq_grpc=True)
def test_the_docs_list_exactly_the_metrics_that_are_served(siltmq_broker):
    page = (Path(__file__).parents[2] / "docs/metrics.md").read_text()
    documented = re.findall(r"^\| `(siltmq_\w+?)(?:_total)?` \| (\w+)", page, re.MULTILINE)
    served = [(each.name, each.type) for each in families(siltmq_broker, "?topic=orders")]
    assert sorted(documented) == sorted(each for each in served if each[0].startswith("siltmq_"))


def test_reads_are_counted_by_where_they_found_their_bytes(tmp_path):
    with Broker(data_dir=tmp_path) as broker:
        produce(broker, "orders", bytes(200_000))
        consume(broker, "orders")
        values = scrape(broker)
        assert values["siltmq_page_cache_hits_total"] == 1
        assert values["siltmq_cache_pool_size_bytes", "data"] == 0
        assert values["siltmq_hot_window_size_bytes"] > 200_000
        produce(broker, "other", bytes(20_000))
    with Broker(data_dir=tmp_path) as broker:
        before = scrape(broker)
        consume(broker, "orders")
        consume(broker, "orders")
        grown = {key: value - before.get(key, 0) for key, value in scrape(broker).items()}
    for name in ("cache_pool_hits", "cache_pool_misses", "index_cache_hits", "index_cache_misses"):
        assert grown[f"siltmq_{name}_total"] == 1
    assert [grown["siltmq_cold_reads_total", tier] for tier in ("hot", "warm", "cold")] == [1, 0, 0]
    assert grown["siltmq_cold_read_duration_seconds_count", "hot"] == 1
    assert grown["siltmq_cold_read_bytes_total", "hot"] == 13 * 16_384
    assert grown["siltmq_cache_pool_size_bytes", "data"] == 13 * 16_384


@pytest.mark.siltmq({"num.partitions": 3})
def test_partitions_have_series_only_if_their_topic_is_named_and_up_to_a_limit(
    siltmq_broker, monkeypatch
):
    monkeypatch.setattr(queue_metrics, "MAX_PARTITIONS", 4)
    for topic in ("orders", "payments", "refunds", "unnamed"):
        produce(siltmq_broker, topic, b"one", b"two")
    assert "topic=" not in http_get(f"{siltmq_broker.http_url}/metrics")[1]
    values = scrape(siltmq_broker, "?topic=orders&topic=payments,+refunds&topic=%ff%22&proxy=1")

    def series(name):
        return {key[1:]: value for key, value in values.items() if key[0] == f"siltmq_{name}"}

    ends = {("0", "orders"): 2, ("1", "orders"): 0, ("2", "orders"): 0, ("0", "payments"): 2}
    assert series("partition_end_offset") == ends
    assert list(series("topic_unlisted_partitions").values()) == [0, 2, 3]
    assert series("topic_messages") == {("orders",): 2, ("payments",): 2, ("refunds",): 2}
    assert values["siltmq_topic_up", '\ufffd"'] == 0
    too_many = ",".join(map(str, range(queue_metrics.MAX_TOPICS + 1)))
    assert http_get(f"{siltmq_broker.http_url}/metrics?topic={too_many}")[0] == 400
