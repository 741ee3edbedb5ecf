"""A consumer's filter, which names properties, as one over the headers that they are stored in."""

from functools import lru_cache
from typing import Literal

from siltmq.broker.reading import Selection
from siltmq.records.filters import FilterError, parse_sql, parse_tags
from siltmq.records.filters.conditions import TAG
from siltmq.records.filters.parsing import MAX_CHARACTERS
from siltmq.rocketmq.message import to_record
from siltmq.rocketmq.remoting.codes import RemotingError, ResponseCode
from siltmq.rocketmq.remoting.properties import message_of

Language = Literal["tags", "sql"]

_LANGUAGES: dict[str, Language] = {"": "tags", "TAG": "tags", "SQL92": "sql"}
_PROBE = "probe"


def language_of(expression_type: str) -> Language:
    """Raises RemotingError, as does the next."""
    if expression_type not in _LANGUAGES:
        why = "a filter's type is TAG or SQL92"
        raise RemotingError(ResponseCode.SUBSCRIPTION_PARSE_FAILED, why)
    return _LANGUAGES[expression_type]


def selection_of(language: Language, text: str) -> Selection:
    if language == "tags" and len(text) > MAX_CHARACTERS:
        return Selection()  # clients compare the tags themselves too
    try:
        return _selection_of(language, text)
    except FilterError as error:
        raise RemotingError(ResponseCode.SUBSCRIPTION_PARSE_FAILED, str(error)) from None


@lru_cache(1024)
def _selection_of(language: Language, text: str) -> Selection:
    if language == "tags":
        parse_tags(text)
        return Selection(language, text)
    pairs = ((name, _header_of(name)) for name in parse_sql(text).header_names if name != TAG.name)
    return Selection(language, text, tuple(pair for pair in pairs if pair[0] != pair[1]))


def _header_of(name: bytes) -> bytes:
    """That in which a send stores a property of this name."""
    headers = to_record(message_of({name.decode(): _PROBE}, b""), 0).headers
    return next((header for header, value in headers if value == _PROBE.encode()), name)
