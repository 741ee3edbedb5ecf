"""Makes a message, as the HTTP API takes it, of each line that `siltmq produce` reads."""

import base64
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from siltmq._cli.commands.produce.lines import LineError
from siltmq._config.units import KIB

Draft = dict[str, Any]

_FIELDS = "value", "key", "headers", "tag", "keys", "partition", "timestamp", "delay", "deliver_at"
_PRINTED = "topic", "offset", "id", "value_bytes", "truncated", "deliveries"
"""What `consume` and `find` add. It says where a message was, and is no part of it."""
_KNOWN = frozenset(_FIELDS + _PRINTED)
_PLACE = frozenset(("partition", "offset"))
# JSON's escapes can make text six times as long, and base64 only adds a third.
_MAX_TEXT_CHARACTERS = 64 * KIB
_PUNCTUATION = re.compile(r"[\s:,]*")
_DECODER = json.JSONDecoder()
_AS_THEY_ARE = "--format lines sends each line as it is"
_EITHER_WAY = f"{_AS_THEY_ARE}, and --format jsonl reads the fields"


@dataclass(frozen=True)
class Drafting:
    """What the options say of every message."""

    defaults: Mapping[str, Any]
    headers: list[dict[str, Any]]
    key_separator: str | None
    key_field: str | None

    def of_value(self, value: str | bytes) -> Draft:
        return self._complete({"value": as_field(value)})

    def of_line(self, line: str) -> Draft:
        if self.key_field is not None:
            return self._complete({"key": _key_in(line, self.key_field), "value": as_field(line)})
        if self.key_separator is None:
            return self.of_value(line)
        return self._of_pair(*line.partition(self.key_separator))

    def of_bytes(self, line: bytes) -> Draft:
        if self.key_separator is None:
            return self.of_value(line)
        return self._of_pair(*line.partition(self.key_separator.encode(errors="surrogateescape")))

    def of_object(self, line: str, has_partition: Callable[[int], bool]) -> Draft:
        """`has_partition` says whether a copy can stay in the partition that it came from."""
        members = _members(line)
        if (strange := next((name for name in members if name not in _KNOWN), None)) is not None:
            near = "".join(f" Is it {each!r}?" for each in get_close_matches(strange, _FIELDS, 1))
            raise LineError(f"{strange[:64]!r} is no field of a message.{near} {_AS_THEY_ARE}")
        if "value" not in members:
            raise LineError(f'it has no "value"; {_AS_THEY_ARE}')
        if members.get("truncated", (False,))[0]:
            raise LineError(
                "it was cut short when it was printed; `siltmq consume` prints it whole"
            )
        draft = {name: members[name][0] for name in _FIELDS if name in members}
        for name in "key", "value":
            draft[name] = _content(*members.get(name, (None, "")))
        if isinstance(draft.get("headers"), dict):
            pairs = _members(members["headers"][1]).items()
            draft["headers"] = [{"name": name, "value": _content(*each)} for name, each in pairs]
        if draft.get("timestamp") == -1:
            del draft["timestamp"]
        partition = draft.get("partition")
        if "offset" in members and type(partition) is int and not has_partition(partition):
            del draft["partition"]
        return self._complete({k: v for k, v in draft.items() if v is not None or k == "value"})

    def _of_pair(self, key: str | bytes, separator: str | bytes, value: str | bytes) -> Draft:
        if not separator:
            raise LineError(f"it has no {self.key_separator!r} after a key")
        return self._complete({"key": as_field(key), "value": as_field(value)})

    def _complete(self, draft: Draft) -> Draft:
        if self.headers and isinstance(own := draft.get("headers", []), list):
            draft["headers"] = own + self.headers
        if "delay" in draft or "deliver_at" in draft:
            timing = "delay", "deliver_at"
            return {k: v for k, v in self.defaults.items() if k not in timing} | draft
        return {**self.defaults, **draft}


def as_field(content: str | bytes) -> object:
    if isinstance(content, str) and len(content) <= _MAX_TEXT_CHARACTERS:
        return content
    try:
        data = content if isinstance(content, bytes) else content.encode()
    except UnicodeError:
        raise LineError("it has half of a surrogate pair") from None
    return {"base64": base64.b64encode(data).decode()}


def _has_fields(line: str) -> bool:
    """Whether a line has a message's fields, or is itself a value. It never guesses."""
    try:
        names = _members(line).keys()
    except LineError:
        return False
    if "value" not in names:
        return False
    if names & {"key", "headers"}:
        # An "id" or a "topic" is dropped, so it must be one that we have printed.
        if names <= (_KNOWN if names >= _PLACE else set(_FIELDS)):
            return True
    elif not names <= set(_FIELDS):
        return False
    raise LineError(
        f'it may be a message\'s fields or a document that has a "value"; {_EITHER_WAY}'
    )


def describes_messages(opening: str, line: str) -> bool:
    """The file's opening decides, so that a run from a later line reads as the one before did."""
    if _has_fields(opening):
        return True
    if _has_fields(line):
        raise LineError(f"it has a message's fields, and the first line has not; {_EITHER_WAY}")
    return False


def read_json(line: str) -> object:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        why = f"it is not JSON: {error.msg} at column {error.colno}"
    except (ValueError, RecursionError):
        why = "its JSON is nested too deeply, or has too long a number"
    raise LineError(f"{why}; {_AS_THEY_ARE}")


def _members(line: str) -> dict[str, tuple[Any, str]]:
    """Each with its own text, so that a document in it keeps every digit."""
    if not isinstance(read_json(line), dict):
        raise LineError(f"it is not a JSON object; {_AS_THEY_ARE}")
    members: dict[str, tuple[Any, str]] = {}
    tokens = _tokens(line)
    for (name, _), member in zip(tokens, tokens, strict=True):
        if name in members:
            raise LineError(f"it has {name[:64]!r} twice")
        members[name] = member
    return members


def _tokens(line: str) -> Iterator[tuple[Any, str]]:
    """The names and the values of a well-formed object, in turn."""
    end = line.index("{") + 1
    while (gap := _PUNCTUATION.match(line, end)) and line[start := gap.end()] != "}":
        value, end = _DECODER.raw_decode(line, start)
        yield value, line[start:end]


def _content(value: object, text: str) -> object:
    if value is None or (isinstance(value, dict) and list(value) == ["base64"]):
        return value
    return as_field(value if isinstance(value, str) else text)


def _key_in(line: str, field: str) -> object:
    key, text = _members(line).get(field, (None, ""))
    if key is None:
        raise LineError(f"it has no {field!r} to be its key")
    return as_field(key if isinstance(key, str) else text)
