"""The kinds of value that bodies share: bytes, spans of time and points in time."""

import base64
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import AfterValidator, BaseModel, PlainValidator

from siltmq._config.units import TIME
from siltmq._http.pages import Binary

MAX_INT32 = 2**31 - 1
MAX_INT64 = 2**63 - 1
_EPOCH = datetime.fromtimestamp(0, UTC)
_MAX_SHOWN_CHARACTERS = 64


def read_bytes(given: object) -> bytes:
    if isinstance(given, str):
        return read_text(given).encode()
    if isinstance(given, dict) and list(given) == ["base64"] and isinstance(given["base64"], str):
        try:
            return base64.b64decode(given["base64"], validate=True)
        except ValueError:
            raise ValueError("it is not base64 with padding and without line breaks") from None
    raise ValueError('it must be text or {"base64": ...}; send a JSON document as text')


def read_text(text: str) -> str:
    try:
        text.isascii() or text.encode()
    except UnicodeEncodeError:
        raise ValueError("it has half of a surrogate pair") from None
    return text


def _read_span(given: object) -> int:
    if isinstance(given, str):
        if len(given) > _MAX_SHOWN_CHARACTERS:
            raise ValueError(f"it is not {TIME.noun}")
        return _milliseconds(-(-TIME.read(given) // 1))  # rounded up, so never early
    if type(given) is not int:
        raise ValueError(f"it must be whole milliseconds, or {TIME.noun}")
    return _milliseconds(given)


def read_moment(given: object) -> int:
    if type(given) is int:
        return _milliseconds(given)
    if isinstance(given, str):
        if given.isascii() and given.isdigit() and len(given) <= _MAX_SHOWN_CHARACTERS:
            return _milliseconds(int(given))
        with suppress(ValueError):
            # The broker's zone need not be the client's, so a time must name its own.
            if (moment := datetime.fromisoformat(given)).tzinfo:
                return _milliseconds(-((_EPOCH - moment) // timedelta(milliseconds=1)))
    raise ValueError("it must be milliseconds since 1970, or like 2026-03-01T14:30:00Z with a zone")


def _milliseconds(count: int) -> int:
    if not 0 <= count <= MAX_INT64:
        raise ValueError("it is negative" if count < 0 else "it is too large")
    return count


Text = Annotated[str, AfterValidator(read_text)]
Bytes = Annotated[bytes, PlainValidator(read_bytes, json_schema_input_type=str | Binary)]
SpanMs = Annotated[int, PlainValidator(_read_span, json_schema_input_type=int | str)]
"""Milliseconds, or as people type it: `30s`, `1h30m`."""
MomentMs = Annotated[int, PlainValidator(read_moment, json_schema_input_type=int | str)]
"""Milliseconds since 1970, or ISO 8601 with a zone."""


class Deleted(BaseModel):
    deleted: str
