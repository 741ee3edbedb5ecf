"""Our declarations against kio's, which are generated from Kafka's own specifications."""

import dataclasses
import itertools
from datetime import UTC, datetime, timedelta
from types import NoneType
from typing import get_args, get_origin
from uuid import UUID

import pytest
from kio.schema.errors import ErrorCode

from siltmq._kafka.codec.shapes import Array, Record
from tests.kafka.codec.declared import MESSAGES
from tests.support.wire import serialize

NO_NULLS = -1
SAMPLES = {
    "bool": lambda n: n % 2 == 1,
    "int8": lambda n: n % 100,
    "int16": lambda n: 300 + n,
    "uint16": lambda n: 40_000 + n,
    "int32": lambda n: -70_000 - n,
    "int64": lambda n: (1 << 40) + n,
    "float64": lambda n: n + 0.25,
    "error_code": lambda n: ErrorCode(1 + n % 50),
    "string": lambda n: f"é{n}" * 50,
    "bytes": lambda n: bytes([n % 256]) * 200,
    "records": lambda n: bytes([n % 256]) * 200,
    "uuid": lambda n: UUID(int=n + 1),
    "timedelta_i32": lambda n: timedelta(seconds=n),
    "timedelta_i64": lambda n: timedelta(seconds=n),
    "datetime_i64": lambda n: datetime.fromtimestamp(n, UTC),
}


def untagged_fields(kio_class):
    return [field for field in dataclasses.fields(kio_class) if "tag" not in field.metadata]


def without_none(hint):
    return get_args(hint)[0] if NoneType in get_args(hint) else hint


def sample(hint, wire_type, numbers, null_depth):
    """A kio value with no two fields alike. Nullable fields at `null_depth` are null."""
    if NoneType in get_args(hint) and null_depth == 0:
        return None
    hint = without_none(hint)
    if get_origin(hint) is tuple:
        return tuple(sample(get_args(hint)[0], wire_type, numbers, null_depth) for _ in range(2))
    if not dataclasses.is_dataclass(hint):
        return SAMPLES[wire_type](next(numbers))
    fields = {
        field.name: sample(field.type, field.metadata.get("kafka_type"), numbers, null_depth - 1)
        for field in untagged_fields(hint)
    }
    return hint(**fields)


def paired_records(shape, hint):
    """Each of our structures, with kio's class for the same place in the message."""
    hint = without_none(hint)
    if isinstance(shape, Array):
        yield from paired_records(shape.element, get_args(hint)[0])
    elif isinstance(shape, Record):
        yield shape, hint
        for ours, theirs in zip(shape.fields.values(), untagged_fields(hint), strict=True):
            yield from paired_records(ours, theirs.type)


@pytest.mark.parametrize("declared", MESSAGES)
def test_what_kio_writes_is_read_and_written_back_unchanged(declared):
    assert declared.flexible == declared.kio_class.__flexible__
    for null_depth in (NO_NULLS, 1, 2, 3, 4):
        theirs = sample(declared.kio_class, None, itertools.count(), null_depth)
        data = serialize(theirs)
        assert declared.encode(declared.decode(data)) == data


@pytest.mark.parametrize("declared", MESSAGES)
def test_a_field_with_one_of_kafkas_names_stands_in_that_fields_place(declared):
    for shape, kio_class in paired_records(declared.shape, declared.kio_class):
        their_names = [field.name for field in untagged_fields(kio_class)]
        for ours, theirs in zip(shape.fields, their_names, strict=True):
            assert ours == theirs or ours not in their_names
