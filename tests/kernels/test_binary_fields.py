"""The fields of a binary header, against the tests' own writer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.binary_fields import read_fields, write_fields

PAIRS = st.lists(st.tuples(st.text(max_size=3), st.text(max_size=20)), max_size=5)


def written(pairs):
    encoded = [(name.encode(), value.encode()) for name, value in pairs]
    return b"".join(len(n).to_bytes(2) + n + len(v).to_bytes(4) + v for n, v in encoded)


@given(PAIRS)
def test_fields_are_read_and_written_as_python_would(pairs):
    assert read_fields(written(pairs)) == dict(pairs)
    assert write_fields(dict(pairs)) == written(dict(pairs).items())


def test_a_field_that_is_cut_short_anywhere_is_refused():
    whole = written([("name", "value")])
    for size in range(1, len(whole)):
        with pytest.raises(ValueError, match="past its end"):
            read_fields(memoryview(whole)[:size])


@pytest.mark.parametrize("data", [b"\0\1\xff\0\0\0\0", b"\0\0\0\0\0\1\xff"])
def test_a_name_or_value_that_is_no_text_is_refused(data):
    with pytest.raises(ValueError, match="utf-8"):
        read_fields(data)


def test_half_of_a_character_is_written_as_a_question_mark():
    assert write_fields({"n": "a\udc80"}) == written([("n", "a?")])
