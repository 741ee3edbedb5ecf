"""Sizes, rates, counts and spans of time, as people read them and type them."""

from collections.abc import Iterable
from itertools import groupby
from math import ceil

from siltmq._cli.status import CommandError
from siltmq._config.units import COUNT, DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, SIZE, TIME

_SIZE_UNITS = "B", "KB", "MB", "GB", "TB", "PB", "EB"
_SPAN_UNITS = {"d": DAY_MS, "h": HOUR_MS, "min": MINUTE_MS, "s": SECOND_MS, "ms": 1}


def spell_count(count: int | None) -> str:
    return "-" if count is None else f"{count:,d}"


def spell_size(size_bytes: float | None) -> str:
    """To four digits, in powers of 1,000."""
    if size_bytes is None:
        return "-"
    for power, unit in enumerate(_SIZE_UNITS):
        if (scaled := float(f"{size_bytes / 1000**power:.4g}")) < 1000:
            return f"{scaled:g} {unit}" if power else f"{size_bytes:.0f} B"
    return f"{scaled:,.0f} {unit}"


def spell_rate(per_s: float | None) -> str:
    if per_s is None:
        return "-"
    return f"{per_s:,.0f}" if per_s >= 100 else f"{per_s:.3g}"


def spell_span(span_ms: int) -> str:
    parts = []
    for unit, unit_ms in _SPAN_UNITS.items():
        count, span_ms = divmod(span_ms, unit_ms)
        parts += [f"{count:,d} {unit}"] if count else []
    return " ".join(parts) or "0 s"


def spell_ranges(ascending: Iterable[int]) -> list[str]:
    """Such as `3-7` and `9`."""
    runs = groupby(enumerate(ascending), lambda pair: pair[1] - pair[0])
    numbers = ([number for _, number in run] for _, run in runs)
    return [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in numbers]


def read_count(option: str, text: str) -> int:
    try:
        count = COUNT.read(text)
    except ValueError as error:
        raise CommandError(f"{option}: {error}") from None
    if count < 1 or count.denominator != 1:
        raise CommandError(f"{option}: {text!r} is not a whole number from 1 up")
    return int(count)


def read_rate(option: str, text: str) -> int:
    try:
        rate = int(SIZE.read(text.strip().lower().removesuffix("/s")))
    except ValueError:
        rate = 0
    if rate < 1:
        raise CommandError(f"{option}: {text!r} is not a rate above 0, such as 50MB/s or 1GiB")
    return rate


def read_span_ms(option: str, text: str) -> int:
    """A bare number could be seconds or milliseconds, so only 0 may go without a unit."""
    try:
        span_ms = TIME.read(text)
    except ValueError as error:
        raise CommandError(f"{option}: {error}") from None
    if span_ms < 0 or (span_ms and not text.strip()[-1].isalpha()):
        raise CommandError(f"{option}: {text!r} is not {TIME.noun}")
    return ceil(span_ms)
