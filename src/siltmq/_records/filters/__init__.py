"""Filters over a record's headers: tag expressions and SQL92."""

from siltmq._records.filters.conditions import FilterError
from siltmq._records.filters.filter import Filter
from siltmq._records.filters.parsing import parse_filter, parse_sql, parse_tags

__all__ = ["Filter", "FilterError", "parse_filter", "parse_sql", "parse_tags"]
