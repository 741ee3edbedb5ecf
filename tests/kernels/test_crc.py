import random
from functools import partial

import pytest
from crc32c import crc32c as reference
from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.crc import METHOD_COUNT, crc32c, crc32c_by

every_way = pytest.mark.parametrize(
    "checksum", [crc32c, *(partial(crc32c_by, n) for n in range(METHOD_COUNT))]
)


@every_way
def test_the_standard_check_value_comes_out(checksum):
    assert checksum(b"123456789") == 0xE3069283


@every_way
@pytest.mark.parametrize("alignment", range(8))
def test_every_length_over_three_rounds_of_lanes_is_right(checksum, alignment):
    data = memoryview(random.Random(1).randbytes(3000))[alignment:]
    for size in range(len(data)):
        assert checksum(data[:size]) == reference(data[:size]), size


@every_way
@given(seed=st.integers(), size=st.integers(0, 100_000), cut=st.integers(0, 100_000))
def test_a_checksum_continues_from_any_cut(checksum, seed, size, cut):
    data = random.Random(seed).randbytes(size)
    assert checksum(data[cut:], checksum(data[:cut])) == reference(data)


def test_a_buffer_with_gaps_is_refused():
    with pytest.raises(BufferError):
        crc32c(memoryview(b"abcdef")[::2])
