"""Clients of delayed and half messages that go on through any fault, and check their history.

A site has `on_leader(topic, partition, work)` and `on_any(work)`, which may raise RefusedError.
"""

import asyncio
from collections import Counter
from dataclasses import dataclass
from itertools import count

from siltmq._broker.holding import Event, Kind
from siltmq._errors import ErrorCode, RefusedError
from tests.support import direct
from tests.support.cluster.world import RETRIABLE
from tests.support.holding import DELAYS, delayed, half, held, records_of
from tests.support.simulation import virtual_clock

SETTINGS = {
    "log.segment.bytes": 8192,
    "log.cleaner.backoff.ms": 1500,
    "log.retention.check.interval.ms": 2000,
    "log.flush.interval.ms": 5000,
    "half.first.check.ms": 1000,
    "half.check.interval.ms": 1000,
    "half.max.checks": 1000,
}
TOPICS = {
    "safe": DELAYS,
    "quick": DELAYS | {"flush.mode": "async"},
    "own": DELAYS | {"storage.layout": "dedicated", "segment.bytes": "8192"},
}
_DELAYS_MS = (5, 300, 3000, 26_000)


@dataclass
class Message:
    topic: str
    due_ms: int
    verdict: Event | None
    """Of a half message. A delayed one has it once it is cancelled."""


class Holders:
    def __init__(self, site, rng):
        self.messages = {}
        self.checks = 0
        self._site, self._rng, self._numbers = site, rng, count()
        self._seen = {topic: {} for topic in TOPICS}
        self._is_ending = False
        self._senders = [asyncio.create_task(self._send(*each)) for each in enumerate(TOPICS)]
        self._others = [asyncio.create_task(work) for work in (self._answer(), self._watch())]

    def raise_if_failed(self):
        for task in self._senders + self._others:
            if task.done():
                task.result()

    async def finish(self):
        self._is_ending = True
        await asyncio.wait_for(asyncio.gather(*self._senders), 120)
        await asyncio.sleep(max(_DELAYS_MS) / 1000 + 10)
        self.raise_if_failed()
        for task in self._others:
            task.cancel()

    async def check(self):
        for topic in TOPICS:
            records = await self._read(topic)
            mine = {value: each for value, each in self.messages.items() if each.topic == topic}
            wanted = [v for v, each in mine.items() if each.verdict in (None, Event.COMMITTED)]
            assert Counter(each.value for each in records) == Counter(wanted), "not exactly once"
            assert all(each.timestamp >= mine[each.value].due_ms for each in records), "early"
            final = {each.offset: each.value for each in records}
            assert self._seen[topic].items() <= final.items(), "a delivery was undone"
            for kind in (Kind.DELAYED, Kind.HALF):
                assert await self._any(lambda b, k=kind, t=topic: held(b, k, topic=t)) == []

    async def _send(self, producer_id, topic):
        sequence, rng = 0, self._rng
        while not self._is_ending:
            records = [self._new_record(topic) for _ in range(rng.randint(1, 4))]
            sender = {"producer_id": producer_id, "producer_epoch": 0, "base_sequence": sequence}
            first = await self._leader(
                topic, lambda b, r=records, s=sender: direct.produce(b, topic, r, **s)
            )
            sequence += len(records)
            await asyncio.sleep(rng.random() / 2)
            for offset, record in enumerate(records, first):
                if rng.random() < 0.4:  # the other half messages wait to be asked about
                    await self._resolve(self.messages[record.value], offset)

    def _new_record(self, topic):
        value, rng = b"%d" % next(self._numbers), self._rng
        if rng.random() < 0.3:
            self.messages[value] = Message(
                topic, 0, rng.choice((Event.COMMITTED, Event.ROLLED_BACK))
            )
            return half(value, key=value)
        delay_ms = rng.choice(_DELAYS_MS)
        self.messages[value] = Message(topic, virtual_clock() + delay_ms, None)
        return delayed(value, delay_ms, key=value)

    async def _resolve(self, message, offset):
        verdict = Event.CANCELLED if message.verdict is None else message.verdict
        try:
            await self._any(lambda b: b.holding.resolve(message.topic, 0, offset, verdict))
            message.verdict = verdict
        except RefusedError as refusal:
            if refusal.code != ErrorCode.RESOURCE_NOT_FOUND:
                raise
            assert verdict is Event.CANCELLED, "a half message is lost"

    async def _answer(self):
        while True:
            for asked in await self._any(lambda b: b.holding.take_checks(b"shop", 5, 500)):
                self.checks += 1
                if self._is_ending or self._rng.random() < 0.7:
                    await self._resolve(self.messages[asked.value], asked.offset)

    async def _watch(self):
        while True:
            for topic, seen in self._seen.items():
                for record in await self._read(topic, max(seen, default=0)):
                    was = seen.setdefault(record.offset, record.value)
                    assert was == record.value, "a delivery was undone"
            await asyncio.sleep(0.4)

    async def _read(self, topic, offset=0):
        return await self._leader(topic, lambda b: records_of(b, topic, offset=offset))

    async def _leader(self, topic, work):
        return await _retrying(lambda: self._site.on_leader(topic, 0, work))

    async def _any(self, work):
        return await _retrying(lambda: self._site.on_any(work))


async def _retrying(attempt):
    while True:
        try:
            return await attempt()
        except RefusedError as refusal:
            if refusal.code not in RETRIABLE:
                raise
        await asyncio.sleep(0.1)
