"""A throw-away certificate authority, and what brokers and clients need of it.

ca = Authority(tmp_path)
with Broker(settings=ca.broker_settings(client_auth="optional")) as broker:
    Producer({"bootstrap.servers": broker.bootstrap_servers} | ca.librdkafka(ca.issue("ann")))
    httpx.get(broker.http_url + "/healthz", verify=ca.client_context())
"""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LOOPBACK = ("localhost", "::1", *(f"127.0.0.{n}" for n in range(1, 10)))
SERVER, CLIENT = ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH
_PEM = serialization.Encoding.PEM


class Issued(NamedTuple):
    """The paths of PEM files."""

    certificate: str
    key: str
    both: str
    """The key and then the certificate: a key store of type PEM for Java."""

    @property
    def settings(self):
        return {"tls.cert.file": self.certificate, "tls.key.file": self.key}


class Authority:
    def __init__(self, directory, name="ca"):
        self._directory = Path(directory) / name
        self._directory.mkdir(parents=True, exist_ok=True)
        self._numbers = count()
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _subject(f"siltmq tests {name}")
        usage = x509.KeyUsage(*[False] * 5, True, True, False, False)  # signs certificates and CRLs
        certificate = (
            self._draft(self._name, self._key, (-400, 400))
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
            .add_extension(usage, critical=True)
            .sign(self._key, hashes.SHA256())
        )
        self.file = self._write("ca.pem", certificate.public_bytes(_PEM))

    def issue(self, *names, hosts=(), days=(-1, 30), password=None, uses=(SERVER, CLIENT)):
        """With these common names, and valid between these days from now."""
        key = ec.generate_private_key(ec.SECP256R1())
        draft = self._draft(_subject(*names), key, days)
        draft = draft.add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        if hosts:
            alternatives = x509.SubjectAlternativeName(map(_host_name, hosts))
            draft = draft.add_extension(alternatives, critical=False)
        public = draft.sign(self._key, hashes.SHA256()).public_bytes(_PEM)
        lock = (
            serialization.BestAvailableEncryption(password.encode())
            if password
            else serialization.NoEncryption()
        )
        secret = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, lock)
        stem = next(self._numbers)
        texts = {"crt": public, "key": secret, "pem": secret + public}
        return Issued(*(self._write(f"{stem}.{kind}", text) for kind, text in texts.items()))

    def issue_server(self, hosts=LOOPBACK, **options):
        return self.issue("siltmq", hosts=hosts, **options)

    def broker_settings(self, client_auth="none", **options):
        """With a new certificate. `client_auth` is none, optional or required."""
        trust = {"tls.ca.file": self.file, "tls.client.auth": client_auth}
        return self.issue_server(**options).settings | trust

    def client_context(self, issued=None):
        context = ssl.create_default_context(cafile=self.file)
        if issued:
            context.load_cert_chain(issued.certificate, issued.key)
        return context

    def librdkafka(self, issued=None, protocol="SSL"):
        settings = {"security.protocol": protocol, "ssl.ca.location": self.file}
        if issued:
            settings["ssl.certificate.location"] = issued.certificate
            settings["ssl.key.location"] = issued.key
        return settings

    def grpc(self, issued=None):
        import grpc

        files = self.file, *((issued.key, issued.certificate) if issued else ())
        return grpc.ssl_channel_credentials(*(Path(each).read_bytes() for each in files))

    def java(self, issued=None, protocol="SSL"):
        """Properties for Kafka's Java client."""
        settings = {"security.protocol": protocol}
        settings |= {"ssl.truststore.type": "PEM", "ssl.truststore.location": self.file}
        if issued:
            settings |= {"ssl.keystore.type": "PEM", "ssl.keystore.location": issued.both}
        return settings

    def _draft(self, subject, key, days):
        life = (datetime.now(UTC) + timedelta(days=each) for each in days)
        public = key.public_key()
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return (
            x509.CertificateBuilder(self._name, subject, public, x509.random_serial_number(), *life)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
            .add_extension(issuer, critical=False)
        )

    def _write(self, name, text):
        (self._directory / name).write_bytes(text)
        return str(self._directory / name)


def _subject(*names):
    common = (x509.NameAttribute(NameOID.COMMON_NAME, name) for name in names)
    return x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, "tests"), *common])


def _host_name(host):
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
