"""Every request of the classic protocol, as each kind of caller."""

from contextlib import ExitStack
from functools import partial

import pytest

from siltmq._rocketmq import ids
from siltmq._rocketmq.remoting import dispatch, rules
from siltmq._rocketmq.remoting.wire.codes import RequestCode as Code
from siltmq._rocketmq.remoting.wire.recall_handles import RecallHandle
from tests.rocketmq.security.premises import OWNER, key_of
from tests.rocketmq.security.trials import (
    PREFIX,
    Answer,
    Codes,
    Row,
    Scene,
    on_group,
    on_topic,
    on_transactions,
    run_trials,
)
from tests.support import classic_consumers as consumers
from tests.support.access import ADMIN
from tests.support.remoting import batch_body, frame, send_fields

CODES = Codes(0, 16, 16)
PASSED_ON = Code.GET_CONSUMER_RUNNING_INFO, Code.CONSUME_MESSAGE_DIRECTLY
READS = on_group("READ"), on_topic("READ")
DESCRIBES = (on_topic("DESCRIBE"),)


class Ghost(Scene):
    def __init__(self):
        super().__init__()
        self.physical, self.half, self.delayed = (ids.physical_offset(1 << 20, n) for n in range(3))
        self.message_id = ids.offset_message_id(ids.NO_HOST, self.physical)
        self.handle = RecallHandle(self.topic, "siltmq", 0, "-", self.delayed, 2).write()


class Stage(Scene):
    """A message, a half one and a delayed one; a group with a member, an offset and a lock."""

    def __init__(self, site, owner, has_member):
        super().__init__()
        self.site, self.owner, self.held_offsets = site, owner, [1, 2]
        site.create_topic(self.topic, partitions=2)
        send = partial(owner.send, self.topic, self.secret.encode(), 0, group=self.producers)
        sent = send({"KEYS": "k"}), send({"TRAN_MSG": "true"}), send({"TIMER_DELAY_SEC": "3600"})
        self.message_id, self.handle = sent[0].fields["msgId"], sent[2].fields["recallHandle"]
        self.physical, self.half, _ = (int(each.fields["msgId"][-16:], 16) for each in sent)
        owner.ok(15, consumers.commit_fields(self.group, self.topic, 1))
        owner.ok(200, body={"groupName": self.group, "retryMaxTimes": 5})
        consumers.locked(owner, self.group, self.client_id, self.topic, [0])
        owner.ok(34, body=consumers.heartbeat_body(self.client_id, producers=[self.producers]))
        if has_member:
            consumers.join(owner, self.client_id, self.group, {self.topic: "*"})

    def state(self):
        self.owner.ok(106)  # by then it has all that it was told
        told = [each.code for each in self.owner.requests if each.code != 40]
        return self.site.run(self.stored_state), self.site.run(self._free_queues), told

    async def _free_queues(self, core):
        topic, locks, group = core.topics.get(PREFIX + self.topic), core.pulling.locks, self.group
        queues = [topic.queue_id(each) for each in range(2)] if topic else []
        await locks.unlock(
            PREFIX + group, "-", free := await locks.lock(PREFIX + group, "-", queues)
        )
        return free


def queue(s, **more):
    return {"topic": s.topic, "queueId": 0, "consumerGroup": s.group} | more


def topic_config(name, queues, **more):
    return {"topic": name, "readQueueNums": queues, "writeQueueNums": queues, "perm": 6} | more


def order(s):
    return {"namespace": "ORDER_TOPIC_CONFIG", "key": s.topic, "value": "v"}


def member(s, **more):
    return {"consumerGroup": s.group, "clientId": s.client_id} | more


def heartbeat(s):
    return {}, consumers.heartbeat_body("new", consumers.consumer_data(s.group, {s.topic: "*"}))


def key_query(s):
    return {"topic": s.topic, "key": "k", "maxNum": 9, "beginTimestamp": 0, "endTimestamp": 1 << 60}


def verdict(s):
    place = {"commitLogOffset": s.half, "tranStateTableOffset": 1}
    return {"producerGroup": s.producers, "commitOrRollback": 8} | place


def pull(s):
    return consumers.pull_fields(s.topic, group=s.group, commit=0)


def changing(kind, request, *needs, **more):
    return Row(kind, request, needs, changes=True, **more)


