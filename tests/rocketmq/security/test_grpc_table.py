"""Every call of the 5.x protocol, as each kind of caller."""

import time

import pytest

from siltmq._broker.work.receipts import Receipt
from siltmq._rocketmq.grpc import dispatch, rules
from tests.rocketmq.security.premises import OWNER, key_of
from tests.rocketmq.security.trials import (
    Answer,
    Codes,
    Row,
    Scene,
    on_group,
    on_topic,
    on_transactions,
    run_trials,
)
from tests.support.access import ADMIN
from tests.support.rocketmq_grpc import Stubs, code_of, message, service, span

CODES = Codes("OK", "UNAUTHORIZED", "FORBIDDEN")
NOT_IMPLEMENTED = [
    "PullMessage",
    "UpdateOffset",
    "GetOffset",
    "QueryOffset",
    "SyncLiteSubscription",
]
READS = on_group("READ"), on_topic("READ")
TRANSACTS = on_topic("WRITE"), on_transactions("WRITE", "topic")


class Ghost(Scene):
    def __init__(self):
        super().__init__()
        self.receipt = str(Receipt(1 << 20, 0, 1))
        self.transaction, self.handle = f"{1 << 20}-2", f"{1 << 20}-3-id"


class Stage(Scene):
    """A message that the group has leased, one that waits, a half one and a delayed one."""

    def __init__(self, site, owner):
        super().__init__()
        self.site, self.held_offsets, body = site, [2, 3], self.secret.encode()
        site.create_topic(self.topic)
        owner.send(self.topic, body)
        [leased] = owner.receive_some(self.topic, self.group)
        self.receipt = leased.system_properties.receipt_handle
        owner.send(self.topic, body)
        self.transaction = owner.send(self.topic, body, message_type="TRANSACTION").transaction_id
        later = span(int(time.time() + 3600) * 1000)
        self.handle = owner.send(self.topic, body, delivery_timestamp=later).recall_handle

    def state(self):
        return self.site.run(self.stored_state)


def topic(s):
    return {"topic": {"name": s.topic}}


def group(s):
    return {"group": {"name": s.group}}


def receipt(s, **more):
    return group(s) | {"receipt_handle": s.receipt} | more


def receive(s):
    times = {"invisible_duration": span(60_000), "long_polling_timeout": span(0)}
    return group(s) | {"message_queue": topic(s), "batch_size": 9} | times


ROWS = [
    Row("QueryRoute", topic, [on_topic("DESCRIBE")]),
    Row(
        "QueryRoute",
        lambda s: {"topic": {"name": s.new_topic}},
        [on_topic("DESCRIBE", "new_topic"), on_topic("CREATE", "new_topic")],
        changes=True,
    ),
    Row(
        "QueryAssignment",
        lambda s: topic(s) | group(s),
        [on_topic("DESCRIBE"), on_group("DESCRIBE")],
    ),
    Row(
        "Telemetry", lambda s: {"client_type": "PUSH_CONSUMER", "subscription": group(s)}, READS[:1]
    ),
    Row(
        "Telemetry",
        lambda s: {"client_type": "PRODUCER", "publishing": {"topics": [{"name": s.topic}]}},
    ),
    Row("Heartbeat", group),
    Row("NotifyClientTermination", group),
    Row(
        "SendMessage", lambda s: {"messages": [message(s.topic)]}, [on_topic("WRITE")], changes=True
    ),
    Row(
        "SendMessage",
        lambda s: {"messages": [message(s.new_topic)]},
        [on_topic("WRITE", "new_topic"), on_topic("CREATE", "new_topic")],
        changes=True,
    ),
    Row(
        "SendMessage",
        lambda s: {"messages": [message(s.topic, message_type="TRANSACTION")]},
        TRANSACTS,
        changes=True,
    ),
    Row(
        "RecallMessage",
        lambda s: topic(s) | {"recall_handle": s.handle},
        TRANSACTS[:1],
        changes=True,
    ),
    Row(
        "EndTransaction",
        lambda s: topic(s) | {"transaction_id": s.transaction, "resolution": "COMMIT"},
        TRANSACTS,
        changes=True,
    ),
    Row("ReceiveMessage", receive, READS, changes=True, shows="secret"),
    Row(
        "AckMessage",
        lambda s: group(s) | {"entries": [{"receipt_handle": s.receipt}]},
        READS,
        changes=True,
    ),
    Row(
        "ChangeInvisibleDuration",
        lambda s: receipt(s, invisible_duration=span(0)),
        READS,
        changes=True,
    ),
    Row("ForwardMessageToDeadLetterQueue", receipt, READS, changes=True),
]


def replies_to(stubs, method, fields):
    if method == "Telemetry":
        commands = iter([service.TelemetryCommand(settings=fields)])
        return list(stubs.stub.Telemetry(commands, **stubs.options))
    replies = stubs.call(method, **fields)
    return list(replies) if method == "ReceiveMessage" else [replies]


def try_row(site, row):
    def ask(key, asked, is_allowed=False):
        """All share the owner's connection and client id, and gain nothing by that."""
        fields = row.request(asked)
        replies = replies_to(Stubs(None, channel=owner.channel, key=key), row.kind, fields)
        return Answer(code_of(replies[0]), str(replies).encode(), str(fields).encode())

    with site.grpc(key_of(OWNER)) as owner:
        run_trials(site, row, Stage(site, owner), Ghost(), ask, CODES)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.kind)
def test_only_its_tenants_users_with_the_right_succeed(site, row):
    try_row(site, row)


@pytest.mark.parametrize("method", NOT_IMPLEMENTED)
def test_a_call_that_is_not_implemented_says_so_only_to_a_user(site, method):
    for key, code in [(None, "UNAUTHORIZED"), (key_of(OWNER), "NOT_IMPLEMENTED")]:
        with site.grpc(key) as stubs:
            path = f"/apache.rocketmq.v2.MessagingService/{method}"
            reply = stubs.channel.unary_unary(path)(b"", **stubs.options)
            assert code_of(service.HeartbeatResponse.FromString(reply)) == code


def test_every_call_has_a_rule_and_a_row():
    tried = {*(row.kind for row in ROWS), *NOT_IMPLEMENTED}
    assert tried == dispatch.METHODS.keys() == rules.RULES.keys()


def test_a_call_without_a_rule_is_denied_even_to_an_administrator(site, monkeypatch):
    monkeypatch.delitem(rules.RULES, "Heartbeat")
    with site.grpc(key_of(ADMIN)) as stubs:
        assert code_of(stubs.call("Heartbeat")) == "FORBIDDEN"


@pytest.mark.parametrize(
    ("method", "complaint"),
    [("RecallMessage", "changed something"), ("ReceiveMessage", "was told")],
)
def test_the_table_notices_a_missing_check(site, monkeypatch, method, complaint):
    monkeypatch.setitem(rules.RULES, method, ())
    with pytest.raises(AssertionError, match=f"a user without .* {complaint}"):
        try_row(site, next(row for row in ROWS if row.kind == method))
