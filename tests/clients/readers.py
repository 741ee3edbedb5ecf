"""Each client reads the first partition of some topics to its end. Records need an `origin`."""

import asyncio
import json
import subprocess
from contextlib import closing
from pathlib import Path

import aiokafka
import confluent_kafka
import kafka

from tests.clients.inspection import PATIENCE_SECONDS, eventually
from tests.support import programs
from tests.support.batches import build_batch
from tests.support.wire import WireClient


def fill(broker, topic, batches, codec):
    with WireClient(broker.bootstrap_servers) as client:
        for records in batches:
            data = {"index": 0, "records": build_batch(records, codec=codec)}
            topics = [{"name": topic, "partition_data": [data]}]
            reply = client.ask("produce", 9, acks=-1, timeout=30_000, topic_data=topics)
            assert reply.responses[0].partition_responses[0].error_code == 0, reply


def fields(offset, timestamp, key, value, headers):
    return [offset, timestamp, key.decode(), value and value.decode(), headers[0][1].decode()]


def read_with_confluent(address, max_bytes, starts):
    settings = {
        "bootstrap.servers": address,
        "group.id": "unused",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "check.crcs": True,
        "auto.offset.reset": "error",
        "max.partition.fetch.bytes": max_bytes,
        "fetch.wait.max.ms": 5,
    }
    readings = {topic: [] for topic, _ in starts}
    with closing(confluent_kafka.Consumer(settings)) as consumer:
        consumer.assign([confluent_kafka.TopicPartition(t, 0, offset) for t, offset in starts])
        unfinished = set(readings)
        while unfinished:
            m = consumer.poll(PATIENCE_SECONDS)
            if m.error():
                assert m.error().code() == confluent_kafka.KafkaError._PARTITION_EOF
                unfinished.discard(m.topic())
            else:
                seen = fields(m.offset(), m.timestamp()[1], m.key(), m.value(), m.headers())
                readings[m.topic()].append(seen)
    return list(readings.values())


def python_settings(address, max_bytes):
    return {
        "bootstrap_servers": address,
        "auto_offset_reset": "none",
        "max_partition_fetch_bytes": max_bytes,
        "fetch_max_wait_ms": 5,
    }


def note(readings, fetched):
    for partition, messages in fetched.items():
        readings[partition] += [
            fields(m.offset, m.timestamp, m.key, m.value, m.headers) for m in messages
        ]


def read_with_kafka_python(address, max_bytes, starts, **more):
    readings = {kafka.TopicPartition(topic, 0): [] for topic, _ in starts}
    with closing(kafka.KafkaConsumer(**python_settings(address, max_bytes), **more)) as consumer:
        consumer.assign(list(readings))
        for partition, (_, offset) in zip(readings, starts, strict=True):
            consumer.seek(partition, offset)
        ends = consumer.end_offsets(list(readings))

        def read_on():
            note(readings, consumer.poll(timeout_ms=20))
            return all(consumer.position(partition) == end for partition, end in ends.items())

        eventually(read_on)
    return list(readings.values())


def read_with_aiokafka(address, max_bytes, starts):
    readings = {aiokafka.TopicPartition(topic, 0): [] for topic, _ in starts}

    async def read():
        async with (
            asyncio.timeout(PATIENCE_SECONDS),
            aiokafka.AIOKafkaConsumer(**python_settings(address, max_bytes)) as consumer,
        ):
            consumer.assign(list(readings))
            for partition, (_, offset) in zip(readings, starts, strict=True):
                consumer.seek(partition, offset)
            for partition, end in (await consumer.end_offsets(list(readings))).items():
                while await consumer.position(partition) != end:
                    note(readings, await consumer.getmany(timeout_ms=20))

    asyncio.run(read())
    return list(readings.values())


def read_with_java(address, max_bytes, starts):
    sources = Path(__file__).with_name("java")
    classpath = programs.require(lambda: programs.compiled_classpath(sources))
    command = [programs.java(), *programs.QUICK_START, programs.QUIET_LOGS, "-cp", classpath]
    command += ["Compacted", address, str(max_bytes), *(f"{t}:{offset}" for t, offset in starts)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=PATIENCE_SECONDS)
    return json.loads(done.stdout)


READERS = [read_with_confluent, read_with_kafka_python, read_with_aiokafka, read_with_java]
