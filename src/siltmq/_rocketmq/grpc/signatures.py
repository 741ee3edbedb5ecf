"""The `authorization` header of a call. It signs the call's date, and nothing else."""

import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from siltmq._rocketmq.callers import Signer

# Some clients add a region and a service to the key.
_KEY = re.compile(rb"Credential=([^/, ]*)")
_SIGNATURE = re.compile(rb"Signature=([0-9A-Fa-f]*)")
# Rust's client writes RFC 3339. Nothing but a date will do, or a classic signature would too.
_DATE = re.compile(rb"\d{8}T\d{6}Z|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[-+]\d\d:\d\d)")


@dataclass(frozen=True)
class CallSignature:
    key_id: str
    """Empty if the call is not signed. Python's client then still sends the header."""
    date: bytes
    digest_hex: bytes = field(repr=False)

    @classmethod
    def of(cls, headers: Mapping[bytes, bytes]) -> "CallSignature":
        text = headers.get(b"authorization", b"")
        key, digest = _KEY.search(text), _SIGNATURE.search(text)
        key_id = key[1].decode(errors="replace") if key else ""
        return cls(key_id, headers.get(b"x-mq-date-time", b""), digest[1] if digest else b"")

    def is_by(self, signer: Signer) -> bool:
        return hmac.compare_digest(signer.digest(self.date).hex().encode(), self.digest_hex.lower())

    def is_dated_near(self, now_ms: int, skew_ms: int) -> bool:
        if not _DATE.fullmatch(self.date):
            return False
        try:
            signed_s = datetime.fromisoformat(self.date.decode()).timestamp()
        except (ValueError, OverflowError):
            return False
        return abs(1000 * signed_s - now_ms) <= skew_ms
