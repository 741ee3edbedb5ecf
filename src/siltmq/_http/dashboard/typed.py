"""Reads what people type into the pages' fields. An empty field gives None."""

import re
from datetime import UTC, datetime
from typing import Literal

from siltmq._config.moments import read_moment
from siltmq._errors import ErrorCode, RefusedError

KeyForm = Literal["text", "hex"]

_WHOLE_NUMBER = re.compile(r"-?([0-9]{1,18}|[0-9]{1,3}(,[0-9]{3}){1,5})")
_MAX_CHARACTERS = 64


class TypingError(RefusedError):
    def __init__(self, field: str, why: str) -> None:
        super().__init__(ErrorCode.INVALID_REQUEST, f"{field}: {why}")


def typed_number(field: str, text: str) -> int | None:
    """As the pages spell it, so also with commas."""
    if not (text := text.strip()):
        return None
    if not _WHOLE_NUMBER.fullmatch(text):
        raise TypingError(field, f"{text[:_MAX_CHARACTERS]!r} is not a whole number")
    return int(text.replace(",", ""))


def typed_moment(field: str, text: str, *, is_end: bool = False) -> int | None:
    """Without a zone it is in UTC, as the pages show times."""
    if not text.strip():
        return None
    now = datetime.now(UTC)
    try:
        return max(0, read_moment(text[:_MAX_CHARACTERS], now, is_end=is_end, zone=UTC))
    except ValueError as error:
        raise TypingError(field, str(error)) from None


def typed_key(text: str, form: KeyForm) -> bytes | None:
    if not text:
        return None
    try:
        return bytes.fromhex(text.removeprefix("0x")) if form == "hex" else text.encode()
    except ValueError:
        raise TypingError("Key", "in hexadecimal it is pairs of digits, such as ff 00") from None


def mistake_in(refusal: RefusedError) -> str:
    """What to say beside the form, which keeps its fields. Any other refusal is raised again."""
    if refusal.code != ErrorCode.INVALID_REQUEST:
        raise refusal
    return str(refusal)
