from collections import Counter
from random import Random

import pytest

from siltmq._kernels.lag import LagSurvey, QueueBounds
from siltmq._storage.policy import Policy, new_policies
from tests.kernels.offset_model import Offsets, Stored
from tests.kernels.small_shard import SmallShard
from tests.support.batches import Record, build_batch

# The first topic was grown after the others were made, and queues from 90 on have no topic.
TOPIC_OF = {queue: 1 if queue >= 80 else queue - (queue - 1) % 10 for queue in range(1, 90)}


def scenery(rng):
    """Large and small shards, some empty queues, and offsets before, in and past the messages."""
    bounds, ranges, offsets = QueueBounds(), {}, Offsets()
    for queues in (range(1, 60, 2), range(2, 60, 2), range(70, 75), range(75, 88), [95]):
        shard = SmallShard()
        for queue in queues:
            shard.append((queue, build_batch([Record(b"")] * rng.randint(1, 9))))
            shard.trim(queue, rng.randrange(3))
            ranges[queue] = shard.ledger.bounds(queue)
        bounds.add(shard.ledger)
    keys = [(f"group-{number}", queue) for number in range(6) for queue in range(1, 100)]
    offsets.change([(*key, Stored(rng.randrange(-1, 11))) for key in keys if rng.random() < 0.4])
    return bounds, ranges, offsets


@pytest.mark.parametrize("limit", [1, 7, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_the_largest_lags_match_a_plain_sum(seed, limit):
    (bounds, ranges, offsets), policies = scenery(Random(seed)), new_policies()
    for queue, topic in TOPIC_OF.items():
        policies.assign(queue, 1, topic, Policy())
    expected = Counter()
    for (group, queue), stored in offsets.model.items():
        if queue in TOPIC_OF:
            start, end = ranges.get(queue, (0, 0))
            expected[group, TOPIC_OF[queue]] += max(0, end - max(start, stored.offset))

    survey = LagSurvey(offsets.table, policies, bounds, limit, 5)
    while survey.step():
        pass

    ranked = sorted(expected.items(), key=lambda item: (-item[1], item[0]))
    assert survey.result() == [(*key, lag) for key, lag in ranked[:limit]]

    survey = LagSurvey(
        offsets.table, policies, bounds, limit, 5, {"group-1", "group-4"}.__contains__
    )
    while survey.step():
        pass
    wanted = [(*key, lag) for key, lag in ranked if key[0] in ("group-1", "group-4")]
    assert survey.result() == wanted[:limit]


def test_offsets_past_the_end_are_found():
    bounds, ranges, offsets = scenery(Random(0))
    walk, found = offsets.table.walk(5), []
    while not walk.done:
        found += bounds.overrun(offsets.table, walk)
    ends = {queue: end for queue, (_, end) in ranges.items()}
    assert found == [
        key for key, each in offsets.model.items() if each.offset > ends.get(key[1], 0)
    ]


def test_each_tenant_has_the_sum_of_all_its_lags_however_few_are_listed():
    (bounds, ranges, offsets), policies = scenery(Random(0)), new_policies()
    tenant_of = {queue: "acme" if topic > 40 else "" for queue, topic in TOPIC_OF.items()}
    for queue, topic in TOPIC_OF.items():
        policies.assign(queue, 1, topic, Policy(retention_ms=topic, tenant=tenant_of[queue]))
    expected = Counter()
    for (_, queue), stored in offsets.model.items():
        if queue in TOPIC_OF:
            start, end = ranges.get(queue, (0, 0))
            expected[tenant_of[queue]] += max(0, end - max(start, stored.offset))
    survey = LagSurvey(offsets.table, policies, bounds, 1, 5)
    while survey.step():
        pass
    assert survey.by_tenant() == expected


@pytest.mark.parametrize("counts", [None, {1, 21}.__contains__])
def test_the_lag_of_one_group_matches_a_plain_sum(counts):
    (bounds, ranges, offsets), policies = scenery(Random(0)), new_policies()
    for queue, topic in TOPIC_OF.items():
        policies.assign(queue, 1, topic, Policy())
    expected = [
        max(0, ranges.get(queue, (0, 0))[1] - max(ranges.get(queue, (0, 0))[0], stored.offset))
        for (group, queue), stored in offsets.model.items()
        if group == "group-2" and queue in TOPIC_OF and (not counts or counts(TOPIC_OF[queue]))
    ]

    walk, steps = offsets.table.walk(5, "group-2"), []
    while not walk.done:
        steps.append(bounds.lag(offsets.table, policies, walk, counts))

    assert sum(expected)
    assert tuple(map(sum, zip(*steps, strict=True))) == (sum(expected), len(expected))
