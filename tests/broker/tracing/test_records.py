import random

import pytest

from siltmq._broker.tracing.events import MAX_TEXT_CHARACTERS, Detail, Step
from siltmq._broker.tracing.records import Round, decode, encode, keys_of
from siltmq._records.filters.parsing import MAX_CHARACTERS
from siltmq._storage.keys.verifying import MAX_FIELD_BYTES
from tests.support.simulation import simulated

ORIGIN = Round(1, 2, 3)


@pytest.mark.parametrize("seed", range(3))
@simulated
async def test_an_offsets_keys_find_each_range_that_holds_it_exactly_once(seed):
    rng, events = random.Random(seed), [(1, 0, 2**63 - 1, 0, Detail(Step.ACKNOWLEDGED))]
    for time_ms in range(1, 300):
        first = rng.randrange(1 << rng.choice((7, 12, 30)))
        count = max(1, (1 << rng.randrange(30)) + rng.choice((-1, 0, 1)))
        detail = Detail(rng.choice(list(Step)), f"g{rng.randrange(50)}", shift=-time_ms)
        events.append((rng.choice((1, 2)), first, first + count, time_ms, detail))
    filed = {}
    async for key, value in encode(events, ORIGIN):
        filed.setdefault(key, []).extend(decode(value))
    assert sum(map(len, filed.values())) <= 2 * len(events)
    for queue, first, end, _, _ in events[1::3]:
        for offset in (first - 1, first, end - 1, end):
            found = [event for key in keys_of(queue, offset) for event in filed.get(key, ())]
            assert sorted((queue, *e[:4]) for e in found if e.first <= offset < e.end) == sorted(
                each for each in events if each[0] == queue and each[1] <= offset < each[2]
            )


@simulated
async def test_no_record_is_longer_than_a_look_up_returns():
    text = "\U0001f600" * MAX_TEXT_CHARACTERS
    widest = Detail(Step.RETRIED, text, text, text, 0, 0, text, text, text[0] * MAX_CHARACTERS)
    details = [widest._replace(attempt=n // 100) for n in range(2000)]
    values = [v async for _, v in encode([(1, 0, 1, 0, each) for each in details], ORIGIN)]
    assert max(map(len, values)) < MAX_FIELD_BYTES
    assert [event.detail for value in values for event in decode(value)] == details
