"""What a declaration looks like on the wire in one version."""

import dataclasses
from collections.abc import Sequence
from struct import Struct
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints
from uuid import UUID

from siltmq._errors import ErrorCode
from siltmq._kafka.codec.fields import NO_UUID, NullableSince, OfTenant, Since, Tag, Until

MAX_STRING_BYTES = 0x7FFF


class Number(NamedTuple):
    layout: Struct


class Id(NamedTuple):
    """A UUID."""


class Text(NamedTuple):
    nullable: bool
    is_name: bool


class Blob(NamedTuple):
    nullable: bool


class Array(NamedTuple):
    element: "Shape"
    nullable: bool


class Record(NamedTuple):
    cls: type
    fields: dict[str, "Shape"]
    absent: dict[str, Any]
    """The values of fields that this version lacks and that declare no default."""
    nullable: bool
    tagged: list["TaggedField"]
    """In the order of their tags."""


class TaggedField(NamedTuple):
    tag: int
    name: str
    shape: "Shape"
    default: Any


Shape = Number | Id | Text | Blob | Array | Record

_IMPLIED_LAYOUTS = {bool: Struct(">?"), ErrorCode: Struct(">h")}


def record_shape(cls: type, version: int, nullable: bool = False) -> Record:
    """Resolve the dataclass `cls` for one version."""
    hints = get_type_hints(cls, include_extras=True)
    fields, absent, tagged = {}, {}, []
    for field in dataclasses.fields(cls):
        hint = hints[field.name]
        tags = [marker.number for marker in _split(hint)[1] if isinstance(marker, Tag)]
        if not _exists(hint, version):
            if field.default is field.default_factory is dataclasses.MISSING:
                absent[field.name] = _zero(_shape(hint, version))
        elif tags:
            tagged.append(TaggedField(tags[0], field.name, _shape(hint, version), _default(field)))
        else:
            fields[field.name] = _shape(hint, version)
    return Record(cls, fields, absent, nullable, sorted(tagged))


def _default(field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    if field.default is dataclasses.MISSING:
        raise TypeError(f"the tagged field {field.name} needs a default")
    return field.default


def _split(hint: Any) -> tuple[Any, Sequence[object]]:
    """Return the bare type and its markers."""
    return (hint.__origin__, hint.__metadata__) if get_origin(hint) is Annotated else (hint, ())


def _exists(hint: Any, version: int) -> bool:
    return not any(
        (isinstance(marker, Since) and version < marker.version)
        or (isinstance(marker, Until) and version > marker.version)
        for marker in _split(hint)[1]
    )


def _shape(hint: Any, version: int) -> Shape:
    kind, markers = _split(hint)
    nullable = False
    if get_origin(kind) in (Union, UnionType):
        nullable = NoneType in get_args(kind)
        kind, inner = _split(get_args(kind)[0])
        markers = (*markers, *inner)
    for marker in markers:
        if isinstance(marker, Struct):
            return Number(marker)
        if isinstance(marker, NullableSince) and version < marker.version:
            nullable = False

    if kind in _IMPLIED_LAYOUTS:
        return Number(_IMPLIED_LAYOUTS[kind])
    if kind is UUID:
        return Id()
    if kind is str:
        return Text(nullable, any(isinstance(marker, OfTenant) for marker in markers))
    if kind is bytes:
        return Blob(nullable)
    if get_origin(kind) in (list, Sequence):
        return Array(_shape(get_args(kind)[0], version), nullable)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return record_shape(kind, version, nullable)
    raise TypeError(f"{hint} has no wire type")


def _zero(shape: Shape) -> Any:
    match shape:
        case Number():
            return 0
        case Id():
            return NO_UUID
        case Text(nullable=False):
            return ""
        case Blob(nullable=False):
            return b""
        case Array(nullable=False):
            return []
        case _:
            return None
