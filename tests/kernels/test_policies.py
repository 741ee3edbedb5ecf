from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.policies import Policies
from siltmq._storage.policy import Policy

MOST = 2**63 - 1
UNKNOWN = Policy()
CHOICES = [UNKNOWN, Policy(compacts=True), Policy(MOST, MOST, tombstone_ms=MOST, min_lag_ms=MOST)]


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(1, 3), st.sampled_from([None, *CHOICES]))),
    st.permutations(range(32)),
)
def test_each_queue_has_the_topic_and_policy_of_its_range(steps, queues):
    policies, ranges, limits_sizes = Policies(UNKNOWN), {}, False
    for place, count, policy in steps:
        first = 1 + 3 * place
        if policy is None:
            policies.forget(first)
            ranges.pop(first, None)
        else:
            policies.assign(first, count, 100 + place, policy)
            ranges[first] = count, 100 + place, policy
            limits_sizes |= policy.retention_bytes >= 0
        model = {start + n: rest for start, (size, *rest) in ranges.items() for n in range(size)}
        for queue in (*queues, 2**64 - 1):
            found = [policies.topic_of(queue), policies.policy_of(queue)]
            assert found == model.get(queue, [0, UNKNOWN])
    assert policies.limits_sizes == limits_sizes


def test_another_policy_is_a_change_whether_or_not_the_range_is_forgotten_first():
    policies = Policies(UNKNOWN)
    policies.assign(1, 1, 1, CHOICES[1])
    policies.assign(1, 1, 1, CHOICES[1])
    assert policies.changes == 0
    policies.assign(1, 1, 1, CHOICES[2])
    assert policies.changes == 1
    policies.forget(1)
    policies.assign(1, 1, 1, CHOICES[1])
    assert policies.changes > 1
