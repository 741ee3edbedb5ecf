import json
import re
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import siltmq
from tests.rocketmq.mqadmin.admin_shell import Admin, AdminShell
from tests.support.admin_requests import overrides, partition_counts
from tests.support.data_requests import stored_values
from tests.support.group_requests import committed, listed
from tests.support.observation import eventually
from tests.support.probes import http_get
from tests.support.real_cluster import STEADY, RealCluster
from tests.support.remoting import RemotingClient
from tests.support.wire import WireClient

ALL = "-c DefaultCluster"
ON_BOTH = pytest.mark.parametrize("site", ["node", "cluster"], indirect=True)


class Site:
    """One node or several, and clients of the first."""

    def __init__(self, stack, shell, name_servers, nodes):
        self.admin, self.nodes = Admin(shell, name_servers), nodes
        self.kafka = stack.enter_context(WireClient(nodes[0].bootstrap_servers))
        self.raw = stack.enter_context(RemotingClient(nodes[0].rocketmq_address))

    def fill(self, topic, queues=3, rounds=2):
        """Partition p gets the bodies `p.0`, `p.1` and so on."""
        counts = {"readQueueNums": queues, "writeQueueNums": queues}
        self.raw.ok(17, {"topic": topic, "perm": 6, **counts})
        return self.add(topic, queues, range(rounds))

    def add(self, topic, queues, rounds):
        bodies = [(f"{queue}.{n}", queue) for n in rounds for queue in range(queues)]
        for body, queue in bodies:
            self.raw.send(topic, body.encode(), queue, {"TAGS": "paid"})
        return sorted(body for body, _ in bodies)

    def offsets(self, group):
        """By partition, as Kafka's tools see them."""
        for node in self.nodes:
            with WireClient(node.bootstrap_servers) as client:
                if group in listed(client):
                    return committed(client, group)
        return {}


@pytest.fixture(scope="module")
def broker():
    with siltmq.Broker(rocketmq=True) as broker:
        yield broker


@pytest.fixture(scope="module")
def shell(broker, tmp_path_factory):
    with AdminShell(tmp_path_factory.mktemp("mqadmin"), broker.rocketmq_address) as shell:
        yield shell


@pytest.fixture(scope="module")
def node(shell, broker):
    with ExitStack() as stack:
        yield Site(stack, shell, broker.rocketmq_address, [broker])


@pytest.fixture(scope="module")
def cluster(shell, tmp_path_factory):
    directory = tmp_path_factory.mktemp("cluster")
    with RealCluster(directory, settings=STEADY, rocketmq=True) as real, ExitStack() as stack:
        yield Site(stack, shell, real.rocketmq_address, list(real.nodes.values()))


@pytest.fixture
def site(request, shell):
    site = request.getfixturevalue(getattr(request, "param", "node"))
    yield site
    shell.run("stop-clients")


def body_of(shown):
    """mqadmin puts a message's body into a file, at a place of its own choice."""
    path = Path(re.search(r"Message Body Path: +(\S+)", shown)[1])
    body = path.read_bytes()
    path.unlink()
    return body


@ON_BOTH
def test_the_brokers_are_listed_with_their_settings_and_figures(site):
    rows = site.admin.rows("clusterList")
    assert [row[3] for row in rows] == [node.rocketmq_address for node in site.nodes]
    assert {(row[0], row[-1]) for row in rows} == {("DefaultCluster", "true")}

    def taken():
        lines = site.admin(f"brokerStatus {ALL}")
        return sum(map(int, re.findall(r"msgPutTotalTodayNow +: (\d+)", lines)))

    site.fill("counted", rounds=0)
    before = taken()
    site.add("counted", 3, range(2))
    assert taken() - before == 6
    config = site.admin.values(f"getBrokerConfig -b {site.nodes[-1].rocketmq_address}", "=")
    assert (config["brokerName"], config["node.id"]) == (rows[-1][1], str(len(site.nodes)))
    assert config["log.dirs"] == str(site.nodes[-1].data_dir)


