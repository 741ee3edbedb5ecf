from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.reads import Reads
from tests.kernels.small_shard import route_of

FIRST_QUEUES = {"a": 100, "b": 200}


@given(st.lists(st.tuples(st.booleans(), st.sampled_from("abc"), st.integers(-1, 4)), min_size=30))
def test_reads_are_a_set_of_partitions(steps):
    reads, wanted = Reads(), set()
    for wants, topic, partition in steps:
        if wants:
            reads.want(topic, partition, 0, 0)
            wanted.add((topic, partition))
        else:
            reads.forget(topic, partition)
            wanted.discard((topic, partition))
        assert len(reads) == len(wanted)
    routes = {topic: route_of(4, first) for topic, first in FIRST_QUEUES.items()}
    known = [FIRST_QUEUES[topic] + n for topic, n in wanted if topic in routes and 0 <= n < 4]
    assert sorted(reads.queues(routes)) == sorted(known)


def test_rows_and_the_names_of_forgotten_topics_count_as_memory():
    reads = Reads()
    for partition in range(1000):
        reads.want("t", partition, 0, 0)
    rows_bytes = reads.memory_bytes
    reads.want("x" * 5000, 0, 0, 0)
    reads.forget("x" * 5000, 0)
    assert rows_bytes > 40 * 1000
    assert reads.memory_bytes >= rows_bytes + 5000
