"""Kafka's wire format, driven by typed declarations.

A message is a dataclass whose fields stand in wire order:

    @dataclass(slots=True, kw_only=True)
    class Request:
        group_id: Name
        timeout_ms: Int32
        topics: Annotated[list[Topic] | None, NullableSince(2)]
        retention_ms: Annotated[Int64, Since(2), Until(4)] = -1

A field is `bool`, `Int8` to `Int64`, `ErrorCode`, `str`, `bytes`, `UUID`, another such dataclass,
or a `list` or `Sequence` of those; `| None` makes it nullable. In a version that lacks it, a field
is not written, and reads as its default, or else as None, zero or empty. A field with a `Tag`
needs a default, and is written only if it differs from it. Other tagged fields are skipped.

A `Name` is a `str` that is qualified for the caller's tenant when it is read, and stripped when it
is written, so that handlers see only qualified names and clients only their own.
"""

from siltmq._kafka.codec.decoding import decode
from siltmq._kafka.codec.encoding import encode, encode_count, encode_in_pieces, encode_name
from siltmq._kafka.codec.fields import (
    NO_UUID,
    Encoded,
    Float64,
    Int8,
    Int16,
    Int32,
    Int64,
    Name,
    NullableSince,
    Numbered,
    Shared,
    Since,
    Tag,
    UInt16,
    Until,
)
from siltmq._kafka.codec.reader import MAX_ELEMENTS

__all__ = [
    "MAX_ELEMENTS",
    "NO_UUID",
    "Encoded",
    "Float64",
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "Name",
    "NullableSince",
    "Numbered",
    "Shared",
    "Since",
    "Tag",
    "UInt16",
    "Until",
    "decode",
    "encode",
    "encode_count",
    "encode_in_pieces",
    "encode_name",
]
