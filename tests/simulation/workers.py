"""Producers and consumers of a work queue, which check its promises by what they were told."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations, count

from siltmq._broker.work import Acknowledgement, Verdict
from siltmq._errors import RefusedError
from siltmq._records.batch import NewRecord
from tests.support import direct
from tests.support.cluster.world import now_s
from tests.support.simulation import virtual_clock

TOPIC, GROUP, PARTITIONS = "jobs", "workers", 2
SETTINGS = {"group.share.record.lock.duration.ms": 1500, "group.share.retry.backoff.ms": "0,300"}
_LEASE_MS = 1500
_VERDICTS = [*[Verdict.ACCEPT] * 5, *[Verdict.RELEASE] * 3, Verdict.REJECT, Verdict.RENEW, None]


@dataclass
class Held:
    """Its consumer surely had the lease from `from_ms` to `until_ms`."""

    deliveries: int
    from_ms: int
    until_ms: int
    may_be_accepted: bool = False
    is_accepted: bool = False

    @property
    def is_sure(self):
        """Not if it had ended by the time that it arrived."""
        return self.from_ms < self.until_ms

    def precedes(self, other):
        return self.until_ms <= other.from_ms

    def overlaps(self, other):
        return max(self.from_ms, other.from_ms) < min(self.until_ms, other.until_ms)


class Workers:
    def __init__(self, world, *, is_ordered, resends):
        self.promised = {}
        """Each message's key, by its partition and offset."""
        self.leases = defaultdict(list)
        self._world, self._rng = world, world.rng
        self._is_ordered, self._resends = is_ordered, resends
        self._is_ending = False
        self._serials = count()

    async def start(self):
        given = {"share.auto.offset.reset": "earliest", "share.delivery.count.limit": "3"}
        given["share.ordered"] = str(self._is_ordered)
        await self._ask(lambda broker: broker.configure_group(GROUP, lambda old: given, False))
        await asyncio.sleep(0.5)  # for the settings to reach every node
        steps = [self._produce, self._receive, self._receive, self._receive, self._acquire]
        steps += [self._resend] * self._resends
        self._tasks = [asyncio.create_task(self._repeat(step)) for step in steps]

    async def finish(self):
        self._is_ending, deadline_s = True, now_s() + 200
        await asyncio.sleep(10)
        while True:
            with suppress(RefusedError):
                progress = await self._ask(lambda broker: broker.work.progress(GROUP))
                if [each.lag for each in progress] == [0] * PARTITIONS:
                    break
                assert now_s() < deadline_s, f"the group is stuck: {progress}"
            assert now_s() < deadline_s + 10, "the group's progress is unknown"
            await asyncio.sleep(0.5)
        for task in self._tasks:
            assert not task.done(), task.exception()
            task.cancel()

    async def check(self):
        dead = await self._world.retrying(self._dead)
        resent = dead if self._resends else set()
        for place in self.promised:
            is_done = place in dead or any(each.may_be_accepted for each in self.leases[place])
            assert is_done, f"{place} is lost"
        for place, leases in self.leases.items():
            for one, other in combinations(leases, 2):
                assert not one.overlaps(other), f"{place} is leased twice at once: {leases}"
            if place not in resent:
                counts = sorted(each.deliveries for each in leases)
                accepted = [each.deliveries for each in leases if each.is_accepted]
                assert len(set(counts)) == len(counts), f"{place} forgot a lease: {leases}"
                is_final = not accepted or (accepted == counts[-1:] and place not in dead)
                assert is_final, f"{place} came back after it was acknowledged: {leases}"
        if self._is_ordered:
            self._check_order(resent)

    def _check_order(self, resent):
        by_key = defaultdict(list)
        for place, key in sorted(self.promised.items()):
            by_key[place[0], key] += [(place, each) for each in self.leases[place]]
        for leases in by_key.values():
            for (first, one), (second, other) in combinations(leases, 2):
                if first != second and one.is_sure and other.is_sure:
                    is_fine = not one.overlaps(other) if first in resent else one.precedes(other)
                    assert is_fine, f"{second} overtook {first}: {other}, {one}"

    async def _dead(self):
        name = f"dlq.{GROUP}"
        if not any(broker.topics.get(name) for broker in self._world.brokers.values()):
            return set()
        error, records = await self._world.on_leader(
            name, 0, lambda broker: direct.fetch(broker, name, 0, max_bytes=1 << 24)
        )
        if error:
            raise RefusedError(error)
        names = "__dlq.errors.partition", "__dlq.errors.offset"
        return {tuple(int(dict(each.headers)[name]) for name in names) for each in records}

    async def _ask(self, work, timeout_s=8):
        return await self._world.on(self._world.any_node(), work, timeout_s)

    async def _repeat(self, step):
        while True:
            with suppress(RefusedError):
                await step()
            await asyncio.sleep(self._rng.choice((0.001, 0.02, 0.3)))

    async def _produce(self):
        if self._is_ending or len(self.promised) > 400:
            return
        partition = self._rng.randrange(PARTITIONS)
        keys = self._rng.choices([b"a", b"b", b"c", b"d", b"e"], k=self._rng.randint(1, 4))
        records = [NewRecord(virtual_clock(), k, b"%d" % next(self._serials)) for k in keys]
        offset = await self._ask(
            lambda broker: broker.sender.send(broker.topics.require(TOPIC), partition, records)
        )
        self.promised |= {(partition, offset + index): key for index, key in enumerate(keys)}
        await asyncio.sleep(0.1)

    async def _resend(self):
        await asyncio.sleep(2)
        if not self._is_ending:
            await self._ask(lambda broker: broker.work.resend(GROUP))

    async def _receive(self):
        wishes = {"max_messages": self._rng.randint(1, 5), "wait_ms": 1000}
        found = await self._ask(lambda broker: broker.work.receive(GROUP, TOPIC, **wishes))

        async def work_on(message):
            async def send(verdict):
                receipts = [message.receipt]
                return (await self._ask(lambda b: b.work.settle(GROUP, receipts, verdict)))[0]

            await self._work([message[:2]], message.deliveries, message.leased_until_ms, send)

        await asyncio.gather(*map(work_on, found))

    async def _acquire(self):
        partition, holder = (TOPIC, self._rng.randrange(PARTITIONS)), f"m{next(self._serials)}"
        until_ms, limits = virtual_clock() + _LEASE_MS, {"max_records": 3, "max_bytes": 1000}
        found = await self._world.on_leader(
            *partition, lambda broker: broker.work.acquire(GROUP, holder, [partition], **limits)
        )

        async def work_on(span):
            async def send(verdict):
                wanted = {partition: [Acknowledgement(span.start, span.end, verdict)]}
                return await self._world.on_leader(
                    *partition, lambda broker: broker.work.acknowledge(GROUP, holder, wanted)
                )

            places = [(partition[1], offset) for offset in range(span.start, span.end)]
            await self._work(places, span.deliveries, until_ms, send)

        await asyncio.gather(*map(work_on, getattr(found.get(partition), "ranges", ())))

    async def _work(self, places, deliveries, until_ms, send):
        held = Held(deliveries, virtual_clock(), until_ms)
        for place in places:
            self.leases[place].append(held)
        verdict = Verdict.RENEW
        while verdict is Verdict.RENEW:
            await asyncio.sleep(0.002 if self._is_ending else self._rng.choice((0.002, 0.05, 0.6)))
            verdict = Verdict.ACCEPT if self._is_ending else self._rng.choice(_VERDICTS)
            if verdict is None:
                return
            sent_ms = virtual_clock()
            if verdict is not Verdict.RENEW:
                held.until_ms = min(held.until_ms, sent_ms)
                held.may_be_accepted = verdict is Verdict.ACCEPT
            with suppress(RefusedError):
                if not await send(verdict):
                    held.is_accepted = verdict is Verdict.ACCEPT
                    if verdict is Verdict.RENEW:
                        held.until_ms = sent_ms + _LEASE_MS
