"""Kafka's security settings, and the refusal of any mix that is more open than it suggests."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from siltmq._config.entry import Entry, SettingError

if TYPE_CHECKING:
    from siltmq._config.broker import Settings

_RENAMED = {
    "ssl.keystore.location": "tls.cert.file",
    "ssl.key.password": "tls.key.password",
    "ssl.truststore.location": "tls.ca.file",
    "ssl.client.auth": "tls.client.auth",
}
_CONVERT = "convert the store with `openssl pkcs12 -in STORE -out FILE.pem -nodes`"
# They are accepted with a value that says what holds here anyway.
_FIXED = {
    "ssl.keystore.type": (["PEM"], _CONVERT),
    "ssl.truststore.type": (["PEM"], _CONVERT),
    "ssl.protocol": (["TLSv1.3", "TLS"], "TLS 1.2 and 1.3 are always served"),
    "ssl.enabled.protocols": (["TLSv1.2,TLSv1.3"], "both are always served"),
    "ssl.endpoint.identification.algorithm": (["https"], "nodes always verify each other's names"),
    "allow.everyone.if.no.acl.found": (
        ["false"],
        "make users with `siltmq user`, which get rights",
    ),
}
KEYS = (*_RENAMED, *_FIXED)


def translate(source: Sequence[Entry]) -> list[Entry]:
    """Translated entries go first, so that `tls.cert.file` beside `ssl.keystore.location` wins."""
    for entry in source:
        if entry.key in _FIXED:
            _check_fixed(entry)
    renamed = [_renamed(each) for each in source if each.key in _RENAMED]
    return renamed + [each for each in source if each.key not in KEYS]


def implied_by(demands: Sequence[Entry]) -> list[Entry]:
    sasl = (each for each in demands if str(each.value).startswith("SASL"))
    return [Entry("auth.required", True, each.origin) for each in sasl]


def check(settings: "Settings", demands: Sequence[Entry]) -> None:
    """`demands` are the protocols that Kafka's listeners name. Raises SettingError."""
    for demand in demands:
        _check_demand(settings, demand)
    wishes = {
        "tls.key.file": settings.tls_key_file,
        "tls.key.password": settings.tls_key_password,
        "tls.ca.file": settings.tls_ca_file,
        "tls.client.auth": settings.tls_client_auth != "none",
    }
    for key, is_given in wishes.items():
        if is_given and not settings.tls_cert_file:
            raise SettingError(f"{key} needs tls.cert.file")
    if settings.tls_cert_file and not settings.tls_ca_file:
        if settings.tls_client_auth != "none":
            raise SettingError("tls.client.auth needs tls.ca.file, to verify clients")
        if settings.etcd:
            raise SettingError("in a cluster, tls.cert.file needs tls.ca.file, to verify nodes")


def _check_demand(settings: "Settings", demand: Entry) -> None:
    protocol = str(demand.value)
    start = f"{demand.key}: a listener with {protocol}"
    if protocol.startswith("SASL") and not settings.auth_required:
        raise demand.error(f"{start} needs a login, and auth.required is false")
    if protocol.endswith("SSL") and not settings.tls_cert_file:
        raise demand.error(f"{start} needs a certificate; set tls.cert.file and tls.key.file")
    if protocol.endswith("TEXT") and settings.tls_cert_file and not settings.tls_allow_plaintext:
        raise demand.error(
            f"{start} can't have a certificate, which turns TLS on;"
            f" write {protocol.replace('PLAINTEXT', 'SSL')}, or set tls.allow.plaintext"
        )


def _renamed(entry: Entry) -> Entry:
    is_requested = entry.key == "ssl.client.auth" and str(entry.value).lower() == "requested"
    return Entry(_RENAMED[entry.key], "optional" if is_requested else entry.value, entry.origin)


def _check_fixed(entry: Entry) -> None:
    accepted, advice = _FIXED[entry.key]
    parts = entry.value if isinstance(entry.value, list | tuple) else str(entry.value).split(",")
    given = ",".join(sorted(str(part).strip().lower() for part in parts))
    if given not in map(str.lower, accepted):
        raise entry.error(f"{entry.key} can only be {' or '.join(accepted)}: {advice}")
