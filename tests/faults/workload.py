"""Real producers and a real consumer that keep a broker busy, and write down what they are told."""

import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from tests.faults.history import History, Message, Sighting, anomalies
from tests.support.admin_requests import create_topic
from tests.support.data_requests import stored
from tests.support.group_requests import committed
from tests.support.observation import PATIENCE_SECONDS, eventually
from tests.support.wire import WireClient

GROUP = "auditors"
PARTITIONS = 3

_IDENTITY = struct.Struct(">ii")
_QUICK_TO_RETURN = {
    "reconnect.backoff.ms": 10,
    "reconnect.backoff.max.ms": 100,
    "retry.backoff.ms": 10,
    "retry.backoff.max.ms": 100,
    "log_level": 2,
}
_CODECS = ("none", "lz4")
_MAX_UNANSWERED = 300


def _encode(message):
    # Now and then one is large enough to be sent straight from its file.
    return _IDENTITY.pack(*message) * (
        9000 if message.number % 401 == 0 else message.number % 9 + 1
    )


def decode(value):
    message = Message(*_IDENTITY.unpack_from(value))
    assert value == _encode(message)
    return message


class Workload:
    """Runs for the length of a `with` block. `topics` maps each name to its settings."""

    def __init__(self, broker, topics):
        self.history = History()
        self.group = GROUP
        self.queues = [(topic, partition) for topic in topics for partition in range(PARTITIONS)]
        self._address = broker.bootstrap_servers
        self._settings = _QUICK_TO_RETURN | {"bootstrap.servers": self._address}
        self._consumer_settings = {}
        self._commits = 0
        self._stopping = threading.Event()
        self._abandoned = threading.Event()
        for topic, settings in topics.items():
            self._create(topic, settings)

    def __enter__(self):
        others = self._other_clients()
        self._threads = ThreadPoolExecutor(len(_CODECS) + len(others))
        self._producers = [
            self._threads.submit(self._produce, *each) for each in enumerate(_CODECS)
        ]
        self._others = [self._threads.submit(each) for each in others]
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        self._abandoned.set()
        self._threads.shutdown()
        self._raise_failures()

    def wait_for_progress(self, messages=1500):
        """Return when that many more were acknowledged and consumed, and offsets were committed."""
        history = self.history
        acknowledged, consumed = len(history.acknowledged), len(history.consumed)
        commits = self._commits

        def has_advanced():
            self._raise_failures()
            return (
                len(history.acknowledged) >= acknowledged + messages
                and len(history.consumed) >= consumed + messages
                and self._commits > commits
            )

        eventually(has_advanced)

    def finish(self):
        """Send no more, and return when all that was sent is acknowledged and consumed."""
        self._stopping.set()
        for producer in self._producers:
            producer.result(PATIENCE_SECONDS)
        history = self.history
        assert len(history.acknowledged) == len(history.sent)
        eventually(lambda: self._raise_failures() or len(history.consumed) >= len(history.sent))

    def anomalies(self):
        """Compare the history with what the broker holds now."""
        with WireClient(self._address) as client:
            sightings = [
                Sighting(queue, record.offset, decode(record.value))
                for queue in self.queues
                for record in stored(client, *queue)
            ]
            return anomalies(self.history, sightings, committed(client, self.group))

    def _create(self, topic, settings):
        with WireClient(self._address) as client:
            create_topic(client, topic, PARTITIONS, settings)

    def _other_clients(self):
        return [partial(self._consume, self.queues)]

    def _pace(self, producer):
        while len(producer) >= _MAX_UNANSWERED and not self._stopping.is_set():
            producer.poll(0.02)

    def _attach(self, consumer, queues):
        consumer.assign([TopicPartition(*queue, 0) for queue in queues])

    def _raise_failures(self):
        for job in (*self._producers, *self._others):
            if job.done():
                job.result()

    def _produce(self, name, codec):
        def on_delivery(error, sent):
            if error:
                raise KafkaException(error)
            self.history.acknowledged.append(_sighting(sent))

        settings = {"enable.idempotence": True, "compression.type": codec, "linger.ms": 1}
        producer = Producer(self._settings | settings | {"batch.num.messages": 10})
        for number in count():
            self._pace(producer)
            if self._stopping.is_set():
                break
            message = Message(name, number)
            topic, partition = self.history.sent[message] = self.queues[number % len(self.queues)]
            producer.produce(topic, _encode(message), partition=partition, on_delivery=on_delivery)
        while len(producer) and not self._abandoned.is_set():
            producer.poll(0.02)

    def _consume(self, queues):
        history, positions, uncommitted = self.history, {}, False

        def on_commit(error, partitions):
            nonlocal uncommitted
            uncommitted = False
            for each in partitions:
                if not (error or each.error):
                    queue = each.topic, each.partition
                    history.committed[queue] = max(each.offset, history.committed.get(queue, 0))
            self._commits += not error

        settings = {
            "group.id": self.group,
            "enable.auto.commit": False,
            "auto.offset.reset": "error",
            "check.crcs": True,
            "fetch.wait.max.ms": 50,
            "fetch.error.backoff.ms": 20,
            "on_commit": on_commit,
        }
        consumer = Consumer(self._settings | settings | self._consumer_settings)
        self._attach(consumer, queues)
        while not self._abandoned.is_set():
            for received in consumer.consume(1000, 0.02):
                if received.error():
                    raise KafkaException(received.error())
                history.consumed.append(seen := _sighting(received))
                positions[seen.queue] = seen.offset + 1
            if positions and not uncommitted:
                uncommitted = True
                offsets = [TopicPartition(*queue, offset) for queue, offset in positions.items()]
                consumer.commit(offsets=offsets, asynchronous=True)
        # Not closed: that would wait for a broker that may be gone.


def _sighting(message):
    return Sighting(
        (message.topic(), message.partition()), message.offset(), decode(message.value())
    )
