"""A receipt names one delivery of one message. It is safe in a URL."""

import base64
import struct
from typing import NamedTuple, Self

from siltmq._errors import ErrorCode, RefusedError

_LAYOUT = struct.Struct("<IqQx")
_CHARACTERS = _LAYOUT.size // 3 * 4


class Receipt(NamedTuple):
    queue: int
    offset: int
    token: int

    def __str__(self) -> str:
        return base64.urlsafe_b64encode(_LAYOUT.pack(*self)).decode()

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            if len(text) == _CHARACTERS:
                receipt = cls(*_LAYOUT.unpack(base64.urlsafe_b64decode(text)))
                if receipt.token and receipt.offset >= 0 and str(receipt) == text:
                    return receipt
        except (ValueError, struct.error):
            pass
        raise RefusedError(ErrorCode.INVALID_REQUEST, "this is not a receipt")
