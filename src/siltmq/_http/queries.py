"""Reads a look-up's parameters. FastAPI would decode a key as text, and a key is bytes."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from siltmq._broker.messages.lookup import DEFAULT_LIMIT, EARLIEST, LATEST, MAX_LIMIT, Place, Query
from siltmq._errors import RefusedError, invalid_request

Parameters = Mapping[str, tuple[str, str]]
"""The type and the description of each."""

_INTEGER = re.compile(r"-?[0-9]{1,19}")
_MAX_SHOWN_CHARACTERS = 40
_PARAMETERS = {
    "key": (
        "string",
        "A record key, `silt-id` or word of `silt-keys`. Percent-encode any bytes.",
    ),
    "from": ("integer", "The earliest timestamp, in ms since 1970. It is included."),
    "to": ("integer", "The latest timestamp, in ms since 1970. It is included."),
    "limit": ("integer", f"At most this many: {DEFAULT_LIMIT} unless given, up to {MAX_LIMIT:,}."),
    "partition": ("integer", "Only this partition."),
    "before": ("string", "The `next` of the previous page."),
    "exhaustive": ("boolean", "Without a key, read all that is newer than `to` for late records."),
}


def describe_parameters(parameters: Parameters = _PARAMETERS) -> list[dict[str, Any]]:
    return [
        {"name": name, "in": "query", "description": description, "schema": {"type": kind}}
        for name, (kind, description) in parameters.items()
    ]


def read_parameters(query_string: bytes, known: Parameters) -> dict[str, str]:
    given: dict[str, str] = {}
    # Latin-1 maps bytes to characters one to one.
    pairs = parse_qsl(query_string.decode("latin-1"), keep_blank_values=True, encoding="latin-1")
    for name, value in pairs:
        if name not in known:
            raise invalid_request(f"{_shown(name)} is no parameter; there are {', '.join(known)}")
        if name in given:
            raise invalid_request(f"{name} is given twice")
        given[name] = value
    return given


def read_query(query_string: bytes) -> Query:
    given = read_parameters(query_string, _PARAMETERS)

    def integer(name: str, default: int) -> int:
        return read_integer(name, given[name]) if given.get(name) else default

    if given.get("exhaustive", "").lower() not in ("", "true", "false"):
        raise invalid_request(
            f"exhaustive must be true or false, not {_shown(given['exhaustive'])}"
        )
    return Query(
        key=given["key"].encode("latin-1") if "key" in given else None,
        from_ms=integer("from", EARLIEST),
        to_ms=integer("to", LATEST),
        limit=integer("limit", DEFAULT_LIMIT),
        partition=integer("partition", 0) if given.get("partition") else None,
        before=read_place(given["before"]) if given.get("before") else None,
        exhaustive=given.get("exhaustive", "").lower() == "true",
    )


def spell_place(place: Place) -> str:
    return ".".join(map(str, place))


def read_place(text: str) -> Place:
    try:
        timestamp, partition, offset = (read_integer("before", part) for part in text.split("."))
    except (ValueError, RefusedError):
        raise invalid_request(
            f"before must be the next of an earlier page, not {_shown(text)}"
        ) from None
    return Place(timestamp, partition, offset)


def read_integer(name: str, text: str) -> int:
    if not _INTEGER.fullmatch(text) or not EARLIEST <= int(text) <= LATEST:
        what = "milliseconds since 1970" if name in ("from", "to") else "a whole number"
        raise invalid_request(f"{name} must be {what}, not {_shown(text)}")
    return int(text)


def _shown(text: str) -> str:
    return repr(text.encode("latin-1").decode(errors="replace")[:_MAX_SHOWN_CHARACTERS])
