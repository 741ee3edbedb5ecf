"""Turns the properties of Kafka's Java clients into librdkafka's."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from siltmq._config.entry import Entry

_RENAMED = {
    "bootstrap.server": "bootstrap.servers",
    "metadata.broker.list": "bootstrap.servers",
    "sasl.mechanisms": "sasl.mechanism",
    "request.required.acks": "acks",
    "queue.buffering.max.ms": "linger.ms",
    "compression.codec": "compression.type",
    "max.in.flight": "max.in.flight.requests.per.connection",
    "max.request.size": "message.max.bytes",
    "fetch.max.wait.ms": "fetch.wait.max.ms",
}
_PEM_TEXTS = {
    "ssl.truststore.certificates": "ssl.ca.pem",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "ssl.keystore.key": "ssl.key.pem",
}
# They tune the Java client or belong to other programs, and say nothing about how to connect.
_WITHOUT_EFFECT = re.compile(
    r"(key|value)\.(de)?serializer|(schema\.registry|basic\.auth|bearer\.auth|metrics?)\..*"
    r"|max\.poll\.records|max\.block\.ms|buffer\.memory|(send|receive)\.buffer\.bytes"
    r"|default\.api\.timeout\.ms|interceptor\.classes|partitioner\..*|metadata\.max\.idle\.ms"
    r"|exclude\.internal\.topics|sasl\.(login|client)\..*|ssl\.(enabled\.)?protocols?"
    r"|ssl\.(key|trust)manager\.algorithm|ssl\.(key|trust)store\.type|ssl\.truststore\.password"
)
_JAAS_OPTION = re.compile(
    r"""([\w.]+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([^\s;]+))"""
)
_JAAS_NAMES = {
    "username": "sasl.username",
    "password": "sasl.password",
    "clientId": "sasl.oauthbearer.client.id",
    "clientSecret": "sasl.oauthbearer.client.secret",
    "scope": "sasl.oauthbearer.scope",
}
_PEM = re.compile(r"(-----BEGIN [A-Z0-9 ]+-----)(.*?)(-----END [A-Z0-9 ]+-----)", re.DOTALL)
_JKS_MAGIC = b"\xfe\xed\xfe\xed"
_MAX_STORE_BYTES = 16 * 1024 * 1024


def translate(entry: Entry, others: Mapping[str, Entry]) -> Iterator[tuple[str, str]]:
    """What librdkafka is told instead. One of its own properties passes unchanged."""
    key, value = entry.key, str(entry.value)
    if key in _PEM_TEXTS:
        yield _PEM_TEXTS[key], _with_line_breaks(value)
    elif key == "sasl.jaas.config":
        yield from _login(entry)
    elif key == "ssl.truststore.location":
        yield _trust_store(entry, others.get("ssl.truststore.password"))
    elif key == "ssl.keystore.location" and b"-----BEGIN" in _read_store(entry):
        yield from (("ssl.certificate.location", value), ("ssl.key.location", value))
    elif key == "ssl.endpoint.identification.algorithm":
        yield key, value or "none"
    elif key == "sasl.oauthbearer.token.endpoint.url":
        yield from ((key, value), ("sasl.oauthbearer.method", "oidc"))
    elif not _WITHOUT_EFFECT.fullmatch(key):
        yield _RENAMED.get(key, key), value


def _login(entry: Entry) -> list[tuple[str, str]]:
    found = [
        (_JAAS_NAMES[name], re.sub(r"\\(.)", r"\1", "".join(spellings)))
        for name, *spellings in _JAAS_OPTION.findall(str(entry.value))
        if name in _JAAS_NAMES
    ]
    if len(found) < 2:
        raise entry.error(
            "sasl.jaas.config needs a username and a password, or a clientId and a clientSecret;"
            " for other logins give librdkafka's sasl.* properties"
        )
    return found


def _trust_store(entry: Entry, password: Entry | None) -> tuple[str, str]:
    from cryptography.hazmat.primitives.serialization import Encoding, pkcs12

    store = _read_store(entry)
    if b"-----BEGIN" in store:
        return "ssl.ca.location", str(entry.value)
    try:
        secret = str(password.value).encode() if password else None
        _, own, others = pkcs12.load_key_and_certificates(store, secret)
    except ValueError:
        raise entry.error(
            f"{entry.value} is neither PEM nor PKCS12, or ssl.truststore.password is wrong"
        ) from None
    certificates = [own, *others] if own else others
    return "ssl.ca.pem", "".join(each.public_bytes(Encoding.PEM).decode() for each in certificates)


def _read_store(entry: Entry) -> bytes:
    try:
        with Path(str(entry.value)).open("rb") as file:
            store = file.read(_MAX_STORE_BYTES)
    except OSError as error:
        raise entry.error(f"cannot read {entry.value}: {error.strerror}") from None
    if store.startswith(_JKS_MAGIC):
        raise entry.error(
            f"only Java reads a JKS store; convert it with `keytool -importkeystore -srckeystore"
            f" {entry.value} -destkeystore store.p12 -deststoretype PKCS12`"
        )
    return store


def _with_line_breaks(text: str) -> str:
    """A continued line of a properties file has lost them, and OpenSSL insists on them."""
    return "".join(
        "\n".join([begin, *re.findall(".{1,64}", "".join(body.split())), end, ""])
        for begin, body, end in _PEM.findall(text)
    )