WRITES = on_topic("WRITE")
ROWS = [
    Row(Code.GET_ROUTEINFO_BY_TOPIC, queue, DESCRIBES),
    Row(Code.GET_ROUTEINFO_BY_TOPIC, lambda s: {"topic": "TBW102"}),
    Row(Code.GET_BROKER_CLUSTER_INFO, lambda s: {}),
    Row(Code.GET_ALL_TOPIC_LIST_FROM_NAMESERVER, lambda s: {}, shows="topic", filters=DESCRIBES),
    Row(Code.GET_TOPICS_BY_CLUSTER, lambda s: {}, shows="topic", filters=DESCRIBES),
    Row(Code.DELETE_TOPIC_IN_NAMESRV, queue, [on_topic("DELETE")]),
    Row(Code.GET_KV_CONFIG, order, DESCRIBES),
    Row(Code.PUT_KV_CONFIG, order),
    Row(Code.DELETE_KV_CONFIG, order),
    changing(Code.HEART_BEAT, heartbeat, on_group("READ")),
    changing(Code.UNREGISTER_CLIENT, lambda s: member(s, clientID=s.client_id), on_group("READ")),
    Row(Code.GET_CONSUMER_LIST_BY_GROUP, queue, [on_group("DESCRIBE")], shows="client_id"),
    Row(Code.CHECK_CLIENT_CONFIG, lambda s: ({}, {"subscriptionData": {"subString": "a"}})),
    changing(Code.SEND_MESSAGE, lambda s: (queue(s), b"v"), WRITES),
    changing(Code.SEND_MESSAGE_V2, lambda s: (send_fields(s.topic), b"v"), WRITES),
    changing(
        Code.SEND_MESSAGE_V2,
        lambda s: (send_fields(s.new_topic), b"v"),
        on_topic("WRITE", "new_topic"),
        on_topic("CREATE", "new_topic"),
    ),
    changing(
        Code.SEND_MESSAGE_V2,
        lambda s: (send_fields(s.topic, 0, {"TRAN_MSG": "true"}, group=s.producers), b"v"),
        WRITES,
        on_transactions("WRITE"),
    ),
    changing(Code.SEND_MESSAGE_V2, lambda s: (send_fields(f"%RETRY%{s.group}"), b"v"), READS[0]),
    changing(
        Code.SEND_BATCH_MESSAGE, lambda s: (send_fields(s.topic), batch_body((b"v", {}, 0))), WRITES
    ),
    changing(Code.END_TRANSACTION, verdict, WRITES, on_transactions("WRITE")),
    changing(Code.RECALL_MESSAGE, lambda s: queue(s, recallHandle=s.handle), WRITES),
    changing(Code.PULL_MESSAGE, pull, *READS, shows="secret"),
    changing(Code.LITE_PULL_MESSAGE, pull, *READS, shows="secret"),
    Row(Code.QUERY_CONSUMER_OFFSET, queue, [on_group("DESCRIBE"), *DESCRIBES]),
    changing(Code.UPDATE_CONSUMER_OFFSET, lambda s: queue(s, commitOffset=0), *READS),
    Row(Code.SEARCH_OFFSET_BY_TIMESTAMP, lambda s: queue(s, timestamp=0), DESCRIBES),
    Row(Code.GET_MAX_OFFSET, queue, DESCRIBES),
    Row(Code.GET_MIN_OFFSET, queue, DESCRIBES),
    changing(
        Code.LOCK_BATCH_MQ,
        lambda s: ({}, consumers.lock_body(s.group, "new", s.topic, [1])),
        READS[0],
        filters=READS[1:],
    ),
    changing(
        Code.UNLOCK_BATCH_MQ,
        lambda s: ({}, consumers.lock_body(s.group, s.client_id, s.topic, [0])),
        READS[0],
        filters=READS[1:],
    ),
    changing(
        Code.CONSUMER_SEND_MSG_BACK,
        lambda s: {"group": s.group, "offset": s.physical, "delayLevel": -1},
        *READS,
    ),
    Row(Code.QUERY_MESSAGE, key_query, READS[1:], shows="secret"),
    Row(Code.VIEW_MESSAGE_BY_ID, lambda s: {"offset": s.physical}, READS[1:], shows="secret"),
    Row(Code.GET_BROKER_CONFIG, lambda s: {}, only_by="native"),
    Row(Code.GET_BROKER_RUNTIME_INFO, lambda s: {}, only_by=ADMIN),
    changing(
        Code.UPDATE_AND_CREATE_TOPIC,
        lambda s: topic_config(s.new_topic, 1),
        on_topic("CREATE", "new_topic"),
    ),
    changing(Code.UPDATE_AND_CREATE_TOPIC, lambda s: topic_config(s.topic, 3), on_topic("ALTER")),
    changing(
        Code.UPDATE_AND_CREATE_TOPIC,
        lambda s: topic_config(s.topic, 2, attributes="+reserve.time=5"),
        on_topic("ALTER_CONFIGS"),
    ),
    changing(Code.DELETE_TOPIC_IN_BROKER, queue, on_topic("DELETE")),
    Row(Code.GET_TOPIC_CONFIG, queue, DESCRIBES),
    Row(Code.GET_ALL_TOPIC_CONFIG, lambda s: {}, shows="topic", filters=DESCRIBES),
    changing(
        Code.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP,
        lambda s: ({}, {"groupName": s.group}),
        on_group("ALTER_CONFIGS"),
    ),
    changing(
        Code.DELETE_SUBSCRIPTIONGROUP,
        lambda s: {"groupName": s.group, "cleanOffset": True},
        on_group("DELETE"),
    ),
    Row(
        Code.GET_SUBSCRIPTIONGROUP_CONFIG,
        lambda s: {"group": s.group},
        [on_group("DESCRIBE_CONFIGS")],
    ),
    Row(
        Code.GET_ALL_SUBSCRIPTIONGROUP_CONFIG,
        lambda s: {},
        shows="group",
        filters=[on_group("DESCRIBE_CONFIGS")],
    ),
    Row(Code.GET_TOPIC_STATS_INFO, queue, DESCRIBES),
    Row(Code.GET_CONSUME_STATS, member, [on_group("DESCRIBE")], shows="topic", filters=DESCRIBES),
    Row(Code.GET_CONSUME_STATS, queue, [on_group("DESCRIBE"), *DESCRIBES]),
    Row(
        Code.QUERY_TOPIC_CONSUME_BY_WHO,
        lambda s: {"topic": s.topic},
        DESCRIBES,
        shows="group",
        filters=[on_group("DESCRIBE")],
    ),
    Row(
        Code.VIEW_BROKER_STATS_DATA,
        lambda s: {"statsName": "GROUP_GET_NUMS", "statsKey": f"{s.topic}@{s.group}"},
        [on_group("DESCRIBE"), *DESCRIBES],
    ),
    changing(
        Code.INVOKE_BROKER_TO_RESET_OFFSET, lambda s: queue(s, group=s.group, timestamp=0), *READS
    ),
    Row(
        Code.GET_CONSUMER_CONNECTION_LIST,
        member,
        [on_group("DESCRIBE")],
        shows="topic",
        filters=DESCRIBES,
    ),
    Row(
        Code.GET_PRODUCER_CONNECTION_LIST,
        lambda s: {"producerGroup": s.producers},
        [on_transactions("DESCRIBE")],
        shows="client_id",
    ),
    Row(Code.GET_CONSUMER_RUNNING_INFO, member, READS[:1], shows="secret"),
    Row(
        Code.CONSUME_MESSAGE_DIRECTLY,
        lambda s: member(s, msgId=s.message_id),
        READS,
        shows="secret",
    ),
]


