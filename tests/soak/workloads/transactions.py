"""A transactional producer that commits, aborts, and walks away from transactions.

Each commits its serial number as a group's offset. So after a commit without an answer, that offset
tells what became of the messages, and the audit shows whether the two went together.
"""

import time
from itertools import count

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from tests.soak import plan
from tests.soak.events import encode
from tests.soak.workloads.client import STOPPING, RefusalError, ticks, within
from tests.soak.workloads.kafka import HOT_KEYS, common_settings, hot_key

_TIMEOUT_S = 20
_QUEUES = plan.queues_of(["ledger", "own-ledger"])


class Teller:
    def __init__(self, client):
        self._client = client
        self._settings = common_settings(client) | {"metadata.recovery.strategy": "none"}
        self._group = Consumer(self._settings | {"group.id": client.name})
        self._serials = count(1)
        self._serial, self._open, self._is_in_doubt = 0, {}, False

    def run(self):
        while self._open or not STOPPING.is_set():
            with self._client.tolerating(KafkaException):
                producer = self._take_over()
                for _ in ticks(1, self._client.lifetime_s()):
                    self._transact(producer)
                if not STOPPING.is_set():
                    self._write(producer)  # for the next producer to abort

    def _take_over(self):
        own = {"transactional.id": self._client.name, "transaction.timeout.ms": _TIMEOUT_S * 1000}
        producer = Producer(self._settings | own)
        producer.init_transactions(_TIMEOUT_S)
        [bookmark] = self._group.committed([TopicPartition(plan.BOOKMARKS, 0)], _TIMEOUT_S)
        if bookmark.error:
            raise RefusalError(bookmark.error)
        self._client.note("resumed", plan.BOOKMARKS, partition=0, offset=bookmark.offset)
        if self._open:
            if bookmark.offset == self._serial and not self._is_in_doubt:
                self._client.note("wrong", detail=f"aborted offset {self._serial} was committed")
            self._end(is_committed=bookmark.offset == self._serial)
        return producer

    def _transact(self, producer):
        is_to_commit = self._client.rng.random() < 0.7
        self._write(producer, is_doomed=not is_to_commit)
        if is_to_commit:
            self._is_in_doubt = True
            for message, (topic, _) in self._open.items():
                self._client.note("due", topic, message)
            producer.commit_transaction(_TIMEOUT_S)
        else:
            producer.abort_transaction(_TIMEOUT_S)
        self._end(is_to_commit)

    def _write(self, producer, is_doomed=True):
        client, self._serial = self._client, next(self._serials)
        producer.begin_transaction()
        rows = [(topic, None, partition) for topic, partition in _QUEUES]
        if is_doomed:  # Compaction must neither keep this value, nor let it replace another.
            rows.append((plan.TABLE, *hot_key(client.rng.randrange(HOT_KEYS))))
        for topic, key, partition in rows:
            self._open[message := client.next_message()] = topic, partition
            client.note("staged", topic, message, partition=partition)
            producer.produce(topic, encode(message, 20), key, partition)
        offsets = [TopicPartition(plan.BOOKMARKS, 0, self._serial)]
        member = self._group.consumer_group_metadata()
        within(_TIMEOUT_S, producer.send_offsets_to_transaction, offsets, member, _TIMEOUT_S)
        producer.flush(_TIMEOUT_S)
        time.sleep(2 * client.rng.random() ** 4)  # so that readers and faults meet it open

    def _end(self, is_committed):
        for message, (topic, partition) in self._open.items():
            kind = "acknowledged" if is_committed else "withdrawn"
            self._client.note(kind, topic, message, partition=partition)
        if is_committed:
            self._client.note("committed", plan.BOOKMARKS, partition=0, offset=self._serial)
        self._open, self._is_in_doubt = {}, False


SENDERS = [("teller", lambda client: Teller(client).run())]
READERS = []
