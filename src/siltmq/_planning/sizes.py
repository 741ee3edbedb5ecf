"""A mix of message sizes: `4KB`, `1KB:90%,64KB:10%` or `p50=1KB,p99=64KB`."""

import re
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, pairwise

from siltmq._config.units import GIB, SIZE

_MAX_SIZE_BYTES = 2 * GIB
_MAX_CHARACTERS = 1000
_NUMBER = r"[0-9]{1,3}(?:\.[0-9]{1,6})?"
_SHARE = re.compile(rf"[\s,;]*([^:=%]+)[:=]\s*({_NUMBER})\s*%[\s,;]*")
_PERCENTILE = re.compile(rf"(?:^|[\s,;])(p{_NUMBER}|median|max)\s*[:=]")
_NAMED_PERCENTILES = {"median": Fraction(50), "max": Fraction(100)}
# So that thirds can be written as 33.3%.
_ROUNDING_PERCENT = Fraction(1, 2)


@dataclass(frozen=True)
class SizeMix:
    steps: tuple[tuple[Fraction, int], ...]
    """A percentile, and the size in bytes that so many messages don't exceed. Both ascend."""

    @classmethod
    def of(cls, size_bytes: int) -> "SizeMix":
        return cls(((Fraction(100), size_bytes),))

    @property
    def worst_bytes(self) -> int:
        return self.steps[-1][1]

    @property
    def mean_bytes(self) -> Fraction:
        """Messages above the last percentile count with its size."""
        bounds = [Fraction(0), *(percentile for percentile, _ in self.steps[:-1]), Fraction(100)]
        sizes = (size for _, size in self.steps)
        shares = ((high - low) / 100 for low, high in pairwise(bounds))
        return Fraction(sum(share * size for share, size in zip(shares, sizes, strict=True)))

    def at(self, percentile: Fraction) -> int:
        return next((size for upto, size in self.steps if upto >= percentile), self.worst_bytes)


def read_mix(text: str) -> SizeMix:
    """Raises ValueError."""
    if len(text) > _MAX_CHARACTERS:
        raise ValueError("it is too long")
    spelled = text.strip().lower()
    if _PERCENTILE.match(spelled):
        return _read_percentiles(spelled)
    if "%" in spelled or ":" in spelled or "=" in spelled:
        return _read_shares(spelled)
    return SizeMix.of(_read_size(text))


def read_percentile(text: str) -> Fraction:
    spelled = text.strip().lower()
    if spelled in _NAMED_PERCENTILES:
        return _NAMED_PERCENTILES[spelled]
    if not (match := re.fullmatch(rf"p?({_NUMBER})%?", spelled)):
        raise ValueError(f"{text!r} is not a percentile such as p99")
    # As in p999, which is the 99.9th.
    digits = match[1]
    percentile = Fraction(digits) / (10 if re.fullmatch("99[0-9]", digits) else 1)
    if not 0 < percentile <= 100:
        raise ValueError(f"{text!r} is not a percentile such as p99")
    return percentile


def _read_percentiles(text: str) -> SizeMix:
    _, *parts = _PERCENTILE.split(text)
    steps = sorted(
        (read_percentile(name), _read_size(size.strip(" ,;")))
        for name, size in zip(parts[::2], parts[1::2], strict=True)
    )
    for (low, smaller), (high, larger) in pairwise(steps):
        if low == high:
            raise ValueError(f"p{float(low):g} is given twice")
        if larger < smaller:
            raise ValueError(f"p{float(high):g} can't be smaller than p{float(low):g}")
    return SizeMix(tuple(steps))


def _read_shares(text: str) -> SizeMix:
    terms = list(_SHARE.finditer(text))
    if "".join(term[0] for term in terms) != text:
        raise ValueError(f"{text!r} is not a mix such as 1KB:90%,64KB:10% or p50=1KB,p99=64KB")
    shares = sorted((_read_size(term[1]), Fraction(term[2])) for term in terms)
    shares = [(size, share) for size, share in shares if share]
    total = Fraction(sum(share for _, share in shares))
    if abs(total - 100) > _ROUNDING_PERCENT:
        raise ValueError(f"the shares add up to {float(total):g}%, and not 100%")
    percentiles = accumulate(100 * share / total for _, share in shares)
    return SizeMix(tuple(zip(percentiles, (size for size, _ in shares), strict=True)))


def _read_size(text: str) -> int:
    size = SIZE.read(text)
    if not 1 <= size <= _MAX_SIZE_BYTES:
        raise ValueError(f"a message has from 1 byte to 2 GiB, not {text.strip()!r}")
    return round(size)