def try_row(site, row):
    def ask(key, asked, is_allowed=False):
        request = row.request(asked)
        fields, body = request if isinstance(request, tuple) else (request, b"")
        client = stack.enter_context(site.classic(key))
        # A connection's first request never meets the kernel.
        client.call(106)
        opaque = client.start(row.kind, fields, body)
        if row.kind in PASSED_ON and is_allowed:
            while (question := owner.next_request()).code != row.kind:
                pass
            owner.answer(question, body=scene.secret.encode())
        told = client.response(opaque)
        return Answer(told.code, repr(told).encode(), frame(row.kind, fields, body))

    with ExitStack() as stack:
        owner = stack.enter_context(site.classic(key_of(OWNER)))
        scene = Stage(site, owner, has_member=row.kind != Code.DELETE_SUBSCRIPTIONGROUP)
        run_trials(site, row, scene, Ghost(), ask, CODES)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.kind.name.lower())
def test_only_its_tenants_users_with_the_right_succeed(site, row, monkeypatch):
    monkeypatch.setattr("siltmq._rocketmq.remoting.requests.offsets._LAG_S", 0)
    try_row(site, row)


def test_every_request_has_a_rule_and_a_row():
    assert {row.kind for row in ROWS} == dispatch.HANDLERS.keys() == rules.RULES.keys()


def test_a_request_without_a_rule_is_denied_even_to_an_administrator(site, monkeypatch):
    monkeypatch.delitem(rules.RULES, Code.GET_BROKER_CLUSTER_INFO)
    with site.classic(key_of(ADMIN)) as client:
        assert client.call(Code.GET_BROKER_CLUSTER_INFO).code == 16


@pytest.mark.parametrize(
    ("kind", "fault", "complaint"),
    [
        (Code.UPDATE_CONSUMER_OFFSET, None, "a user without .* changed something"),
        (Code.QUERY_MESSAGE, None, "a user without .* was told"),
        (
            Code.VIEW_MESSAGE_BY_ID,
            "siltmq._broker.access.caller.Caller.owns",
            "can tell that it exists",
        ),
    ],
)
def test_the_table_notices_a_missing_check(site, monkeypatch, kind, fault, complaint):
    if fault:
        monkeypatch.setattr(fault, lambda *_: True)
    else:
        monkeypatch.setitem(rules.RULES, kind, ())
    with pytest.raises(AssertionError, match=complaint):
        try_row(site, next(row for row in ROWS if row.kind == kind))
