import pytest

from bench.cluster.layout import Layout, Partition
from bench.errors import BenchError

NODES = (1, 2, 3)


def layout(*leaders, in_sync=NODES):
    return Layout(NODES, [Partition(leader, NODES, in_sync) for leader in leaders])


def test_the_victim_leads_the_most_partitions_but_not_the_consensus():
    assert layout(1, 1, 1, 2, 3, 3).busiest_leader(spared=1) == 3
    assert layout(1, 1, 1, 2, 3, 3).busiest_leader(spared=2) == 1
    with pytest.raises(BenchError, match="node 1 leads every partition"):
        layout(1, 1).busiest_leader(spared=1)


@pytest.mark.parametrize(
    ("seen", "is_over"),
    [
        (layout(1, 2, in_sync=(1, 2)), True),
        (layout(1, 2), False),
        (layout(1, 3, in_sync=(1, 2)), False),
        (layout(1, -1, in_sync=(1, 2)), False),
        (layout(), False),
    ],
    ids=["over", "still awaited", "still leading", "leaderless", "topic unknown"],
)
def test_a_failover_is_over_once_every_partition_does_without_the_node(seen, is_over):
    assert seen.does_without(3) == is_over


def test_a_cluster_is_whole_once_every_node_is_in_sync_and_leads_its_own():
    assert layout(1, in_sync=(3, 1, 2)).is_in_sync(NODES)
    assert not layout(1, in_sync=(1, 2)).is_in_sync(NODES)
    assert not layout().is_in_sync(NODES)
    assert layout(1, 1).has_preferred_leaders()
    assert not layout(1, 2).has_preferred_leaders()
