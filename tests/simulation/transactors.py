"""Transactional clients that count upwards exactly once, whatever befalls them or the brokers.

Each reads its group's offset, writes that number to a few partitions, and commits the next offset
with it. Now and then one is replaced, and the old one goes on as a zombie.
"""

import asyncio
import itertools
from dataclasses import dataclass, field

from siltmq._errors import RefusedError
from tests.support.batches import Record
from tests.support.cluster.world import RETRIABLE
from tests.support.simulation import virtual_clock
from tests.support.transactions import OK, Producer, delivered, fetch, position

SOURCE = "source"
TIMEOUT_MS = 12_000
_PAUSES_S = (0, 0, 0.002, 0.05, 0.4)
_LATENESS_S = (0, 0.01, 0.3, 3)
_AGAIN = {code.name.lower() for code in RETRIABLE} | {
    "concurrent_transactions",
    "coordinator_load_in_progress",
    "unstable_offset_commit",
}
_FENCED = {"producer_fenced", "invalid_producer_epoch", "invalid_txn_state"}


class _FencedError(Exception):
    pass


@dataclass
class Attempt:
    name: str
    number: int
    writes: list = field(default_factory=list)
    """Each a topic, a partition and a value."""
    commits: bool | None = False
    """None if nobody was told."""


class Transactors:
    def __init__(self, site, rng, queues, names=("old", "new")):
        """`site` has a topic SOURCE, for whose first partition the offsets are."""
        self.attempts = []
        self._site, self._rng, self._queues, self._names = site, rng, queues, names
        self._is_running = True
        self._seen = set()
        self._serials = itertools.count()
        self._strays = []
        self._work = asyncio.gather(*map(self._keep_one_running, names), self._read())

    def raise_if_failed(self):
        for work in filter(asyncio.Future.done, (self._work, *self._strays)):
            work.result()

    async def finish(self):
        self._is_running = False
        await self._work
        await asyncio.gather(*self._strays)
        await asyncio.sleep(TIMEOUT_MS / 1000 + 5)

    async def check(self):
        stored = {each for queue in self._queues for each in await self._read_whole(*queue)}
        assert self._seen <= stored, f"an aborted read: {self._seen - stored}"
        committed = []
        for attempt in self.attempts:
            found = {each in stored for each in attempt.writes}
            assert len(found) <= 1, f"not all or nothing: {attempt}"
            assert attempt.commits is None or found <= {attempt.commits}, f"reversed: {attempt}"
            committed += [attempt] if True in found else []
        for name in self._names:
            end = max(0, await self._retry(lambda n=name: position(self._site, n, SOURCE)))
            numbers = sorted(each.number for each in committed if each.name == name)
            assert numbers == list(range(end)), f"not exactly once: {name} is at {end}, {numbers}"
        return stored

    async def _read_whole(self, topic, partition):
        values, offset = [], 0
        while True:
            answer = await self._retry(lambda o=offset: self._fetch(topic, partition, o))
            assert answer.last_stable_offset == answer.high_watermark, "a transaction hangs"
            records, end = delivered(answer)
            if end is None:
                assert len(set(values)) == len(values), "not exactly once: a batch is doubled"
                return [(topic, partition, value) for value in values]
            values, offset = values + [r.value for r in records if r.offset >= offset], end

    async def _fetch(self, topic, partition, offset):
        limit = self._rng.choice((1, 500, 30_000))
        answer = await fetch(self._site, topic, offset, partition, limit=limit)
        return answer.error_code.name if answer.error_code else answer

    async def _read(self):
        offsets = dict.fromkeys(self._queues, 0)
        while await self._goes_on():
            queue = self._rng.choice(self._queues)
            answer = await self._once(lambda q=queue: self._fetch(*q, offsets[q]))
            if not isinstance(answer, str):
                records, end = delivered(answer)
                self._seen |= {(*queue, each.value) for each in records}
                offsets[queue] = max(0, (end or offsets[queue]) - self._rng.choice((0, 0, 0, 4)))

    async def _keep_one_running(self, name):
        while self._is_running:
            producer = Producer(self._site, name, bumps=name == "new", timeout_ms=TIMEOUT_MS)
            assert await self._retry(producer.init) == OK
            life = asyncio.create_task(self._live(producer))
            self._strays.append(life)
            await asyncio.wait([life], timeout=self._rng.uniform(0, 8))

    async def _live(self, producer):
        try:
            while await self._goes_on():
                await self._transact(producer)
        except _FencedError:
            return

    async def _transact(self, producer):
        rng, group = self._rng, producer.name
        number = max(0, await self._retry(lambda: position(self._site, group, SOURCE)))
        self.attempts.append(attempt := Attempt(group, number))
        for topic, partition in rng.choices(self._queues, k=rng.randint(1, 3)):
            await self._write(producer, attempt, topic, partition)
            await asyncio.sleep(rng.choice(_PAUSES_S))
        if not producer.bumps:
            await self._must(lambda: producer.add_group(group))
        await self._must(lambda: producer.stage(group, SOURCE, number + 1))
        commits = rng.random() < 0.75
        self._repeat_late(producer, lambda twin: twin.end(commits))
        attempt.commits = None if commits else False
        await self._must(lambda: producer.end(commits))
        attempt.commits = commits

    async def _write(self, producer, attempt, topic, partition):
        value = b"%d " % next(self._serials) + b"." * self._rng.choice((0, 200))
        records = [Record(value, key=value, timestamp=virtual_clock())]
        if not producer.bumps:
            await self._must(lambda: producer.add(topic, partition))
        attempt.writes.append((topic, partition, value))
        self._repeat_late(producer, lambda twin: twin.produce(topic, records, partition))
        await self._must(lambda: producer.produce(topic, records, partition))

    def _repeat_late(self, producer, request):
        """As a network might. The old protocol has no defence against that."""

        async def send(twin, delay_s):
            await asyncio.sleep(delay_s)
            await self._once(lambda: request(twin))

        if producer.bumps and self._rng.random() < 0.3:
            work = send(producer.twin(), self._rng.choice(_LATENESS_S))
            self._strays.append(asyncio.create_task(work))

    async def _goes_on(self):
        await asyncio.sleep(self._rng.choice(_PAUSES_S))
        return self._is_running

    async def _must(self, request):
        outcome = await self._retry(request)
        if outcome in _FENCED:
            raise _FencedError
        assert outcome == OK or isinstance(outcome, int), outcome

    async def _retry(self, request):
        for _ in range(6000):
            outcome = await self._once(request)
            if not (isinstance(outcome, str) and outcome in _AGAIN):
                return outcome
            await asyncio.sleep(0.1)
        raise AssertionError(f"it is {outcome} for good")

    async def _once(self, request):
        try:
            return await request()
        except RefusedError as refusal:
            return refusal.code.name.lower()
