import asyncio
import shutil
import ssl
import subprocess
from pathlib import Path

import httpx
import pytest

import siltmq
from siltmq._clock import system_clock
from siltmq._config import Address, Settings
from siltmq._config.units import DAY_MS
from siltmq._errors import StartupError
from siltmq._tls.cipher import Cipher
from siltmq._tls.keyring import Keyring
from tests.support.certificates import SERVER, Authority
from tests.support.observation import PATIENCE_SECONDS, eventually
from tests.support.wire import WireClient


@pytest.fixture
def ca(tmp_path):
    return Authority(tmp_path)


def keyring_of(values, node_host=None, clock=system_clock):
    return Keyring(Settings.from_mapping(values), clock, node_host)


def refusal(values, node_host=None):
    with pytest.raises(StartupError) as caught:
        keyring_of(values, node_host)
    return str(caught.value)


def served_by(keyring, client):
    """The certificate, as its file has it."""
    ends, flight = (Cipher(client, "localhost"), Cipher(keyring.server())), b""
    for end in ends * 3:
        end.shake_hands(flight)
        flight = end.take_output()
    return ssl.DER_cert_to_PEM_cert(ends[0].tls.getpeercert(binary_form=True))


def text_of(path):
    return Path(path).read_text()


def look_twice(keyring):
    for _ in range(2):
        asyncio.run(keyring.look())


def test_a_start_says_what_is_wrong_with_the_files(ca, tmp_path):
    good, locked = ca.issue_server(), ca.issue_server(password="hush")
    half, store = tmp_path / "half.pem", tmp_path / "store.p12"
    half.write_text(text_of(good.certificate) + text_of(ca.file)[:200])
    store.write_bytes(b"\x30\x82\x04\x00")
    mistakes = {
        "cannot read tls.cert.file nowhere: No such file": {"tls.cert.file": "nowhere"},
        "cannot read tls.key.file nowhere": {"tls.key.file": "nowhere"},
        "cannot read tls.ca.file nowhere": {"tls.ca.file": "nowhere"},
        "holds no PEM private key; set tls.key.file": {"tls.key.file": ""},
        f"tls.cert.file {good.key} holds no PEM certificate": {"tls.cert.file": good.key},
        f"tls.ca.file {good.key} holds no PEM certificate": {"tls.ca.file": good.key},
        "is not a regular file": {"tls.key.file": str(tmp_path)},
        "is cut short": {"tls.cert.file": str(half)},
        "is not PEM; convert": {"tls.cert.file": str(store)},
        "is not that of the first certificate": {"tls.key.file": ca.issue_server().key},
        "is encrypted; set tls.key.password": locked.settings,
        "tls.key.password does not open it": locked.settings | {"tls.key.password": "hush!"},
        "expired on 20": ca.issue_server(days=(-2, -1)).settings,
        "is not valid before 20": ca.issue_server(days=(1, 2)).settings,
    }
    for words, mistake in mistakes.items():
        said = refusal(good.settings | mistake)
        assert words in said
        assert "hush" not in said


def test_a_key_may_be_encrypted_and_share_its_file(ca):
    issued = ca.issue_server(password="hush")
    keyring = keyring_of({"tls.cert.file": issued.both, "tls.key.password": "hush"})
    assert served_by(keyring, ca.client_context()) == text_of(issued.certificate)


def test_a_store_that_is_converted_as_advised_serves_its_whole_chain(tmp_path):
    """With an RSA key, an intermediate authority, and text between the blocks."""
    script = """
        new="openssl req -x509 -nodes -days 2 -newkey"
        ca="$new ed25519 -addext keyUsage=critical,keyCertSign"
        $ca -subj /CN=root -keyout root.key -out root.pem
        $ca -subj /CN=middle -CA root.pem -CAkey root.key -keyout middle.key -out middle.pem
        $new rsa:2048 -subj /CN=leaf -addext subjectAltName=DNS:localhost \
            -CA middle.pem -CAkey middle.key -keyout leaf.key -out leaf.pem
        openssl pkcs12 -export -in leaf.pem -inkey leaf.key -certfile middle.pem \
            -out STORE -passout pass:x
        openssl pkcs12 -in STORE -out FILE.pem -nodes -passin pass:x
        echo '# ----- ours' >> root.pem
    """
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True, capture_output=True)
    files = {"tls.cert.file": str(tmp_path / "FILE.pem"), "tls.ca.file": str(tmp_path / "root.pem")}
    keyring = keyring_of(files, "localhost")
    assert served_by(keyring, keyring.dialler()) == text_of(tmp_path / "leaf.pem")


