"""The server's side of SCRAM (RFC 5802), without channel binding, which Kafka lacks too."""

import hashlib
import hmac
import re
import secrets
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable
from contextlib import suppress

from siltmq._broker.access.caller import Caller
from siltmq._broker.access.model import Mechanism, Verifier

Judge = Callable[[str, Verifier | None, bool], Awaitable[Caller]]
"""Given the name, its verifier unless a message was malformed, and whether the proof was right."""

MAX_MESSAGE_BYTES = 4096
_NAME = rb"(?:[^\0=,]|=2C|=3D)+"
_NONCE = rb"[\x21-\x2b\x2d-\x7e]+"
_EXTENSIONS = rb"(?:,[A-Za-z]+=[^\0,]*)*"
_FIRST = re.compile(
    rb"(?P<header>[ny],(?:a=(?P<acting>%b))?,)(?P<bare>n=(?P<name>%b),r=(?P<nonce>%b)%b)"
    % (_NAME, _NAME, _NONCE, _EXTENSIONS)
)
_FINAL = re.compile(
    rb"(?P<bare>c=(?P<header>[^,]*),r=(?P<nonce>%b)%b),p=(?P<proof>[^,]+)" % (_NONCE, _EXTENSIONS)
)


class ScramExchange:
    """Give `step` the client's two messages, and send what it returns. Then `caller` is set."""

    def __init__(
        self, mechanism: Mechanism, verifier_of: Callable[[str], Verifier], judge: Judge
    ) -> None:
        self.caller: Caller | None = None
        self._hash = mechanism.hash_name
        self._verifier_of = verifier_of
        self._judge = judge
        self._steps = 0
        self._name = ""
        self._verifier: Verifier | None = None
        self._header = self._client_nonce = self._nonce = self._said = b""

    async def step(self, message: bytes) -> bytes:
        """Raises RefusedError."""
        self._steps += 1
        verifier, self._verifier = self._verifier, None
        if len(message) > MAX_MESSAGE_BYTES:
            message = b""
        if self._steps == 1 and (challenge := self._challenge(message)):
            return challenge
        final = _FINAL.fullmatch(message)
        if not (verifier and final and self._continues(final)):
            await self._judge(self._name, None, False)
            raise AssertionError("a malformed message was accepted")
        said = self._said + b"," + final["bare"]
        is_proven = self._proves(verifier, said, final["proof"])
        self.caller = await self._judge(self._name, verifier, is_proven)
        return b"v=" + b64encode(hmac.digest(verifier.server_key, said, self._hash))

    def _challenge(self, message: bytes) -> bytes | None:
        first = _FIRST.fullmatch(message)
        if first is None or first["acting"] not in (None, first["name"]):
            return None
        name = first["name"].replace(b"=2C", b",").replace(b"=3D", b"=")
        self._name = name.decode(errors="surrogateescape")
        self._verifier = verifier = self._verifier_of(self._name)
        self._header, self._client_nonce = first["header"], first["nonce"]
        self._nonce = first["nonce"] + secrets.token_hex(16).encode()
        challenge = b"r=%b,s=%b,i=%d" % (self._nonce, b64encode(verifier.salt), verifier.iterations)
        self._said = first["bare"] + b"," + challenge
        return challenge

    def _continues(self, final: re.Match[bytes]) -> bool:
        # librdkafka before 2.6.1 puts its own nonce in front once more.
        nonces = self._nonce, self._client_nonce + self._nonce
        return final["nonce"] in nonces and final["header"] == b64encode(self._header)

    def _proves(self, verifier: Verifier, said: bytes, proof: bytes) -> bool:
        signature = hmac.digest(verifier.stored_key, said, self._hash)
        with suppress(ValueError):  # not Base64, or of another length
            pairs = zip(b64decode(proof, validate=True), signature, strict=True)
            client_key = bytes(one ^ other for one, other in pairs)
            stored_key = hashlib.new(self._hash, client_key).digest()
            return hmac.compare_digest(stored_key, verifier.stored_key)
        return False
