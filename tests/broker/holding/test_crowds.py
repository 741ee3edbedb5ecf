"""Floods and outsized messages."""

import asyncio

from siltmq._errors import ErrorCode
from tests.support import direct
from tests.support.holding import (
    DAY_MS,
    DELAYS,
    answer_in_transaction,
    delayed,
    delaying_broker,
    delivered,
    records_of,
    sleep_until,
)
from tests.support.simulation import simulated, virtual_clock


async def flood(broker, topic, at_ms, count, key=None):
    for _ in range(count // 100):
        await direct.produce(broker, topic, [delayed(bytes(4000), at_ms=at_ms, key=key)] * 100)


@simulated
async def test_a_large_message_passes_the_floods_of_two_other_topics():
    broker, at_ms = await delaying_broker(), virtual_clock() + 10_000
    for name in ("second", "large"):
        await broker.topics.create(name, 1, None, DELAYS)
    await flood(broker, "t", at_ms, 1000)
    await flood(broker, "second", at_ms + 1, 1000)
    await direct.produce(broker, "large", [delayed(bytes(300_000), at_ms=at_ms + 2)])
    await sleep_until(at_ms + 100_000)
    [large] = await records_of(broker, "large")
    assert large.timestamp < (await records_of(broker))[400].timestamp


@simulated
async def test_a_flood_that_has_begun_can_be_cancelled_by_its_key():
    broker, at_ms = await delaying_broker(), virtual_clock() + 10_000
    await flood(broker, "t", at_ms, 2500, key=b"k")
    await sleep_until(at_ms + 5)
    cancelled = await broker.holding.cancel_key("t", b"k")
    await asyncio.sleep(100)
    assert len(await delivered(broker)) == 2500 - cancelled
    assert cancelled > 0


@simulated
async def test_a_batch_is_refused_if_its_keys_would_outgrow_a_frame():
    broker = await delaying_broker()
    wordy = delayed(b"", DAY_MS, headers=(("silt-keys", b"a " * 500_000),))
    answer = await answer_in_transaction(broker, [wordy] * 9, codec="zstd")
    assert answer.error_code == ErrorCode.MESSAGE_TOO_LARGE
    assert direct.bounds(broker, "t") == (0, 0)