@ON_BOTH
def test_a_topic_is_made_grown_shown_and_deleted(site):
    admin = site.admin
    admin(f"updateTopic {ALL} -t eu%orders -r 2 -w 2 -o true -a +message.type=FIFO,+reserve.time=5")
    assert partition_counts(site.kafka)["eu.orders"] == 2
    assert overrides(site.kafka, "eu.orders") == {"retention.ms": str(5 * 3_600_000)}
    admin(f"updateTopic -b {site.nodes[0].rocketmq_address} -t eu%orders -r 5 -w 5")
    assert partition_counts(site.kafka)["eu.orders"] == 5
    began = time.strftime("%Y-%m-%d %H:%M:%S")
    site.add("eu%orders", 2, range(3))

    assert "eu%orders" in admin("topicList").split()
    assert admin("topicClusterList -t eu%orders").split() == ["DefaultCluster"]
    counts = re.findall(r'"writeQueueNums":(\d+)', admin("topicRoute -t eu%orders"))
    assert sum(map(int, counts)) == 5
    rows = admin.rows("topicStatus -t eu%orders")
    assert sorted(row[2:4] for row in rows) == [["0", "0"]] * 3 + [["0", "3"]] * 2
    assert [" ".join(row[4:]) >= began for row in rows] == [row[3] == "3" for row in rows]

    assert "has 5 queues" in admin.refusal(f"updateTopic {ALL} -t eu%orders -r 4 -w 4")
    admin(f"deleteTopic {ALL} -t eu%orders")
    assert "eu.orders" not in partition_counts(site.kafka)


def test_a_groups_order_and_retries_become_the_settings_of_its_work_queue(site):
    policy = {"type": "EXPONENTIAL", "exponentialRetryPolicy": {"initial": 100, "max": 500}}
    policy = json.dumps(policy, separators=(",", ":"))

    def settings():
        url = f"{site.nodes[0].http_url}/api/v1/groups/tuned/settings"
        return json.loads(http_get(url)[1])["settings"]

    site.admin(f"updateSubGroup {ALL} -g tuned -o true -r 3 -p {policy}")
    assert settings() == {
        "share.delivery.count.limit": "4",
        "share.ordered": "true",
        "share.retry.backoff.ms": "100,200,400,500",
    }
    shown = site.admin.values("getConsumerConfig -g tuned", "=")
    assert (shown["consumeMessageOrderly"], shown["retryMaxTimes"]) == ("true", "3")
    site.admin(f"deleteSubGroup {ALL} -g tuned")
    assert settings() == {}


@ON_BOTH
def test_a_running_group_is_shown_with_its_consumer_and_its_progress(site):
    admin, bodies = site.admin, site.fill("watched")
    admin.start_consumer("watchers", "watched", "paid||lost")
    eventually(lambda: admin.consumed("watchers") == bodies)

    shown = admin("consumerConnection -g watchers")
    client_id, _, language, version = shown.splitlines()[1].split()
    assert (language, version[:3]) == ("JAVA", "V5_")
    assert re.search(r"^watched +paid\|\|lost$", shown, re.MULTILINE)
    assert "MessageModel: CLUSTERING\nConsumeFromWhere: CONSUME_FROM_FIRST_OFFSET" in shown
    assert "#Consumer Offset#" in admin(f"consumerStatus -g watchers -i {client_id}")
    assert "stop them first" in admin.refusal(f"deleteSubGroup {ALL} -g watchers")

    first_id = site.raw.send("watched", b"again", 1, {"TAGS": "other"}).fields["msgId"]
    told = admin(f"queryMsgById -t watched -i {first_id} -g watchers -d {client_id}")
    assert "CR_SUCCESS" in told
    assert admin.consumed("watchers") == [*bodies, "again"]

    admin.shell.run("stop-clients")
    site.add("watched", 2, [2])
    rows = admin.rows("consumerProgress -g watchers -t watched")
    lags = sorted((int(row[3]), int(row[3]) - int(row[4])) for row in rows)
    assert lags in (
        [(2, 0), (3, 1), (4, 1)],
        [(2, 0), (3, 1), (4, 2)],
    )  # it may have passed "again"
    lag = str(sum(lag for _, lag in lags))
    assert ["watchers", "0", "OFFLINE", "0", lag] in admin.rows("consumerProgress")
    (row,) = admin.rows("statsAll -t watched")
    assert row[:3] + row[5:] == ["watched", "watchers", lag, "9", "6"]

    admin(f"deleteSubGroup {ALL} -g watchers -r true")
    assert site.offsets("watchers") == {}
    assert "retry.watchers" not in partition_counts(site.kafka)


