"""Real clients over TLS: on an open broker, and on one where their certificate is their login."""

import json
import subprocess
import uuid
from typing import NamedTuple

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

import siltmq
from tests.support import access, programs
from tests.support.admin_requests import new_topic
from tests.support.certificates import Authority, Issued
from tests.support.data_requests import stored_values
from tests.support.observation import PATIENCE_SECONDS
from tests.support.wire import WireClient


class Site(NamedTuple):
    broker: siltmq.Broker
    ca: Authority
    issued: Issued | None

    def connect(self):
        return WireClient(self.broker.bootstrap_servers, tls=self.ca.client_context(self.issued))

    def new_topic(self):
        topics = [new_topic(name := uuid.uuid4().hex, 1)]
        with self.connect() as client:
            assert (
                not client.ask("create_topics", 7, topics=topics, timeout=30_000)
                .topics[0]
                .error_code
            )
        return name

    def values(self, topic):
        with self.connect() as client:
            return stored_values(client, topic)


@pytest.fixture(scope="module", params=["without a certificate", "with a certificate"])
def site(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    ca, data_dir = Authority(directory), directory / "data"
    settings, issued = ca.broker_settings(), None
    if request.param == "with a certificate":
        access.prepare(data_dir, access.LOCKED, lambda core: access.make_user(core, "ann", "acme"))
        settings, issued = access.LOCKED | ca.broker_settings("required"), ca.issue("ann")
    with siltmq.Broker(data_dir, settings, rocketmq=True, rocketmq_grpc=True) as broker:
        yield Site(broker, ca, issued)


def test_confluent_kafka(site):
    topic, sent = site.new_topic(), [b"small", bytes(range(256)) * 3000]
    settings = {"bootstrap.servers": site.broker.bootstrap_servers}
    settings |= site.ca.librdkafka(site.issued)
    producer = Producer(settings)
    for value in sent:
        producer.produce(topic, value)
    assert producer.flush(PATIENCE_SECONDS) == 0
    with Consumer(settings | {"group.id": "readers", "fetch.wait.max.ms": 10}) as consumer:
        consumer.assign([TopicPartition(topic, 0, 0)])
        assert [each.value() for each in consumer.consume(2, PATIENCE_SECONDS)] == sent


def test_curl(site):
    topic = site.new_topic()
    curl = [programs.require(programs.curl), "-sS", "--noproxy", "*", "--cacert", site.ca.file]
    curl += ["--cert", site.issued.both] if site.issued else []
    curl += ["-H", "Content-Type: application/json", "--data-binary", "@-", "--fail-with-body"]
    url = f"{site.broker.http_url}/api/v1/topics/{topic}/messages"
    body = json.dumps({"messages": [{"value": "x" * 500_000}]})
    done = subprocess.run([*curl, url], input=body, text=True, capture_output=True, timeout=90)
    assert done.returncode == 0, done.stdout + done.stderr
    assert site.values(topic) == [b"x" * 500_000]
