"""A request's signature: over its fields' values, in the order of their names, and its body."""

import hmac
from binascii import b2a_base64

from siltmq._rocketmq.callers import Signer
from siltmq._rocketmq.remoting.wire.command import Command

ACCESS_KEY = "AccessKey"
_SIGNATURE = "Signature"
# Some clients add these after signing: Go's its token, Java 5 its zone, and Java before 4.9.4 the
# kind of a query. Only the last is read, and it narrows an answer.
_ADDED_LATE = frozenset({"SecurityToken", "__ZONE_NAME", "__ZONE_MODE", "_UNIQUE_KEY_QUERY"})


def is_signed(signer: Signer, content: bytes, signature: bytes) -> bool:
    return hmac.compare_digest(b2a_base64(signer.digest(content), newline=False), signature)


class RequestSignature:
    def __init__(self, request: Command) -> None:
        self.key_id = request.fields[ACCESS_KEY]
        self._request = request

    def is_by(self, signer: Signer) -> bool:
        signed = self._request.fields.keys() - {_SIGNATURE}
        return self._covers(signer, signed) or (
            not signed.isdisjoint(_ADDED_LATE) and self._covers(signer, signed - _ADDED_LATE)
        )

    def _covers(self, signer: Signer, signed: set[str]) -> bool:
        fields = self._request.fields
        values = "".join([fields[name] for name in sorted(signed)]).encode()
        return is_signed(signer, values + self._request.body, fields.get(_SIGNATURE, "").encode())
