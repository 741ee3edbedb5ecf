"""The history of a soak. Its clients print each event as one line of JSON.

| kind | meaning | detail |
|---|---|---|
| sent | A message is about to be sent, for the only time. | a table's key |
| staged | The same in a transaction, so it is hidden until it is due. | |
| held | The same of a delayed or half message, which will get another offset. | when it is due |
| checked | The broker asks what became of a half message. | |
| due | Its producer is about to commit it. | |
| acknowledged | It was promised to stay, or to come. | |
| withdrawn | It was aborted, rolled back or cancelled, and must never come. | |
| stored | An auditor found it on its node. | |
| read | A member of a group got it. | the member's assignment |
| leased | A worker got it. | a `Lease` |
| pushed | A classic consumer got it, which promises no lease. | |
| done | A worker has finished it. | whether the broker confirmed that |
| committed, resumed | A group's offset was acknowledged, or read back. | |
| scanned | A table's partition was read up to the offset. | a `Scan` |
| trimmed | A partition begins at the offset. | |
| served | A passing client got its answers. | |
| fault, setback | What the nemesis did, and what a client may meet because of that. | a text |
| wrong | What no client may ever meet. | a text |
| stopped | A workload sends no more. | |
"""

import json
import sys
import time
from typing import NamedTuple

from tests.faults.history import Message


class Event(NamedTuple):
    at_ms: int
    client: str
    kind: str
    topic: str | None = None
    message: Message | None = None
    partition: int | None = None
    """A RocketMQ client doesn't know it."""
    offset: int | None = None
    detail: object = None


class Lease(NamedTuple):
    delivery: int
    asked_ms: int
    """The worker had not asked for it before this."""
    free_ms: int
    """Nobody may get the message again before this."""


class Scan(NamedTuple):
    first_offset: int
    """Of the first record that is left."""
    values: dict[str, list]
    """The message that each key has, as JSON gives it."""


def now_ms():
    return time.time_ns() // 1_000_000


def format_event(event):
    return json.dumps(event, separators=(",", ":")) + "\n"


def parse_event(line):
    at_ms, client, kind, topic, message, *rest = json.loads(line)
    message = message and Message(sys.intern(message[0]), message[1])
    names = (name and sys.intern(name) for name in (client, kind, topic))
    return Event(at_ms, *names, message, *rest)


def encode(message, repeats=8):
    return f"{message.producer} {message.number} {repeats};".encode() * repeats


def decode(value):
    """Raises ValueError unless it is exactly what `encode` gave."""
    producer, number, repeats = value[: value.index(b";")].decode().split()
    message = Message(producer, int(number))
    if value != encode(message, int(repeats)):
        raise ValueError(f"a garbled message: {value[:200]!r}")
    return message


def fails(message, delivery):
    """Some always do, and some at first. Classic.java has the same rule."""
    return message.number % 29 == 0 or (message.number % 7 == 0 and delivery == 1)


def is_tombstone(message):
    """Of those that are written to the table."""
    return message.number % 3 == 2
