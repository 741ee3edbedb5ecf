from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from siltmq._broker.groups.assigned.pools import Pool
from siltmq._broker.groups.share.assignor import assign


def assigned(members, topic_sizes):
    pool = Pool([range(members)], list(range(sum(topic_sizes))), topic_sizes)
    steps = assign([pool], [()] * members)
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value


@given(st.integers(1, 30), st.lists(st.integers(0, 20), max_size=5))
def test_every_member_has_work_in_every_topic_and_partitions_are_shared_alike(members, sizes):
    shares = assigned(members, sizes)
    readers, start = Counter(queue for share in shares for queue in set(share)), 0
    assert readers.total() == sum(map(len, shares))
    for size in filter(None, sizes):
        queues = range(start, start := start + size)
        assert {readers[queue] for queue in queues} == {-(-members // size)}
        assert all(set(share) & set(queues) for share in shares)
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
