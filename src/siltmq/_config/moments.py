"""Points in time, as people type them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from siltmq._config.units import TIME

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)
_DAYS_BACK = {"today": 0, "yesterday": 1}
_SECONDS = re.compile(r"[1-9][0-9]{9}(\.[0-9]+)?")
_AGO = re.compile(r"(?:now\s*-|-)?\s*(?P<span>[0-9].*[a-z])")
_DAY_AND_TIME = re.compile(
    r"(?P<day>today|yesterday|[0-9]{4}-[0-9]{2}-[0-9]{2})?[\st]*(?P<time>[0-9]{1,2}:.*)?"
)


def read_moment(
    text: str, now: datetime, *, is_end: bool = False, zone: tzinfo | None = None
) -> int:
    """Milliseconds since 1970. A whole day stands for its first, or with `is_end` its last.

    A time that names no zone is in `zone`, or else local.
    """
    spelled = text.strip().lower()
    with suppress(ValueError, OverflowError, OSError):
        if spelled == "now":
            return _milliseconds(now)
        if _SECONDS.fullmatch(spelled):
            return round(float(spelled) * 1000)
        if re.fullmatch(r"[0-9]{1,18}", spelled):
            return int(spelled)
        if spelled and (match := _DAY_AND_TIME.fullmatch(spelled)) and any(match.groups()):
            day = _day(match["day"] or "today", now.astimezone(zone))
            return _on_day(day, match["time"], is_end, zone)
        if match := _AGO.fullmatch(spelled.removesuffix("ago").rstrip()):
            return _milliseconds(now) - round(TIME.read(match["span"]))
    raise ValueError(
        f"{text!r} is not a time such as 15m, '2 days ago', yesterday, 14:30,"
        " '2026-03-01 14:30', 2026-03-01T14:30:00Z or milliseconds since 1970"
    )


def _day(text: str, now: datetime) -> date:
    if text in _DAYS_BACK:
        return now.date() - timedelta(days=_DAYS_BACK[text])
    return date.fromisoformat(text)


def _on_day(day: date, clock: str | None, is_end: bool, zone: tzinfo | None) -> int:
    if clock is None:
        return _milliseconds(datetime.combine(day + timedelta(days=is_end), time(), zone)) - is_end
    clock = re.sub(r"\s*(utc|gmt|z)$", "Z", re.sub(r"\s+(?=[+-])", "", clock))
    padded = clock if clock.index(":") == 2 else f"0{clock}"
    given = time.fromisoformat(padded)
    return _milliseconds(datetime.combine(day, given, given.tzinfo or zone))


def _milliseconds(moment: datetime) -> int:
    return (moment.astimezone() - _EPOCH) // _MILLISECOND
