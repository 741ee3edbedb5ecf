"""The client's side of SASL for a `WireClient`, by RFCs 4616 and 5802."""

import hashlib
import hmac
from base64 import b64decode, b64encode

from tests.support.access import password_of
from tests.support.wire import WireClient

MECHANISMS = "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"


class LoginError(Exception):
    """Its arguments are the error's name and its message."""


def logged_in(address, user, password=None, mechanism="PLAIN", **options):
    client = WireClient(address, **options)
    try:
        log_in(client, user, password, mechanism)
    except BaseException:
        client.close()
        raise
    return client


def log_in(client, user, password=None, mechanism="PLAIN", version=2):
    """`version` is SaslAuthenticate's, or None for raw tokens. Returns its last reply."""
    replies = [client.ask("sasl_handshake", int(version is not None), mechanism=mechanism)]
    if replies[0].error_code:
        raise LoginError(replies[0].error_code.name, None)

    def exchange(token):
        if version is None:
            client.send_bytes(len(token).to_bytes(4) + token)
            return client.receive_frame()
        replies.append(reply := client.ask("sasl_authenticate", version, auth_bytes=token))
        if reply.error_code:
            raise LoginError(reply.error_code.name, reply.error_message)
        return reply.auth_bytes

    password = password_of(user) if password is None else password
    if mechanism == "PLAIN":
        assert exchange(f"\0{user}\0{password}".encode()) == b""
    else:
        _scram(exchange, f"sha{mechanism[-3:]}", user, password)
    return replies[-1]


def upsertion(name, password=None, mechanism=1, iterations=4096):
    """For AlterUserScramCredentials."""
    given = (password or password_of(name)).encode()
    salted = hashlib.pbkdf2_hmac(
        "sha512" if mechanism == 2 else "sha256", given, b"salt", iterations
    )
    credential = {"iterations": iterations, "salt": b"salt", "salted_password": salted}
    return {"name": name, "mechanism": mechanism, **credential}


def _scram(exchange, digest, user, password):
    first = b"n=%b,r=nonce" % user.replace("=", "=3D").replace(",", "=2C").encode()
    challenge = exchange(b"n,," + first)
    told = dict(part.split(b"=", 1) for part in challenge.split(b","))
    assert told[b"r"].startswith(b"nonce")
    salted = hashlib.pbkdf2_hmac(digest, password.encode(), b64decode(told[b"s"]), int(told[b"i"]))
    final = b"c=biws,r=" + told[b"r"]
    said = b",".join((first, challenge, final))
    key = hmac.digest(salted, b"Client Key", digest)
    signature = hmac.digest(hashlib.new(digest, key).digest(), said, digest)
    proof = bytes(one ^ other for one, other in zip(key, signature, strict=True))
    expected = hmac.digest(hmac.digest(salted, b"Server Key", digest), said, digest)
    assert exchange(final + b",p=" + b64encode(proof)) == b"v=" + b64encode(expected)
