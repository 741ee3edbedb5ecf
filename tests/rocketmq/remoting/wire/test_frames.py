from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._errors import ErrorCode, MalformedError
from siltmq._rocketmq.remoting.wire import frames
from siltmq._rocketmq.remoting.wire.codes import RemotingError, ResponseCode, response_code
from siltmq._rocketmq.remoting.wire.command import Command, Encoding
from tests.support.remoting import frame, framed, parse

INT32 = st.integers(-(1 << 31), (1 << 31) - 1)
FIELDS = st.dictionaries(st.text(max_size=8), st.text(max_size=20), max_size=4)
JAVA_RETRIES = {1, 2, 14, 16, 17}


def decode(data):
    frames.check_prefix(memoryview(data), 1 << 20)
    command, size = frames.decode(memoryview(data + b"next"))
    assert size == len(data)
    return command


@given(st.integers(0, 32767), FIELDS, st.binary(max_size=9), INT32, st.booleans())
def test_a_request_is_read_as_it_was_written(code, fields, body, opaque, binary):
    found = decode(frame(code, fields, body, opaque=opaque, flag=2, binary=binary, version=9))
    assert found == Command(code, fields, body, opaque, 2, "", "JAVA", 9, Encoding(binary))


@given(FIELDS, st.text(max_size=9), INT32, st.sampled_from(Encoding))
def test_a_response_is_written_as_clients_read_it(fields, remark, opaque, encoding):
    data = b"".join(frames.encode(encoding, 17, opaque, 1, fields, [b"a", b"b"], remark))
    found = parse(data[4:])
    assert int.from_bytes(data[:4]) == len(data) - 4
    assert tuple(vars(found).values()) == (17, fields, b"ab", opaque, 1, remark, bool(encoding))


@given(FIELDS, st.booleans(), st.integers(0, 200), st.integers(0, 9), st.binary(max_size=5))
def test_a_mangled_header_is_read_or_called_malformed(fields, binary, at, cut, added):
    header = frame(310, fields, binary=binary)[8:]
    at %= len(header)
    with suppress(MalformedError):
        found = decode(framed(header[:at] + added + header[at + cut :], b"body", binary))
        assert found.body == b"body"
        assert all(type(text) is str for pair in found.fields.items() for text in pair)
        frames.encode(found.encoding, 0, found.opaque, 1, found.fields)


@pytest.mark.parametrize(
    "header",
    [
        b"[]",
        b"{}",
        b'{"code":"10"}',
        b'{"code":10,"opaque":4294967296}',
        b'{"code":10,"extFields":[1]}',
        b'{"code":10,"extFields":{"a":{}}}',
        b'{"code":10,"extFields":{"a":"\\ud800"}}',
        b'{"code":10,"remark":"\xff"}',
        b'{"code":' + b"9" * 5000 + b"}",
        b"[" * 100_000,
    ],
    ids=lambda header: str(header[:40]),
)
def test_a_json_header_of_the_wrong_shape_is_malformed(header):
    with pytest.raises(MalformedError):
        decode(framed(header))


def test_unquoted_values_are_read_as_their_text():
    header = b'{"code":10, "language":"CPP","extFields":{"n":-4,"b":true,"gone":null}}'
    assert decode(framed(header)).fields == {"n": "-4", "b": "true"}


@pytest.mark.parametrize("text", ["", "x", "1.5", " 1", "1_0", "\u0661", str(1 << 63)])
def test_a_field_that_is_no_number_is_refused_by_its_name(text):
    with pytest.raises(RemotingError, match="queueId") as raised:
        Command(10, {"queueId": text}).integer("queueId")
    assert raised.value.code == ResponseCode.INVALID_PARAMETER


@pytest.mark.parametrize(
    ("errors", "is_retried"),
    [
        ("NOT_LEADER_OR_FOLLOWER NOT_ENOUGH_REPLICAS_AFTER_APPEND KAFKA_STORAGE_ERROR", True),
        ("REQUEST_TIMED_OUT UNKNOWN_TOPIC_OR_PARTITION NOT_ENOUGH_REPLICAS", True),
        ("MESSAGE_TOO_LARGE INVALID_RECORD INVALID_TOPIC_EXCEPTION POLICY_VIOLATION", False),
    ],
)
def test_producers_retry_exactly_what_may_yet_succeed(errors, is_retried):
    for name in errors.split():
        assert (response_code(ErrorCode[name]) in JAVA_RETRIES) == is_retried


def test_no_refusal_gets_a_code_that_producers_take_for_sent():
    assert not {response_code(error) for error in ErrorCode} & {0, 10, 11, 12}
