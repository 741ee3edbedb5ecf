"""Compiles clients' regular expressions with RE2, which matches in linear time."""

from typing import Any

import re2

from siltmq._errors import ErrorCode, RefusedError

# Compiling can't be done in steps, so these keep it short.
MAX_PATTERN_BYTES = 4096
MAX_COSTLY_PARTS = 32
_COSTLY_PARTS = ("{", r"\p", r"\P")

_OPTIONS = re2.Options()
_OPTIONS.max_mem = 96 << 10
_OPTIONS.never_capture = True
_OPTIONS.log_errors = False


def compile_pattern(pattern: str) -> Any:
    """For matching bytes. Raises RefusedError. The library keeps the latest programs."""
    if len(pattern.encode()) > MAX_PATTERN_BYTES:
        reason = f"it has more than {MAX_PATTERN_BYTES:,} bytes"
    elif sum(map(pattern.count, _COSTLY_PARTS)) > MAX_COSTLY_PARTS:
        reason = f"it has more than {MAX_COSTLY_PARTS} counts and Unicode classes"
    else:
        try:
            return re2.compile(pattern.encode(), _OPTIONS)
        except re2.error as error:
            reason = error.args[0].decode(errors="replace")
    message = f"{pattern[:200]!r} is not a usable regular expression: {reason}"
    raise RefusedError(ErrorCode.INVALID_REGULAR_EXPRESSION, message)
