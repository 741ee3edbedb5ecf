import pytest
from hypothesis import given
from hypothesis import strategies as st
from kio.schema.request_header import v1, v2

from siltmq._errors import MalformedError
from siltmq._kernels.wire import read_client_id
from tests.support.wire import serialize

START = bytes(8)


@given(st.none() | st.text(), st.booleans())
def test_the_client_id_and_the_start_of_the_body_are_found(client_id, flexible):
    cls = (v2 if flexible else v1).RequestHeader
    header = serialize(
        cls(request_api_key=0, request_api_version=3, correlation_id=1, client_id=client_id)
    )
    assert read_client_id(header + b"body", flexible) == (client_id or "", len(header))
    for size in range(len(header)):
        with pytest.raises(MalformedError):
            read_client_id(header[:size], flexible)


def test_a_client_is_not_refused_for_its_name():
    assert read_client_id(START + b"\0\2a\xff", False) == ("a\ufffd", 12)


def test_unknown_tagged_fields_are_skipped():
    header = START + b"\0\0" + b"\2" + b"\5\3abc" + b"\x80\1\0"
    assert read_client_id(header + b"body", True) == ("", len(header))


@pytest.mark.parametrize(
    "rest",
    [
        b"\xff\xfe\0",
        b"\0\0\xff\xff\xff\xff\x7f",
        b"\0\0\1\0\xff\xff\xff\xff\x7f",
        b"\0\0" + b"\x80" * 9,
    ],
)
def test_impossible_lengths_are_malformed(rest):
    with pytest.raises(MalformedError):
        read_client_id(START + rest + bytes(20), True)