def test_a_node_refuses_a_certificate_that_the_other_nodes_would(ca, tmp_path):
    assert "not valid for '127.0.0.1'" in refusal(ca.broker_settings(hosts=["a"]), "127.0.0.1")
    foreign = Authority(tmp_path, "other").issue_server().settings
    assert "not trusted" in refusal(ca.broker_settings() | foreign, "127.0.0.1")
    assert "needs clientAuth" in refusal(ca.broker_settings("required", uses=[SERVER]), "localhost")
    keyring_of(ca.broker_settings("optional", uses=[SERVER]), "localhost")


def test_changed_files_take_over_only_once_they_are_whole_and_match(ca, caplog):
    used, new, client = ca.issue_server(), ca.issue_server(), ca.client_context()
    keyring, old = keyring_of(used.settings), text_of(used.certificate)
    steps = {
        "is cut short": lambda: Path(used.certificate).write_text(text_of(new.certificate)[:300]),
        "is not that of": lambda: shutil.copy(new.certificate, used.certificate),
        "No such file": Path(used.key).unlink,
        "damaged or cut short": lambda: Path(used.key).write_text(text_of(new.key)[:100]),
    }
    for words, step in steps.items():
        step()
        asyncio.run(keyring.look())
        assert words not in caplog.text
        look_twice(keyring)
        assert caplog.text.count(words) == 1
        assert words in keyring.reload_failure
        assert served_by(keyring, client) == old
    shutil.copy(new.key, used.key)
    look_twice(keyring)
    assert (served_by(keyring, client), keyring.reload_failure) == (text_of(new.certificate), None)


def test_a_changed_authority_decides_about_new_clients(ca, tmp_path):
    other, trusted = Authority(tmp_path, "other"), shutil.copy(ca.file, tmp_path / "trusted.pem")
    keyring = keyring_of(ca.broker_settings("required") | {"tls.ca.file": str(trusted)})
    ours, theirs = (ca.client_context(each.issue("ann")) for each in (ca, other))
    for let_in, refused in (ours, theirs), (theirs, ours):
        served_by(keyring, let_in)
        with pytest.raises(ssl.SSLCertVerificationError):
            served_by(keyring, refused)
        shutil.copy(other.file, trusted)
        look_twice(keyring)


@pytest.mark.parametrize(
    ("life_days", "days_left", "verb"),
    [(365, 8, None), (365, 6, "expires"), (1, 0.2, None), (1, 0.05, "expires"), (1, -1, "expired")],
)
def test_a_certificate_near_its_end_is_a_problem(ca, life_days, days_left, verb):
    ahead_ms = 0
    values = ca.issue_server(days=(0, life_days)).settings
    keyring = keyring_of(values, clock=lambda: system_clock() + ahead_ms)
    ahead_ms = (life_days - days_left) * DAY_MS
    said = [each.partition(" on ")[0] for each in keyring.problems()]
    assert said == ([f"the certificate from tls.cert.file {verb}"] if verb else [])


def test_a_running_broker_reports_its_certificate_and_renews_it_under_its_clients(ca):
    used, new, tls = ca.issue_server(days=(-300, 1)), ca.issue_server(), ca.client_context()
    settings = used.settings | {"tls.reload.interval.ms": 10}
    with (
        siltmq.Broker(settings=settings, rocketmq=True, rocketmq_grpc=True) as broker,
        httpx.Client(
            base_url=broker.http_url, verify=tls, trust_env=False, timeout=PATIENCE_SECONDS
        ) as http,
        WireClient(broker.bootstrap_servers, tls=tls) as client,
    ):
        assert "tls.cert.file expires on" in http.get("/healthz").json()["problems"][0]
        shutil.copy(new.key, used.key)
        eventually(lambda: "\nsiltmq_tls_reload_failing 1.0" in http.get("/metrics").text)
        shutil.copy(new.certificate, used.certificate)
        eventually(lambda: http.get("/healthz").status_code == 200)
        series = 'siltmq_tls_expiry_timestamp_seconds{file="tls.cert.file"} '
        ends_s = float(http.get("/metrics").text.split(series)[1].split()[0])
        assert round((ends_s * 1000 - system_clock()) / DAY_MS) == 30
        assert client.ask("metadata", 12, topics=[]).brokers
        ports = broker.bootstrap_servers, broker.rocketmq_address, broker.rocketmq_grpc_address
        for address in map(Address.parse, (*ports, broker.http_url.removeprefix("https://"))):
            assert ssl.get_server_certificate(address) == text_of(new.certificate)
