"""The kinds of value that a setting can take: how each is read, checked and written."""

import math
import os
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import timedelta
from enum import IntEnum
from pathlib import Path
from typing import Any, ClassVar

from siltmq._config import units
from siltmq._config.address import Address

INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1
UNLIMITED = -1

_TRUE = ("true", "yes", "on", "1")
_FALSE = ("false", "no", "off", "0")


class ValueType(IntEnum):
    """What a client is told about a value. The numbers are Kafka's."""

    BOOLEAN = 1
    STRING = 2
    INT = 3
    LONG = 5
    DOUBLE = 6
    LIST = 7


class Kind(ABC):
    @abstractmethod
    def parse(self, value: object) -> Any:
        """Takes text or a natural Python value. Raises ValueError with the reason."""

    def format(self, value: Any) -> str | None:
        """The canonical spelling."""
        return None if value is None else str(value)

    @property
    def value_type(self) -> ValueType:
        return ValueType.STRING


class Flag(Kind):
    value_type = ValueType.BOOLEAN

    def parse(self, value: object) -> bool:
        word = _text(value).lower()
        if word not in _TRUE + _FALSE:
            raise ValueError(f"{value!r} is neither true nor false")
        return word in _TRUE

    def format(self, value: bool) -> str:
        return "true" if value else "false"


class Text(Kind):
    def __init__(self, max_characters: int = 255) -> None:
        self._max_characters = max_characters

    def parse(self, value: object) -> str | None:
        text = _text(value)
        if len(text) > self._max_characters or re.search(r"[\x00-\x1f\ud800-\udfff]", text):
            raise ValueError(f"it must be one line of at most {self._max_characters} characters")
        return text or None


class Secret(Text):
    """It is shown to nobody."""

    def parse(self, value: object) -> str | None:
        if isinstance(value, list | tuple | dict):
            raise ValueError("it takes one value")
        return super().parse(value)


class Choice(Kind):
    def __init__(self, *words: str, why: str = "") -> None:
        self.words = words
        self._why = f" ({why})" if why else ""

    def parse(self, value: object) -> str:
        for word in self.words:
            if word.lower() == _text(value).lower():
                return word
        raise ValueError(f"it must be {' or '.join(self.words)}, not {value!r}{self._why}")


class Policy(Choice):
    """One or more of the words. Kafka types it as a list, so clients may append to it."""

    value_type = ValueType.LIST

    def parse(self, value: object) -> str:
        parts = value if isinstance(value, list | tuple) else _text(value).strip("[]").split(",")
        return ",".join(dict.fromkeys(map(super().parse, parts or [""])))


@dataclass(frozen=True)
class Count(Kind):
    """A whole number in a range. With `unlimited`, also -1 or that word."""

    minimum: int
    maximum: int = INT32_MAX
    unlimited: bool = False
    why: str = ""

    family: ClassVar[units.Units] = units.COUNT

    def parse(self, value: object) -> int:
        if self.unlimited and _text(value).lower() in ("-1", "unlimited"):
            return UNLIMITED
        number = self._read(value)
        if not self.minimum <= number <= self.maximum:
            why = f" ({self.why})" if self.why else ""
            raise ValueError(f"it must be {self.allowed}, not {number:,}{why}")
        return number

    @property
    def allowed(self) -> str:
        if self.minimum == self.maximum:
            return str(self.minimum)
        span = f"from {self.minimum:,} to {self.maximum:,}"
        return f"{span}, or -1 for no limit" if self.unlimited else span

    @property
    def value_type(self) -> ValueType:
        return ValueType.INT if self.maximum <= INT32_MAX else ValueType.LONG

    def _read(self, value: object) -> int:
        amount = self.family.read(_text(value))
        if amount.denominator != 1:
            raise ValueError(f"{value!r} is not a whole number")
        return int(amount)


class Size(Count):
    family = units.SIZE

    def _read(self, value: object) -> int:
        # "0.1 GiB" falls between two bytes, and nobody means the fraction.
        has_unit = _text(value)[-1:].isalpha()
        return round(self.family.read(_text(value))) if has_unit else super()._read(value)


