import json
import select
import time
from urllib.parse import quote

import pytest

from siltmq import Broker
from siltmq._errors import ErrorCode, RefusedError
from siltmq._http import polls
from siltmq._http.routes.groups import GroupReset, GroupState
from siltmq._http.routes.work import DeadLetters, ReceivedMessages, SettleRefusal, _results
from tests.support.observation import eventually
from tests.support.probes import http_get
from tests.support.rest import Api


class Queue:
    """A topic of one partition, and a group that reads it from its start."""

    def __init__(self, api, name, group=None):
        self.api, self.topic = api, name
        self.path = f"groups/{quote(group or name, safe='')}"
        api.post("topics", name=name, partitions=1)

    def send(self, *values, **fields):
        messages = [{"value": value, **fields} for value in values]
        return self.api.post(f"topics/{self.topic}/messages", messages=messages)["messages"]

    def receive(self, **fields):
        reply = self.api.post(f"{self.path}/receive", topic=self.topic, **fields)
        ReceivedMessages.model_validate(reply, strict=True)
        return reply["messages"]

    def begin_poll(self):
        return self.api.begin("POST", f"{self.path}/receive", {"topic": self.topic, "wait": "60s"})

    def settle(self, verb, *messages, **fields):
        body = {"receipts": [message["receipt"] for message in messages], **fields}
        return self.api.ask("POST", f"{self.path}/{verb}", body)

    def state(self):
        return GroupState.model_validate(self.api.get(self.path), strict=True).partitions[0]

    def dead_letters(self):
        reply = self.api.get(f"{self.path}/dead-letters")
        return DeadLetters.model_validate(reply, strict=True).messages


@pytest.fixture
def queue(api, request):
    return Queue(api, f"q{abs(hash(request.node.name))}")


def values(messages):
    return [message["value"] for message in messages]


def test_a_message_is_leased_to_one_client_until_it_is_acknowledged(queue):
    binary = {"base64": "/w=="}
    sent = queue.send(binary, "b", "c", key="k", tag="t", timestamp=(now := int(time.time() * 1e3)))
    (first,) = queue.receive(lease="1h")
    assert {name: first[name] for name in first.keys() - {"receipt", "leased_until"}} == {
        "id": sent[0]["id"],
        "partition": 0,
        "offset": 0,
        "timestamp": now,
        "deliveries": 1,
        "key": "k",
        "value": binary,
        "headers": [{"name": "silt-tag", "value": "t"}],
    }
    assert now + 3_600_000 <= first["leased_until"] <= time.time() * 1e3 + 3_600_001
    others = queue.receive(max_messages=10)
    assert (values(others), queue.receive()) == (["b", "c"], [])
    assert queue.settle("acknowledge", first) == (200, {"results": [{"outcome": "done"}]})
    state = queue.state()
    assert (state.offset, state.end_offset, state.lag, state.leased) == (1, 3, 2, 2)


def test_a_lease_that_has_run_out_settles_nothing_and_the_reply_says_which(queue):
    queue.send("quick", "slow")
    (quick,) = queue.receive()
    (late,) = queue.receive(lease="50ms")
    (again,) = queue.receive(wait="30s")
    assert (again["value"], again["deliveries"]) == ("slow", 2)
    status, reply = queue.settle("acknowledge", late, quick, {"receipt": "nonsense"})
    outcomes = [result.outcome for result in SettleRefusal.model_validate(reply).results]
    assert (status, outcomes) == (409, ["refused", "done", "refused"])
    assert reply["detail"].endswith("(1 of 3 receipts are done)")
    assert queue.state().leased == 1


def test_a_lease_is_extended_from_now_and_keeps_its_receipt(queue):
    queue.send("kept", "dropped")
    kept, dropped = queue.receive(max_messages=2, lease="1h")
    assert queue.settle("extend", kept, lease="2h")[0] == 200
    assert queue.settle("extend", dropped, lease="50ms")[0] == 200
    assert values(queue.receive(max_messages=2, wait="30s")) == ["dropped"]
    assert queue.settle("acknowledge", kept)[0] == 200


def test_a_released_message_comes_again_after_its_delay(queue):
    queue.send("later", "now")
    later, now = queue.receive(max_messages=2)
    queue.settle("release", later, delay="1h")
    queue.settle("release", now, delay=0)
    assert values(queue.receive(max_messages=2, wait="30s")) == ["now"]
    assert queue.state().waiting == 1


