"""Numbers as the findings spell them."""

_SIZE_UNITS = ("kB", "MB", "GB", "TB", "PB")
_TIME_UNITS = ((2 * 86_400, 86_400, "days"), (7200, 3600, "hours"), (120, 60, "minutes"))


def number(amount: float) -> str:
    """Two digits at least, and no more after the point than that takes."""
    return f"{amount:,.0f}" if abs(amount) >= 10 else f"{amount:.2g}"


def counted(amount: float, noun: str) -> str:
    return f"{number(amount)} {noun}{'' if amount == 1 else 's'}"


def size(size_bytes: float) -> str:
    if abs(size_bytes) < 1000:
        return counted(round(size_bytes), "byte")
    for unit in _SIZE_UNITS:
        size_bytes /= 1000
        if abs(size_bytes) < 999.5 or unit == _SIZE_UNITS[-1]:
            break
    return f"{number(size_bytes)} {unit}"


def duration(seconds: float) -> str:
    for least_s, unit_s, unit in _TIME_UNITS:
        if seconds >= least_s:
            return f"{number(seconds / unit_s)} {unit}"
    return f"{number(seconds)} s" if seconds >= 1 else f"{number(seconds * 1000)} ms"


def percent(share: float) -> str:
    return f"{number(100 * share)}%"
