"""The usual requests about messages, for tests that speak to a broker through a `WireClient`."""

from tests.support.batches import build_batch, parse_records
from tests.support.wire import request

LATEST, EARLIEST, MAX_TIMESTAMP = -1, -2, -3
FOREVER_MS = 2**31 - 1


def produce_request(data, topic="orders", partition=0, version=11, acks=-1):
    """`data` is a batch's bytes, or a dict of those by partition."""
    by_partition = data if isinstance(data, dict) else {partition: data}
    partitions = [{"index": index, "records": each} for index, each in by_partition.items()]
    topics = [{"name": topic, "partition_data": partitions}]
    return request("produce", version, acks=acks, timeout=30_000, topic_data=topics)


def outcomes(reply):
    """Of a Produce reply: each partition's base offset, or else the name of its error."""
    answers = [each for topic in reply.responses for each in topic.partition_responses]
    assert all(each.base_offset == -1 for each in answers if each.error_code)
    return [each.error_code.name if each.error_code else each.base_offset for each in answers]


def write(client, data, topic="orders", partition=0, **options):
    """Produce a batch, or a list of values as one. Returns its outcome, as `outcomes` does."""
    data = build_batch(data) if isinstance(data, list) else data
    (outcome,) = outcomes(client.call(produce_request(data, topic, partition, **options)))
    return outcome


def fetch_request(offsets, topic="orders", version=12, limit=1 << 26, epoch=-1, **fields):
    """`offsets` is `{partition: offset}`, and `limit` the bytes that each partition may return."""
    partitions = [
        {
            "partition": partition,
            "fetch_offset": offset,
            "partition_max_bytes": limit,
            "current_leader_epoch": epoch,
        }
        for partition, offset in offsets.items()
    ]
    topics = [{"topic": topic, "partitions": partitions}] if partitions else []
    return request("fetch", version, **{"topics": topics} | fields)


def answers(reply):
    """Of a Fetch reply about one topic: the answers by partition, in their order."""
    return {each.partition_index: each for topic in reply.responses for each in topic.partitions}


def fetch(client, offset=0, topic="orders", partition=0, **options):
    """One partition's answer."""
    return answers(client.call(fetch_request({partition: offset}, topic, **options)))[partition]


def values(answer):
    assert not answer.error_code, answer.error_code.name
    return [record.value for record in parse_records(answer.records)]


def stored(client, topic="orders", partition=0):
    """Every record of a partition that has never been trimmed."""
    records = []
    while True:
        offset = records[-1].offset + 1 if records else 0
        answer = fetch(client, offset, topic, partition)
        assert not answer.error_code, f"{answer.error_code.name} at offset {offset}"
        if offset == answer.high_watermark:
            return records
        records += parse_records(answer.records)


def stored_values(client, topic="orders", partition=0):
    return [record.value for record in stored(client, topic, partition)]


def list_offset(client, timestamp, topic="orders", partition=0, version=7, epoch=-1):
    asked = {"partition_index": partition, "timestamp": timestamp, "current_leader_epoch": epoch}
    topics = [{"name": topic, "partitions": [asked]}]
    return client.ask("list_offsets", version, replica_id=-1, topics=topics).topics[0].partitions[0]


def epoch_end(client, epoch, topic="orders", partition=0, version=4, current=-1):
    asked = {"partition": partition, "leader_epoch": epoch, "current_leader_epoch": current}
    topics = [{"topic": topic, "partitions": [asked]}]
    return client.ask("offset_for_leader_epoch", version, topics=topics).topics[0].partitions[0]


def leader_epoch(client, topic="orders", partition=0):
    (described,) = client.ask("metadata", 12, topics=[{"name": topic}]).topics
    return described.partitions[partition].leader_epoch


def trim(client, offset, topic="orders", partition=0):
    topics = [{"name": topic, "partitions": [{"partition_index": partition, "offset": offset}]}]
    assert not client.ask("delete_records", 2, topics=topics).topics[0].partitions[0].error_code


def new_producer_id(client):
    reply = client.ask("init_producer_id", 4)
    assert not reply.error_code
    return reply.producer_id
