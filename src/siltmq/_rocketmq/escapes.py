"""Spells as a text property what RocketMQ can't carry, and reads that again."""

import base64
import binascii
import re
from urllib.parse import quote_from_bytes, unquote_to_bytes

KEY = "silt-raw.key"
VALUE = "silt-raw.value"
PREFIX = "silt-raw."
NULL = "null"

_HEADER = re.compile(r"silt-raw\.([0-9]{1,9})\.([\x21-\x7e]*)")
_TEXT, _BASE64 = "text:", "base64:"


def text_in(data: bytes | None, *, is_classic: bool) -> str | None:
    """None unless the protocol carries it as it is. The classic one has separators and no ""."""
    if data is None or (is_classic and (not data or 1 in data or 2 in data)):
        return None
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def escape_value(data: bytes | None) -> str:
    if data is None:
        return NULL
    text = text_in(data, is_classic=True) if data else ""
    return _BASE64 + base64.b64encode(data).decode() if text is None else _TEXT + text


def unescape_value(text: str) -> bytes | None:
    """Raises ValueError."""
    if text == NULL:
        return None
    if text.startswith(_TEXT):
        return text.removeprefix(_TEXT).encode()
    if text.startswith(_BASE64):
        return binascii.a2b_base64(text.removeprefix(_BASE64), strict_mode=True)
    raise ValueError("not an escaped value")


def escape_name(name: bytes, rank: int) -> str:
    """`rank` counts the earlier headers of this name."""
    return f"{PREFIX}{rank}.{quote_from_bytes(name, safe='')}"


def unescape_name(text: str) -> tuple[bytes, int]:
    """Raises ValueError."""
    if not (found := _HEADER.fullmatch(text)):
        raise ValueError("not an escaped name")
    return unquote_to_bytes(found[2]), int(found[1])
