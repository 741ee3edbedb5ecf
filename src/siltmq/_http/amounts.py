"""Limits as people type them: `10MB/s`, `50GiB`, `20,000`, `25%`, `none`."""

import math
import re
from fractions import Fraction
from functools import partial
from typing import Annotated

from pydantic import PlainValidator

from siltmq._config.units import COUNT, SIZE, Units
from siltmq._http.fields import MAX_INT64

_NO_LIMIT = "none", "unlimited", "off", "-1"
_PER_SECOND = re.compile(r"\s*(/\s*|\sper\s+)(s|sec|second)$")
_MAX_CHARACTERS = 64


def _spelled(given: object, noun: str) -> str | None:
    if given is None:
        return None
    if type(given) is float and math.isfinite(given):
        given = int(given) if given.is_integer() else f"{given:.12f}"
    if type(given) not in (int, str) or len(text := str(given).strip().lower()) > _MAX_CHARACTERS:
        raise ValueError(f"it must be {noun}, or null for no limit")
    return None if text in _NO_LIMIT else text


def _read_whole(units: Units, given: object, *, is_rate: bool = False) -> int | None:
    if (text := _spelled(given, units.noun)) is None:
        return None
    amount = units.read(_PER_SECOND.sub("", text) if is_rate else text)
    # Such as 1.1GiB, which is no whole number of bytes.
    if amount.denominator != 1 and not (units is SIZE and amount > 1000):
        raise ValueError("it is not a whole number")
    if not is_rate <= amount <= MAX_INT64:
        raise ValueError("it is too large" if amount > 0 else f"it must be at least {is_rate:d}")
    return int(amount)


def _read_share(given: object) -> float | None:
    noun = "a share above 0 and up to 1, such as 0.25 or 25%"
    if (text := _spelled(given, noun)) is None:
        return None
    if match := re.fullmatch(r"([0-9]*\.?[0-9]+)\s*(%?)", text):
        share = Fraction(match[1]) / (100 if match[2] else 1)
        if 0 < share <= 1:
            return float(share)
    raise ValueError(f"it must be {noun}")


_GIVEN = int | str | None
Size = Annotated[
    int | None, PlainValidator(partial(_read_whole, SIZE), json_schema_input_type=_GIVEN)
]
Rate = Annotated[
    int | None,
    PlainValidator(partial(_read_whole, SIZE, is_rate=True), json_schema_input_type=_GIVEN),
]
Count = Annotated[
    int | None, PlainValidator(partial(_read_whole, COUNT), json_schema_input_type=_GIVEN)
]
Share = Annotated[
    float | None, PlainValidator(_read_share, json_schema_input_type=float | str | None)
]
