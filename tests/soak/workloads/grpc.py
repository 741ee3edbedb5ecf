"""RocketMQ's Python client: plain, delayed and half messages, and a simple consumer."""

import logging
import time
from contextlib import contextmanager

from tests.rocketmq.grpc.python_stage import Stage
from tests.soak import plan
from tests.soak.events import decode, encode, now_ms
from tests.soak.workloads.client import RefusalError, is_to_commit, ticks, until, within
from tests.support.rocketmq_grpc import client as library
from tests.support.rocketmq_grpc import parts

TOPIC = "grpc"
_PATIENCE_S = 30

logging.disable(logging.CRITICAL)
# No send is repeated, so a duplicate can only be the broker's doing.
library.v5.producer.producer.ExponentialBackoffRetryPolicy.max_attempts = 1


def _call(function, *arguments):
    """The library raises errors of many kinds."""
    try:
        return function(*arguments)
    except Exception as error:
        raise RefusalError(" ".join(repr(error).split())) from error


@contextmanager
def _stage(client):
    address = ";".join(node.rocketmq_grpc_address for node in client.nodes.values())
    stage = Stage(address, TOPIC, timeout_s=10)
    with client.tolerating():
        try:
            yield stage
        finally:
            _call(within, _PATIENCE_S, stage.close)


def _send(client):
    for _ in ticks(0):
        with _stage(client) as stage:
            producer = _call(within, _PATIENCE_S, stage.producer, _checker(client))
            for _ in ticks(1, client.lifetime_s()):
                with client.tolerating():
                    way = client.rng.choice([_send_plain] * 3 + [_send_delayed, _send_half])
                    way(client, stage, producer, client.next_message())


def _send_plain(client, stage, producer, message):
    client.note("sent", TOPIC, message)
    receipt = _call(producer.send, stage.message(encode(message)))
    client.note("acknowledged", TOPIC, message, offset=receipt.offset)


def _send_delayed(client, stage, producer, message):
    due_s = client.any_due_ms() // 1000 + 1
    client.note("held", TOPIC, message, detail=due_s * 1000)
    _call(producer.send, stage.message(encode(message), delivery_timestamp=due_s))
    client.note("acknowledged", TOPIC, message)


def _send_half(client, stage, producer, message):
    client.note("held", TOPIC, message)
    transaction = producer.begin_transaction()
    _call(producer.send, stage.message(encode(message)), transaction)
    if is_to_commit(message):
        client.note("acknowledged", TOPIC, message)
    if client.rng.random() < 0.5:
        _call(transaction.commit if client.decide(TOPIC, message) else transaction.rollback)


def _checker(client):
    def check(half):
        client.note("checked", TOPIC, message := decode(half.body))
        return parts.COMMIT if client.decide(TOPIC, message) else parts.ROLLBACK

    return check


def _answer_checks(client):
    """It outlives the sender. After an outage, only a new producer is soon asked again."""
    while True:
        with _stage(client) as stage:
            _call(within, _PATIENCE_S, stage.producer, _checker(client))
            time.sleep(client.lifetime_s())


def _work(client):
    while True:
        with _stage(client) as stage:
            consumer = _call(within, _PATIENCE_S, lambda: stage.simple(group=client.name))
            for _ in until(client.lifetime_s()):
                time.sleep(1)
                with client.tolerating():
                    _work_once(client, consumer)


def _work_once(client, consumer):
    """A message that fails comes again when its lease ends."""
    asked_ms, finished = now_ms(), []
    for got in _call(consumer.receive, 32, plan.LEASE_MS // 1000):
        message = decode(got.body)
        if client.note_lease(TOPIC, message, got.delivery_attempt, asked_ms, plan.LEASE_MS):
            finished.append((got, message))
    for got, message in finished:
        is_confirmed = False
        try:
            _call(consumer.ack, got)
            is_confirmed = True
        finally:
            client.note("done", TOPIC, message, detail=is_confirmed)


SENDERS = [("grpc-sender", _send)]
READERS = [("grpc-checker", _answer_checks), ("simple", _work)]
