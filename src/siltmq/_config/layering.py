"""Turns the entries of several sources into one checked value per setting."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from siltmq._config import listeners, security, unserved
from siltmq._config.declaration import Setting, suggestion
from siltmq._config.entry import Entry, SettingError
from siltmq._config.kinds import Kind


def merge(
    declared: Mapping[str, Setting], sources: Iterable[Iterable[Entry]]
) -> tuple[dict[str, Any], tuple[str, ...], list[Entry]]:
    """The values by key, the given keys that have no effect, and what Kafka's listeners demand.

    Later sources win. Every entry is checked, even one that is overridden: a mistake shows on the
    day it is made.
    """
    spellings = {key: {key: each.kind, **each.aliases} for key, each in declared.items()}
    kinds = {name: kind for names in spellings.values() for name, kind in names.items()}
    values: dict[str, Any] = {}
    without_effect: set[str] = set()
    refusals: dict[str, SettingError] = {}
    plain = [security.translate(list(map(_with_plain_key, each))) for each in sources]
    demands = listeners.demands(plain)
    for entries in (security.implied_by(demands), *listeners.translate(plain)):
        parsed = {}
        for entry in entries:
            if entry.key not in kinds and unserved.is_without_effect(entry.key):
                without_effect.add(entry.key)
                continue
            try:
                parsed[entry.key] = _parse(entry, kinds)
            except SettingError as refusal:
                is_nameless = entry.may_be_secret and not _is_known(entry.key, kinds)
                name = entry.origin.rpartition(", ")[2] if is_nameless else entry.key
                refusals.setdefault(name, refusal)
        for key, names in spellings.items():
            if given := [name for name in names if name in parsed]:
                values[key] = parsed[given[0]]
    if refusals:
        raise _summary(refusals)
    return values, tuple(sorted(without_effect)), demands


def repetitions(sources: Iterable[Iterable[Entry]]) -> Iterator[str]:
    """A sentence for each key to which one source gives another value. The last one counts."""
    for source in sources:
        seen: dict[str, Entry] = {}
        for entry in map(_with_plain_key, source):
            earlier = seen.get(entry.key, entry)
            if str(earlier.value).strip() != str(entry.value).strip():
                yield f"{entry.origin}: {entry.key} replaces its value from {earlier.origin}"
            seen[entry.key] = entry


def _is_known(key: str, kinds: Mapping[str, Kind]) -> bool:
    return key in kinds or unserved.why_refused(key) is not None


def _summary(refusals: Mapping[str, SettingError]) -> SettingError:
    """The first in full and the others by name, so that a long file isn't mended line by line."""
    first, *others = refusals
    rest = f" (also refused: {', '.join(others)})" if others else ""
    return SettingError(f"{refusals[first]}{rest}")


def _with_plain_key(entry: Entry) -> Entry:
    return entry._replace(key=re.sub("[_-]", ".", entry.key.strip().lower()))


def _parse(entry: Entry, kinds: Mapping[str, Kind]) -> Any:
    if entry.key in kinds:
        try:
            return kinds[entry.key].parse(entry.value)
        except ValueError as error:
            raise entry.error(f"{entry.key}: {error}") from None
    if reason := unserved.why_refused(entry.key):
        raise entry.error(f"{entry.key!r} is not supported by this version: {reason}")
    ignored = (key for key in unserved.WITHOUT_EFFECT if "*" not in key)
    nearest = suggestion(entry.key, [*kinds, *listeners.KEYS, *security.KEYS, *ignored])
    if entry.may_be_secret:
        raise entry.error(f"unknown setting (not quoted, in case it is a password){nearest}")
    raise entry.error(f"unknown setting {entry.key!r}{nearest}")
