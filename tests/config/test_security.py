import pytest

from siltmq._config import SettingError, Settings
from siltmq._config.views import describe_broker

CERTIFICATE = {"tls.cert.file": "a.pem"}


@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"])
@pytest.mark.parametrize("key", ["listeners", "advertised.listeners"])
def test_a_listener_gets_the_protocol_that_it_names(key, protocol):
    values = {key: "APPS://localhost:1", "listener.security.protocol.map": f"APPS:{protocol}"}
    settings = Settings.from_mapping(values | (CERTIFICATE if "SSL" in protocol else {}))
    assert settings.auth_required == ("SASL" in protocol)
    shown = {view.name: view.value for view in describe_broker(settings)}
    assert shown[key] == f"{protocol}://localhost:1"


def test_kafkas_settings_for_pem_files_mean_the_same_here():
    kafkas = {
        "listeners": "SSL://127.0.0.1:9092",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "a.pem",
        "ssl.key.password": "hush",
        "ssl.truststore.type": "pem",
        "ssl.truststore.location": "ca.pem",
        "ssl.client.auth": "requested",
        "ssl.enabled.protocols": "TLSv1.3, TLSv1.2",
        "allow.everyone.if.no.acl.found": False,
    }
    ours = {"tls.key.password": "hush", "tls.ca.file": "ca.pem", "tls.client.auth": "optional"}
    settings = Settings.from_mapping(kafkas)
    assert settings == Settings.from_mapping(CERTIFICATE | ours)
    assert "hush" not in repr(settings) + repr(describe_broker(settings))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"listeners": "SASL_SSL://a:1"}, "needs a certificate; set tls.cert.file"),
        ({"advertised.listeners": "SSL://a:1"}, "needs a certificate"),
        ({"listeners": "SASL_PLAINTEXT://a:1", "auth.required": False}, "needs a login"),
        ({"listeners": "SASL_PLAINTEXT://a:1"} | CERTIFICATE, "write SASL_SSL, or set tls.allow"),
        ({"listeners": "APPS://a:1"}, "must make APPS one of PLAINTEXT, SSL"),
        ({"ssl.keystore.type": "JKS"}, "can only be PEM: convert"),
        ({"ssl.enabled.protocols": "TLSv1.3"}, "can only be TLSv1.2,TLSv1.3"),
        ({"allow.everyone.if.no.acl.found": "true"}, "can only be false"),
        ({"sasl.enabled.mechanisms": "PLAIN,GSSAPI"}, "must be PLAIN or SCRAM-SHA-256"),
        ({"authorizer.class.name": "x"}, "set auth.required=true"),
        ({"super.users": "User:a"}, "auth.admin.user"),
        ({"listener.name.a.plain.sasl.jaas.config": "hush"}, "siltmq user"),
        ({"ssl.keystore.password": "hush"}, "tls.key.password"),
        ({"ssl.client.auth": "required"}, "tls.client.auth needs tls.cert.file"),
        ({"tls.client.auth": "required"} | CERTIFICATE, "needs tls.ca.file"),
        ({"etcd": "http://127.0.0.1:1"} | CERTIFICATE, "needs tls.ca.file, to verify nodes"),
        ({"tls.key.file": "a.key"}, "tls.key.file needs tls.cert.file"),
    ],
)
def test_what_would_be_more_open_than_it_says_is_refused_with_what_to_write(values, words):
    with pytest.raises(SettingError) as caught:
        Settings.from_mapping(values)
    assert words in str(caught.value)
    assert "hush" not in str(caught.value)
