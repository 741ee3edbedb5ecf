"""Turns the operator's PEM files into OpenSSL's contexts, or says what is wrong with them."""

import os
import re
import ssl
import stat
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import IO, NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from siltmq._config import Settings
from siltmq._errors import StartupError
from siltmq._tls.cipher import Cipher, lacks_certificate, why_failed

# Of TLS 1.2's, those that HTTP/2 allows. All of TLS 1.3's stay.
_CIPHERS = "ECDHE+AESGCM:ECDHE+CHACHA20"
_MAX_FILE_BYTES = 4 << 20
_HANDSHAKE_FLIGHTS = 3
_MADE_UP_DAYS = (-1, 3650)


class Pems(NamedTuple):
    """Read once, so that what is checked is what is served."""

    chain: bytes
    key: bytes
    authorities: bytes | None = None

    def __repr__(self) -> str:
        return "Pems(...)"


class Life(NamedTuple):
    begins_s: float
    ends_s: float


class Contexts(NamedTuple):
    server: ssl.SSLContext
    http2_server: ssl.SSLContext
    dialler: ssl.SSLContext | None
    """For other nodes, in a cluster."""
    lives: dict[str, Life]
    """By the setting that names the file."""


def read_pems(settings: Settings) -> Pems:
    """Raises StartupError."""
    assert settings.tls_cert_file
    chain = _read("tls.cert.file", settings.tls_cert_file)
    key = _read("tls.key.file", settings.tls_key_file) if settings.tls_key_file else chain
    authorities = _read("tls.ca.file", settings.tls_ca_file) if settings.tls_ca_file else None
    return Pems(chain, key, authorities)


def build(pems: Pems, settings: Settings, node_host: str | None, now_s: float) -> Contexts:
    """`node_host` is where other nodes reach this one. Raises StartupError."""
    source = f"tls.cert.file {settings.tls_cert_file}"
    chain = _certificates(source, pems.chain)
    lives = {"tls.cert.file": min(map(_life, chain), key=lambda life: life.ends_s)}
    _check_life(source, lives["tls.cert.file"], now_s)
    _check_key(pems.key, chain[0], settings)
    if pems.authorities is not None:
        trusted = _certificates(f"tls.ca.file {settings.tls_ca_file}", pems.authorities)
        # While one authority replaces another, the file holds both.
        ours = [each for each in trusted if each.subject == chain[-1].issuer]
        lives["tls.ca.file"] = max(map(_life, ours or trusted), key=lambda life: life.ends_s)
        _check_life(f"tls.ca.file {settings.tls_ca_file}", lives["tls.ca.file"], now_s)
    try:
        server, http2_server = _server(pems, settings), _server(pems, settings, "h2")
        dialler = _dialler(pems, settings, _suits_a_client(chain[0])) if node_host else None
    except OSError as error:
        raise StartupError(f"cannot use {source}: {why_failed(error)}") from None
    if dialler and node_host:
        _rehearse(source, dialler, server, node_host)
    return Contexts(server, http2_server, dialler, lives)


