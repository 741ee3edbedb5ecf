"""Books each transfer as a debit and a credit, with confluent-kafka. Teller.java does the same.

Arguments: bank, transactional id, then client settings as name=value.
"""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)

ABORT_EVERY = 7  # transactions, from the first
MAX_TRANSFERS = 500  # in one transaction


class Teller:
    def __init__(self, bank, name, settings):
        self._ledger = f"{bank}-ledger"
        own = {"transactional.id": name, "metadata.recovery.strategy": "none"}  # see _send_offsets
        self._patience_s = int(settings["transaction.timeout.ms"]) / 1000
        self._producer_settings = settings | own
        self._transfers = []
        self._open_producer()
        reading = {"group.id": bank, "isolation.level": "read_committed"}
        reading |= {"enable.auto.commit": False, "auto.offset.reset": "earliest"}
        self._consumer = Consumer(settings | reading)
        self._consumer.subscribe([f"{bank}-transfers"], on_revoke=self._drop, on_lost=self._drop)

    def run(self):
        for number in itertools.count(1):
            self._collect()
            try:
                self._book()
                if number % ABORT_EVERY != 1:
                    _retrying(self._producer.commit_transaction)
                    continue
                self._abort()
            except KafkaException as error:
                _report(error.args[0])
                self._abort()
            except TimeoutError:
                print("setback HUNG: in send_offsets_to_transaction", flush=True)
                self._open_producer()
            self._rewind()

    def _collect(self):
        self._transfers.clear()
        while len(self._transfers) < MAX_TRANSFERS:
            message = self._consumer.poll(0 if self._transfers else 0.1)
            if message is None:
                if self._transfers:
                    return
            elif message.error():
                _report(message.error())
            else:
                self._transfers.append(message)

    def _drop(self, _, partitions):
        gone = {each.partition for each in partitions}
        self._transfers[:] = [each for each in self._transfers if each.partition() not in gone]

    def _book(self):
        member = self._consumer.consumer_group_metadata()
        transfers = [each.value().decode().split() for each in self._transfers]
        self._producer.begin_transaction()
        for number, payer, _, amount in transfers:
            self._producer.produce(self._ledger, f"{number} -{amount}", payer)
        self._producer.flush()  # so that there is a while in which the books don't balance
        for number, _, payee, amount in transfers:
            self._producer.produce(self._ledger, f"{number} {amount}", payee)
        self._producer.flush()
        ends = {(each.topic(), each.partition()): each.offset() + 1 for each in self._transfers}
        offsets = [TopicPartition(*queue, end) for queue, end in ends.items()]
        self._send_offsets(offsets, member)

    def _send_offsets(self, offsets, member):
        """librdkafka hangs here, whatever the timeout, if it has dropped the group's coordinator.

        It drops a broker that Metadata leaves out, and by default all of them when all are down.
        """
        call = partial(self._producer.send_offsets_to_transaction, offsets, member)
        ThreadPoolExecutor().submit(_retrying, call).result(self._patience_s)

    def _abort(self):
        try:
            _retrying(self._producer.abort_transaction)
        except KafkaException as error:
            _report(error.args[0])
            self._open_producer()

    def _rewind(self):
        for position in self._committed():
            if position.offset < 0:
                position.offset = OFFSET_BEGINNING
            try:
                self._consumer.seek(position)
            except KafkaException as error:
                # It isn't fetched at the moment, and will start from the committed offset.
                if error.args[0].code() != KafkaError._STATE:
                    raise

    def _committed(self):
        while True:
            with suppress(KafkaException):  # the coordinator may be moving
                return self._consumer.committed(self._consumer.assignment())

    def _open_producer(self):
        self._producer = Producer(self._producer_settings)
        _retrying(self._producer.init_transactions)
        self._producer.list_topics(self._ledger)  # or the first message waits a second for that


def _retrying(call):
    while True:
        try:
            return call()
        except KafkaException as error:
            if not error.args[0].retriable():
                raise


def _report(error):
    print(f"setback {error.name()}: {error.str()}", flush=True)


if __name__ == "__main__":
    Teller(*sys.argv[1:3], dict(pair.split("=") for pair in sys.argv[3:])).run()
