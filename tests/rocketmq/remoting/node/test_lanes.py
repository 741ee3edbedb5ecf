from itertools import cycle, islice

from hypothesis import given, settings
from hypothesis import strategies as st

from siltmq._broker.topics.topic import Extent
from siltmq._rocketmq.remoting.node.lanes import GUESSED, Layout, lanes_by_port, port_of

EXTENTS = st.lists(
    st.builds(Extent, st.just(0), st.integers(1, 30), st.lists(st.integers(2, 40), min_size=1)),
    min_size=1,
    max_size=4,
)


@settings(derandomize=True, deadline=None, database=None)
@given(EXTENTS, st.integers(1, 17))
def test_a_lane_numbers_its_partitions_in_order_under_the_shard_of_its_first(extents, count):
    shards = [each for _, size, dealt in extents for each in islice(cycle(dealt), size)]
    layout = Layout(extents, count)
    for lane in range(count):
        own = [partition for partition, shard in enumerate(shards) if shard % count == lane]
        found = [layout.partition_of(lane, queue) for queue in range(-1, len(own) + 1)]
        assert found == [None, *own, None]
        assert [layout.queue_id_of(lane, partition) for partition in own] == list(range(len(own)))
        assert layout.size_of(lane) == len(own)
        assert layout.first_shards.get(lane) == (shards[own[0]] if own else None)


def test_every_lane_has_its_own_port_and_the_one_that_a_vip_channel_dials():
    for count in range(1, 40):
        lanes = lanes_by_port(9876, count)
        assert len(lanes) == 2 * (count + 2)
        for lane in None, GUESSED, *range(count):
            assert lanes[port_of(9876, lane)] == lanes[port_of(9876, lane) - 2] == lane
    assert sorted(lanes_by_port(9876, 16)) == list(range(9874, 9910))
