from types import SimpleNamespace

import pytest

from siltmq._config import Address, Settings
from siltmq._config.broker import BROKER_SETTINGS
from siltmq._server.security import warn_if_exposed, warn_of_plain_etcd

LOGIN, TLS = {"auth.required": True}, {"tls.cert.file": "a.pem", "tls.ca.file": "ca.pem"}
VETTED, BOTH = TLS | {"tls.client.auth": "required"}, {"tls.allow.plaintext": True}


def test_every_listener_is_off_or_on_loopback_by_default():
    addresses = [each.default for each in BROKER_SETTINGS.values()]
    assert {each.host for each in addresses if isinstance(each, Address)} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("host", "values", "start"),
    [
        ("127.0.0.2", {}, ""),
        ("::1", LOGIN, ""),
        ("0.0.0.0", LOGIN | TLS, ""),
        ("::", TLS, "NO LOGIN IS NEEDED: anyone who can reach a:1 can write"),
        ("0.0.0.0", VETTED, "NO LOGIN IS NEEDED: anyone who can reach a:1 with a certificate"),
        ("0.0.0.0", VETTED | BOTH, "NO LOGIN IS NEEDED: anyone who can reach a:1 can write"),
        ("0.0.0.0", LOGIN, "NO TLS IS NEEDED on a:1: passwords"),
        ("0.0.0.0", LOGIN | TLS | BOTH, "NO TLS IS NEEDED on a:1: passwords"),
    ],
)
def test_a_port_beyond_loopback_warns_of_what_it_lacks(host, values, start, caplog):
    unbound = SimpleNamespace(getsockname=lambda: (host, 1))
    warn_if_exposed(Settings.from_mapping(values), unbound, Address("a", 1), "write")
    assert [each[: len(start)] for each in caplog.messages] == [start] * bool(start)


def test_a_locked_cluster_warns_of_an_etcd_without_tls(caplog):
    urls = {"etcd": "http://127.0.0.1:1,https://a:1, http://b:1"}
    warn_of_plain_etcd(Settings.from_mapping(urls))
    warn_of_plain_etcd(Settings.from_mapping(urls | LOGIN))
    assert [each.partition(":")[0] for each in caplog.messages] == ["NO TLS TO ETCD at b"]
