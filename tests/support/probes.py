"""The shortest ways to see that a running broker works."""

import json
import socket
import urllib.error
import urllib.request
from contextlib import contextmanager

from tests.support.batches import Record, build_batch, parse_records
from tests.support.wire import WireClient


def produce(broker, topic, *records, **batch_options):
    """Appends values or Records as one batch to partition 0, creating the topic if need be."""
    records = [each if isinstance(each, Record) else Record(each) for each in records]
    partition = {"index": 0, "records": build_batch(records, **batch_options)}
    with WireClient(broker.bootstrap_servers) as client:
        client.ask("create_topics", 7, topics=[_new_topic(topic)], timeout=30_000)
        data = [{"name": topic, "partition_data": [partition]}]
        reply = client.ask("produce", 9, acks=-1, timeout=30_000, topic_data=data)
    assert reply.responses[0].partition_responses[0].error_code == 0


def _new_topic(name):
    return {"name": name, "num_partitions": -1, "replication_factor": -1}


def consume(broker, topic):
    """The values at the start of partition 0."""
    partition = {"partition": 0, "fetch_offset": 0, "partition_max_bytes": 1 << 20}
    with WireClient(broker.bootstrap_servers) as client:
        reply = client.ask("fetch", 11, topics=[{"topic": topic, "partitions": [partition]}])
    return [record.value for record in parse_records(reply.responses[0].partitions[0].records)]


def metadata(address):
    with WireClient(address) as client:
        return client.ask("metadata", 12, topics=None)


def http_get(url, tls=None):
    """The status and the body, whatever the status is."""
    no_proxy, secure = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    try:
        response = urllib.request.build_opener(no_proxy, secure).open(url, timeout=30)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


def http_post(url, fields=None):
    body = b"" if fields is None else json.dumps(fields).encode()
    return http_get(urllib.request.Request(url, body, {"Content-Type": "application/json"}))


@contextmanager
def taken_port():
    """Yields the `HOST:PORT` of a loopback port that is in use."""
    with socket.create_server(("127.0.0.1", 0)) as holder:
        yield f"127.0.0.1:{holder.getsockname()[1]}"
