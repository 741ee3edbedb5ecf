"""Feeds an application while faults strike, follows its progress, and reads what it writes."""

import itertools
import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.observation import PATIENCE_SECONDS, eventually
from tests.support.wire import WireClient

PARTITIONS = 3
_INPUTS_PER_STEP, _STEP_SECONDS = 4, 0.02
_QUICK_RETRIES = {
    "reconnect.backoff.max.ms": 200,
    "retry.backoff.max.ms": 200,
    "topic.metadata.refresh.interval.ms": 1000,
    "metadata.max.age.ms": 300_000,
    "log_level": 0,
}


class Traffic:
    """`inputs` yields (topic, key, value, timestamp) without end, for the consumers of `group`.

    `seen` holds what a `read_committed` consumer has had of `outputs` meanwhile: a list in the same
    form for each (topic, partition).
    """

    def __init__(self, address, group, input_topics, inputs, outputs):
        self.seen = defaultdict(list)
        self.applications = []
        self._address, self._group = address, group
        self._settings = {"bootstrap.servers": address} | _QUICK_RETRIES
        self._input_topics, self._inputs, self._outputs = input_topics, inputs, outputs
        self._sent, self._ends, self._delivered, self._failures = [], {}, 0, []
        self._has_fed_enough, self._has_seen_enough = threading.Event(), threading.Event()

    def __enter__(self):
        self._create_topics()
        with ExitStack() as stack:
            self._offsets = stack.enter_context(self._consumer("read_uncommitted"))
            threads = stack.enter_context(ThreadPoolExecutor())
            stack.callback(self._has_fed_enough.set)
            stack.callback(self._has_seen_enough.set)
            self._feeding, self._following = map(threads.submit, (self._feed, self._follow))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def wait_for(self, probe):
        """It fails at once if an application or a client of ours gives up."""

        def checked_probe():
            for application in self.applications:
                application.check_has_not_given_up()
            for work in (self._feeding, self._following):
                if work.done():
                    work.result()
            assert not self._failures
            return probe() or time.sleep(0.05)

        return eventually(checked_probe)

    def wait_for_progress(self):
        """Until the group has committed inputs that are yet to be sent."""
        enough = len(self._sent) + 30
        self.wait_for(lambda: self._delivered >= enough)
        self._wait_until_consumed()

    def finish(self):
        """Stops feeding, and returns the stored inputs once the group has committed them all."""
        self._has_fed_enough.set()
        self.wait_for(lambda: self._feeding.done() and self._delivered == len(self._sent))
        self._wait_until_consumed()
        stored = list(itertools.chain(*self._read(self._input_topics, "read_committed").values()))
        # librdkafka can swap two batches as a leader moves, and then repeat some in a new epoch.
        assert set(stored) == set(self._sent)
        return stored

    def wait_until_seen(self, count):
        """Too few is left for the caller's comparison to describe."""
        with suppress(AssertionError):
            self.wait_for(lambda: sum(map(len, list(self.seen.values()))) >= count)
        self._has_seen_enough.set()
        self._following.result()

    def read_again(self, isolation="read_committed"):
        """The outputs from their start, in the form of `seen`."""
        return self._read(self._outputs, isolation)

    def open_transactions(self):
        """Their ids. All nodes must be up."""
        names = []
        for address in self._address.split(","):
            with WireClient(address) as client:
                reply = client.ask("list_transactions", 0, state_filters=["Ongoing"])
            names += [each.transactional_id for each in reply.transaction_states]
        return names

    def freeze_in_transaction(self, application, id_prefix):
        chance = random.Random(1)

        def attempt():
            time.sleep(chance.uniform(0, 0.1))  # or it may keep step with the application's commits
            application.freeze()
            time.sleep(0.05)  # for what it has in flight
            is_open = any(name.startswith(id_prefix) for name in self.open_transactions())
            return is_open or application.thaw()

        self.wait_for(attempt)

    def _create_topics(self):
        topics = [NewTopic(name, PARTITIONS) for name in (*self._input_topics, *self._outputs)]
        with AdminClient(self._settings) as admin:
            for creation in admin.create_topics(topics).values():
                creation.result(PATIENCE_SECONDS)

    def _feed(self):
        producer = Producer(self._settings | {"enable.idempotence": True})
        while not self._has_fed_enough.wait(_STEP_SECONDS):
            for _ in range(_INPUTS_PER_STEP):
                self._sent.append(each := next(self._inputs))
                topic, key, value, time_ms = each
                producer.produce(topic, value, key, timestamp=time_ms, on_delivery=self._note)
            producer.poll(0)
        while producer.flush(0.1) and not self._has_seen_enough.is_set():
            pass

    def _note(self, error, message):
        if error:
            self._failures.append(error)
            return
        # librdkafka knows no offset for a batch that it takes as stored because a later one was.
        if message.offset() is not None:
            self._ends[message.topic(), message.partition()] = message.offset() + 1
        self._delivered += 1

    def _follow(self):
        with self._consumer("read_committed") as consumer:
            consumer.assign(_from_start(self._outputs))
            while not self._has_seen_enough.is_set():
                _take(consumer, self.seen, set())

    def _read(self, topics, isolation):
        found, ended = defaultdict(list), set()
        with self._consumer(isolation) as consumer:
            consumer.assign(queues := _from_start(topics))
            eventually(lambda: _take(consumer, found, ended) or len(ended) == len(queues))
        return found

    def _wait_until_consumed(self):
        ends = self._ends.copy()

        def is_consumed():
            with suppress(KafkaException):  # the coordinator may be moving
                found = self._offsets.committed([TopicPartition(*queue) for queue in ends], 2)
                return all(each.offset >= ends[each.topic, each.partition] for each in found)
            return False

        self.wait_for(is_consumed)

    def _consumer(self, isolation):
        """It joins no group, and commits nothing."""
        settings = {
            "group.id": self._group,
            "isolation.level": isolation,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "check.crcs": True,
            "fetch.wait.max.ms": 100,
        }
        return closing(Consumer(self._settings | settings))


def _from_start(topics):
    queues = itertools.product(topics, range(PARTITIONS))
    return [TopicPartition(*queue, OFFSET_BEGINNING) for queue in queues]


def _take(consumer, found, ended):
    for message in consumer.consume(10_000, 0.1):
        queue = message.topic(), message.partition()
        if not message.error():
            key, value = message.key().decode(), message.value().decode()
            found[queue].append((message.topic(), key, value, message.timestamp()[1]))
        elif message.error().code() == KafkaError._PARTITION_EOF:
            ended.add(queue)
        else:
            raise KafkaException(message.error())
