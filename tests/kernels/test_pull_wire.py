"""The kernel against the Python that it stands in for."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.pull_wire import found_head, read_pull
from siltmq._rocketmq.remoting.wire import frames
from siltmq._rocketmq.remoting.wire.command import IS_RESPONSE, Encoding
from tests.kernels.garbage import mangle
from tests.support.classic_consumers import pull_fields
from tests.support.remoting import frame

NUMBERS = "queueId", "queueOffset", "commitOffset"
OFFSETS = st.integers(0, 10**17)
INT32 = st.integers(-(1 << 31), (1 << 31) - 1)
both_encodings = pytest.mark.parametrize("binary", [False, True])


def read(data, start=0):
    return read_pull(data, start, frames.MAX_HEADER_BYTES)


def rest_by_model(data, found):
    """Checks what the kernel has `found`, and gives what its terms stand for."""
    command, size = frames.decode(memoryview(data))
    numbers = tuple(command.integer(name) for name in NUMBERS)
    assert (size, command.opaque, numbers) == (found[0], found[3], found[5])
    varying = *NUMBERS, "Signature"
    return command.code, {k: v for k, v in command.fields.items() if k not in varying}


def terms_of(code=11, *, binary, key=None, **changes):
    return read(frame(code, pull_fields("t") | changes, binary=binary, key=key))[1]


@given(st.integers(0, 2**31 - 1), OFFSETS, OFFSETS | st.just(-1), INT32, st.booleans())
def test_a_pulls_numbers_are_read_and_are_no_part_of_its_terms(
    queue, offset, commit, opaque, binary
):
    fields = pull_fields("t", offset, queue=queue, commitOffset=commit)
    data = b"before" + frame(11, fields, opaque=opaque, binary=binary)
    terms, numbers = terms_of(binary=binary), (queue, offset, commit)
    assert read(data + b"after", 6) == (len(data), terms, None, opaque, binary, numbers)


@both_encodings
def test_any_other_difference_is_in_the_terms(binary):
    others = [{name: "x"} for name in (*pull_fields("t"), "bname") if name not in NUMBERS]
    others += [{}, {"code": 361}, {"key": ("ann", "secret")}, {"key": ("bob", "secret")}]
    others += [{"consumerGroup": "gtopic", "topic": ""}, {"consumerGroup": "", "topic": "gt"}]
    assert len({terms_of(binary=binary, **each) for each in others}) == len(others)


@both_encodings
def test_what_is_signed_is_all_values_in_the_order_of_their_names(binary):
    data = frame(11, pull_fields("t", 7), binary=binary, key=("ann", "secret"))
    fields = frames.decode(memoryview(data))[0].fields
    signature = fields.pop("Signature").encode()
    assert read(data)[2] == ("".join(fields[n] for n in sorted(fields)).encode(), signature)


@both_encodings
def test_whatever_is_unusual_is_left_to_python(binary):
    usual = pull_fields("t")
    unusual = [
        frame(14, usual, binary=binary),
        frame(11, usual, b"body", binary=binary),
        frame(11, usual, flag=2, binary=binary),
        frame(11, usual, binary=binary)[:-1],
        *(frame(11, usual | {n: v}, binary=binary) for n in NUMBERS for v in ("", "x", "9" * 19)),
    ]
    assert [read(each) for each in unusual] == [None] * len(unusual)
    assert read(frame(11, usual, binary=binary), 1 << 20) is None


@both_encodings
def test_mangled_pulls_with_equal_terms_are_equal_to_python(binary):
    rng, whole, seen = random.Random(0), frame(11, pull_fields("t", 7), binary=binary), {}
    for _ in range(3000):
        if found := read(data := mangle(rng, whole)):
            rest = rest_by_model(data, found)
            assert seen.setdefault(found[1], rest) == rest
    assert len(seen) > 10


@given(INT32, st.sampled_from(Encoding), OFFSETS, OFFSETS, OFFSETS, st.binary(min_size=1))
def test_a_response_is_written_as_python_writes_it(opaque, encoding, following, start, end, body):
    fields = {"suggestWhichBrokerId": 0, "nextBeginOffset": following}
    fields |= {"minOffset": start, "maxOffset": end}
    model = frames.encode(encoding, 0, opaque, IS_RESPONSE, fields, body, "FOUND")
    assert (
        found_head(opaque, encoding, frames.VERSION, following, start, end, len(body)) == model[0]
    )
