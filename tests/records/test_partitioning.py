from hypothesis import given
from hypothesis import strategies as st
from kafka.partitioner import murmur2

from siltmq._records.partitioning import partition_of_key


@given(st.binary(max_size=40), st.integers(1, 100_000))
def test_a_key_goes_where_kafkas_clients_put_it(key, count):
    assert partition_of_key(key, count) == (murmur2(key) & 0x7FFFFFFF) % count