def made_up_http2_server(settings: Settings) -> ssl.SSLContext:
    """For RocketMQ's 5.x clients, which by default insist on TLS and verify nothing."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "siltmq")])
    begins, ends = (datetime.now(UTC) + timedelta(days=days) for days in _MADE_UP_DAYS)
    serial = x509.random_serial_number()
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial, begins, ends)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    try:
        return _server(Pems(certificate.public_bytes(pem), secret), settings, "h2")
    except OSError as error:
        raise StartupError(f"cannot make a certificate ({error}); set tls.cert.file") from None


def moment(time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d %H:%M} UTC"


def _read(key: str, path: str) -> bytes:
    try:
        if not stat.S_ISREG(Path(path).stat().st_mode):  # a pipe could not be read again
            raise StartupError(f"{key} {path} is not a regular file")
        with Path(path).open("rb") as file:
            text = file.read(_MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or error
        raise StartupError(f"cannot read {key} {path}: {why}") from None
    if len(text) > _MAX_FILE_BYTES:
        raise StartupError(f"{key} {path} is too large to be a PEM file")
    return text


def _certificates(source: str, text: bytes) -> list[x509.Certificate]:
    if b"-----BEGIN " not in text and not text.isascii():
        advice = "convert a key store with `openssl pkcs12 -in STORE -out FILE.pem -nodes`"
        raise StartupError(f"{source} is not PEM; {advice}")
    # The parser passes over a last block that is cut short.
    if text.count(b"-----BEGIN ") != len(re.findall(rb"-----END [A-Z0-9 ]+-----", text)):
        raise StartupError(f"{source} is cut short")
    try:
        found = x509.load_pem_x509_certificates(text)
        for each in found:
            _ = each.subject, each.issuer, _life(each)  # they are parsed only on demand
    except (ValueError, TypeError, KeyError, x509.InvalidVersion):
        raise StartupError(f"{source} holds no PEM certificate, or a damaged one") from None
    return found


def _life(certificate: x509.Certificate) -> Life:
    begins, ends = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return Life(begins.timestamp(), ends.timestamp())


def _check_life(source: str, life: Life, now_s: float) -> None:
    if now_s > life.ends_s:
        raise StartupError(f"{source} expired on {moment(life.ends_s)}")
    if now_s < life.begins_s:
        raise StartupError(f"{source} is not valid before {moment(life.begins_s)}")


def _check_key(text: bytes, certificate: x509.Certificate, settings: Settings) -> None:
    """OpenSSL has the same few words for all of these."""
    own = f"tls.cert.file {settings.tls_cert_file}"
    source = f"tls.key.file {settings.tls_key_file}" if settings.tls_key_file else own
    if b"PRIVATE KEY-----" not in text:
        hint = "" if settings.tls_key_file else "; set tls.key.file"
        raise StartupError(f"{source} holds no PEM private key{hint}")
    is_encrypted = b"ENCRYPTED PRIVATE KEY-----" in text or b"4,ENCRYPTED" in text
    if is_encrypted and not settings.tls_key_password:
        raise StartupError(f"the key in {source} is encrypted; set tls.key.password")
    password = (settings.tls_key_password or "").encode() if is_encrypted else None
    try:
        # OpenSSL's check of an RSA key takes tenths of a second, and this one signs nothing.
        key = serialization.load_pem_private_key(
            text, password, unsafe_skip_rsa_key_validation=True
        )
        is_its_key = key.public_key() == certificate.public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        why = "tls.key.password does not open it" if is_encrypted else "it is damaged or cut short"
        raise StartupError(f"cannot use the key in {source}: {why}") from None
    if not is_its_key:
        raise StartupError(f"the key in {source} is not that of the first certificate in {own}")


def _suits_a_client(certificate: x509.Certificate) -> bool:
    try:
        uses = certificate.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    except (x509.ExtensionNotFound, ValueError):
        return True
    return ExtendedKeyUsageOID.CLIENT_AUTH in uses


def _server(pems: Pems, settings: Settings, protocol: str | None = None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(_CIPHERS)
    # Without resumption, every connection's certificate is checked against today's date.
    context.options |= ssl.OP_NO_RENEGOTIATION | ssl.OP_NO_TICKET
    context.num_tickets = 0
    if protocol:
        context.set_alpn_protocols([protocol])
    _show(context, pems, settings)
    if settings.tls_client_auth != "none":
        _trust(context, pems)
        is_required = settings.tls_client_auth == "required"
        context.verify_mode = ssl.CERT_REQUIRED if is_required else ssl.CERT_OPTIONAL
    return context


def _dialler(pems: Pems, settings: Settings, shows_certificate: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    _trust(context, pems)
    if shows_certificate:
        _show(context, pems, settings)
    return context


def _trust(context: ssl.SSLContext, pems: Pems) -> None:
    """These alone, and none of the system's. An intermediate one needs no root beside it."""
    with _nameless_file(pems.authorities or b"") as authorities:
        context.load_verify_locations(_path_of(authorities))
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN


def _show(context: ssl.SSLContext, pems: Pems, settings: Settings) -> None:
    with _nameless_file(pems.chain) as chain, _nameless_file(pems.key) as key:
        # Without a password, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(_path_of(chain), _path_of(key), settings.tls_key_password or "")


def _nameless_file(text: bytes) -> IO[bytes]:
    """The ssl module reads only files. In memory where the system can, so no disk has the key."""
    if hasattr(os, "memfd_create"):
        file: IO[bytes] = os.fdopen(os.memfd_create("siltmq-tls"), "w+b")
    else:
        file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(text)
    file.seek(0)
    return file


def _path_of(file: IO[bytes]) -> str:
    return f"/dev/fd/{file.fileno()}"


def _rehearse(source: str, dialler: ssl.SSLContext, server: ssl.SSLContext, host: str) -> None:
    """What a node with the same settings would make of this one."""
    try:
        ends, flight = (Cipher(dialler, host), Cipher(server)), b""
        for _ in range(_HANDSHAKE_FLIGHTS):
            for end in ends:
                end.shake_hands(flight)
                flight = end.take_output()
    except (OSError, ValueError) as error:
        why = why_failed(error) if isinstance(error, OSError) else str(error)
        if lacks_certificate(error):
            why = "with tls.client.auth=required, its extended key usage needs clientAuth"
        raise StartupError(
            f"other nodes, which reach this one at {host}, would refuse {source}: {why}"
        ) from None
