"""Plain, delayed and half messages and a work queue, each request through any node's HTTP API."""

import time
from http.client import HTTPException

from tests.soak import plan
from tests.soak.events import decode, encode, now_ms
from tests.soak.workloads.client import RefusalError, is_to_commit, ticks
from tests.support.rest import Api

TOPIC = "http"
_NEVER_EXPLAINED = 400, 500


def ask(client, path, fields=None, *, method="POST", node=None, also=()):
    """The reply, if its status is a success or in `also`."""
    try:
        status, reply = Api(node or client.any_node(), timeout_s=10).ask(method, path, fields)
    except HTTPException as error:
        raise RefusalError(repr(error)) from error
    if status in _NEVER_EXPLAINED:
        client.note("wrong", detail=f"{status} for {path}: {reply}")
    if status >= 300 and status not in also:
        raise RefusalError(f"{status} for {path}: {reply}")
    return reply


def _send(client):
    ways = [_send_plain] * 4 + [_send_delayed, _send_half]
    for _ in ticks(0.5):
        message = client.next_message()
        fields = {"value": encode(message).decode(), "key": f"k{message.number}"}
        with client.tolerating():
            client.rng.choice(ways)(client, message, fields)


def _store(client, route, fields):
    [sent] = ask(client, f"topics/{TOPIC}/{route}", fields)["messages"]
    return sent


def _send_plain(client, message, fields):
    client.note("sent", TOPIC, message)
    sent = _store(client, "messages", fields)
    client.note("acknowledged", TOPIC, message, partition=sent["partition"], offset=sent["offset"])


def _send_delayed(client, message, fields):
    client.note("held", TOPIC, message, detail=(due_ms := client.any_due_ms()))
    sent = _store(client, "messages", fields | {"deliver_at": due_ms})
    is_cancelled = client.rng.random() < 0.3 and "cancelled" in ask(
        client, f"topics/{TOPIC}/delayed/cancel", {"id": sent["id"]}, also=[404]
    )
    client.note("withdrawn" if is_cancelled else "acknowledged", TOPIC, message)


def _send_half(client, message, fields):
    client.note("held", TOPIC, message)
    sent = _store(client, "half", fields | {"group": "curl-checker"})
    if is_to_commit(message):
        client.note("acknowledged", TOPIC, message)
    if client.rng.random() < 0.5:
        _resolve(client, message, sent["id"])


def _resolve(client, message, message_id):
    verb = "commit" if client.decide(TOPIC, message) else "rollback"
    ask(client, f"topics/{TOPIC}/half/{message_id}/{verb}", {})


def _answer_checks(client):
    while True:
        with client.tolerating():
            fields = {"wait": "4s", "max_messages": 20}
            for each in ask(client, f"producer-groups/{client.name}/checks", fields)["messages"]:
                client.note("checked", TOPIC, message := decode(each["value"].encode()))
                _resolve(client, message, each["id"])


def _work(client):
    while True:
        time.sleep(1.5)
        with client.tolerating():
            _work_once(client, f"groups/{client.name}")


def _work_once(client, group):
    asked_ms, finished, failed = now_ms(), {}, []
    fields = {"topic": TOPIC, "wait": "3s", "max_messages": 100, "lease": plan.LEASE_MS}
    for each in ask(client, f"{group}/receive", fields)["messages"]:
        message = decode(each["value"].encode())
        if client.note_lease(TOPIC, message, each["deliveries"], asked_ms):
            finished[each["receipt"]] = message
        else:
            failed.append(each["receipt"])
    outcomes = ["unknown"] * len(finished)
    if finished:
        with client.tolerating():
            reply = ask(client, f"{group}/acknowledge", {"receipts": [*finished]}, also=[409])
            outcomes = [each["outcome"] for each in reply["results"]]
    for message, outcome in zip(finished.values(), outcomes, strict=True):
        if outcome != "refused":
            client.note("done", TOPIC, message, detail=outcome == "done")
    if failed:
        ask(client, f"{group}/release", {"receipts": failed}, also=[409])


SENDERS = [("curl-sender", _send)]
READERS = [("curl-checker", _answer_checks), ("curl", _work), ("curl", _work)]
