import time

import pytest

from siltmq import Broker
from tests.http.test_metrics import scrape
from tests.support.probes import produce
from tests.support.remoting import RemotingClient
from tests.support.rest import Api
from tests.support.wire import WireClient, request


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    settings = {"history.interval.ms": 50, "tier.warm.dir": tmp_path_factory.mktemp("warm")}
    with Broker(settings=settings, rocketmq=True) as broker:
        yield broker


def eventually(find):
    deadline_s = time.monotonic() + 60
    while not (found := find()):
        assert time.monotonic() < deadline_s
        time.sleep(0.02)
    return found


def growth_of(broker, act):
    before = scrape(broker)
    act()
    return {key: value - before.get(key, 0) for key, value in scrape(broker).items()}


def test_the_traffic_of_every_protocol_counts_and_is_charted(broker):
    api = Api(broker)

    def act():
        produce(broker, "orders", b"one")
        with RemotingClient(broker.rocketmq_address) as client:
            assert client.send("orders", b"two").code == 0
        api.post("topics/orders/messages", value="three")
        api.patch("groups/g/settings", {"share.auto.offset.reset": "earliest"})
        assert len(api.post("groups/g/receive", topic="orders", max_messages=9)["messages"]) == 3

    grown = growth_of(broker, act)
    assert grown["siltmq_produce_duration_seconds_count"] == grown["siltmq_messages_in_total"] == 3
    assert grown["siltmq_messages_out_total"] == 3
    assert grown["siltmq_fetch_duration_seconds_count"] >= 1
    for prefix, name in (("", "Produce"), ("rocketmq_", "SEND_MESSAGE_V2")):
        total, queue, local = (
            grown[f"siltmq_{prefix}request_{phase}duration_seconds_sum", name]
            for phase in ("", "queue_", "local_")
        )
        assert 0 < queue < queue + local < total
    names = "messages_in_per_s", "bytes_out_per_s", "produce_p99_s", "fetch_p50_s", "fsync_p99_s"
    eventually(lambda: all(any(api.get("history?span=2+min")["series"][name]) for name in names))


def test_a_long_poll_is_neither_local_time_nor_the_next_requests_queue_time(broker):
    produce(broker, "quiet", b"one")
    partition = {"partition": 0, "fetch_offset": 1, "partition_max_bytes": 1000}
    topics = [{"topic": "quiet", "partitions": [partition]}]
    poll = request("fetch", 11, max_wait=300, min_bytes=1, topics=topics)

    def act():
        with WireClient(broker.bootstrap_servers) as client:
            client.send_together([poll, request("list_groups", 0)])
            client.receive(), client.receive()

    def waits_are_left_out():
        grown = growth_of(broker, act)
        own_s = grown["siltmq_request_local_duration_seconds_sum", "Fetch"]
        own_s += grown["siltmq_request_queue_duration_seconds_sum", "ListGroups"]
        return 0 < own_s < grown["siltmq_request_duration_seconds_sum", "Fetch"] / 2

    eventually(waits_are_left_out)  # on a loaded machine, not each time


def test_every_directory_has_a_forecast_once_it_has_been_watched(broker):
    api = Api(broker)
    eventually(lambda: all(each["outlook"] != "unknown" for each in api.get("disks")["disks"]))
    hot, warm = api.get("disks")["disks"]
    assert (hot["directory"], hot["tier"], warm["tier"]) == (str(broker.data_dir), "hot", "warm")
    assert 0 < hot["free_bytes"] < hot["total_bytes"]
    assert (
        scrape(broker)["siltmq_disk_capacity_bytes", hot["directory"], "hot"] == hot["total_bytes"]
    )


@pytest.mark.parametrize(
    ("query", "status", "detail"),
    [
        ("span=soon", 400, "span must be a time such as 15m"),
        ("span=0", 400, "span must be above 0, and 24 h at most"),
        ("span=-1h", 400, "span must be above 0, and 24 h at most"),
        ("span=25h", 400, "span must be above 0, and 24 h at most"),
        ("node=two", 400, "node must be a whole number, not 'two'"),
        ("node=2", 404, "there is no node 2"),
        ("spam=1h", 400, "'spam' is no parameter; there are span, node"),
    ],
)
def test_a_bad_parameter_is_explained(broker, query, status, detail):
    assert Api(broker).ask("GET", f"history?{query}") == (status, {"detail": detail})
