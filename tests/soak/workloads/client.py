"""What all clients of the soak have in common: each is a thread, and prints what it is told."""

import itertools
import random
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager
from typing import NamedTuple

from tests.faults.history import Message
from tests.soak import plan
from tests.soak.events import Event, Lease, fails, format_event, now_ms

STOPPING = threading.Event()
"""Senders then end. Readers go on for as long as their process."""

_PRINTING = threading.Lock()
_SETBACK_PAUSE_S = 0.5


class Addresses(NamedTuple):
    bootstrap_servers: str
    http_url: str
    rocketmq_address: str
    rocketmq_grpc_address: str


class RefusalError(Exception):
    """An answer that a fault may explain."""


class Client:
    def __init__(self, name, nodes, seed):
        self.name = name
        self.nodes = nodes
        """The `Addresses` of each node, by its id."""
        self.rng = random.Random(f"{seed} {name}")
        self._numbers = itertools.count()

    def next_message(self):
        return Message(self.name, next(self._numbers))

    def any_node(self):
        return self.rng.choice(list(self.nodes.values()))

    def any_due_ms(self):
        return now_ms() + int(plan.LONGEST_DELAY_MS * self.rng.random() ** 2)

    def lifetime_s(self):
        """After which a client is replaced by a new one."""
        return self.rng.uniform(30, 90)

    def note(self, kind, topic=None, message=None, at_ms=None, **fields):
        line = format_event(Event(at_ms or now_ms(), self.name, kind, topic, message, **fields))
        with _PRINTING:
            sys.stdout.write(line)

    def note_setback(self, cause):
        self.note("setback", detail=str(cause)[:300] or repr(cause))

    def note_lease(self, topic, message, delivery, asked_ms, retry_ms=plan.BACKOFF_MS):
        """Returns whether the worker is to finish the message."""
        is_failing = fails(message, delivery)
        free_ms = asked_ms + (retry_ms if is_failing else plan.LEASE_MS)
        self.note("leased", topic, message, detail=Lease(delivery, asked_ms, free_ms))
        return not is_failing

    def decide(self, topic, message):
        """Returns whether a half message is to be committed. Classic.java has the same rule."""
        self.note("due" if is_to_commit(message) else "withdrawn", topic, message)
        return is_to_commit(message)

    @contextmanager
    def tolerating(self, *errors):
        try:
            yield
        except (OSError, RefusalError, *errors) as error:
            self.note_setback(error)
            time.sleep(_SETBACK_PAUSE_S)


def is_to_commit(message):
    return message.number % 3 != 0


def ticks(interval_s, for_s=float("inf")):
    """A sender's pace."""
    end_s = time.monotonic() + for_s
    while not STOPPING.wait(interval_s) and time.monotonic() < end_s:
        yield


def until(for_s):
    """A reader's."""
    end_s = time.monotonic() + for_s
    while time.monotonic() < end_s:
        yield


def within(patience_s, call, *arguments):
    """For calls in which a client library can hang, whatever its timeout. Raises TimeoutError."""

    def run():
        try:
            result.set_result(call(*arguments))
        except Exception as error:
            result.set_exception(error)

    result = Future()
    threading.Thread(target=run, daemon=True).start()
    return result.result(patience_s)
