import random
from collections import Counter

import pytest

from siltmq._kernels import stock
from siltmq._kernels.route import Route
from siltmq._kernels.validation import validate
from siltmq._kernels.writes import Writes
from siltmq._storage.policy import Policy, new_policies
from tests.kernels.small_shard import SmallShard
from tests.support.batches import Record, build_batch

OWNERS = {1: "", 2: "a", 3: "b", 4: "a"}
ERROR = 56


def policies_of_owners():
    policies = new_policies()
    for queue, tenant in OWNERS.items():
        policies.assign(queue, 1, queue, Policy(retention_ms=queue, tenant=tenant))
    return policies


@pytest.mark.parametrize("step", [1, 3, 100])
def test_the_sums_are_those_of_the_queues_that_have_a_topic(step):
    rng, shard, expected = random.Random(step), SmallShard(), Counter()
    for _ in range(30):
        queue, batch = rng.randrange(1, 7), build_batch([bytes(rng.randrange(99))])
        shard.append((queue, batch))
        expected.update({OWNERS[queue]: len(batch)} if queue in OWNERS else {})
    sums = stock.Stock(policies_of_owners())
    for first in range(0, len(shard.ledger) + step, step):
        sums.add(shard.ledger, first, step)
    assert sums.by_tenant() == expected


@pytest.mark.parametrize("seed", range(30))
def test_batches_are_refused_as_a_model_refuses_them(seed):
    rng, routes = random.Random(seed), {}
    for queue in 2, 4:
        routes[str(queue)] = route = Route()
        route.extend(queue, 1, [0])
        route.max_batch_bytes = 1 << 20
    held = Record(b"v", headers=[("silt-delay-ms", b"999")])
    wishes = [(rng.choice((2, 4)), rng.randrange(3)) for _ in range(8)]
    batches = [build_batch([b"plain", *[held] * count]) for _, count in wishes]
    writes, start = Writes(b"".join(batches)), 0
    writes.may_hold, writes.max_delay_ms = True, 1000
    for (queue, _), batch in zip(wishes, batches, strict=True):
        writes.add(str(queue), 0, start, len(batch))
        start += len(batch)
    writes.route(routes, True)
    validate(writes, None)
    size, timers = room = rng.choice((0, 1, 1 << 30, 1 << 30)), rng.randrange(6)

    refusals, errors, blocked = [], [], set()
    for queue, count in wishes:
        is_refused = size <= 0 or (count and timers <= 0) or queue in blocked
        errors.append(ERROR if is_refused else 0)
        if is_refused:
            refusals.append(("a", size > 0))
            blocked.add(queue)
        else:
            size, timers = size - 61, timers - count
    assert stock.ration(writes, policies_of_owners(), {"a": room}.get, ERROR) == refusals
    assert [writes.outcome(index)[0] for index in range(8)] == errors
    assert stock.admitted(writes, policies_of_owners()) == []
