"""Four clients behind one blocking interface, so that each goes through the same stories.

`open` returns a producer that has its id. `read` returns a partition's values up to where the
client takes its end to be. A refusal raises `RefusedError` with the client's name for it.
"""

import asyncio
import json
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import aiokafka
import confluent_kafka
import kafka

from tests.clients.confluent.calls import send
from tests.clients.inspection import PATIENCE_SECONDS, eventually
from tests.clients.java_programs import scenario


class RefusedError(Exception):
    pass


class Confluent:
    def __init__(self, address, cleanup):
        self._settings = {"bootstrap.servers": address, "reconnect.backoff.max.ms": 200}

    def open(self, transactional_id, timeout_ms):
        own = {"transactional.id": transactional_id, "transaction.timeout.ms": timeout_ms}
        producer = confluent_kafka.Producer(self._settings | own)
        producer.init_transactions(PATIENCE_SECONDS)

        def send_value(topic, value, partition=0):
            producer.list_topics(topic, PATIENCE_SECONDS)  # or it waits a second to ask
            send(producer, topic, [value], partition=partition)

        def send_offset(group, topic, offset):
            with self._consumer({"group.id": group}) as consumer:
                offsets = [confluent_kafka.TopicPartition(topic, 0, offset)]
                member = consumer.consumer_group_metadata()
                producer.send_offsets_to_transaction(offsets, member, PATIENCE_SECONDS)

        return _producer(
            self._call,
            begin=producer.begin_transaction,
            send=send_value,
            send_offset=send_offset,
            commit=partial(producer.commit_transaction, PATIENCE_SECONDS),
            abort=partial(producer.abort_transaction, PATIENCE_SECONDS),
        )

    def read(self, topic, partition, isolation):
        settings = {"group.id": "unused", "isolation.level": isolation, "fetch.wait.max.ms": 20}
        values = []
        with self._consumer(settings | {"enable.partition.eof": True}) as consumer:
            consumer.assign([confluent_kafka.TopicPartition(topic, partition, 0)])
            while not (message := consumer.poll(PATIENCE_SECONDS)).error():
                values.append(message.value().decode())
        assert message.error().name() == "_PARTITION_EOF"
        return values

    def _consumer(self, settings):
        settings = self._settings | settings | {"enable.auto.commit": False}
        return closing(confluent_kafka.Consumer(settings))

    @staticmethod
    def _call(function, *arguments):
        try:
            function(*arguments)
        except confluent_kafka.KafkaException as error:
            raise RefusedError(error.args[0].name()) from error


class Aiokafka:
    def __init__(self, address, cleanup):
        self._address, self._cleanup = address, cleanup
        self._run = cleanup.enter_context(asyncio.Runner()).run

    def open(self, transactional_id, timeout_ms):
        async def started():
            producer = aiokafka.AIOKafkaProducer(
                bootstrap_servers=self._address,
                transactional_id=transactional_id,
                transaction_timeout_ms=timeout_ms,
            )
            await producer.start()
            return producer

        def send_value(topic, value, partition=0):
            return producer.send_and_wait(topic, value.encode(), partition=partition)

        def send_offset(group, topic, offset):
            offsets = {aiokafka.TopicPartition(topic, 0): offset}
            return producer.send_offsets_to_transaction(offsets, group)

        producer = self._run(started())
        self._cleanup.callback(lambda: self._run(producer.stop()))
        return _producer(
            self._call,
            begin=producer.begin_transaction,
            send=send_value,
            send_offset=send_offset,
            commit=producer.commit_transaction,
            abort=producer.abort_transaction,
        )

    def read(self, topic, partition, isolation):
        async def read_to_end():
            queue, values = aiokafka.TopicPartition(topic, partition), []
            async with aiokafka.AIOKafkaConsumer(
                bootstrap_servers=self._address, isolation_level=isolation, fetch_max_wait_ms=20
            ) as consumer:
                consumer.assign([queue])
                consumer.seek(queue, 0)
                end = (await consumer.end_offsets([queue]))[queue]
                while await consumer.position(queue) < end:
                    messages = (await consumer.getmany(timeout_ms=20)).get(queue, [])
                    values += [message.value.decode() for message in messages]
            return values

        return self._run(asyncio.wait_for(read_to_end(), PATIENCE_SECONDS))

    def _call(self, function, *arguments):
        try:
            self._run(asyncio.wait_for(function(*arguments), PATIENCE_SECONDS))
        except aiokafka.errors.KafkaError as error:
            raise RefusedError(type(error).__name__) from error


class KafkaPython:
    def __init__(self, address, cleanup):
        self._settings = {"bootstrap_servers": address, "reconnect_backoff_max_ms": 200}
        self._cleanup = cleanup

    def open(self, transactional_id, timeout_ms):
        producer = kafka.KafkaProducer(
            transactional_id=transactional_id, transaction_timeout_ms=timeout_ms, **self._settings
        )
        self._cleanup.callback(producer.close, timeout=0)
        producer.init_transactions()

        def send_value(topic, value, partition=0):
            producer.send(topic, value.encode(), partition=partition).get(PATIENCE_SECONDS)

        def send_offset(group, topic, offset):
            offsets = {kafka.TopicPartition(topic, 0): kafka.OffsetAndMetadata(offset, "", -1)}
            producer.send_offsets_to_transaction(offsets, group)

        return _producer(
            self._call,
            begin=producer.begin_transaction,
            send=send_value,
            send_offset=send_offset,
            commit=producer.commit_transaction,
            abort=producer.abort_transaction,
        )

    def read(self, topic, partition, isolation):
        queue, values = kafka.TopicPartition(topic, partition), []
        settings = {"isolation_level": isolation, "fetch_max_wait_ms": 20}
        with closing(kafka.KafkaConsumer(**self._settings, **settings)) as consumer:
            consumer.assign([queue])
            consumer.seek(queue, 0)
            end = consumer.end_offsets([queue])[queue]

            def is_at_end():
                values.extend(each.value.decode() for each in consumer.poll(20).get(queue, []))
                return consumer.position(queue) >= end

            eventually(is_at_end)
        return values

    @staticmethod
    def _call(function, *arguments):
        try:
            function(*arguments)
        except kafka.errors.KafkaError as error:
            raise RefusedError(type(error).__name__) from error


class Java:
    """Through java/Transactor.java."""

    def __init__(self, address, cleanup):
        self._process = cleanup.enter_context(scenario("", address, "", main_class="Transactor"))

    def open(self, transactional_id, timeout_ms):
        index = self._ask("open", id=transactional_id, timeout_ms=timeout_ms)
        ask = partial(self._ask, producer=index)

        def send_value(topic, value, partition=0):
            ask("send", topic=topic, value=value, partition=partition)

        def send_offset(group, topic, offset):
            ask("send_offset", group=group, topic=topic, offset=offset)

        plain = {name: partial(ask, name) for name in ("begin", "commit", "abort")}
        return SimpleNamespace(send=send_value, send_offset=send_offset, **plain)

    def read(self, topic, partition, isolation):
        return self._ask("read", topic=topic, partition=partition, isolation=isolation)

    def _ask(self, call, **fields):
        print(json.dumps({"call": call} | fields), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        if "error" in answer:
            raise RefusedError(answer["error"])
        return answer["result"]


def _producer(call, **functions):
    return SimpleNamespace(**{name: partial(call, each) for name, each in functions.items()})
