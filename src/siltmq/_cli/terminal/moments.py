"""Points in time, as people type them and read them."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from siltmq._cli.status import CommandError
from siltmq._config.moments import read_moment

__all__ = ["read_moment", "read_place", "read_time", "spell_moment"]

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)
_ENDS = {"start": "start", "earliest": "start", "beginning": "start", "end": "end", "latest": "end"}


def read_time(option: str, text: str, now: datetime, *, is_end: bool = False) -> int:
    try:
        return read_moment(text, now, is_end=is_end)
    except ValueError as error:
        raise CommandError(f"{option}: {error}") from None


def read_place(option: str, text: str, offset_option: str, now: datetime) -> str | int:
    """Where in a topic: `start`, `end`, or milliseconds since 1970."""
    spelled = text.strip().lower()
    if end := _ENDS.get(spelled):
        return end
    # As a time it would be in January 1970, and replay everything.
    if spelled.isdigit() and len(spelled) < len("1000000000"):
        raise CommandError(f"{option} takes a time; for an offset, give {offset_option} {spelled}")
    try:
        return max(0, read_moment(text, now))
    except ValueError as error:
        raise CommandError(f"{option}: {error}, nor start or end") from None


def spell_moment(time_ms: int) -> str:
    """In the local zone, and in a form that `read_moment` takes."""
    with suppress(ValueError, OverflowError, OSError):
        if time_ms >= 0:
            return (_EPOCH + time_ms * _MILLISECOND).astimezone().isoformat("T", "milliseconds")
    return str(time_ms)
