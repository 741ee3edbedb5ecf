from random import Random

import pytest

from siltmq._kernels.activity import Activity, Survey
from tests.kernels.small_shard import SmallShard, route_of
from tests.support.batches import Record, build_batch


def survey_of(activity, keep=0, by_traffic=True, by_partition=False, nodes=1):
    options = {"by_traffic": by_traffic, "by_partition": by_partition, "nodes": nodes}
    return Survey([activity, None], keep=keep, **options)


def news_of(activity):
    rows = survey_of(activity).partitions(route_of(256), range(256))
    return {queue: row[4:] for queue, row in rows if row[4]}


def write(shard, queue, count, value=b""):
    batch = build_batch([Record(value)] * count)
    shard.append((queue, batch))
    return len(batch)


@pytest.mark.parametrize("seed", range(20))
def test_new_messages_match_a_plain_count_while_queues_come_and_go(seed):
    rng, shard = Random(seed), SmallShard()
    activity, alive = Activity(shard.ledger), list(range(1, 256))
    for queue in alive[:20]:
        write(shard, queue, 3)
    activity.begin()
    earlier, later = {}, {}
    for _ in range(150):
        queue, choice = rng.choice(alive[:30]), rng.random()
        if choice < 0.7:
            write(shard, queue, count := rng.randint(1, 5))
            later[queue] = later.get(queue, 0) + count
        elif choice < 0.9:
            shard.ledger.drop([(queue, queue + 3)])
            activity.follow_drop()
            alive = [each for each in alive if not queue <= each < queue + 3]
        else:
            for first in range(0, len(shard.ledger), 7):
                activity.advance(first, 7)
            earlier, later = later, {}
        expected = {q: n for q in alive if (n := earlier.get(q, 0) + later.get(q, 0))}
        assert {queue: row[0] for queue, row in news_of(activity).items()} == expected


def test_new_bytes_are_exact_and_after_a_trim_go_by_the_mean_size():
    shard = SmallShard()
    activity = Activity(shard.ledger)
    write(shard, 1, 100)
    activity.begin()
    size = write(shard, 1, 2, bytes(5000))
    assert news_of(activity) == {1: (2, size)}

    shard.trim(1, 100)
    assert news_of(activity) == {1: (2, shard.ledger.size_bytes(1))}


@pytest.mark.parametrize("by_traffic", [True, False])
@pytest.mark.parametrize("keep", [1, 7, 100])
def test_the_first_topics_match_a_plain_sort(keep, by_traffic):
    rng, shard = Random(keep), SmallShard()
    activity, news = Activity(shard.ledger), [0] * 256
    for queue in rng.sample(range(1, 241), 100):
        write(shard, queue, rng.randint(1, 3))
    activity.begin()
    for queue in rng.sample(range(1, 241), 30):
        news[queue] = rng.randint(1, 3)
        write(shard, queue, news[queue])
    # The third partition of each lies in a shard that isn't here.
    routes = [route_of(3, 0, (0, 0, 1)).copy_as("t", bytes(16), q) for q in range(1, 241, 3)]

    survey = survey_of(activity, keep, by_traffic, nodes=2)
    for page in routes[:50], [], routes[50:]:
        survey.feed(page)
        while survey.step(5):
            pass

    def rank(queue):
        size = sum(map(shard.ledger.size_bytes, (queue, queue + 1)))
        return (news[queue] + news[queue + 1] if by_traffic else size), size

    ranked = sorted(range(1, 241, 3), key=rank, reverse=True)[:keep]
    assert {queue for queue, _ in survey.kept()} == set(ranked)
    assert all(row[0] == 2 and row[3] == rank(queue)[1] for queue, row in survey.kept())
    assert survey.cutoff == (tuple(2 * each for each in rank(ranked[-1])) if keep < 80 else None)
    assert (survey.visited, survey.total[0]) == (240, 160)


def test_partitions_are_ranked_and_their_peaks_found():
    shard = SmallShard()
    activity = Activity(shard.ledger)
    size = write(shard, 12, 1, bytes(900))
    write(shard, 13, 9)
    write(shard, 11, 2)
    survey = survey_of(activity, 2, by_partition=True)
    survey.feed([route_of(5, 10)])
    assert not survey.step(1000)
    assert {index for index, _ in survey.kept()} == {1, 3}
    assert survey.peaks == ((9, 3), (size, 2))
