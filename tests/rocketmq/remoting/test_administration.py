"""What mqadmin's requests refuse, and what they do for groups that are not classic ones."""

import json

import pytest

import siltmq
from siltmq._rocketmq.remoting.node import listing
from tests.support.admin_requests import create_topic, overrides, partition_counts
from tests.support.group_requests import commit, committed, settle
from tests.support.probes import http_get, http_post
from tests.support.remoting import RemotingClient
from tests.support.wire import WireClient

TOPIC = {"topic": "orders", "readQueueNums": 2, "writeQueueNums": 2, "perm": 6}
RESET = {"topic": "orders", "timestamp": 0, "isForce": True}


@pytest.fixture(scope="module")
def broker():
    with siltmq.Broker(rocketmq=True) as broker:
        with WireClient(broker.bootstrap_servers) as kafka:
            create_topic(kafka, "orders", 2)
        with RemotingClient(broker.rocketmq_address) as client:
            for queue in 0, 0, 0, 1:
                client.send("orders", b"x", queue)
        yield broker


@pytest.fixture
def client(broker):
    with RemotingClient(broker.rocketmq_address) as client:
        yield client


@pytest.fixture
def kafka(broker):
    with WireClient(broker.bootstrap_servers) as kafka:
        yield kafka


def table(reply, figure=None):
    rows = reply.json()["offsetTable"].items()
    return {key["queueId"]: row[figure] if figure else row for key, row in rows}


def own_settings(broker, group):
    status, text = http_get(f"{broker.http_url}/api/v1/groups/{group}/settings")
    assert status == 200
    return json.loads(text)["settings"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"readQueueNums": 1, "writeQueueNums": 1}, "would lose their messages"),
        ({"writeQueueNums": 3}, "the same number"),
        ({"readQueueNums": 0, "writeQueueNums": 0, "topic": "none"}, "can't have 0 queues"),
        ({"readQueueNums": 1 << 30, "writeQueueNums": 1 << 30}, "partitions"),
        ({"perm": 4}, "permission"),
        ({"perm": 2, "topic": "new"}, "permission"),
        ({"topicSysFlag": 1}, "unit"),
        ({"attributes": "+reserve.time=1,+cleanup.policy=COMPACTION"}, "COMPACTION"),
        ({"attributes": "+message.type=LITE"}, "not supported"),
        ({"attributes": "+reserve.time=soon"}, "in hours"),
        ({"topic": "TBW102"}, "no topic"),
    ],
)
def test_a_topic_change_that_cannot_be_honoured_changes_nothing(client, kafka, fields, words):
    before = partition_counts(kafka)
    reply = client.call(17, TOPIC | fields)
    assert reply.code != 0
    assert words in reply.remark
    assert (partition_counts(kafka), overrides(kafka)) == (before, {})


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"consumeEnable": False}, "can't be disabled"),
        ({"retryQueueNums": 0}, "retryQueueNums must be 1"),
        ({"attributes": {"+a": "b"}}, "no attributes"),
        ({"retryMaxTimes": "3"}, "retryMaxTimes"),
        ({"retryMaxTimes": 5000}, "share.delivery.count.limit"),
        ({"groupRetryPolicy": {"type": "RANDOM"}}, "CUSTOMIZED or EXPONENTIAL"),
        ({"groupRetryPolicy": {"customizedRetryPolicy": {"next": ["1h"]}}}, "milliseconds"),
        ({"groupRetryPolicy": {"customizedRetryPolicy": {"next": [-1]}}}, "share.retry.backoff"),
    ],
)
def test_a_group_change_that_cannot_be_honoured_changes_nothing(broker, client, config, words):
    reply = client.call(200, body={"groupName": "refused"} | config)
    assert reply.code != 0
    assert words in reply.remark
    assert own_settings(broker, "refused") == {}


