"""Messages to bytes. The function that writes a shape is built at first use, and kept."""

from collections.abc import Callable, Iterator
from functools import cache
from struct import Struct
from typing import Any

from siltmq._broker.access.names import strip
from siltmq._kafka.codec.fields import Encoded, Numbered, Shared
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

Write = Callable[[Any], bytes]
WriteSize = Callable[[int], bytes]

_INT16, _INT32 = Struct(">h"), Struct(">i")
_NO_TAGGED_FIELDS = b"\x00"
_PRESENT = b"\x01"


def encode(message: object, version: int, flexible: bool) -> bytes:
    """Write one message. A string too long for the protocol is cut to fit."""
    declaration: type = type(message)
    return _message_writer(declaration, version, flexible)(message)


def encode_in_pieces(message: object, version: int, flexible: bool) -> list[bytes]:
    """The same for a message with `Encoded` arrays, whose pieces are passed on and not copied."""
    declaration: type = type(message)
    return list(_pieces_writer(declaration, version, flexible)(message))


def encode_count(count: int, flexible: bool) -> bytes:
    """What precedes an array's elements."""
    return _compact_size(count) if flexible else _INT32.pack(count)


def encode_name(name: str, flexible: bool) -> bytes:
    """A `Name` that fits the protocol, and is likely to be short."""
    data, sizes = (strip(name) if "@" in name else name).encode(), _SHORT_SIZES[flexible]
    if len(data) < len(sizes):
        return sizes[len(data)] + data
    return (_compact_size if flexible else _INT16.pack)(len(data)) + data


@cache
def _pieces_writer(cls: type, version: int, flexible: bool) -> Callable[[Any], Iterator[bytes]]:
    return _record_in_pieces(record_shape(cls, version), flexible)


def _record_in_pieces(shape: Record, flexible: bool) -> Callable[[Any], Iterator[bytes]]:
    writers = [(name, _writer(field, flexible)) for name, field in shape.fields.items()]
    write_tagged = _tagged_fields(shape)
    nested = {
        name: _record_in_pieces(field, flexible)
        for name, field in shape.fields.items()
        if isinstance(field, Record)
    }

    def write(record: Any) -> Iterator[bytes]:
        if shape.nullable:
            yield _PRESENT
        for name, write_field in writers:
            value = getattr(record, name)
            if isinstance(value, Encoded):
                yield encode_count(value.length, flexible)
                yield from value.pieces
            elif name in nested and value is not None:
                yield from nested[name](value)
            else:
                yield write_field(value)
        if flexible:
            yield write_tagged(record)

    return write


@cache
def _message_writer(cls: type, version: int, flexible: bool) -> Write:
    return _writer(record_shape(cls, version), flexible)


def _writer(shape: Shape, flexible: bool) -> Write:
    short_size = _compact_size if flexible else _INT16.pack
    long_size = _compact_size if flexible else _INT32.pack
    match shape:
        case Number(layout):
            return layout.pack
        case Id():
            return lambda value: value.bytes
        case Text(nullable, is_name):
            return _sized(_own_name if is_name else _utf8, short_size, nullable)
        case Blob(nullable):
            return _sized(bytes, long_size, nullable)
        case Array():
            return _array(shape, long_size, flexible)
        case Record(nullable=nullable):
            write = _record(shape, flexible)
            return _optional(write) if nullable else write


def _compact_size(size: int) -> bytes:
    return _varint(size + 1)


def _varint(value: int) -> bytes:
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


_SHORT_SIZES = [list(map(size, range(256))) for size in (_INT16.pack, _compact_size)]


def _utf8(text: str) -> bytes:
    # An error message may quote a name that is itself as long as a string can be.
    data = text.encode(errors="replace")
    if len(data) > MAX_STRING_BYTES:
        return data[:MAX_STRING_BYTES].decode(errors="ignore").encode()
    return data


def _own_name(qualified: str) -> bytes:
    return _utf8(strip(qualified))


def _sized(to_bytes: Write, write_size: WriteSize, nullable: bool) -> Write:
    null = write_size(-1 if nullable else 0)

    def write(value: Any) -> bytes:
        if value is None:
            return null
        data = to_bytes(value)
        return write_size(len(data)) + data

    return write


def _array(shape: Array, write_size: WriteSize, flexible: bool) -> Write:
    null = write_size(-1 if shape.nullable else 0)
    write_element = _writer(shape.element, flexible)

    def write(elements: Any) -> bytes:
        if elements is None:
            return null
        if isinstance(elements, Shared):
            elements.encoded = elements.encoded or write(elements.elements)
            return elements.encoded
        if isinstance(elements, Numbered):
            copies = _copies(elements, write_element, _index_position(shape.element))
            return write_size(len(elements.keys)) + copies
        return write_size(len(elements)) + b"".join(map(write_element, elements))

    return write


def _copies(elements: Numbered[Any], write_element: Write, index_position: int) -> bytes:
    """Encode each template once, and splice every index into one, with no loop in Python."""
    heads, tails = {}, {}
    for key, template in elements.templates.items():
        data = write_element(template)
        heads[key], tails[key] = data[:index_position], data[index_position + _INT32.size :]
    pieces = [b""] * (3 * len(elements.keys))
    pieces[0::3] = map(heads.__getitem__, elements.keys)
    pieces[1::3] = map(_INT32.pack, range(elements.start, elements.start + len(elements.keys)))
    pieces[2::3] = map(tails.__getitem__, elements.keys)
    return b"".join(pieces)


def _index_position(element: Shape) -> int:
    position = 0
    for name, field in element.fields.items() if isinstance(element, Record) else ():
        if name == "partition_index":
            return position
        if not isinstance(field, Number):
            break
        position += field.layout.size
    raise TypeError("a Numbered element needs a partition_index with only numbers before it")


def _record(shape: Record, flexible: bool) -> Write:
    writers = [(name, _writer(field, flexible)) for name, field in shape.fields.items()]
    if flexible and shape.tagged:
        write_tagged = _tagged_fields(shape)
        return lambda record: b"".join(
            [*(write(getattr(record, name)) for name, write in writers), write_tagged(record)]
        )
    end = _NO_TAGGED_FIELDS if flexible else b""
    return lambda record: b"".join([write(getattr(record, name)) for name, write in writers]) + end


def _tagged_fields(shape: Record) -> Write:
    writers = [(field, _writer(field.shape, flexible=True)) for field in shape.tagged]

    def write(record: Any) -> bytes:
        written = []
        for field, write_field in writers:
            if (value := getattr(record, field.name)) != field.default:
                data = write_field(value)
                written.append(_varint(field.tag) + _varint(len(data)) + data)
        return _varint(len(written)) + b"".join(written)

    return write


def _optional(write: Write) -> Write:
    return lambda record: b"\xff" if record is None else _PRESENT + write(record)
