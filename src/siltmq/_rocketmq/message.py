"""A message as both of RocketMQ's protocols know it, to and from a record."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from siltmq._records.batch import NewRecord
from siltmq._rocketmq import escapes, system_properties
from siltmq._rocketmq.escapes import text_in

Header = tuple[bytes, bytes | None]

LATEST_MS = 253_402_300_799_999
"""The end of the year 9999. Clients can't represent later times."""

MAX_HEADERS = 8200
"""A classic message has no more. It bounds the time that one record can take."""
OMITTED_HEADERS = "silt-omitted-headers"

_OURS, _USER, _SYSTEM = b"silt-", b"silt-user-", b"silt-rmq-"
_TAG, _KEYS, _ID, _BORN = b"silt-tag", b"silt-keys", b"silt-id", b"silt-born"
_FLAG, _RETRIES = b"silt-flag", b"silt-retries"
_WISHES = (b"silt-delay-ms", b"silt-deliver-at", b"silt-half-group", b"silt-half-check-ms")
_DUE, _ORIGIN, _SENT = b"silt-deliver-at", b"silt-origin-offset", b"silt-sent-at"
_ABOUT_HOLDING = frozenset({*_WISHES, _ORIGIN, _SENT})
_NUMBER = re.compile(rb"0|-?[1-9][0-9]{0,18}")
_INT32_END = 1 << 31


