"""Filters over a record's headers: tag expressions and SQL92."""

from siltmq.records.filters.conditions import FilterError
from siltmq.records.filters.filter import Filter
from siltmq.records.filters.parsing import parse_filter, parse_sql, parse_tags

__all__ = ["Filter", "FilterError", "parse_filter", "parse_sql", "parse_tags"]