@dataclass(frozen=True)
class Duration(Count):
    """A time, kept in units of `kept_ms`. A number without a unit counts in `bare_ms`."""

    bare_ms: int = 1
    kept_ms: int = 1

    family: ClassVar[units.Units] = units.TIME

    def format(self, value: int) -> str | None:
        """As a number without a unit, if there is a whole one."""
        if value == UNLIMITED:
            return str(value)
        number, rest = divmod(value * self.kept_ms, self.bare_ms)
        return None if rest else str(number)

    def _read(self, value: object) -> int:
        if isinstance(value, timedelta):
            value = f"{value // timedelta(milliseconds=1)} ms"
        amount = self.family.read(_text(value), self.bare_ms) / self.kept_ms
        if amount.denominator != 1:
            raise ValueError(f"{value!r} is not a multiple of {self.kept_ms:,} ms")
        return int(amount)


@dataclass(frozen=True)
class Durations(Kind):
    """Times in ms, with commas between."""

    longest_ms: int
    max_count: int = 64

    value_type = ValueType.LIST

    def parse(self, value: object) -> tuple[int, ...]:
        parts = value if isinstance(value, list | tuple) else _text(value).strip("[]").split(",")
        if not 0 < len(parts) <= self.max_count:
            raise ValueError(f"it takes 1 to {self.max_count} times")
        return tuple(map(Duration(0, self.longest_ms).parse, parts))

    def format(self, value: tuple[int, ...]) -> str:
        return ",".join(map(str, value))


class Ratio(Kind):
    value_type = ValueType.DOUBLE

    def parse(self, value: object) -> float:
        try:
            ratio = float(_text(value))
        except ValueError:
            ratio = math.nan
        if not 0 <= ratio <= 1:
            raise ValueError(f"{value!r} is not a number from 0 to 1")
        return ratio


@dataclass(frozen=True)
class Endpoint(Kind):
    """An address, or with `optional` also `off`."""

    optional: bool = False

    def parse(self, value: object) -> Address | None:
        if isinstance(value, tuple) and len(value) == 2:
            value = str(Address(str(value[0]), value[1]))
        text = _text(value)
        if self.optional and text.lower() in ("", "off", "false"):
            return None
        return Address.parse(text)


class HostNames(Kind):
    """With commas between. A first label of `*` stands for any, and `*` alone for every name."""

    value_type = ValueType.LIST

    def parse(self, value: object) -> tuple[str, ...]:
        parts = value if isinstance(value, list | tuple) else _text(value).split(",")
        names = tuple(filter(None, (_text(part).lower().removesuffix(".") for part in parts)))
        for name in names:
            if not re.fullmatch(r"(\*|[a-z0-9_-]+)(\.[a-z0-9_-]+)*", name):
                raise ValueError(f"{name!r} is not a host's name, without a scheme or a port")
        return names

    def format(self, value: tuple[str, ...]) -> str:
        return ",".join(value)


class Directories(Kind):
    value_type = ValueType.LIST

    def parse(self, value: object) -> tuple[Path, ...]:
        if isinstance(value, str):
            value = [name.strip() for name in value.split(",") if name.strip()]
        names = value if isinstance(value, list | tuple) else [value]
        paths = tuple(self._path(name) for name in names)
        if not paths:
            raise ValueError("it needs at least one directory")
        if len({os.path.realpath(path) for path in paths}) < len(paths):
            raise ValueError("it names the same directory twice")
        return paths

    def format(self, value: tuple[Path, ...]) -> str:
        return ",".join(map(str, value))

    @staticmethod
    def _path(name: object) -> Path:
        if not isinstance(name, str | os.PathLike) or not name or "\0" in str(name):
            raise ValueError(f"{name!r} is not a path")
        try:
            return Path(name).expanduser()
        except RuntimeError:
            raise ValueError(f"{name!r} names a home directory that is not known") from None


class Directory(Kind):
    """One directory, or none."""

    def parse(self, value: object) -> Path | None:
        return Directories().parse([value])[0] if _text(value) else None


def _text(value: object) -> str:
    if isinstance(value, list | tuple | dict):
        raise ValueError(f"it takes one value, not {value!r}")
    return "" if value is None else str(value).strip()
