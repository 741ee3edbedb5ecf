from itertools import cycle

from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.route import Route

shard_lists = st.lists(st.integers(0, 3), min_size=1, max_size=4)


@given(st.lists(st.tuples(st.integers(0, 2**32 - 51), st.integers(0, 50), shard_lists)))
def test_partitions_get_consecutive_queues_and_shards_in_turn(extents):
    route, places = Route(), []
    for first, count, shards in extents:
        route.extend(first, count, shards)
        places += zip(cycle(shards), range(first, first + count))
    assert len(route) == len(places)
    assert [route.place(n) for n in range(-1, len(places) + 1)] == [None, *places, None]
    assert route.extents() == [extent for extent in extents if extent[1]]


def test_a_copy_has_its_own_name_id_and_queues_and_shares_the_rest():
    route = Route()
    route.extend(0, 2, [7, 8])
    route.extend(10, 1, [9])
    route.max_batch_bytes, route.min_in_sync, route.profile = 5, 2, "profile"
    copy = route.copy_as("t", bytes(range(16)), 100)
    assert (copy.name, copy.id, copy.first_queue) == ("t", bytes(range(16)), 100)
    assert copy.extents() == [(100, 2, [7, 8]), (110, 1, [9])]
    assert (copy.max_batch_bytes, copy.min_in_sync, copy.profile) == (5, 2, "profile")
    assert copy.shape is route.shape
