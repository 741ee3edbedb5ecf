from dataclasses import dataclass, replace
from typing import Annotated

import pytest

from siltmq._kafka.codec import Int16, Int32, NullableSince, Numbered, Shared, decode, encode


@dataclass
class Refusal:
    message: Annotated[str | None, NullableSince(1)]


@dataclass
class Partition:
    error_code: Int16
    partition_index: Int32
    replicas: list[Int32]


@dataclass
class Topic:
    partitions: list[Partition] | Numbered[Partition] | Shared[Partition]


@dataclass
class Untyped:
    count: int


both_forms = pytest.mark.parametrize("flexible", [False, True])


def round_trip(message, version=0, flexible=False):
    return decode(type(message), memoryview(encode(message, version, flexible)), version, flexible)


@both_forms
def test_an_overlong_string_is_cut_between_characters(flexible):
    assert round_trip(Refusal("é" * 40_000), flexible=flexible).message == "é" * 16_383


def test_a_lone_surrogate_is_replaced():
    assert round_trip(Refusal("bad \udc80 path")).message == "bad ? path"


@both_forms
def test_none_is_written_as_empty_before_the_version_that_allows_null(flexible):
    assert round_trip(Refusal(None), 0, flexible).message == ""
    assert round_trip(Refusal(None), 1, flexible).message is None


@both_forms
@pytest.mark.parametrize("keys", [[], [4], [4, -1, 4] * 100], ids=len)
def test_a_numbered_array_has_the_bytes_of_the_list_it_stands_for(flexible, keys):
    templates = {4: Partition(0, 0, [1, 2]), -1: Partition(5, 0, [])}
    listed = [replace(templates[key], partition_index=i) for i, key in enumerate(keys, 7)]
    numbered = Numbered(templates, keys, start=7)
    assert encode(Topic(numbered), 0, flexible) == encode(Topic(listed), 0, flexible)


def test_a_shared_array_is_encoded_only_once():
    partitions = [Partition(0, 3, [1])]
    expected = encode(Topic(partitions), 0, True)
    topic = Topic(Shared(partitions))
    assert encode(topic, 0, True) == expected
    partitions.clear()
    assert encode(topic, 0, True) == expected


def test_a_number_must_declare_its_width():
    with pytest.raises(TypeError, match="no wire type"):
        encode(Untyped(1), 0, False)
