"""Turns text into a filter. All of these raise FilterError, and keep their latest results."""

import re
from functools import lru_cache

from siltmq._kernels.sieve import Op
from siltmq._records.filters.conditions import ALWAYS, TAG, FilterError, Test, any_of
from siltmq._records.filters.filter import Filter

# Parsing can't be done in steps, so this keeps it short.
MAX_CHARACTERS = 4096

_KEPT = 1024
_WORD = r"""[^\s'"()=<>!|&,*]+"""
_TAG_EXPRESSION = re.compile(rf"\*?|{_WORD}(?:\s*\|\|\s*{_WORD})*")


@lru_cache(_KEPT)
def parse_filter(text: str) -> Filter:
    """Tags if it is `*`, or plain words joined by `||`. Anything else is SQL."""
    return parse_tags(text) if is_tag_expression(text) else parse_sql(text)


def is_tag_expression(text: str) -> bool:
    _check_text(text)
    return _TAG_EXPRESSION.fullmatch(text.strip()) is not None


@lru_cache(_KEPT)
def parse_tags(text: str) -> Filter:
    """As in RocketMQ, a tag may hold anything but `||`, and blank ones are left out."""
    _check_text(text)
    if text.strip() in ("", "*"):
        return Filter(ALWAYS)
    tags = dict.fromkeys(filter(None, map(str.strip, text.split("||"))))
    if not tags:
        raise FilterError("it names no tag", 0)
    return Filter(any_of(Test(Op.SAME, TAG, tag.encode()) for tag in tags))


@lru_cache(_KEPT)
def parse_sql(text: str) -> Filter:
    _check_text(text)
    from siltmq._records.filters.sql import read_condition  # Lark would slow every start

    return Filter(read_condition(text))


def _check_text(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise FilterError(f"it has more than {MAX_CHARACTERS:,} characters", MAX_CHARACTERS)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise FilterError("this is not a Unicode character", error.start) from None
