from pathlib import Path

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12

from siltmq import Broker
from siltmq._broker.access.caller import Operation, Resource
from siltmq._broker.access.rules import allow
from siltmq._traffic.client.properties import Properties
from tests.support.access import ADMIN, LOCKED, make_user, password_of, prepare
from tests.support.certificates import Authority
from tests.support.traffic import Stored, create, fill, refusal, traffic

JAAS = "org.apache.kafka.common.security.scram.ScramLoginModule required"
WHOLE = "-t", "orders", "--from", "start", "--until", "end"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def locked(tmp_path_factory, authority):
    """The user `reader` may read one topic, and has no right over any group."""
    directory = tmp_path_factory.mktemp("locked")
    rights = [allow("reader", Operation.READ, Resource.TOPIC, "orders")]
    prepare(directory, LOCKED, lambda core: make_user(core, "reader", acls=rights))
    with Broker(directory, LOCKED | authority.broker_settings(client_auth="optional")) as broker:
        client = authority.librdkafka(authority.issue(ADMIN), "SSL")
        create(broker, "orders", client=client)
        fill(broker, "orders", [Stored(0, 0, None, b"v")], client)
        # The first request loads the web server, for which the command's handshake may not wait.
        httpx.get(f"{broker.http_url}/healthz", verify=authority.client_context(), timeout=90)
        yield broker


def java_file(directory, broker, authority, user, password=None):
    certificate = x509.load_pem_x509_certificate(Path(authority.file).read_bytes())
    lock = BestAvailableEncryption(b"changeit")
    store = pkcs12.serialize_key_and_certificates(None, None, None, [certificate], lock)
    (directory / "trust.p12").write_bytes(store)
    text = f"""\ufeff# As the application has it
bootstrap.servers = {broker.bootstrap_servers}
security.protocol=sasl_ssl\t
sasl.mechanism: scram-sha-256

sasl.jaas.config={JAAS} \\
    username="{user}" \\
    password='{password or password_of(user)}';
ssl.truststore.location={directory}/trust.p12
ssl.truststore.password=changeit
value.deserializer=org.apache.kafka.common.serialization.StringDeserializer
max.poll.records=500
"""
    (directory / "client.config").write_text(text, newline="\r\n")
    return "--client-config", directory / "client.config"


def test_a_java_clients_file_records_with_only_the_right_to_read(locked, authority, path):
    client = java_file(path.parent, locked, authority, "reader")
    assert traffic("record", path, *client, *WHOLE, "--json").json["messages"] == 1
    replay = "replay", path, *client, "--allow-source", "--prefix", "copy."
    assert "authorization failed" in refusal(*replay).lower()


def test_a_certificate_replays_and_a_login_reads_the_metrics(locked, authority, path, monkeypatch):
    java = authority.java(authority.issue(ADMIN))
    client = ["-b", locked.bootstrap_servers, *(f"-X{key}={value}" for key, value in java.items())]
    assert traffic("record", path, *client, *WHOLE).status == 0
    replay = "replay", path, *client, "--allow-source", "--prefix", "tls.", "--json"
    replay += "--server", locked.http_url, "--ca-file", authority.file
    assert "needs a valid --user" in refusal(*replay)
    assert "needs Describe" in refusal(*replay, "--user", f"reader:{password_of('reader')}")
    monkeypatch.setenv("SILTMQ_PASSWORD", password_of(ADMIN))
    assert traffic(*replay, "--user", ADMIN).json["broker"]["messages_in"] == 1


def test_a_wrong_password_gives_one_line_without_it(locked, authority, path):
    client = java_file(path.parent, locked, authority, "reader", "guess-1234")
    line = refusal("record", path, *client, *WHOLE)
    assert "authentication" in line.lower()
    assert "guess-1234" not in line
    assert not path.exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("acks=all\nsecurity.protcol=SSL", "line 2: there is no client property security.protcol"),
        ("security.protcol=SSL", "did you mean security.protocol?"),
        ("\nsecurity.protocol=TLS", "line 2: Invalid value"),
        ("sasl.password=first\nhunter2", "line 2: there is no client property by this name"),
        ("sasl.username=ann", "line 1: a login needs security.protocol"),
        ("security.protocol=SASL_SSL", "line 1: SASL needs a sasl.mechanism"),
        ("ssl.ca.location={directory}/none", "line 1: ssl.ca.location: cannot read"),
        (f"sasl.jaas.config={JAAS};", "needs a username and a password"),
        ("ssl.truststore.location={directory}/none", "line 1: cannot read"),
        ("ssl.truststore.location={directory}/old.jks", "keytool -importkeystore"),
    ],
)
def test_a_wrong_property_is_named_by_its_line(broker, path, text, words):
    (path.parent / "old.jks").write_bytes(b"\xfe\xed\xfe\xed\0\0\0\2")
    (file := path.parent / "client.properties").write_text(text.format(directory=path.parent))
    client = "-b", broker.bootstrap_servers, "--client-config", file
    assert words in refusal("record", path, *client, *WHOLE)


def test_an_applications_group_and_transactional_id_are_never_taken():
    pairs = ["group.id=billing", "group.instance.id=a", "transactional.id=pay", "acks=ALL"]
    assert Properties("a:1", None, pairs).values == {"bootstrap.servers": "a:1", "acks": "all"}


def test_a_certificate_on_one_line_gets_its_line_breaks_back(authority):
    pem = Path(authority.file).read_text()
    pair = "ssl.truststore.certificates=" + pem.replace("\n", " ")
    assert Properties("a:1", None, [pair]).values["ssl.ca.pem"] == pem
