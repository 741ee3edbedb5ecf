"""The table of docs/planning.md: a producer with default settings at a steady rate."""

import time

import pytest

from siltmq._broker.upkeep.check import check_directory
from siltmq._cli.offline import with_read_only_disk
from tests.support.disk_use import forecast, measure

pytestmark = pytest.mark.long
SECONDS = 5


@pytest.mark.parametrize("is_keyed", [False, True])
@pytest.mark.parametrize(("size", "rate"), [(100, 100), (100, 10_000), (4000, 5000), (256_000, 50)])
def test_the_default_plan_has_room_for_a_steady_producer(tmp_path, size, rate, is_keyed):
    began_s = []

    def keep_pace(producer, sent):
        began_s[:] = began_s or [time.monotonic()]
        producer.poll(0)
        time.sleep(max(0, began_s[0] + sent / rate - time.monotonic()))

    shape, settings = {"size": size, "is_keyed": is_keyed}, {"num.partitions": 3}
    used = measure(tmp_path, **shape, count=rate * SECONDS, after_each=keep_pace, settings=settings)
    batches = with_read_only_disk(lambda disk: check_directory(disk, tmp_path)).batches
    batch = max(1, round(rate * SECONDS / batches, 1))
    guessed, told = forecast(**shape, rate=rate), forecast(**shape, rate=rate, batch=batch)
    print(f"\n{size} B, {rate}/s, {is_keyed=}, {batch=}: {used=:.0f}, {guessed=:.0f}, {told=:.0f}")
    # How a client batches depends on the machine's load, and the headroom must cover that.
    assert used < 1.5 * guessed
    assert used * 0.97 < told < used * 1.03 + 56 / batch