@ON_BOTH
def test_a_stopped_group_is_moved_to_a_time_to_the_end_and_into_another_group(site):
    admin = site.admin
    site.fill("replayed", rounds=1)
    time.sleep(0.002)
    between_ms = int(time.time() * 1000)
    for count in 1, 2, 3:
        site.add("replayed", count, [count])
    site.raw.ok(200, body={"groupName": "moved"})

    assert len(admin.rows("skipAccumulatedMessage -g moved -t replayed")) == 3
    assert site.offsets("moved") == {("replayed", 0): 4, ("replayed", 1): 3, ("replayed", 2): 2}
    admin("cloneGroupOffset -s moved -d cloned -t replayed")
    eventually(lambda: site.offsets("cloned") == site.offsets("moved"))
    rows = admin.rows(f"resetOffsetByTime -g moved -t replayed -s {between_ms}")
    assert [row[2] for row in rows] == ["1"] * 3
    assert site.offsets("moved") == {("replayed", n): 1 for n in range(3)}


@pytest.mark.long  # the client pauses for 10 s
@ON_BOTH
def test_a_running_consumer_reads_again_after_a_reset(site):
    bodies = site.fill("rewound")
    site.admin.start_consumer("rewinders", "rewound")
    eventually(lambda: site.admin.consumed("rewinders") == bodies)
    site.admin("resetOffsetByTime -g rewinders -t rewound -s 1")
    eventually(lambda: time.sleep(0.2) or site.admin.consumed("rewinders") == sorted(2 * bodies))


@ON_BOTH
def test_a_sent_message_is_found_by_its_ids_its_key_and_its_place(site):
    admin = site.admin
    site.fill("found", rounds=1)
    ((broker, queue, status, unique_id),) = admin.rows(
        "sendMessage -t found -p hello -k o-1 -c new"
    )
    assert status == "SEND_OK"
    if len(site.nodes) == 1:
        assert stored_values(site.kafka, "found", int(queue))[-1] == b"hello"

    assert [row[:3] for row in admin.rows("queryMsgByKey -t found -k o-1")] == [
        [unique_id, queue, "1"]
    ]
    shown = admin(f"queryMsgByOffset -t found -b {broker} -i {queue} -o 1")
    assert body_of(shown) == b"hello"
    offset_id = re.search(r"OffsetID: +(\w+)", shown)[1]
    assert body_of(admin(f"queryMsgById -t found -i {offset_id}")) == b"hello"
    assert re.findall(r"BODY: (\S+)", admin("printMsg -t found -s new")) == ["hello"]
    bodies = re.findall(r"BODY: (\S+)", admin("consumeMessage -t found"))
    assert sorted(bodies) == ["0.0", "1.0", "2.0", "hello"]

    # mqadmin first dials what a unique id would mean as an offset id, so this one has no port.
    unique_id = "7F000001FFFFFFFF0123456789ABCDEF"
    site.raw.send("found", b"unique", 2, {"UNIQ_KEY": unique_id})
    assert body_of(admin(f"queryMsgByUniqueKey -t found -i {unique_id}")) == b"unique"


def test_a_producer_is_listed_and_its_messages_trace_is_found(site):
    site.fill("traced", rounds=0)
    message_id = site.admin.start_producer("tracers", "traced")
    eventually(lambda: site.raw.call(204, {"producerGroup": "tracers"}).code == 0)
    assert " JAVA " in site.admin("producerConnection -g tracers -t traced")
    # It sends its traces every 5 s. A shutdown would not wait for them.
    query = {"topic": "RMQ_SYS_TRACE_TOPIC", "key": message_id, "maxNum": 1}
    query |= {"beginTimestamp": 0, "endTimestamp": 1 << 62}
    eventually(lambda: site.raw.call(12, query).code == 0)
    assert re.search(r"Pub +tracers .* success", site.admin(f"queryMsgTraceById -i {message_id}"))