def test_each_update_of_a_group_replaces_its_order_and_retries(broker, client):
    policy = {"type": "EXPONENTIAL", "exponentialRetryPolicy": {"initial": 100, "max": 500}}
    config = {"consumeMessageOrderly": True, "retryMaxTimes": 3, "groupRetryPolicy": policy}
    client.ok(200, body={"groupName": "tuned"} | config)
    assert own_settings(broker, "tuned") == {
        "share.delivery.count.limit": "4",
        "share.ordered": "true",
        "share.retry.backoff.ms": "100,200,400,500",
    }
    client.ok(200, body={"groupName": "tuned"})
    usual = {"share.delivery.count.limit": "17", "share.ordered": "false"}
    assert own_settings(broker, "tuned") == usual


def test_a_kafka_group_is_shown_and_reset_but_not_while_it_has_members(client, kafka):
    commit(kafka, {0: 2, 1: 1}, group_id="eu.billing")
    assert "eu%billing" in client.ok(300, {"topic": "orders"}).json()["groupList"]
    shown = client.ok(208, {"consumerGroup": "eu%billing"})
    assert (table(shown, "consumerOffset"), table(shown, "brokerOffset")) == (
        {0: 2, 1: 1},
        {0: 3, 1: 1},
    )
    reset = RESET | {"group": "eu%billing"}
    assert table(client.ok(222, reset | {"timestamp": -1, "isForce": False})) == {0: 2, 1: 1}
    assert table(client.ok(222, reset | {"queueId": 0, "offset": 1})) == {0: 1}
    assert "offsets are 0 to 3" in client.call(222, reset | {"queueId": 0, "offset": 4}).remark
    settle(kafka, "eu.billing")
    assert "stop the group's first" in client.call(222, reset).remark
    assert "stop them first" in client.call(207, {"groupName": "eu%billing"}).remark
    assert committed(kafka, "eu.billing") == {("orders", 0): 1, ("orders", 1): 1}


def test_a_reset_makes_no_group_of_a_misspelt_name(client):
    assert "does not exist" in client.call(222, RESET | {"group": "typo"}).remark
    assert table(client.ok(208, {"consumerGroup": "typo"})) == {}


def test_a_work_queue_is_shown_reset_and_deleted(broker, client):
    def receive():
        url = f"{broker.http_url}/api/v1/groups/workers/receive"
        status, text = http_post(url, {"topic": "orders", "start": "earliest", "max_messages": 9})
        assert status == 200, text
        return len(json.loads(text)["messages"])

    assert (receive(), receive()) == (4, 0)
    shown = client.ok(208, {"consumerGroup": "workers"})
    assert table(shown, "consumerOffset") == {0: 0, 1: 0}
    assert table(shown, "pullOffset") == {0: 3, 1: 1}
    client.ok(222, RESET | {"group": "workers", "queueId": 0, "offset": 1})
    assert receive() == 2
    client.ok(207, {"groupName": "workers", "cleanOffset": True})
    assert table(client.ok(208, {"consumerGroup": "workers"})) == {}


def join(client, group, kind):
    subscription = {"topic": "orders", "subString": "*", "expressionType": "TAG", "subVersion": 1}
    consumer = {"groupName": group, "consumeType": kind, "messageModel": "CLUSTERING"}
    consumers = [consumer | {"subscriptionDataSet": [subscription]}]
    client.ok(34, body={"clientID": "ann", "consumerDataSet": consumers})


def test_a_running_push_consumer_is_told_of_a_reset_and_a_pull_consumer_blocks_it(client, kafka):
    join(client, "pushed", "CONSUME_PASSIVELY")
    client.ok(222, RESET | {"group": "pushed", "timestamp": -1})
    notice = next(each for each in iter(client.next_request, None) if each.code == 220)
    assert (notice.fields["group"], table(notice)) == ("pushed", {0: 3, 1: 1})
    assert committed(kafka, "pushed") == {("orders", 0): 3, ("orders", 1): 1}
    join(client, "pulled", "CONSUME_ACTIVELY")
    assert "stop the group's first" in client.call(222, RESET | {"group": "pulled"}).remark


def test_a_list_that_a_client_would_drop_is_refused(client, monkeypatch):
    assert client.ok(21).json()["topicConfigTable"]["orders"]["writeQueueNums"] == 2
    monkeypatch.setattr(listing, "_MAX_BYTES", 5)
    for code in 21, 206:
        assert "longer than the 16 MiB" in client.call(code).remark
