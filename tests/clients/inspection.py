"""Prepares and examines a broker over the raw protocol, apart from the client under test."""

import time

from tests.support.batches import Record, build_batch, parse_batches
from tests.support.wire import WireClient

CODECS = ("gzip", "snappy", "lz4", "zstd")
PATIENCE_SECONDS = 60
# Recent enough that no retention applies, and past, since Kafka refuses times far in the future.
AN_HOUR_AGO_MS = int(time.time() - 3600) * 1000


def eventually(probe):
    """Call `probe` until it returns something true, and return that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (outcome := probe()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return outcome


def numbered(count, start=0):
    """Values that differ from each other and compress well."""
    return [b"message %06d " % number * 8 for number in range(start, start + count)]


def create_topic(broker, name, partitions=1, settings=None):
    configs = [{"name": key, "value": str(value)} for key, value in (settings or {}).items()]
    topic = {"name": name, "num_partitions": partitions, "replication_factor": 1}
    with WireClient(broker.bootstrap_servers) as client:
        reply = client.ask(
            "create_topics", 7, topics=[topic | {"configs": configs}], timeout=30_000
        )
    assert reply.topics[0].error_code == 0, reply
    wait_for_partitions(broker, name, partitions)
    return name


def wait_for_partitions(broker, topic, count):
    """Kafka answers a creation before its partitions are open."""
    latest = [{"partition_index": index, "timestamp": -1} for index in range(count)]
    with WireClient(broker.bootstrap_servers) as client:

        def all_answer():
            topics = [{"name": topic, "partitions": latest}]
            reply = client.ask("list_offsets", 7, replica_id=-1, topics=topics)
            return not any(partition.error_code for partition in reply.topics[0].partitions)

        eventually(all_answer)


def store(broker, topic, values, partition=0, codec="none"):
    """Append one batch, whose records are timed a second apart from AN_HOUR_AGO_MS."""
    records = [
        Record(value, timestamp=AN_HOUR_AGO_MS + 1000 * index) for index, value in enumerate(values)
    ]
    data = {"index": partition, "records": build_batch(records, codec=codec)}
    topics = [{"name": topic, "partition_data": [data]}]
    with WireClient(broker.bootstrap_servers) as client:
        reply = client.ask("produce", 9, acks=-1, timeout=30_000, topic_data=topics)
    assert reply.responses[0].partition_responses[0].error_code == 0, reply


def stored_batches(broker, topic, partition=0):
    batches = []
    with WireClient(broker.bootstrap_servers) as client:
        while True:
            offset = batches[-1].last_offset + 1 if batches else 0
            wanted = {"partition": partition, "fetch_offset": offset, "partition_max_bytes": 2**26}
            # A later version may get a marker in place of empty batches.
            reply = client.ask("fetch", 10, topics=[{"topic": topic, "partitions": [wanted]}])
            (answer,) = reply.responses[0].partitions
            assert answer.error_code == 0, reply
            if offset == answer.high_watermark:
                return batches
            batches += parse_batches(answer.records)


def stored_values(broker, topic, partition=0):
    batches = stored_batches(broker, topic, partition)
    return [record.value for batch in batches for record in batch.records]


def stored_codecs(broker, topic, partition=0):
    """Snappy counts as one codec, whichever framing it has."""
    return {
        batch.codec.replace("xerial", "snappy")
        for batch in stored_batches(broker, topic, partition)
    }


def committed_offsets(broker, group):
    """A group's offsets by (topic, partition)."""
    with WireClient(broker.bootstrap_servers) as client:
        reply = client.ask("offset_fetch", 7, group_id=group, topics=None)
    assert reply.error_code == 0, reply
    return {
        (topic.name, partition.partition_index): partition.committed_offset
        for topic in reply.topics
        for partition in topic.partitions
    }
