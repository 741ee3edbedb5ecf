"""Fills and reads topics for the tests of `siltmq traffic`, and runs the command."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from siltmq._cli.app import run
from siltmq._traffic.capture.layout import Message, Source
from siltmq._traffic.capture.writer import CaptureWriter
from siltmq._traffic.replay.ledger import Ledger

PAST_MS = 1_700_000_000_000


class Stored(NamedTuple):
    partition: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list | None = None


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def awkward(first_ms):
    """For three partitions, of which the second stays empty."""
    return [
        Stored(0, first_ms, b"k", b"plain"),
        Stored(0, first_ms + 5, None, None),
        Stored(0, first_ms - 1000, b"", b""),
        Stored(0, first_ms + 9, b"\xff\x00", bytes(range(256)), [("é", b"\x00"), ("é", None)]),
        Stored(2, first_ms + 1, b"k", b"x" * 300_000, [("", b"")]),
        Stored(2, first_ms + 2, b"k", None),
    ]


def traffic(*arguments, answer=None):
    """In this process, which spares the imports. With an `answer` there is a terminal."""
    out, err, stdin = io.StringIO(), io.StringIO(), io.StringIO(answer)
    stdin.isatty = lambda: answer is not None
    argv = ["siltmq", "traffic", *map(str, arguments)]
    with patch.multiple(sys, argv=argv, stdin=stdin), redirect_stdout(out), redirect_stderr(err):
        try:
            run()
        except SystemExit as ending:
            return Result(ending.code or 0, out.getvalue(), err.getvalue())


def refusal(*arguments, **options):
    status, out, err = traffic(*arguments, **options)
    assert (status, out, err.count("\n")) == (2, "", 1), err
    return err


def client_settings(broker):
    return {"bootstrap.servers": broker.bootstrap_servers}


def create(broker, topic, partitions=1, settings=None, client=None):
    admin = AdminClient(client_settings(broker) | (client or {}))
    admin.create_topics([NewTopic(topic, partitions, config=settings or {})])[topic].result()


def fill(broker, topic, messages, client=None):
    producer, errors = Producer(client_settings(broker) | (client or {})), []
    for partition, timestamp, key, value, headers in messages:
        fields = {"timestamp": timestamp, "headers": headers}
        producer.produce(topic, value, key, partition, lambda e, _: errors.append(e), **fields)
    assert producer.flush(60) == 0
    assert not any(errors)


def topics_of(broker):
    topics = AdminClient(client_settings(broker)).list_topics(timeout=60).topics
    return {name: len(each.partitions) for name, each in topics.items()}


def contents(broker, topic):
    """Partition after partition."""
    settings = {"group.id": "test", "enable.auto.commit": False, "enable.partition.eof": True}
    consumer = Consumer(client_settings(broker) | settings | {"fetch.wait.max.ms": 10})
    waiting, found = set(range(topics_of(broker)[topic])), []
    consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in waiting])
    while waiting:
        event = consumer.poll(60)
        if event.error():
            waiting.discard(event.partition())
        else:
            held = event.key(), event.value(), event.headers()
            found.append(Stored(event.partition(), event.timestamp()[1], *held))
    consumer.close()
    return sorted(found, key=lambda each: each.partition)


def message(due_ms, value=b"v", key=None, partition=0, topic=0, headers=()):
    return Message(PAST_MS + due_ms, PAST_MS + due_ms, topic, partition, key, value, list(headers))


def write_capture(path, messages, topics=None, is_shape=False, per_block=None):
    source = Source(
        is_shape=is_shape,
        cluster_id="elsewhere",
        brokers=[],
        recorded_at_ms=PAST_MS,
        topics=topics or {"orders": 1},
    )
    with path.open("wb") as file:
        writer = CaptureWriter(file, source)
        for count, each in enumerate(messages, 1):
            writer.add(each)
            if per_block and count % per_block == 0:
                writer.flush()
        writer.finish([])
    return path


def on_first(monkeypatch, method, act):
    """Injects a fault just before the ledger's first such entry."""
    original = getattr(Ledger, method)

    def once(*arguments):
        monkeypatch.setattr(Ledger, method, original)
        act()
        original(*arguments)

    monkeypatch.setattr(Ledger, method, once)