class RecordLike(Protocol):
    @property
    def timestamp(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[Header]: ...


class Hold(NamedTuple):
    """What a send asks for. Only this holds a message back, and none of its properties."""

    delay_ms: int | None = None
    deliver_at_ms: int | None = None
    half_group: str | None = None
    first_check_ms: int | None = None


@dataclass(slots=True)
class Message:
    """An empty text stands for none."""

    body: bytes = b""
    """Inflated."""
    id: str = ""
    tag: str = ""
    keys: str = ""
    """With spaces between them."""
    sharding_key: str = ""
    """Or message group."""
    flag: int = 0
    reconsume_times: int = 0
    born_ms: int = 0
    born_host: str = ""
    """`1.2.3.4:5`, `[::1]:5`, or whatever a client calls itself."""
    properties: dict[str, str] = field(default_factory=dict)
    """The user's, and the escapes."""
    system: dict[str, str] = field(default_factory=dict)
    """Under the names in `system_properties.STORED`. They are carried, and have no effect."""
    stored_ms: int = 0
    """This and the next are only read from a record."""
    due_ms: int | None = None
    """Of a message that was held: when it was due, or committed."""


def to_record(message: Message, now_ms: int, hold: Hold | None = None) -> NewRecord:
    """Its timestamp is the store time, so no client's clock bears on seeks or on retention."""
    record = _record_with(message, now_ms, [], message.properties)
    if any(name.startswith(escapes.PREFIX) for name in message.properties):
        whole = _unescaped(message, now_ms, with_headers=True)
        record = whole or _unescaped(message, now_ms, with_headers=False) or record
    if hold is None:
        return record
    wishes = zip(_WISHES, hold, strict=True)
    added = [(name, str(value).encode()) for name, value in wishes if value is not None]
    return record._replace(headers=[*record.headers, *added])


def from_record(
    record: RecordLike, derived_id: str, *, is_classic: bool, is_held: bool = False
) -> Message:
    """Takes any record. One that `is_held` still has the headers that asked for that."""
    headers = record.headers[:MAX_HEADERS]
    if is_held:
        headers = [each for each in headers if each[0] not in _WISHES]
    stored_ms = _clamp(record.timestamp)
    message = Message(record.value or b"", derived_id, born_ms=stored_ms, stored_ms=stored_ms)
    last = dict(headers)
    shown = _read_delivery(message, last) | _read_born(message, last.get(_BORN))
    if key := text_in(record.key, is_classic=is_classic):
        message.sharding_key = key
        message.keys = "" if _BORN in shown else key
    elif record.key is not None:
        message.properties[escapes.KEY] = escapes.escape_value(record.key)
    if record.value is None:
        message.properties[escapes.VALUE] = escapes.NULL
    totals, seen = Counter(name for name, _ in headers), Counter[bytes]()
    # A user's property that looks like an escape comes last, and yields to a real one.
    for name, value in sorted(headers, key=_rank_among_lookalikes):
        seen[name] += 1
        is_last = seen[name] == totals[name]
        if not (is_last and (name in shown or _read_header(message, name, value, is_classic))):
            escaped_name = escapes.escape_name(name, seen[name] - 1)
            message.properties[escaped_name] = escapes.escape_value(value)
    if len(record.headers) > MAX_HEADERS:
        message.properties[OMITTED_HEADERS] = "true"
    return message


def _record_with(
    message: Message, now_ms: int, restored: list[Header], properties: dict[str, str]
) -> NewRecord:
    headers = list(restored)
    for text, value in properties.items():
        name = _bytes(text)
        headers.append((_USER + name if name.startswith(_OURS) else name, _bytes(value)))
    headers += ((_SYSTEM + _bytes(name), _bytes(value)) for name, value in message.system.items())
    fields = message.tag, message.keys, message.id, message.flag, message.reconsume_times
    for name, given in zip((_TAG, _KEYS, _ID, _FLAG, _RETRIES), fields, strict=True):
        if given:
            headers.append((name, _bytes(str(given))))
    born = b"%d" % _clamp(message.born_ms)
    headers.append((_BORN, born + b" " + _bytes(message.born_host) if message.born_host else born))
    return NewRecord(now_ms, _bytes(message.sharding_key) or None, message.body, headers)


def _unescaped(message: Message, now_ms: int, *, with_headers: bool) -> NewRecord | None:
    """None unless a consumer would get these very properties back, so no escape is a disguise."""
    others, ranked = dict(message.properties), list[tuple[int, Header]]()
    for text, spelt in message.properties.items():
        with suppress(ValueError):
            name, rank = escapes.unescape_name(text)
            if with_headers and name not in _ABOUT_HOLDING:
                ranked.append((rank, (name, escapes.unescape_value(spelt))))
                del others[text]
    key = _bytes(message.sharding_key) or None
    if key is None:
        with suppress(ValueError, KeyError):
            key = escapes.unescape_value(others[escapes.KEY])
            del others[escapes.KEY]
    value: bytes | None = message.body
    if not value and others.get(escapes.VALUE) == escapes.NULL:
        value = None
        del others[escapes.VALUE]
    restored = [header for _, header in sorted(ranked, key=lambda each: each[0])]
    record = _record_with(message, now_ms, restored, others)._replace(key=key, value=value)
    for is_classic in (True, False):
        if from_record(record, "", is_classic=is_classic).properties == message.properties:
            return record
    return None


def _read_delivery(message: Message, last: dict[bytes, bytes | None]) -> set[bytes]:
    """Returns the names that it has used, as the next does."""
    origin = _number(last.get(_ORIGIN), 0, 1 << 63)
    due_ms, sent_ms = (_number(last.get(name), 0, LATEST_MS + 1) for name in (_DUE, _SENT))
    if origin is None or due_ms is None or sent_ms is None:
        return set()
    message.due_ms, message.born_ms = due_ms, sent_ms
    return {_DUE, _ORIGIN, _SENT}


def _read_born(message: Message, value: bytes | None) -> set[bytes]:
    digits, space, rest = (value or b"").partition(b" ")
    born_ms, host = _number(digits, 0, LATEST_MS + 1), text_in(rest, is_classic=True)
    if born_ms is None or (space and not host):
        return set()
    message.born_ms, message.born_host = born_ms, host or ""
    return {_BORN}


def _read_header(message: Message, name: bytes, value: bytes | None, is_classic: bool) -> bool:
    """False if it has to be escaped."""
    label, text = text_in(name, is_classic=is_classic), text_in(value, is_classic=is_classic)
    if label is None or text is None:
        return False
    if not name.startswith(_OURS):
        if is_classic and system_properties.is_reserved(label):
            return False
        message.properties[label] = text
    elif name.startswith(_USER + _OURS):
        if label[len(_USER) :] in message.properties:
            return False
        message.properties[label[len(_USER) :]] = text
    elif name.startswith(_SYSTEM) and label[len(_SYSTEM) :] in system_properties.STORED:
        message.system[label[len(_SYSTEM) :]] = text
    elif name == _TAG and text:
        message.tag = text
    elif name == _KEYS and text:
        message.keys = text
    elif name == _ID and text:
        message.id = text
    elif name == _FLAG and (number := _number(value, -_INT32_END, _INT32_END)):
        message.flag = number
    elif name == _RETRIES and (number := _number(value, -_INT32_END, _INT32_END)):
        message.reconsume_times = number
    else:
        return False
    return True


def _rank_among_lookalikes(header: Header) -> int:
    """An escape's name has its header's in it, so it is longer than that."""
    return len(header[0]) if header[0].startswith(_USER + escapes.PREFIX.encode()) else 0


def _number(digits: bytes | None, least: int, end: int) -> int | None:
    if digits is None or not _NUMBER.fullmatch(digits):
        return None
    return number if least <= (number := int(digits)) < end else None


def _clamp(time_ms: int) -> int:
    return min(max(time_ms, 0), LATEST_MS)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
