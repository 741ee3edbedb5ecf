"""Producers and consumers of Apache's Python client, on one topic and group."""

import time
from contextlib import ExitStack
from queue import SimpleQueue

from tests.support.observation import PATIENCE_SECONDS
from tests.support.rocketmq_grpc import client


class Stage(ExitStack):
    """The topic and the group have the same name. Its clients are shut down at the end."""

    def __init__(self, address, name, timeout_s=30, key=()):
        super().__init__()
        self.name = name
        self._configuration = client.ClientConfiguration(
            address, client.Credentials(*key), "", timeout_s
        )

    def message(self, body, properties=(), **fields):
        message = client.Message()
        message.topic, message.body = self.name, body
        for name, value in fields.items():
            setattr(message, name, value)
        for name, value in dict(properties).items():
            message.add_property(name, value)
        return message

    def producer(self, check=None):
        checker = type("Checker", (client.TransactionChecker,), {"check": staticmethod(check)})
        return self._started(client.Producer(self._configuration, [self.name], checker()))

    def simple(self, *matching, group=None, topic=None):
        subscription = {topic or self.name: client.FilterExpression(*matching)}
        consumer = client.SimpleConsumer(self._configuration, group or self.name, subscription, 1)
        return self._started(consumer)

    def push(self, succeeds=lambda message: True):
        """Returns a queue of the messages that its listener has finished with."""
        seen = SimpleQueue()

        class Listener(client.MessageListener):
            def consume(self, message):
                is_done = succeeds(message)
                seen.put(message)
                return client.ConsumeResult.SUCCESS if is_done else client.ConsumeResult.FAILURE

        subscription = {self.name: client.FilterExpression()}
        self._started(client.PushConsumer(self._configuration, self.name, Listener(), subscription))
        return seen

    def _started(self, started):
        started.startup()
        self.callback(started.shutdown)
        return started


def take(consumer, count):
    """Received and acknowledged."""
    found, deadline = [], time.monotonic() + PATIENCE_SECONDS
    while len(found) < count:
        assert time.monotonic() < deadline, [each.body for each in found]
        for message in consumer.receive(32, 60):
            consumer.ack(message)
            found.append(message)
    return found


def pushed(seen, count):
    return [seen.get(timeout=PATIENCE_SECONDS) for _ in range(count)]
