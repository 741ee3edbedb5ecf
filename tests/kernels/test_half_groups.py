import random
from collections import defaultdict

import pytest

from siltmq._broker.messages.validation import Validator
from siltmq._kernels.half_groups import half_groups
from siltmq._kernels.writes import Writes
from tests.support.batches import build_batch
from tests.support.holding import delayed, delaying_broker, half
from tests.support.simulation import simulated


@pytest.mark.parametrize("seed", range(4))
@simulated
async def test_each_group_has_the_valid_batches_that_name_it(seed):
    broker, rng = await delaying_broker(), random.Random(seed)
    places, batches, expected = [], [], defaultdict(set)
    for index in range(30):
        groups = rng.choices([b"a", b"b", b"\xff", b"c" * 512], k=rng.randrange(3))
        records = [b"plain", delayed(b"later", 1000), *(half(b"v", group) for group in groups)]
        batches.append(build_batch(rng.sample(records, len(records))))
        places.append(rng.choice(["t", "t", "missing"]))
        for group in groups if places[-1] == "t" else ():
            expected[group].add(index)
    writes, start = Writes(b"".join(batches)), 0
    for topic, batch in zip(places, batches, strict=True):
        writes.add(topic, 0, start, len(batch))
        start += len(batch)
    writes.route(broker.catalog.routes, True)
    validator = Validator(1 << 20, broker.shards.environment.policies, broker.clock)
    assert validator.validate_quickly(writes)
    assert half_groups(writes) == expected
    writes.release()
    assert half_groups(writes) == {}
