"""Numbers as people read them, with about three digits, for pages, findings and commands."""

from collections.abc import Sequence

UNKNOWN = "\N{EN DASH}"
_SIZES = [(1000.0**power, f" {prefix}B") for power, prefix in enumerate(["", *"KMGTPE"])]
_COUNTS = [(1.0, ""), (1e3, "k"), (1e6, "M"), (1e9, "G"), (1e12, "T")]
_TIMES = [
    (1e-6, " µs"),
    (1e-3, " ms"),
    (1.0, " s"),
    (60.0, " min"),
    (3600.0, " h"),
    (86400.0, " d"),
]


def spell_bytes(size_bytes: float) -> str:
    """A KB is 1,000 bytes."""
    return _scaled(round(size_bytes) if abs(size_bytes) >= 1 else size_bytes, _SIZES)


def spell_count(count: float) -> str:
    return _scaled(count, _COUNTS)


def counted(count: int, noun: str) -> str:
    return f"{count:,d} {noun}{'s' * (count != 1)}"


def spell_seconds(seconds: float) -> str:
    return _scaled(seconds, _TIMES) if seconds else "0 s"


def spell_share(share: float) -> str:
    """Only the whole is 100%, and only nothing is 0%."""
    if 0 < share < 0.001:
        return "<0.1%"
    percent = min(share * 100, 99.9) if share < 1 else share * 100
    return f"{percent:,.1f}".removesuffix(".0") + "%"


def spell(value: float | None, unit: str) -> str:
    """`bytes`, `bytes/s`, `s`, `ms` and `share` (0 to 1) are scaled. Others follow the number."""
    if value is None:
        return UNKNOWN
    match unit:
        case "bytes" | "bytes/s":
            return spell_bytes(value) + unit.removeprefix("bytes")
        case "s":
            return spell_seconds(value)
        case "ms":
            return spell_seconds(value / 1000)
        case "share":
            return spell_share(value)
    return spell_count(value) + (unit if unit[:1] in ("", "/") else f" {unit}")


def _scaled(value: float, units: Sequence[tuple[float, str]]) -> str:
    fitting = [unit for unit in units if abs(value) >= unit[0] * 0.9995]
    factor, name = fitting[-1] if fitting else units[0]
    scaled = value / factor
    if abs(scaled) >= 99.95:
        return f"{scaled:,.0f}{name}"
    if 0 < abs(scaled) < 0.001:
        return f"<0.001{name}"
    return f"{scaled:.3g}{name}"
