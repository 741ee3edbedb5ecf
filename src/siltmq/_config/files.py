"""Reads a settings file, TOML or Java properties, into entries that know their line."""

import codecs
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from siltmq._config.entry import Entry, SettingError

_MAX_FILE_BYTES = 1024 * 1024
# Java makes both part of the value, which nobody who writes `log.dirs="/data" # fast` wants.
_QUOTES_OR_COMMENT = re.compile(r"""^["'\u2018\u201c\u201e]|\s(#|;\s|//\s)""")
_DOTTED_WORDS = re.compile(r"[a-z]+(\.[a-z][a-z0-9_-]*)+")
_TOML_POSITION = re.compile(r" \(at line (\d+), column (\d+)\)$")


def read_file(path: Path) -> list[Entry]:
    text = _read_text(path)
    match path.suffix.lower():
        case ".toml":
            return list(_toml_entries(text, path))
        case ".properties":
            return list(_properties_entries(text, path))
    raise SettingError(f"{path}: the name of a settings file ends in .toml or .properties")


def read_properties(path: Path) -> list[Entry]:
    """Whatever the file's name ends in."""
    return list(_properties_entries(_read_text(path), path))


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

    line, follows_password = 1, False
    try:
        for element in javaproperties.parse(text):
            if isinstance(element, javaproperties.KeyValue):
                is_usual = element.value and _DOTTED_WORDS.fullmatch(element.key)
                may_be_secret = follows_password or not is_usual
                entry = Entry(element.key, element.value, f"{path}, line {line}", may_be_secret)
                if _QUOTES_OR_COMMENT.search(element.value):
                    name = "" if may_be_secret else f"{entry.key}: "
                    raise entry.error(f"{name}a value here takes no quotes and no comment")
                follows_password = element.key.lower().endswith(("password", "secret"))
                yield entry
            line += element.source.count("\n")
    except javaproperties.InvalidUEscapeError:  # its text may be part of a password
        why = r"\u needs four hexadecimal digits; write a backslash as \\"
        raise SettingError(f"{path}, line {line}: {why}") from None


def _toml_entries(text: str, path: Path) -> Iterator[Entry]:
    import tomllib

    lines = text.split("\n")
    try:
        tomllib.loads(text + "\n")  # Else a mistake in the last line is "at end of document".
    except tomllib.TOMLDecodeError as error:
        raise _toml_mistake(str(error), lines, path) from None
    except (ValueError, RecursionError):
        raise SettingError(f"{path} has a number too long, or a value nested too deeply") from None

    # tomllib keeps no positions, so each statement is parsed again under its table's header.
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


def _toml_mistake(message: str, lines: list[str], path: Path) -> SettingError:
    if not (position := _TOML_POSITION.search(message)):
        return SettingError(f"{path} is not valid TOML: {message}")
    number, why = int(position[1]), message[: position.start()]
    rest = "".join(lines[number - 1 : number])[int(position[2]) - 1 :]
    if why.startswith("Cannot overwrite"):
        why = "an earlier line gives this key a value; quote a key that extends another"
    elif not rest[:1].isascii():
        why = "it has a no-break space, a curly quote or the like; type the line again"
    elif rest.lower().startswith(("true", "false")):
        why = "write true and false in small letters"
    elif why.startswith(("Invalid value", "Expected newline")):
        why = "text such as 64MiB needs quotes"
    return SettingError(f"{path}, line {number}: not valid TOML: {why}")


def _flatten(table: Mapping[str, object], prefix: str, origin: str) -> Iterator[Entry]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.", origin)
        else:
            yield Entry(prefix + name, value, origin)
