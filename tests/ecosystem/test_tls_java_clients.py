"""The Java clients over TLS, with a certificate of their own and without."""

import pytest

from tests.clients import test_tls
from tests.clients.java_programs import outcome, scenario
from tests.rocketmq.grpc.java_programs import java_program
from tests.support.batches import Record, build_batch
from tests.support.data_requests import write
from tests.support.observation import PATIENCE_SECONDS

pytestmark = pytest.mark.long
site = test_tls.site


def test_kafkas_client(site):
    settings = [f"{key}={value}" for key, value in site.ca.java(site.issued).items()]
    topic = site.new_topic()
    with scenario("roundTrip", site.broker.bootstrap_servers, topic, *settings) as java:
        assert len(outcome(java)) == 2
    assert site.values(topic) == [b"value", None]


def test_rocketmqs_classic_client(site, tmp_path):
    source, target = site.new_topic(), site.new_topic()
    with site.connect() as client:
        write(client, build_batch([Record(b"ping", headers=[("region", b"eu")])]), source)
    tls = {"enable": "true", "test.mode.enable": "false", "client.authServer": "true"}
    tls["client.trustCertPath"] = site.ca.file
    if site.issued:
        tls |= {"client.certPath": site.issued.certificate, "client.keyPath": site.issued.key}
    options = [f"-Dtls.{key}={value}" for key, value in tls.items()]
    address = site.broker.rocketmq_address
    with java_program(
        "classic", tmp_path, "Relay", address, source, target, options=options
    ) as java:
        assert java.wait(PATIENCE_SECONDS) == 0
    assert site.values(target) == [b"ping" * 2000]


@pytest.mark.parametrize("site", ["without a certificate"], indirect=True)
def test_rocketmqs_5_client_which_can_show_no_certificate(site, tmp_path):
    address = site.broker.rocketmq_grpc_address
    with java_program("java", tmp_path, "Scenarios", address, "messagesArriveWhole") as java:
        assert "messagesArriveWhole\tpassed\n" in list(java.stdout)
