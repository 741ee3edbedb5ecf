import struct
from random import Random

import pytest

from siltmq._kernels.consumed import ConsumedSurvey
from siltmq._storage.policy import Policy, new_policies
from tests.kernels.offset_model import Offsets, Stored

TOPICS = {1: [1, 2, 8], 3: [3], 4: [4, 5, 6, 9], 7: [7]}
GROUPS = ["a", "b", "c"]


@pytest.mark.parametrize("seed", range(10))
def test_the_survey_matches_the_definition(seed):
    rng, policies, reported = Random(seed), new_policies(), 0
    for topic, queues in TOPICS.items():
        for queue in queues:
            policies.assign(queue, 1, topic, Policy())
    for _ in range(50):
        offsets, share = Offsets(), rng.random()
        keys = [(group, queue) for group in GROUPS for queue in range(1, 12)]
        offsets.change([(*k, Stored(rng.randrange(-1, 9))) for k in keys if rng.random() < share])
        wanted = rng.sample(sorted(TOPICS), 3)
        subscribers = [(rng.choice([*GROUPS, "new"]), rng.choice(sorted(TOPICS))) for _ in range(2)]

        survey = ConsumedSurvey(offsets.table, policies, rng.randint(1, 9))
        for topic in wanted:
            survey.want(topic)
        while survey.count():
            pass
        for subscriber in subscribers:
            survey.add_subscriber(*subscriber)
        found = list(struct.iter_unpack("<Qq", b"".join(iter(survey.report, None))))

        expected = []
        for topic in wanted:
            readers = {group for group, queue in offsets.model if queue in TOPICS[topic]}
            readers |= {group for group, subscribed in subscribers if subscribed == topic}
            for queue in TOPICS[topic]:
                read = [offsets.model.get((group, queue), Stored(0)).offset for group in readers]
                if min(read, default=0) > 0:
                    expected.append((queue, min(read)))
        assert found == sorted(expected)
        reported += len(found)
    assert reported
