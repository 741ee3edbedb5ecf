"""A setting's value for people, who can't tell 259200000 from 2592000000."""

from siltmq._config.units import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS

_LARGEST = 2**63 - 1
_UNITS = {
    "ms": {"d": DAY_MS, "h": HOUR_MS, "min": MINUTE_MS, "s": SECOND_MS},
    "bytes": {
        "TiB": 1 << 40,
        "TB": 10**12,
        "GiB": 1 << 30,
        "GB": 10**9,
        "MiB": 1 << 20,
        "MB": 10**6,
        "KiB": 1 << 10,
        "KB": 10**3,
    },
}


def glossed(key: str, value: str) -> str:
    """Adds the same amount in the largest unit that gives a whole number, as it may be typed."""
    if value == str(_LARGEST):
        return f"{value} (no limit)"
    units = _UNITS.get(key.rpartition(".")[2], {})
    if units and value.isdecimal() and (amount := int(value)):
        for unit, size in units.items():
            if not amount % size:
                return f"{value} ({amount // size}{unit})"
    return value
