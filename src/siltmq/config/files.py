"""Reads a settings file, TOML or Java properties, into entries that know their line."""

import codecs
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from siltmq.config.entry import Entry, SettingError

_MAX_FILE_BYTES = 1024 * 1024
# Java makes both part of the value, which nobody who writes `log.dirs="/data" # fast` wants.
_QUOTES_OR_COMMENT = re.compile(r"""^["']|\s#""")


def read_file(path: Path) -> list[Entry]:
    text = _read_text(path)
    match path.suffix.lower():
        case ".toml":
            return list(_toml_entries(text, path))
        case ".properties":
            return list(_properties_entries(text, path))
    raise SettingError(f"{path}: the name of a settings file ends in .toml or .properties")


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SettingError(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > _MAX_FILE_BYTES:
        raise SettingError(f"{path} is too large to be a settings file")
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        text = raw.decode("latin-1")  # Java's encoding for properties.
    if "\0" in text:
        raise SettingError(f"{path} is not a text file; save it as UTF-8")
    return re.sub(r"\r\n?", "\n", text)


def _properties_entries(text: str, path: Path) -> Iterator[Entry]:
    import javaproperties

    line = 1
    try:
        for element in javaproperties.parse(text):
            if isinstance(element, javaproperties.KeyValue):
                entry = Entry(element.key, element.value, f"{path}, line {line}")
                if _QUOTES_OR_COMMENT.search(element.value):
                    raise entry.error(f"{entry.key}: a value here takes no quotes and no comment")
                yield entry
            line += element.source.count("\n")
    except javaproperties.InvalidUEscapeError:  # its text may be part of a password
        why = r"\u needs four hexadecimal digits; write a backslash as \\"
        raise SettingError(f"{path}, line {line}: {why}") from None


def _toml_entries(text: str, path: Path) -> Iterator[Entry]:
    import tomllib

    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        is_about_value = str(error).startswith(("Invalid value", "Expected newline"))
        hint = "; text such as 64MiB needs quotes" if is_about_value else ""
        raise SettingError(f"{path} is not valid TOML: {error}{hint}") from None

    # tomllib keeps no positions, so each statement is parsed again under its table's header.
    lines = text.split("\n")
    header, start = "", 0
    for end in range(1, len(lines) + 1):
        statement = "\n".join(lines[start:end])
        if statement.lstrip().startswith("["):
            header = statement
        else:
            try:
                table = tomllib.loads(f"{header}\n{statement}")
            except tomllib.TOMLDecodeError:
                continue  # The value goes on in the next line.
            yield from _flatten(table, "", f"{path}, line {start + 1}")
        start = end


def _flatten(table: Mapping[str, object], prefix: str, origin: str) -> Iterator[Entry]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.", origin)
        else:
            yield Entry(prefix + name, value, origin)
