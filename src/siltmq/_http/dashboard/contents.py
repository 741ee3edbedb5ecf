"""A message's bytes as a person can read them: text, indented JSON or hexadecimal."""

import codecs
import json
import re
from typing import Literal, NamedTuple

Form = Literal["json", "text", "hex"]

MAX_TEXT_BYTES = 64 << 10
MAX_HEX_BYTES = 8 << 10
_HEX_ROW_BYTES = 16
_MAX_INDENT = 32
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x1f]")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}\[\],:]|[^\s{}\[\],:"]+')


class Glance(NamedTuple):
    """Enough for a cell of a table."""

    kind: Literal["null", "empty", "text", "binary"]
    text: str = ""
    is_cut: bool = False


class Rendering(NamedTuple):
    form: Form
    forms: list[Form]
    """Those that these bytes can take, the best first."""
    text: str
    shown_bytes: int


def glance(data: bytes | None, limit_bytes: int = 160) -> Glance:
    if not data:
        return Glance("null" if data is None else "empty")
    if text := _as_text(data, limit_bytes):
        return Glance("text", text, len(data) > limit_bytes)
    shown = data[: limit_bytes // 8]
    return Glance("binary", shown.hex(" "), len(shown) < len(data))


def rendering(data: bytes, wanted: Form | None = None) -> Rendering:
    text = _as_text(data, MAX_TEXT_BYTES)
    forms: list[Form] = ["text", "hex"] if text else ["hex"]
    if len(data) <= MAX_TEXT_BYTES and _is_json(text):
        forms.insert(0, "json")
    elif 10 * len(_CONTROL.findall(text)) > len(text):
        forms.reverse()  # such as Protobuf, which is often valid UTF-8 by chance
    form = wanted if wanted and wanted in forms else forms[0]
    if form == "hex":
        return Rendering(form, forms, _hex(data[:MAX_HEX_BYTES]), min(len(data), MAX_HEX_BYTES))
    shown = _indented(text) if form == "json" else text
    return Rendering(form, forms, shown, min(len(data), MAX_TEXT_BYTES))


def key_query(key: bytes) -> dict[str, str]:
    """The parameters that name this key. A form's field would lose a line break or a blank."""
    text = _as_text(key, len(key))
    is_typable = text and text.isprintable() and text == text.strip()
    return {"key": text} if is_typable else {"key": key.hex(), "key_as": "hex"}


def _as_text(data: bytes, limit_bytes: int) -> str:
    """Empty if they are binary. A cut may fall inside a character, which is then left out."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        text = decoder.decode(data[:limit_bytes], final=len(data) <= limit_bytes)
    except UnicodeDecodeError:
        return ""
    return "" if "\0" in text else text


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text, parse_int=str), dict | list)
    except (ValueError, RecursionError):
        return False


def _indented(text: str) -> str:
    """Only white space changes. Parsing would turn 19.90 into 19.9, and drop a repeated name."""
    pieces, depth = [], 0
    for token in _JSON_TOKEN.findall(text):
        depth += (token in ("{", "[")) - (token in ("}", "]"))
        new_line = "\n" + "  " * min(depth, _MAX_INDENT)
        if token in ("{", "[", ","):
            pieces.append(token + new_line)
        elif token in ("}", "]"):
            pieces.append(new_line + token)
        else:
            pieces.append(": " if token == ":" else token)
    return "".join(pieces)


def _hex(data: bytes) -> str:
    rows = []
    for start in range(0, len(data), _HEX_ROW_BYTES):
        row = data[start : start + _HEX_ROW_BYTES]
        letters = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
        rows.append(f"{start:08x}  {row[:8].hex(' '):23}  {row[8:].hex(' '):23}  {letters}")
    return "\n".join(rows)
