"""Sizes, times and counts as people type them: `64MiB`, `3 days`, `1h30m`, `20,000`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

SECOND_MS = 1000
MINUTE_MS = 60 * SECOND_MS
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS

# A separator counts only between groups of three digits, so "1,5" is refused and not read as 15.
_TERM = re.compile(
    r"(?P<whole>[1-9][0-9]{0,2}(?:[,\s'][0-9]{3})+(?![0-9])|[0-9]+(?:_[0-9]+)*)"
    r"(?P<fraction>\.[0-9]+)?(?P<exponent>e[+-]?[0-9]{1,2})?\s*(?P<unit>[a-z]*)\s*"
)
_MAX_CHARACTERS = 64


@dataclass(frozen=True)
class Units:
    """One family of units, each a multiple of the smallest."""

    noun: str
    factors: Mapping[str, int]

    def read(self, text: str, bare_factor: int = 1) -> Fraction:
        """The amount in the smallest unit. A number without a unit counts in `bare_factor`s."""
        spelled = text.strip().lower()
        digits = spelled[1:] if spelled.startswith(("+", "-")) else spelled
        terms = list(_TERM.finditer(digits[:_MAX_CHARACTERS]))
        if not terms or "".join(term[0] for term in terms) != digits:
            raise self._refusal(text)
        if len(terms) == 1 and not terms[0]["unit"]:
            amount = _bare_number(terms[0]) * bare_factor
        elif all(term["unit"] in self.factors for term in terms):
            amount = Fraction(sum(_number(term) * self.factors[term["unit"]] for term in terms))
        else:
            raise self._refusal(text)
        return -amount if spelled.startswith("-") else amount

    def _refusal(self, text: str) -> ValueError:
        return ValueError(f"{text!r} is not {self.noun}")


def _number(term: re.Match[str]) -> Fraction:
    whole = re.sub(r"\D", "", term["whole"])
    return Fraction(whole + (term["fraction"] or "") + (term["exponent"] or ""))


def _bare_number(term: re.Match[str]) -> Fraction:
    if re.fullmatch(r"[0-9]{1,3}\.[0-9]{3}", term[0]):
        raise ValueError(f"{term[0]!r} is ambiguous; write it without the point")
    return _number(term)


def _spellings(names_by_factor: Mapping[int, str]) -> dict[str, int]:
    return {name: factor for factor, names in names_by_factor.items() for name in names.split()}


COUNT = Units("a whole number", _spellings({1000: "k", 1000**2: "m million"}))

SIZE = Units(
    "a size such as 4096, 4KB or 64MiB",
    _spellings(
        {
            1: "b byte bytes",
            1000: "k kb",
            1000**2: "m mb",
            1000**3: "g gb",
            1000**4: "t tb",
            KIB: "ki kib",
            MIB: "mi mib",
            GIB: "gi gib",
            1024 * GIB: "ti tib",
        }
    ),
)

TIME = Units(
    "a time such as 500ms, 30s or 3 days",
    _spellings(
        {
            1: "ms msec millis millisecond milliseconds",
            SECOND_MS: "s sec secs second seconds",
            MINUTE_MS: "m min mins minute minutes",
            HOUR_MS: "h hr hrs hour hours",
            DAY_MS: "d day days",
            7 * DAY_MS: "w week weeks",
        }
    ),
)
