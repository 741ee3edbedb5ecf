"""Turns an annotated class into a message class of Google's protobuf library."""

import inspect
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar, cast, dataclass_transform
from typing import get_args as arguments_of
from typing import get_origin as origin_of

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)

T = TypeVar("T", bound="Proto")

# Our own, since a program that embeds the broker may also load Apache's stubs.
_POOL = descriptor_pool.DescriptorPool()
_SCALARS = {
    bool: FieldDescriptorProto.TYPE_BOOL,
    bytes: FieldDescriptorProto.TYPE_BYTES,
    float: FieldDescriptorProto.TYPE_FLOAT,
    str: FieldDescriptorProto.TYPE_STRING,
}


class Proto:
    """What a declared class can do. A field that is absent reads as empty."""

    if TYPE_CHECKING:

        @classmethod
        def FromString(cls, data: bytes) -> Self: ...  # noqa: N802

        def SerializeToString(self) -> bytes: ...  # noqa: N802

        def HasField(self, name: str) -> bool: ...  # noqa: N802


class _Field(NamedTuple):
    number: int
    is_wide: bool
    is_optional: bool


def field(number: int, *, is_wide: bool = False, is_optional: bool = False) -> Any:
    """An integer has 32 bits unless it `is_wide`. If it `is_optional`, empty is not absent."""
    return _Field(number, is_wide, is_optional)


@dataclass_transform(kw_only_default=True)
def declare(outline: type[T]) -> type[T]:
    name = outline.__name__
    file = FileDescriptorProto(name=name, syntax="proto3")
    message = file.message_type.add(name=name)
    for field_name, kind in inspect.get_annotations(outline).items():
        _add_field(file, message, field_name, kind, getattr(outline, field_name))
    _POOL.Add(file)
    return cast(type[T], message_factory.GetMessageClass(_POOL.FindMessageTypeByName(name)))


def _add_field(
    file: FileDescriptorProto, message: DescriptorProto, name: str, kind: Any, facts: _Field
) -> None:
    added = message.field.add(name=name, number=facts.number)
    added.label = added.LABEL_REPEATED if origin_of(kind) else added.LABEL_OPTIONAL
    if facts.is_optional:
        added.proto3_optional, added.oneof_index = True, len(message.oneof_decl)
        message.oneof_decl.add(name=f"_{name}")
    if origin_of(kind) is dict:
        entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
        entry.options.map_entry = True
        _add_field(file, entry, "key", arguments_of(kind)[0], field(1))
        _add_field(file, entry, "value", arguments_of(kind)[1], field(2))
        added.type, added.type_name = added.TYPE_MESSAGE, f".{message.name}.{entry.name}"
        return
    if origin_of(kind) is list:
        (kind,) = arguments_of(kind)
    if kind in _SCALARS:
        added.type = _SCALARS[kind]
    elif kind is int:  # which an enum is too, on the wire
        added.type = added.TYPE_INT64 if facts.is_wide else added.TYPE_INT32
    else:
        added.type, added.type_name = added.TYPE_MESSAGE, f".{kind.__name__}"
        if kind.__name__ not in file.dependency:
            file.dependency.append(kind.__name__)
