"""One cluster for all tests. It begins as a single node with data, and is grown by the command."""

import json
import os
import pty
import signal
import subprocess
from contextlib import suppress

import pytest

from tests.support.admin_requests import create_topic
from tests.support.batches import Record, build_batch, parse_records
from tests.support.data_requests import fetch, write
from tests.support.group_requests import commit
from tests.support.observation import metric
from tests.support.probes import http_get, http_post
from tests.support.process import SILTMQ, BrokerProcess, clean_environment
from tests.support.real_cluster import RealCluster
from tests.support.wire import WireClient

TOPICS = {"orders": {}, "own": {"storage.layout": "dedicated"}, "quick": {"flush.mode": "async"}}
PARTITIONS = 2
VALUES = [bytes([number]) * 20_000 for number in range(10)]
RACK = "[red]:smile:"


def command(cluster, *arguments, via=1):
    return [*SILTMQ, "cluster", *map(str, arguments), "--server", cluster.http_urls[via]]


def run(cluster, *arguments, via=1):
    options = {"env": clean_environment(), "capture_output": True, "text": True, "timeout": 120}
    return subprocess.run(command(cluster, *arguments, via=via), **options)


def begin(cluster, *arguments, stderr=subprocess.PIPE):
    return subprocess.Popen(
        command(cluster, *arguments),
        env=clean_environment(TERM="xterm"),
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def status(cluster, via=1):
    return json.loads(http_get(f"{cluster.http_urls[via]}/api/v1/cluster")[1])


def post(cluster, route, fields=None, via=1):
    code, body = http_post(f"{cluster.http_urls[via]}/api/v1/cluster/{route}", fields)
    return code, json.loads(body)


def assert_messages_are_whole(cluster):
    for topic in TOPICS:
        for partition in range(PARTITIONS):

            def read(client, topic=topic, partition=partition):
                return fetch(client, 0, topic, partition)

            records = parse_records(cluster.ask_leader(read, topic, partition).records)
            assert [record.value for record in records] == VALUES


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    """And what `replicate` printed."""
    with RealCluster(tmp_path_factory.mktemp("cluster"), size=0) as cluster:
        with (
            BrokerProcess(cluster.define(1).data_dir) as single,
            WireClient(single.bootstrap_servers) as client,
        ):
            for topic, settings in TOPICS.items():
                create_topic(client, topic, PARTITIONS, settings)
                for partition in range(PARTITIONS):
                    for value in VALUES:
                        write(client, build_batch([Record(value, value[:1])]), topic, partition)
            assert commit(client, {0: 4, 1: 9}) == ["none"] * 2
            single.stop()
        cluster.start(1)
        cluster.define(2)
        cluster.define(3, {"broker.rack": RACK})
        cluster.start(2, 3)
        yield cluster, run(cluster, "replicate", 3, "--json", via=2)


@pytest.fixture
def cluster(grown):
    with grown[0].borrowed() as cluster:
        yield cluster


def test_one_command_gives_a_single_nodes_data_three_replicas(grown, cluster):
    assert (grown[1].returncode, json.loads(grown[1].stdout)) == (
        0,
        {"shards": 4, "is_finished": True},
    )
    cluster.kill(1)
    cluster.wait_until_in_sync()
    assert_messages_are_whole(cluster)

    lines = run(cluster, "status", via=2).stdout.splitlines()
    assert lines[0].endswith("as node 2 sees it: 2 of 3 nodes up, 6 shards.")
    assert lines[1] == "Under-replicated: 6 shards with 6 partitions."
    assert [line.split()[2:4] for line in lines[4:7]] == [["-", "down"], ["-", "up"], [RACK, "up"]]
    assert metric(cluster.nodes[3], "under_replicated_partitions") == 6
    assert sum(metric(cluster.nodes[n], "leader_elections_total") for n in (2, 3)) >= 6

    cluster.start(1)
    cluster.wait_for(lambda: http_get(f"{cluster.http_urls[1]}/healthz")[0] == 200)
    assert all(1 in shard["in_sync"] for shard in status(cluster)["shards"])


@pytest.mark.parametrize("node", [1, 2, 3])
def test_any_node_answers_every_route(cluster, node):
    url = cluster.http_urls[node]
    cluster.wait_for(lambda: http_get(f"{url}/healthz")[0] == 200)
    for query, offsets in (("key=%03", [3, 3]), ("limit=2&partition=1", [9, 8])):
        found = json.loads(http_get(f"{url}/api/v1/topics/own/messages?{query}")[1])
        assert [message["offset"] for message in found["messages"]] == offsets
    assert len(json.loads(http_get(f"{url}/api/v1/topics/own/messages")[1])["messages"]) == 20
    assert metric(cluster.nodes[node], "etcd_up") == 1
    assert metric(cluster.nodes[node], "messages_in_total") == 0
    assert post(cluster, "throttle", {"bytes_per_s": node << 30}, node)[0] == 200
    assert status(cluster, node)["throttle_bytes_per_s"] == node << 30
    for route, fields in (
        ("rebalance", None),
        ("replicate", {"factor": 2}),
        ("nodes/1/undrain", {}),
    ):
        assert post(cluster, route, fields, node) == (200, {"shards": 0})


def test_the_coordinators_node_gives_the_lag(cluster):
    name = 'consumer_lag_messages{group="billing",tenant="default",topic="orders"}'
    cluster.wait_for(lambda: sorted(metric(n, name) for n in cluster.nodes.values()) == [0, 0, 7])


def test_a_fourth_node_is_filled_and_emptied_again(cluster):
    cluster.add(4)
    with begin(cluster, "rebalance", "--throttle", "1 kB/s") as waiting:
        assert "to copy, at up to 1 KB/s from each node" in waiting.stderr.readline()
        cluster.kill(4)
        assert any("node 4 is down" in line for line in waiting.stderr)
        waiting.send_signal(signal.SIGINT)
        assert "stopped waiting. The moves go on" in waiting.stderr.read()
    assert waiting.returncode == 130
    assert "(stalled: node 4 is down)" in run(cluster, "status").stdout
    assert run(cluster, "rebalance", "--no-wait").stdout.startswith("The moves go on")

    cluster.start(4)
    finished = run(cluster, "rebalance", "--throttle", "1GiB")
    assert finished.stdout.startswith("The replicas are spread evenly")
    assert {node["replicas"] for node in status(cluster)["nodes"]} <= {4, 5}
    assert_messages_are_whole(cluster)

    screen, terminal = pty.openpty()
    with begin(cluster, "drain", 4, "--throttle", "1kb", stderr=terminal) as waiting:
        os.close(terminal)
        shown = b""
        while b"%" not in shown:
            shown += os.read(screen, 4096)
        assert run(cluster, "throttle", "1G").stdout.startswith("Each node sends at most 1 GB/s")
        with suppress(OSError), os.fdopen(screen, "rb") as rest:  # Linux ends it with an error
            rest.read()
        assert waiting.stdout.read().startswith("Node 4 holds no replica.")
    assert b"to copy" in shown
    assert cluster.stop(4) == 0
    assert "Traceback" not in cluster.nodes.pop(4).log
    cluster.wait_for(lambda: [node["id"] for node in status(cluster)["nodes"]] == [1, 2, 3])
    assert_messages_are_whole(cluster)


@pytest.mark.parametrize(
    ("route", "fields", "code", "words"),
    [
        ("nodes/9/drain", None, 404, "there is no node 9, only 1, 2, 3"),
        ("nodes/9/undrain", None, 404, "there is no node 9"),
        ("nodes/3/drain", None, 400, "add a node first"),
        ("replicate", {"factor": 4}, 400, "4 is not possible on 3 nodes"),
        ("replicate", {"factor": 0}, 400, "0 is not possible"),
    ],
)
def test_a_change_that_cannot_be_made_says_why(cluster, route, fields, code, words):
    status_code, reply = post(cluster, route, fields)
    assert status_code == code
    assert words in reply["detail"]


def test_a_refused_command_leaves_the_throttle_as_it_was(cluster, refusal):
    before = status(cluster)["throttle_bytes_per_s"]
    arguments = "replicate", 4, "--throttle", "5", "--server", cluster.http_urls[1]
    assert "not possible on 3 nodes" in refusal("cluster", *arguments)
    assert status(cluster)["throttle_bytes_per_s"] == before


def test_without_etcd_a_node_still_shows_the_cluster_and_refuses_changes(cluster):
    cluster.etcd.stop()
    cluster.wait_for(lambda: "etcd" in http_get(f"{cluster.http_urls[1]}/healthz")[1])
    code, reply = post(cluster, "throttle", {"bytes_per_s": 77})
    assert code == 503
    assert reply["detail"].startswith("this needs etcd, which doesn't answer")
    assert "etcd doesn't answer, so no leader can change" in run(cluster, "status").stdout
    assert "\nsiltmq_etcd_up 0.0\n" in http_get(f"{cluster.http_urls[1]}/metrics")[1]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["status"], "single node; start it with --etcd"),
        (["rebalance", "--throttle", "fast"], "'fast' is not a rate"),
        (["drain", "1", "--timeout", "0"], "--timeout"),
    ],
)
def test_a_single_node_and_bad_options_give_one_line(refusal, siltmq_broker, arguments, words):
    assert words in refusal("cluster", *arguments, "--server", siltmq_broker.http_url)
