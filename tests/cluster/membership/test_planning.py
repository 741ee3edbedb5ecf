from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from siltmq._cluster.membership.planning import Layout, Site

racks = st.lists(st.sampled_from([None, "a", "b", "c"]), min_size=3, max_size=9)


def sites_of(names):
    return {node: Site(rack, True) for node, rack in enumerate(names)}


def placed(sites, count, factor):
    layout = Layout(sites, {})
    for shard_id in range(count):
        layout.place(shard_id, factor)
    return layout.targets


def racks_of(sites, nodes):
    return {sites[node].rack or node for node in nodes}


@given(racks, st.integers(1, 3), st.integers(1, 30))
def test_a_new_shard_lies_in_as_many_racks_as_it_can(names, factor, count):
    sites = sites_of(names)
    for target in placed(sites, count, factor).values():
        assert len(set(target)) == factor
        assert len(racks_of(sites, target)) == min(factor, len(racks_of(sites, sites)))


@given(racks, st.integers(1, 3), st.integers(1, 30))
def test_a_rebalance_takes_up_new_racks_and_a_second_one_changes_nothing(names, factor, count):
    sites = sites_of(names)
    layout = Layout(sites, placed(sites_of(names[:3]), count, factor))
    layout.spread()
    layout.even_out_leaders()
    for target in layout.targets.values():
        assert len(racks_of(sites, target)) == min(factor, len(racks_of(sites, sites)))
    again = Layout(sites, layout.targets)
    again.spread()
    again.even_out_leaders()
    assert again.targets == layout.targets


@given(st.integers(3, 9), st.integers(1, 3), st.integers(1, 40))
def test_without_racks_a_rebalance_leaves_nodes_within_one_replica(nodes, factor, count):
    sites = sites_of([None] * nodes)
    layout = Layout(sites, placed(sites_of([None] * 3), count, factor))
    layout.spread()
    held = Counter(node for target in layout.targets.values() for node in target)
    assert max(held.values()) - min(held[node] for node in sites) <= 1


def test_a_node_that_is_down_gets_a_new_replica_only_if_it_must_and_is_not_to_lead():
    sites = {1: Site(None, False), 2: Site(None, True), 3: Site(None, True)}
    assert all(1 not in target for target in placed(sites, 6, 2).values())
    assert Counter(target[0] for target in placed(sites, 6, 3).values()) == {2: 3, 3: 3}
