"""Points in time, as people type them and read them."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from siltmq.config.moments import read_moment

__all__ = ["read_moment", "spell_moment"]

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)


def spell_moment(time_ms: int) -> str:
    """In the local zone, and in a form that `read_moment` takes."""
    with suppress(ValueError, OverflowError, OSError):
        if time_ms >= 0:
            return (_EPOCH + time_ms * _MILLISECOND).astimezone().isoformat("T", "milliseconds")
    return str(time_ms)
