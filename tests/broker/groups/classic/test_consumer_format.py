import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._broker.groups.classic.consumer_format import assigned_partitions, topic_names
from tests.support.group_requests import subscription


@given(st.sets(st.text(max_size=20)), st.binary())
def test_topics_are_read_whatever_a_newer_version_adds(topics, newer_fields):
    assert set(topic_names(subscription(*topics) + newer_fields)) == topics


@pytest.mark.parametrize(
    "metadata",
    [
        b"",
        subscription("orders")[:10],
        struct.pack(">hi", 0, -1),
        struct.pack(">hi", 0, 2**31 - 1),
        struct.pack(">hih", 0, 1, 1) + b"\xff",
    ],
)
def test_anything_else_is_not_a_subscription(metadata):
    with pytest.raises((struct.error, ValueError)):
        list(topic_names(metadata))


def test_an_assignment_is_read_up_to_its_first_flaw():
    first, second = (
        struct.pack(">H1si2i", 1, b"a", 2, 70_000, 1),
        struct.pack(">H1sii", 1, b"b", 1, 5),
    )
    whole = struct.pack(">hi", 3, 2) + first + second

    def read(assignment):
        return [(name, list(partitions)) for name, partitions in assigned_partitions(assignment)]

    assert read(whole + b"user data") == [("a", [70_000, 1]), ("b", [5])]
    for missing in range(1, len(second) + 1):
        assert read(whole[:-missing]) == [("a", [70_000, 1])]
    assert read(b"") == []
