import struct
import tracemalloc
from dataclasses import dataclass
from typing import Annotated

import pytest

from siltmq._errors import MalformedError
from siltmq._kafka.codec import (
    MAX_ELEMENTS,
    Int8,
    Int32,
    NullableSince,
    Since,
    Tag,
    Until,
    decode,
    encode,
)


@dataclass
class Named:
    name: str


@dataclass
class Payload:
    data: bytes


@dataclass
class Row:
    cells: list[Int8]


@dataclass
class Table:
    rows: list[Row]


@dataclass(kw_only=True)
class Evolving:
    old: Annotated[Int32, Until(0)] = -1
    label: Annotated[str | None, NullableSince(1)]
    added: Annotated[list[Int32], Since(1)]


@dataclass
class Tagged:
    note: Annotated[str | None, Tag(200)] = None
    level: Annotated[Int8, Tag(1)] = -1


def read(cls, data, version=0, flexible=False):
    return decode(cls, memoryview(data), version, flexible)


@pytest.mark.parametrize(
    ("cls", "data", "flexible", "complaint"),
    [
        (Named, b"\x00\x02\xc3\x28", False, "not UTF-8"),
        (Named, b"\xff\xff", False, "null"),
        (Named, b"\x00\x00", True, "null"),
        (Named, b"\x00\x05abc", False, "past the request's end"),
        (Named, b"\x81\x80\x02" + bytes(32_769), True, "too long"),
        (Named, b"\x80\x80\x80\x80\x80\x01", True, "longer than 32 bits"),
        (Named, b"\xff\xff\xff\xff\x7f", True, "longer than 32 bits"),
        (Named, b"\x01\x01\x00\x7f", True, "past the request's end"),
        (Payload, b"\x7f\xff\xff\xff", False, "past the request's end"),
        (Payload, b"\xff\xff\xff\xff", False, "null"),
        (Table, b"\x7f\xff\xff\xff", False, "can't fit"),
        (Table, b"\xff\xff\xff\xff\x0f", True, "can't fit"),
        (Table, b"\x80\x00\x00\x00", False, "null"),
        (Tagged, b"\x01\x01\x02\x07\x07", True, "not 2 bytes long"),
        (Tagged, b"\x01\x01\x00\x07", True, "not 0 bytes long"),
    ],
    ids=lambda value: value[:8].hex() if isinstance(value, bytes) else None,
)
def test_bad_bytes_are_malformed(cls, data, flexible, complaint):
    with pytest.raises(MalformedError, match=complaint):
        read(cls, data, flexible=flexible)


def test_a_field_that_a_version_lacks_reads_as_its_default_or_as_empty():
    assert read(Evolving, b"\x00\x00\x00\x07\x00\x00") == Evolving(old=7, label="", added=[])
    assert read(Evolving, b"\xff\xff\x00\x00\x00\x00", 1) == Evolving(old=-1, label=None, added=[])


def test_requests_do_not_share_the_empty_list_of_an_absent_field():
    read(Evolving, bytes(6)).added.append(1)
    assert read(Evolving, bytes(6)).added == []


def test_null_is_malformed_before_the_version_that_allows_it():
    with pytest.raises(MalformedError, match="null"):
        read(Evolving, b"\x00\x00\x00\x07\xff\xff")


def test_unknown_tagged_fields_are_skipped():
    row = b"\x02\x07" + b"\x02" + b"\x00\x03abc" + b"\x90\x01\x00"
    assert read(Table, b"\x03" + row + row + b"\x00", flexible=True) == Table([Row([7])] * 2)


@pytest.mark.parametrize(
    ("message", "data"),
    [
        (Tagged(), b"\x00"),
        (Tagged(level=7), b"\x01" + b"\x01\x01\x07"),
        (Tagged("ab", 7), b"\x02" + b"\x01\x01\x07" + b"\xc8\x01\x03\x03ab"),
    ],
)
def test_tagged_fields_stand_in_the_order_of_their_tags_unless_they_have_the_default(message, data):
    assert encode(message, 0, True) == data
    assert read(Tagged, data, flexible=True) == message


def test_a_known_tagged_field_is_found_among_unknown_ones():
    data = b"\x03" + b"\x00\x02ab" + b"\x01\x01\x07" + b"\x02\x00"
    assert read(Tagged, data, flexible=True) == Tagged(level=7)


def test_bytes_after_the_message_are_ignored():
    assert read(Named, b"\x00\x01a\x00\x00") == Named("a")


def test_the_buffer_may_be_reused_and_resized_after_decoding():
    buffer = bytearray(b"\x00\x00\x00\x03abc")
    with memoryview(buffer) as body:
        payload = decode(Payload, body, 0, False)
    buffer[:] = bytes(100)
    assert payload == Payload(b"abc")


def test_the_cap_on_elements_counts_all_arrays_together():
    half = MAX_ELEMENTS // 2
    fits = Table([Row([0] * (half - 1))] * 2)
    assert read(Table, encode(fits, 0, False)) == fits
    with pytest.raises(MalformedError, match="more than 250,000 elements"):
        read(Table, encode(Table([Row([0] * (half - 1)), Row([0] * half)]), 0, False))


def test_tagged_fields_count_against_the_cap():
    million_tags = b"\xc0\x84\x3d" + bytes(2_000_000)
    with pytest.raises(MalformedError, match="more than 250,000 elements"):
        read(Named, b"\x01" + million_tags, flexible=True)


def test_a_request_full_of_tiny_elements_is_refused_before_any_is_built():
    data = struct.pack(">i", 5_000_000) + bytes(20_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(MalformedError):
            read(Table, data)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1_000_000


def test_a_hundred_thousand_partitions_fit_even_in_as_many_topics():
    table = Table([Row([1])] * 100_000)
    assert read(Table, encode(table, 0, True), flexible=True) == table
