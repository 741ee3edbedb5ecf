"""A classic consumer's filter."""

from siltmq._broker.messages.reading import Selection
from siltmq._records.filters import FilterError
from siltmq._records.filters.parsing import MAX_CHARACTERS
from siltmq._rocketmq.remoting.wire.codes import RemotingError, ResponseCode
from siltmq._rocketmq.selections import Language, parse_selection

_LANGUAGES: dict[str, Language] = {"": "tags", "TAG": "tags", "SQL92": "sql"}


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
        return parse_selection(language, text)
    except FilterError as error:
        raise RemotingError(ResponseCode.SUBSCRIPTION_PARSE_FAILED, str(error)) from None
