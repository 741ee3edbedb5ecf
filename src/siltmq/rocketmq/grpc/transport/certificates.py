"""The server's side of TLS, with the operator's certificate or one that is made at each start."""

import os
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from typing import IO

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from siltmq.config import Settings
from siltmq.errors import StartupError

_NAME = "localhost"
_CLOCK_SKEW = timedelta(days=1)
_LIFE = timedelta(days=3650)
# HTTP/2 forbids the rest of TLS 1.2's.
_CIPHERS = "ECDHE+AESGCM:ECDHE+CHACHA20"


def server_context(settings: Settings) -> ssl.SSLContext:
    """Raises StartupError."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.set_ciphers(_CIPHERS)
    context.set_alpn_protocols(["h2"])
    try:
        if settings.tls_cert_file:
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(settings.tls_cert_file, settings.tls_key_file, password="")
        else:
            _load_generated(context)
    except OSError as error:
        if not settings.tls_cert_file:
            raise StartupError(f"cannot make a certificate ({error}); set tls.cert.file") from None
        files = " and ".join(filter(None, (settings.tls_cert_file, settings.tls_key_file)))
        is_malformed = isinstance(error, ssl.SSLError)
        why = "it takes a PEM certificate and its own key, unencrypted" if is_malformed else None
        raise StartupError(f"cannot use {files} for TLS: {why or error.strerror}") from None
    return context


def _load_generated(context: ssl.SSLContext) -> None:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "siltmq")])
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + _LIFE)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(_NAME)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    # The ssl module reads only files.
    with _nameless_file() as certificate_file, _nameless_file() as key_file:
        for file, text in (certificate_file, certificate.public_bytes(pem)), (key_file, secret):
            file.write(text)
            file.seek(0)
        context.load_cert_chain(*(f"/dev/fd/{f.fileno()}" for f in (certificate_file, key_file)))


def _nameless_file() -> IO[bytes]:
    """In memory where the system can, so that neither a full nor a stolen disk matters."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("siltmq-tls"), "w+b")
    return tempfile.TemporaryFile()
