"""Where etcd is and how to be let in, from the settings."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn, Self

from siltmq._config.broker import Settings
from siltmq._config.entry import SettingError

_DEFAULT_PORT = 2379
_URL = re.compile(
    r"((?P<scheme>https?)://)?(?P<host>[\w.-]+|\[[\da-f:.]+\])(:(?P<port>\d{1,5}))?/?", re.ASCII
)


@dataclass(frozen=True)
class Access:
    urls: list[str]
    tls: ssl.SSLContext
    user: str | None
    password: str | None = field(repr=False)

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        if settings.etcd_user and not settings.etcd_password:
            raise SettingError("etcd.user needs etcd.password")
        if settings.etcd_password and not settings.etcd_user:
            raise SettingError("etcd.password needs etcd.user")
        urls = _urls(settings.etcd or "")
        return cls(urls, _tls(settings, urls), settings.etcd_user, settings.etcd_password)


def _urls(text: str) -> list[str]:
    # Before it is split, since a password may hold a comma and the next message quotes a part.
    if "@" in text or "?" in text:
        raise SettingError("etcd takes no login or options in a URL; see etcd.user")
    urls = [_url(part.strip()) for part in text.split(",") if part.strip()]
    if not urls:
        raise SettingError("etcd needs a URL, such as http://host:2379")
    return list(dict.fromkeys(urls))


def _url(text: str) -> str:
    match = _URL.fullmatch(text.lower())
    if match is None or not 0 < (port := int(match["port"] or _DEFAULT_PORT)) < 65536:
        raise SettingError(
            f"etcd takes URLs such as http://host:2379, with commas between, and not {text!r}"
        )
    return f"{match['scheme'] or 'http'}://{match['host']}:{port}"


def _tls(settings: Settings, urls: list[str]) -> ssl.SSLContext:
    authority, certificate = settings.etcd_ca_file, settings.etcd_cert_file
    key = settings.etcd_key_file or None
    if key and not certificate:
        raise SettingError("etcd.key.file needs etcd.cert.file")
    plain = [url for url in urls if url.startswith("http:")]
    files = {"etcd.ca.file": authority, "etcd.cert.file": certificate, "etcd.key.file": key}
    for name, path in files.items():
        if not path:
            continue
        if plain:
            raise SettingError(f"{name} needs https:// URLs, and etcd has {plain[0]}")
        try:
            Path(path).open("rb").close()
        except OSError as error:
            raise SettingError(f"cannot read {name} {path}: {error.strerror}") from None

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if authority:
        try:
            context.load_verify_locations(authority)
        except OSError:
            raise SettingError(f"etcd.ca.file {authority} holds no PEM certificate") from None
    elif plain != urls:
        context.load_default_certs()
    if certificate:
        try:
            context.load_cert_chain(certificate, key, password=_refuse_to_prompt)
        except OSError:
            raise SettingError(
                f"etcd.cert.file {certificate} and etcd.key.file {key or '(not set)'} "
                "are not a PEM certificate and its key"
            ) from None
    return context


def _refuse_to_prompt() -> NoReturn:
    raise SettingError("the key of etcd.cert.file is encrypted; give one without a passphrase")
