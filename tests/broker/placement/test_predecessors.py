from itertools import cycle, islice

from siltmq._broker.placement.predecessors import Predecessors
from siltmq._broker.topics.topic import Extent, Growth

OFFERED = [5, 6, 7, 8]


def deal(former, total, present=0, name="t"):
    predecessors = Predecessors()
    predecessors.note("t", former)
    extents = (Extent(100, present, [5]),) if present else ()
    return predecessors.deal(Growth(name, b"", None, extents, total), OFFERED)


def test_a_topic_of_a_new_name_takes_the_shards_in_the_order_offered():
    assert deal([Extent(1, 2, [8, 7])], 3, name="other") == [5, 6, 7]


def test_partitions_take_their_former_shards_and_further_ones_the_rest():
    assert deal([Extent(1, 2, [8, 6])], 1) == [8]
    assert deal([Extent(1, 2, [8, 6])], 100_000) == [8, 6, 5, 7]


def test_a_topic_that_had_grown_is_followed_partition_by_partition():
    former = [Extent(1, 3, [8, 6]), Extent(9, 2, [6, 7])]

    assert list(islice(cycle(deal(former, 7)), 5)) == [8, 6, 8, 6, 7]
    assert deal(former, 5, present=3) == [6, 7]


def test_a_former_shard_that_is_not_on_offer_is_replaced():
    first, second, third = deal([Extent(1, 3, [8, 99, 6])], 3)

    assert (first, third) == (8, 6)
    assert second in OFFERED


def test_the_oldest_deletions_are_forgotten():
    for topics, shards in ((10_001, [8]), (6, [8] * 100_000)):
        predecessors = Predecessors()
        for number in range(topics):
            predecessors.note(str(number), [Extent(1, len(shards), shards)])

        dealt = [predecessors.deal(Growth(name, b"", None, (), 1), OFFERED) for name in "01"]

        assert dealt == [[5], [8]]
