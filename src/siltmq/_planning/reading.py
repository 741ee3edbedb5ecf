"""Reads a workload as people type it, for the command, the API and the dashboard alike."""

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

from siltmq._config.units import COUNT, DAY_MS, SECOND_MS, TIME
from siltmq._planning.inputs import Inputs
from siltmq._planning.sizes import read_mix, read_percentile

_MAX_COUNT = 10**12
_MAX_SPAN_MS = 100 * 366 * DAY_MS
_MAX_RATIO = 1000
_MAX_CHARACTERS = 64
_PER = re.compile(r"(?:(?:messages?|msgs?)\s*)?(?:(?:/|\bper\s|\ban?\s)\s*([a-z]+))?$")
_DECIMAL = r"[0-9]*\.?[0-9]+"
_NONE = "none", "off", "never"
_CODECS = "gzip", "snappy", "lz4", "zstd"


class InputError(ValueError):
    def __init__(self, field: str, reason: str) -> None:
        super().__init__(f"{field}: {reason}")
        self.field = field
        self.reason = reason


class Field(NamedTuple):
    attribute: str
    read: Callable[[str], Any]
    description: str
    example: str
    is_required: bool = False


def _read_amount(text: str, low: int) -> Fraction:
    try:
        amount = COUNT.read(text)
    except ValueError as error:
        raise ValueError(str(error).replace("a whole number", "a number")) from None
    if not low <= amount <= _MAX_COUNT:
        raise ValueError("it is too large" if amount > low else f"it must be at least {low}")
    return amount


def _read_whole(text: str, low: int) -> int:
    if (amount := _read_amount(text, low)).denominator != 1:
        raise ValueError(f"{text!r} is not a whole number")
    return int(amount)


def _read_rate(text: str) -> Fraction:
    spelled = text.lower()[:_MAX_CHARACTERS]
    per = _PER.search(spelled)
    if per is None or (unit := per[1] or "s") not in TIME.factors:
        raise ValueError(f"{text!r} is not a rate such as 20,000 or 5M/day")
    if not (amount := _read_amount(spelled[: per.start()].strip() or text, 0)):
        raise ValueError("it must be more than 0")
    return amount * SECOND_MS / TIME.factors[unit]


def _read_span(text: str) -> int:
    if text.lower() in ("-1", "forever", "unlimited"):
        raise ValueError("no disk holds messages forever; give the time to plan for, such as 365d")
    if not 0 <= (span_ms := TIME.read(text)) <= _MAX_SPAN_MS:
        raise ValueError("it must be from 0 to 100 years")
    return int(span_ms)


def _read_retention(text: str) -> int:
    if (span_ms := _read_span(text)) < SECOND_MS:
        raise ValueError(f"{text!r} is less than a second; give a unit, as in 3d")
    return span_ms


def _read_age(text: str) -> int | None:
    return None if text.lower() in _NONE else _read_span(text)


def _read_compression(text: str) -> Fraction:
    spelled = text.lower()
    if spelled in _NONE:
        return Fraction(1)
    if spelled in _CODECS:
        raise ValueError(f"what {spelled} saves depends on the data; give a ratio such as 3 or 3:1")
    match = re.fullmatch(rf"({_DECIMAL})\s*(x|%|:\s*1)?", spelled[:_MAX_CHARACTERS])
    if not match or not (number := Fraction(match[1])):
        raise ValueError(f"{text!r} is not a ratio such as 3, 3:1 or 33%")
    # Kafka's producers report the share that is left, as in 0.25. Nobody plans for growth.
    ratio = 100 / number if match[2] == "%" else max(number, 1 / number)
    if not 1 <= ratio <= _MAX_RATIO:
        raise ValueError(f"it must be from 1 to {_MAX_RATIO:,}")
    return ratio


def _read_headroom(text: str) -> Fraction:
    match = re.fullmatch(rf"({_DECIMAL})\s*x?", text.lower()[:_MAX_CHARACTERS])
    if not match or not 1 <= Fraction(match[1]) <= 10:
        raise ValueError(f"{text!r} is not a factor from 1 to 10, such as 1.5 or 2")
    return Fraction(match[1])


def _read_choice(text: str) -> Fraction | str:
    return text.lower() if text.lower() in ("worst", "mean") else read_percentile(text)


FIELDS: Mapping[str, Field] = {
    "size": Field(
        "sizes",
        read_mix,
        "A message's size, or a mix: 1KB:90%,64KB:10% or p50=1KB,p99=64KB.",
        "4KB",
        is_required=True,
    ),
    "rate": Field(
        "messages_per_s", _read_rate, "Messages a second at the peak.", "20,000", is_required=True
    ),
    "retention": Field("retention_ms", _read_retention, "How long messages are kept.", "7d"),
    "replicas": Field("replicas", partial(_read_whole, low=1), "Copies of each message.", "1"),
    "nodes": Field(
        "nodes", partial(_read_whole, low=1), "By default, as many as there are replicas.", "3"
    ),
    "compression": Field(
        "compression", _read_compression, "How many times smaller producers make it.", "1"
    ),
    "consumers": Field(
        "consumers", partial(_read_whole, low=0), "Groups that each read every message.", "1"
    ),
    "consumer_rate": Field(
        "consumer_messages_per_s", _read_rate, "Messages a second that one consumer handles.", "500"
    ),
    "warm_after": Field("warm_after_ms", _read_age, "The age at which data moves to warm.", "1d"),
    "cold_after": Field("cold_after_ms", _read_age, "The age at which data moves to cold.", "2d"),
    "keys": Field("keys", partial(_read_amount, low=0), "Indexed keys of each message.", "1"),
    "batch": Field(
        "batch_messages",
        partial(_read_amount, low=1),
        "Messages in a batch; by default, what a producer gathers in 5 ms.",
        "10",
    ),
    "percentile": Field(
        "percentile", _read_choice, "Which size of a mix counts: worst, mean or p95.", "worst"
    ),
    "headroom": Field(
        "headroom", _read_headroom, "Times the bytes on disk, with headers and indexes.", "1.5"
    ),
}


def read_inputs(given: Mapping[str, str | None]) -> Inputs:
    """By the names of FIELDS. A blank counts as not given. Raises InputError."""
    values = {}
    for name, field in FIELDS.items():
        if text := (given.get(name) or "").strip():
            try:
                values[field.attribute] = field.read(text)
            except ValueError as error:
                raise InputError(name, str(error)) from None
        elif field.is_required:
            raise InputError(name, f"it is needed; give one such as {field.example}")
    inputs = Inputs(**values)
    if inputs.node_count < inputs.replicas:
        raise InputError("nodes", f"{inputs.replicas:,} replicas need at least as many nodes")
    return inputs
