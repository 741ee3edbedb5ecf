"""A fetch is stopped at each of its awaits in turn, and its files are replaced meanwhile."""

import asyncio
import itertools
import types

import pytest

from siltmq._storage.reading import loading
from tests.storage.cache.backlogs import KIB, fetch_many, pool_of
from tests.storage.tiers.stories import COLD_ONLY, UNTIL_COLD_S, UNTIL_WARM_S, WARM_ONLY, Site
from tests.support.batches import Record
from tests.support.direct import produce, shard_of
from tests.support.simulated_disk import SimulatedFile
from tests.support.simulation import simulated, virtual_clock

COMPACTED = {"cleanup.policy": "compact", "min.compaction.lag.ms": 100_000}
# The settings, the topic's, and the seconds before the fetch and while it is stopped.
CHANGES = {
    "settling": ({"settle.after.ms": "100s"}, {}, 0, 200),
    "compaction": ({}, COMPACTED, 30, 200),
    "a move to warm": (WARM_ONLY, {}, 20, UNTIL_WARM_S),
    "a move to cold": (COLD_ONLY, {}, 20, UNTIL_COLD_S),
    "a move from warm to cold": (WARM_ONLY | COLD_ONLY, {}, UNTIL_WARM_S, UNTIL_COLD_S),
}


@types.coroutine
def stopping(coroutine, step, meanwhile):
    """Run a coroutine, and `meanwhile` before it goes on from its await of this number."""
    for number in itertools.count():
        try:
            awaited = coroutine.send(None)
        except StopIteration as end:
            return end.value, number > step
        yield awaited
        if number == step:
            yield from meanwhile().__await__()


@pytest.mark.parametrize("change", CHANGES)
@simulated
async def test_a_fetch_that_is_overtaken_gives_sound_messages(change, monkeypatch):
    settings, configs, before_s, during_s = CHANGES[change]
    monkeypatch.setattr(SimulatedFile, "read_cached", lambda *_: False)
    monkeypatch.setattr(loading, "_UNPACED_BYTES", 0)
    monkeypatch.setattr("siltmq._loop.pace.STEP_BYTES", 1)
    monkeypatch.setattr("siltmq._loop.pace.thread_time", lambda: 0)
    for step in itertools.count():
        site = await Site(settings).start()
        await site.create("t", 2, configs)
        for offset, ((_, partition), sent) in itertools.product(range(4), site.sent.items()):
            sent.append(bytes([partition, offset]) * 4 * KIB)
            record = Record(sent[-1], key=bytes([offset % 2]), timestamp=virtual_clock())
            await produce(site.broker, "t", [record], partition)
        await shard_of(site.broker, "t").rolling.roll()
        await asyncio.sleep(before_s)
        await site.restart()
        files = shard_of(site.broker, "t").files

        async def replace_files(files=files):
            version = files.version
            await asyncio.sleep(during_s)
            assert files.version > version

        fetch = fetch_many(site, dict.fromkeys(site.sent, 0), wait_ms=3_600_000)
        answers, was_stopped = await stopping(fetch, step, replace_files)
        for key, sent in site.sent.items():
            assert answers[key] in ([sent, sent[2:]] if configs else [sent])
        assert site.broker.problems() == []
        await site.broker.close()
        assert pool_of(site).pages.data_bytes == 0
        if not was_stopped:
            assert step >= 4
            return
