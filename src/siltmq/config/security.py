"""Refuses security settings that would leave a broker more open than they suggest."""

from typing import TYPE_CHECKING

from siltmq.config.entry import SettingError

if TYPE_CHECKING:
    from siltmq.config.broker import Settings


def check_security(settings: "Settings") -> None:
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
