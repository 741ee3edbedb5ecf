"""The words in which messages are declared."""

from collections.abc import Mapping, Sequence
from struct import Struct
from typing import Annotated, Generic, NamedTuple, TypeVar
from uuid import UUID

T = TypeVar("T")

Int8 = Annotated[int, Struct(">b")]
Int16 = Annotated[int, Struct(">h")]
UInt16 = Annotated[int, Struct(">H")]
Int32 = Annotated[int, Struct(">i")]
Int64 = Annotated[int, Struct(">q")]
Float64 = Annotated[float, Struct(">d")]

NO_UUID = UUID(int=0)


class OfTenant:
    """The string is a name that each tenant has for itself."""


Name = Annotated[str, OfTenant()]
"""Of a topic, a group or a transactional id: the client's on the wire, and qualified in here."""


class VersionMarker:
    """Ties something about a field to a version of its API."""

    def __init__(self, version: int) -> None:
        self.version = version


class Since(VersionMarker):
    """The field exists from this version on."""


class Until(VersionMarker):
    """The field exists up to and including this version."""


class NullableSince(VersionMarker):
    """Null is allowed from this version on. Before it, None is written as empty."""


class Tag:
    """The field is one of the tagged ones that end a structure in flexible versions."""

    def __init__(self, number: int) -> None:
        self.number = number


class Numbered(Generic[T]):
    """A long array of partitions that are copies of a few templates, with no object for each.

    Element `i` is `templates[keys[i]]` with its `partition_index` set to `start + i`. Declare the
    field as `list[T] | Numbered[T]`; it decodes to a list.
    """

    def __init__(self, templates: Mapping[int, T], keys: Sequence[int], start: int = 0) -> None:
        self.templates = templates
        self.keys = keys
        self.start = start


class Encoded(NamedTuple):
    """An array whose elements are bytes already. Only `encode_in_pieces` takes one.

    Declare the field as `list[T] | Encoded`; it decodes to a list.
    """

    length: int
    pieces: list[bytes]


class Shared(Generic[T]):
    """An array that many parts of one reply have in common, and that is encoded only once.

    Declare the field as `list[T] | Shared[T]`; it decodes to a list.
    """

    def __init__(self, elements: Sequence[T] | Numbered[T]) -> None:
        self.elements = elements
        self.encoded: bytes | None = None
