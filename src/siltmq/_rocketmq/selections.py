"""A consumer's filter, which names properties, as one over the headers that they are stored in."""

from functools import lru_cache
from typing import Literal

from siltmq._records.filters import parse_sql, parse_tags
from siltmq._records.filters.conditions import TAG
from siltmq._records.filters.selection import Selection
from siltmq._rocketmq.message import to_record
from siltmq._rocketmq.properties import message_of

Language = Literal["tags", "sql"]

_PROBE = "probe"


@lru_cache(1024)
def parse_selection(language: Language, text: str) -> Selection:
    """Raises FilterError."""
    if language == "tags":
        parse_tags(text)
        return Selection(language, text)
    pairs = ((name, _header_of(name)) for name in parse_sql(text).header_names if name != TAG.name)
    return Selection(language, text, tuple(pair for pair in pairs if pair[0] != pair[1]))


def _header_of(name: bytes) -> bytes:
    """That in which a send stores a property of this name."""
    headers = to_record(message_of({name.decode(): _PROBE}, b""), 0).headers
    return next((header for header, value in headers if value == _PROBE.encode()), name)
