from random import Random

from siltmq._kernels.turnover import Turnover
from siltmq._storage.policy import Policy, new_policies
from tests.kernels.small_shard import SmallShard
from tests.support.batches import Record, build_batch


def test_the_sums_match_plain_ones_and_leave_out_queues_of_no_topic():
    rng, shard, policies, expected = Random(0), SmallShard(), new_policies(), {}
    for queue in range(1, 60):
        shard.append((queue, build_batch([Record(b"value")] * rng.randint(2, 9))))
        shard.trim(queue, rng.randrange(3))
        if queue < 50:
            policies.assign(queue, 1, queue, policy := Policy(retention_ms=queue % 4))
            start, end = shard.ledger.bounds(queue)
            row = 1, shard.ledger.size_bytes(queue), end - start, end
            expected[policy] = tuple(map(sum, zip(expected.get(policy, [0] * 4), row, strict=True)))
    turnover = Turnover(policies)
    for first in range(0, 100, 7):
        turnover.add(shard.ledger, first, 7)
    assert {row[0]: row[1:] for row in turnover.by_policy()} == expected
