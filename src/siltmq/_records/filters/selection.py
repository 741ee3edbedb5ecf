"""A filter whose language is named."""

from functools import lru_cache
from typing import Literal, NamedTuple, Self

from siltmq._records.filters.filter import Filter
from siltmq._records.filters.parsing import is_tag_expression, parse_sql, parse_tags


class Selection(NamedTuple):
    """A filter, in a form that can be sent to another node."""

    language: Literal["tags", "sql"] = "tags"
    text: str = "*"
    renames: tuple[tuple[bytes, bytes], ...] = ()
    """Names in the text, each with the header that it stands for."""

    @classmethod
    def of(cls, text: str) -> Self:
        """In whichever language the text is. Raises FilterError."""
        selection = cls("tags" if is_tag_expression(text) else "sql", text)
        selection.compile()
        return selection

    def compile(self) -> Filter:
        """Raises FilterError."""
        return _compile(self)


@lru_cache(1024)
def _compile(selection: Selection) -> Filter:
    parsed = (parse_sql if selection.language == "sql" else parse_tags)(selection.text)
    if parsed.matches_all:
        return parse_tags("*")
    return parsed.renamed(dict(selection.renames)) if selection.renames else parsed