def test_a_rejected_message_is_listed_with_its_reason_and_can_be_resent(queue):
    queue.send("a", "b", key="k")
    assert queue.settle("reject", *queue.receive(max_messages=2), reason="no stock")[0] == 200
    eventually(lambda: len(queue.dead_letters()) == 2)
    a, b = sorted(queue.dead_letters(), key=lambda letter: letter.offset)
    assert (b.topic, b.offset, b.key, b.value) == (queue.topic, 1, "k", "b")
    assert (b.deliveries, b.reason) == (1, "rejected: no stock")
    following = queue.api.get(f"{queue.path}/dead-letters?after={queue.dead_letters()[0].id}")
    assert [each["id"] for each in following["messages"]] == [queue.dead_letters()[1].id]
    assert queue.api.post(f"{queue.path}/dead-letters/resend", ids=[b.id])["resent"] == 1
    assert values(queue.receive(max_messages=2, wait="30s")) == ["b"]
    assert queue.dead_letters() == [a]
    moved = queue.api.post(f"{queue.path}/reset", to="end")["partitions"]
    assert ([each["topic"] for each in moved], queue.dead_letters()) == ([queue.topic], [a])


def test_a_group_that_does_not_exist_has_no_dead_letters_to_list_or_resend(api):
    assert api.ask("GET", "groups/misspelt/dead-letters")[0] == 404
    assert api.ask("POST", "groups/misspelt/dead-letters/resend", {})[0] == 404


def test_a_new_group_starts_at_the_start_unless_it_or_its_request_says_otherwise(queue):
    queue.send("old")
    api, topic = queue.api, queue.topic
    api.patch("groups/set-late/settings", {"share.auto.offset.reset": "latest"})
    assert api.post("groups/set-late/receive", topic=topic)["messages"] == []
    assert api.post("groups/asks-late/receive", topic=topic, start="latest")["messages"] == []
    assert values(queue.receive()) == ["old"]


def test_a_filter_picks_by_tag_or_by_sql(api):
    for name, text in ("by-tag", "paid || lost"), ("by-sql", "amount BETWEEN 10 AND 99"):
        queue = Queue(api, name)
        queue.send("no", tag="placed", headers={"amount": "5"})
        queue.send("yes", tag="paid", headers={"amount": "50"})
        assert values(queue.receive(max_messages=9, filter=text, wait="30s")) == ["yes"]


def test_a_delayed_message_comes_after_a_later_one_and_not_early(queue):
    due_ms = int(time.time() * 1000) + 700
    queue.send("far", delay="2 days")
    queue.send("timed", deliver_at=due_ms)
    queue.send("plain")
    got = queue.receive(wait="30s") + queue.receive(wait="30s")
    assert (sorted(values(got)), queue.receive()) == (["plain", "timed"], [])
    assert time.time() * 1000 >= due_ms
    body = {"value": "", "delay": "400 days"}
    status, reply = queue.api.ask("POST", f"topics/{queue.topic}/messages", body)
    assert (status, reply["messages"][0]["outcome"]) == (400, "refused")


def test_a_view_is_received_from_and_replayed_but_takes_no_messages(queue):
    api, name = queue.api, f"{queue.topic}-paid"
    api.post("topics", name=name, settings={"view.source": queue.topic, "view.filter": "paid"})
    queue.send("no", tag="placed")
    queue.send("yes", tag="paid")
    status, reply = api.ask("POST", f"topics/{name}/messages", {"value": ""})
    assert (status, list(reply), "view" in reply["detail"]) == (400, ["detail"], True)
    queue.topic = name
    for target, offset in ({"to": "start"}, 0), ({"to_offset": 1}, 1):
        (message,) = queue.receive(max_messages=9, wait="30s")
        assert (message["id"], queue.settle("acknowledge", message)[0]) == ("0-1", 200)
        (moved,) = api.post(f"{queue.path}/reset", **target)["partitions"]
        assert moved == {"topic": name, "partition": 0, "old_offset": 2, "new_offset": offset}


@pytest.mark.parametrize("group", ["a/b", "a%2Fb", "x/settings", "é ?#\n", "groups", ".."])
def test_a_groups_id_may_hold_any_character(api, group):
    queue = Queue(api, f"id-{group.encode().hex()}", group)
    queue.send("a")
    assert queue.settle("acknowledge", *queue.receive())[0] == 200
    assert [each["topic"] for each in api.get(queue.path)["partitions"]] == [queue.topic]


