"""Bytes to messages. The function that reads a shape is built at first use, and kept."""

from collections.abc import Callable
from copy import copy
from functools import cache
from struct import Struct
from typing import Any, TypeVar
from uuid import UUID

from siltmq._broker.access.names import DEFAULT_TENANT, qualify
from siltmq._errors import MalformedError
from siltmq._kafka.codec.fields import NO_UUID
from siltmq._kafka.codec.reader import Reader
from siltmq._kafka.codec.shapes import (
    MAX_STRING_BYTES,
    Array,
    Blob,
    Id,
    Number,
    Record,
    Shape,
    Text,
    record_shape,
)

M = TypeVar("M")
Read = Callable[[Reader], Any]

_INT8, _INT16, _INT32 = Struct(">b"), Struct(">h"), Struct(">i")


def decode(
    cls: type[M], body: memoryview, version: int, flexible: bool, tenant: str = DEFAULT_TENANT
) -> M:
    """Read one message, or raise `MalformedError`. The result holds no reference to `body`.

    Bytes after the message are ignored, as Kafka ignores them; some clients send a few.
    """
    declaration: type = cls
    message: M = _message_reader(declaration, version, flexible)(Reader(body, tenant))
    return message


@cache
def _message_reader(cls: type, version: int, flexible: bool) -> Read:
    return _reader(record_shape(cls, version), flexible)


def _reader(shape: Shape, flexible: bool) -> Read:
    match shape:
        case Number(layout):
            return lambda reader: reader.number(layout)
        case Id():
            return _read_id
        case Text(nullable, is_name):
            return _sized(_read_name if is_name else _read_text, _INT16, nullable, flexible)
        case Blob(nullable):
            return _sized(Reader.take, _INT32, nullable, flexible)
        case Array(element, nullable):
            return _sized(_elements(_reader(element, flexible)), _INT32, nullable, flexible)
        case Record(nullable=nullable):
            read = _record(shape, flexible)
            return _optional(read) if nullable else read


def _sized(
    read_content: Callable[[Reader, int], Any], prefix: Struct, nullable: bool, flexible: bool
) -> Read:
    """Read a length or count, where -1 is null, and then that much content."""

    def read(reader: Reader) -> Any:
        size = reader.varint() - 1 if flexible else reader.number(prefix)
        if size >= 0:
            return read_content(reader, size)
        if not nullable:
            raise MalformedError("a required field is null")
        return None

    return read


def _read_id(reader: Reader) -> UUID:
    number = int.from_bytes(reader.take(16))
    # Most ids in requests are absent, and a UUID is slow to make.
    return UUID(int=number) if number else NO_UUID


def _read_text(reader: Reader, size_bytes: int) -> str:
    if size_bytes > MAX_STRING_BYTES:
        raise MalformedError(f"a string of {size_bytes:,} bytes is too long")
    try:
        return reader.take(size_bytes).decode()
    except UnicodeDecodeError:
        raise MalformedError("a string is not UTF-8") from None


def _read_name(reader: Reader, size_bytes: int) -> str:
    return qualify(reader.tenant, _read_text(reader, size_bytes))


def _elements(read_element: Read) -> Callable[[Reader, int], list[Any]]:
    def read(reader: Reader, count: int) -> list[Any]:
        reader.admit(count)
        return [read_element(reader) for _ in range(count)]

    return read


def _record(shape: Record, flexible: bool) -> Read:
    cls = shape.cls
    fields = [(name, _reader(field, flexible)) for name, field in shape.fields.items()]
    fields += [(name, _constant(value)) for name, value in shape.absent.items()]
    tagged = {field.tag: (field.name, _reader(field.shape, True)) for field in shape.tagged}

    def read(reader: Reader) -> Any:
        values = {}
        for name, read_field in fields:
            values[name] = read_field(reader)
        if flexible:
            reader.tagged_fields(tagged, values)
        return cls(**values)

    return read


def _constant(value: object) -> Read:
    return lambda _: copy(value)


def _optional(read: Read) -> Read:
    return lambda reader: None if reader.number(_INT8) < 0 else read(reader)
