"""Bounds-checked reads from the bytes of one request."""

from collections.abc import Callable, Mapping
from struct import Struct
from struct import error as struct_error
from typing import Any

from siltmq._errors import MalformedError

MAX_ELEMENTS = 250_000
"""The most array elements and tagged fields in one request, all of its arrays together.

An element of two bytes costs a Python object and a few microseconds, so the limit on a request's
size bounds neither memory nor time. This one admits 100,000 partitions, even in as many topics.
"""

_LAST_VARINT_SHIFT = 28

KnownTags = Mapping[int, tuple[str, Callable[["Reader"], Any]]]
"""For each tag, the field's name and what reads it."""


class Reader:
    """A position in a request, and what is left of its allowance of elements."""

    __slots__ = ("_data", "_elements_left", "_position", "tenant")

    def __init__(self, data: memoryview, tenant: str) -> None:
        self.tenant = tenant
        self._data = data
        self._position = 0
        self._elements_left = MAX_ELEMENTS

    def number(self, layout: Struct) -> Any:
        try:
            (value,) = layout.unpack_from(self._data, self._position)
        except struct_error:
            raise MalformedError("the request ends inside a number") from None
        self._position += layout.size
        return value

    def varint(self) -> int:
        value = shift = 0
        while True:
            try:
                byte = self._data[self._position]
            except IndexError:
                raise MalformedError("the request ends inside a varint") from None
            self._position += 1
            if shift == _LAST_VARINT_SHIFT and byte > 0x0F:
                raise MalformedError("a varint is longer than 32 bits")
            if byte < 0x80:
                return value | byte << shift
            value |= (byte & 0x7F) << shift
            shift += 7

    def take(self, size_bytes: int) -> bytes:
        """Return a copy of the next bytes, since the buffer under them is reused."""
        start = self._position
        self._skip(size_bytes)
        return self._data[start : self._position].tobytes()

    def admit(self, count: int) -> None:
        """Check a count of elements before anything is allocated for them."""
        if count > len(self._data) - self._position:
            raise MalformedError(f"{count:,} elements can't fit in the rest of the request")
        self._elements_left -= count
        if self._elements_left < 0:
            raise MalformedError(f"the request has more than {MAX_ELEMENTS:,} elements")

    def tagged_fields(self, known: KnownTags, values: dict[str, Any]) -> None:
        """Read those that are known into `values`, and skip the others."""
        if count := self.varint():
            self.admit(count)
            for _ in range(count):
                tag, size_bytes = self.varint(), self.varint()
                if tag not in known:
                    self._skip(size_bytes)
                    continue
                name, read = known[tag]
                end = self._position + size_bytes
                values[name] = read(self)
                if self._position != end:
                    raise MalformedError(f"tagged field {tag} is not {size_bytes:,} bytes long")

    def _skip(self, size_bytes: int) -> None:
        if size_bytes > len(self._data) - self._position:
            raise MalformedError(f"a field of {size_bytes:,} bytes runs past the request's end")
        self._position += size_bytes