@pytest.mark.parametrize(
    ("route", "body", "status", "part"),
    [
        ("receive", {"topic": "missing"}, 404, "the topic does not exist"),
        ("receive", {"wait": "61s"}, 400, "wait: at most 60s"),
        ("receive", {"max_messages": 0}, 400, "max_messages: "),
        ("receive", {"lease": 0}, 400, "lease"),
        ("receive", {"lease": "5000 weeks"}, 400, "lease"),
        ("receive", {"filter": "amount >"}, 400, "9"),
        ("reset", {}, 400, "give one of to, to_offset and to_time"),
        ("reset", {"to": "end", "to_offset": 1}, 400, "give one of"),
        ("reset", {"to": "end", "partitions": [1]}, 400, "there is no partition 1"),
        ("reset", {"to": "end"}, 404, "does not exist"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_refusal_says_why_and_makes_no_group(queue, route, body, status, part):
    code, reply = queue.api.ask("POST", f"{queue.path}/{route}", {"topic": queue.topic} | body)
    assert (code, part in reply["detail"]) == (status, True), reply
    assert queue.api.ask("GET", queue.path)[0] == 404


def test_a_group_of_kafka_consumers_is_no_work_queue(queue):
    queue.api.post(f"{queue.path}/reset", topic=queue.topic, to="start", create_as="consumer")
    status, reply = queue.api.ask("POST", f"{queue.path}/receive", {"topic": queue.topic})
    assert (status, "is not a share group" in reply["detail"]) == (404, True)


def test_a_reset_replays_what_was_acknowledged(queue):
    queue.send("a", "b", "c")
    queue.settle("acknowledge", *queue.receive(max_messages=3))
    moved = [{"topic": queue.topic, "partition": 0, "old_offset": 3, "new_offset": 1}]
    for dry_run, expected in (True, []), (False, ["b", "c"]):
        reply = queue.api.post(f"{queue.path}/reset", to_offset=1, dry_run=dry_run)
        GroupReset.model_validate(reply, strict=True)
        assert reply == {"type": "share", "members": 0, "dry_run": dry_run, "partitions": moved}
        assert values(queue.receive(max_messages=3)) == expected


def test_neither_a_link_nor_a_web_page_can_take_a_message(queue):
    queue.send("a")
    assert queue.api.ask("GET", f"{queue.path}/receive?topic={queue.topic}")[0] == 405
    body, origin = {"topic": queue.topic}, {"Origin": "https://page.example"}
    assert queue.api.ask("POST", f"{queue.path}/receive", body, origin)[0] == 403
    assert queue.receive()[0]["deliveries"] == 1


def test_a_poll_is_woken_by_a_message_unless_its_client_has_gone(queue):
    queue.receive()
    gone = [queue.begin_poll() for _ in range(5)]
    queue.state()
    waiting = queue.begin_poll()
    for connection in gone:
        connection.close()
    queue.state()
    queue.send("a")
    (message,) = queue.api.finish(waiting)[1]["messages"]
    assert (message["value"], message["deliveries"]) == ("a", 1)


def test_polls_leave_room_for_other_requests_and_are_answered_when_the_broker_stops():
    with Broker() as broker:
        queue = Queue(Api(broker), "idle")
        queue.receive()
        waiting = [queue.begin_poll() for _ in range(polls.MAX_WAITING + 1)]
        (answered,) = select.select([each.sock for each in waiting], [], [], 60)[0]
        waiting.sort(key=lambda each: each.sock is answered)
        assert queue.api.finish(waiting.pop())[0] == 429
        assert {queue.api.finish(queue.begin_poll())[0] for _ in range(70)} == {429}
        assert http_get(f"{broker.http_url}/healthz")[0] == 200
    assert [queue.api.finish(each) for each in waiting] == [(200, {"messages": []})] * len(waiting)


def test_a_settlement_that_was_written_but_not_replicated_has_an_unknown_outcome():
    codes = ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND, ErrorCode.NOT_ENOUGH_REPLICAS
    results = json.loads(_results([RefusedError(code) for code in codes]).body)["results"]
    assert [each["outcome"] for each in results] == ["unknown", "refused"]
