from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._broker.groups.assigned.pools import gather_pools
from siltmq._broker.groups.consumer.group import ASSIGNORS

TOPICS = "abcde"
sizes = st.fixed_dictionaries({name: st.integers(0, 12) for name in TOPICS})
subscription = st.lists(st.sampled_from(TOPICS), max_size=6)
subscriptions = st.lists(subscription, min_size=1, max_size=7)


def queues(name, sizes):
    start = 1_000_000 * TOPICS.index(name)
    return range(start, start + sizes[name])


def topic_of(queue):
    return TOPICS[queue // 1_000_000]


def run(steps, costs):
    while True:
        try:
            costs.append(next(steps))
        except StopIteration as end:
            return end.value


def assign(assignor, sizes, subscriptions, previous=(), costs=None):
    cohorts, costs = {}, [] if costs is None else costs
    for member, names in enumerate(subscriptions):
        cohorts.setdefault(tuple(names), []).append(member)
    demand = [(members, names) for names, members in cohorts.items()]
    pools = run(gather_pools(demand, lambda name: queues(name, sizes)), costs)
    previous = [*previous, *[()] * len(subscriptions)][: len(subscriptions)]
    return run(ASSIGNORS[assignor](pools, previous), costs)


@pytest.mark.parametrize("assignor", ASSIGNORS)
@given(sizes, subscriptions, sizes, subscriptions)
def test_each_partition_goes_to_one_member_that_reads_its_topic(
    assignor, old_sizes, old_subscriptions, sizes, subscriptions
):
    previous = assign(assignor, old_sizes, old_subscriptions)
    shares = assign(assignor, sizes, subscriptions, previous)
    wanted = [queue for name in set().union(*subscriptions) for queue in queues(name, sizes)]
    assert sorted(queue for share in shares for queue in share) == sorted(wanted)
    for share, names in zip(shares, subscriptions, strict=True):
        assert set(map(topic_of, share)) <= set(names)
    again = assign(assignor, sizes, subscriptions, shares)
    assert list(map(set, again)) == list(map(set, shares))


@given(sizes, subscriptions, sizes, subscriptions)
def test_uniform_leaves_no_move_that_would_make_it_more_even(
    old_sizes, old_subscriptions, sizes, subscriptions
):
    shares = assign(
        "uniform", sizes, subscriptions, assign("uniform", old_sizes, old_subscriptions)
    )
    for share in shares:
        for other, names in zip(shares, subscriptions, strict=True):
            if set(map(topic_of, share)) & set(names):
                assert len(share) <= len(other) + 1


@given(sizes, subscriptions, sizes, st.integers(1, 7))
def test_uniform_moves_as_few_partitions_as_it_can_if_all_read_the_same(
    old_sizes, old_subscriptions, sizes, count
):
    previous = [*assign("uniform", old_sizes, old_subscriptions), *[[]] * count][:count]
    shares = assign("uniform", sizes, [TOPICS] * count, previous)
    existing = {queue for name in TOPICS for queue in queues(name, sizes)}
    least, extra = divmod(len(existing), count)
    could_keep = sorted((len(existing.intersection(old)) for old in previous), reverse=True)
    most_kept = sum(min(each, least + (rank < extra)) for rank, each in enumerate(could_keep))
    assert sum(len({*a} & {*b}) for a, b in zip(previous, shares, strict=True)) == most_kept


def test_uniform_gives_a_newcomer_some_of_each_topic():
    sizes = {"a": 4, "b": 4}
    shares = assign("uniform", sizes, ["ab"] * 2, assign("uniform", sizes, ["ab"]))
    assert [sorted(map(topic_of, share)) for share in shares] == [list("aabb")] * 2


@given(sizes, subscriptions)
def test_range_cuts_even_runs_and_cuts_like_topics_alike(sizes, subscriptions):
    shares = assign("range", sizes, subscriptions)
    runs = {
        name: {
            member: [queue % 1_000_000 for queue in shares[member] if topic_of(queue) == name]
            for member, names in enumerate(subscriptions)
            if name in names
        }
        for name in set().union(*subscriptions)
    }
    for name, by_member in runs.items():
        assert [index for run in by_member.values() for index in run] == list(range(sizes[name]))
        lengths = list(map(len, by_member.values()))
        assert max(lengths) - min(lengths) <= 1
    for one, other in combinations(runs, 2):
        if sizes[one] == sizes[other] and runs[one].keys() == runs[other].keys():
            assert runs[one] == runs[other]


@pytest.mark.parametrize("assignor", ASSIGNORS)
def test_a_large_group_is_assigned_in_small_steps(assignor):
    sizes, costs = dict.fromkeys(TOPICS, 10_000), []
    subscriptions = [TOPICS[member % 3 :] for member in range(1000)]
    shares = assign(assignor, sizes, subscriptions, assign(assignor, sizes, [TOPICS]), costs)
    assert sum(map(len, shares)) == 50_000
    assert max(costs) < 2000 < len(costs)


def test_uniform_takes_a_members_last_partitions_as_kafka_does():
    shares = []
    for members, expected in ((2, [[0, 1, 2], [3, 4, 5]]), (3, [[0, 1], [3, 4], [2, 5]])):
        shares = assign("uniform", {"a": 6}, ["a"] * members, shares or [range(6)])
        assert shares == expected
