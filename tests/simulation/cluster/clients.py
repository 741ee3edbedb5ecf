"""Clients that keep a simulated cluster busy, and remember what it has promised them."""

import asyncio
import itertools
from contextlib import suppress
from dataclasses import dataclass, field

from siltmq._errors import ErrorCode, RefusedError
from tests.support import direct
from tests.support.batches import Record
from tests.support.cluster.world import RETRIABLE
from tests.support.simulation import virtual_clock

GROUP = "readers"
_PAUSES_S = (0, 0, 0.002, 0.05, 0.4, 1.0)
_KEYS = 5


@dataclass
class Queue:
    topic: str
    partition: int
    is_sync: bool
    is_compacted: bool
    promised: dict = field(default_factory=dict)
    """By offset, each value that was acknowledged by all replicas, or shown to a reader."""
    committed_offset: int = -1

    def __str__(self):
        return f"{self.topic}-{self.partition}"


def key_of(value):
    return b"%d" % (int(value.split()[1]) % _KEYS)


class Clients:
    def __init__(self, world, queues, *, keeps_async):
        """Without `keeps_async`, so many nodes may lose power that an async tail can go."""
        self._world = world
        self._rng = world.rng
        self._queues = queues
        self._keeps_async = keeps_async
        self._is_running = True
        self._topics = {}
        """Whether each must be there, or None if nobody knows."""
        self._producer_ids = []
        self._numbers = itertools.count()
        work = [each(queue) for queue in queues for each in (self._produce, self._read)]
        work += [self._produce_hastily(), self._commit_offsets(), self._change_topics()]
        self._work = asyncio.gather(*work)

    def raise_if_failed(self):
        if self._work.done():
            self._work.result()

    async def finish(self):
        """On a cluster that has healed. Each retries until its last request is answered."""
        self._is_running = False
        await self._work

    async def check(self):
        world = self._world
        for queue in self._queues:
            hosts = world.record_of(queue.topic, queue.partition).hosts
            copies = [await world.copy_on(n, queue.topic, queue.partition) for n in hosts]
            for values in copies:
                self._check_copy(queue, values)
            assert queue.is_compacted or all(each == copies[0] for each in copies), (
                f"the replicas of {queue} differ"
            )
            if self._is_kept(queue) and queue.committed_offset >= 0:
                assert await self._committed(queue) >= queue.committed_offset, "an offset is lost"
        for broker in world.brokers.values():
            for name, is_there in self._topics.items():
                assert is_there in (None, broker.topics.get(name) is not None), f"topic {name}"
        assert len(set(self._producer_ids)) == len(self._producer_ids), "a producer id is doubled"

    def _is_kept(self, queue):
        return queue.is_sync or self._keeps_async

    def _check_copy(self, queue, values):
        promised = queue.promised if self._is_kept(queue) else {}
        if queue.is_compacted:
            newest = {key_of(value): offset for offset, value in sorted(values.items())}
            promised = {
                offset: value
                for offset, value in promised.items()
                if newest.get(key_of(value), -1) <= offset or offset in values
            }
        else:
            assert list(values) == list(range(len(values))), f"{queue} has a gap"
        lost = [offset for offset, value in promised.items() if values.get(offset) != value]
        assert not lost, f"{queue} has lost {lost}"
        careful = [int(v.split()[1]) for v in values.values() if v.startswith(b"careful")]
        assert careful == sorted(set(careful)), f"{queue} has doubles, or is out of order"

    def _promise(self, queue, offset, value):
        if self._is_kept(queue):
            first = queue.promised.setdefault(offset, value)
            assert first == value, f"{queue} has lost {first[:20]} at {offset} to {value[:20]}"

    async def _goes_on(self):
        await asyncio.sleep(self._rng.choice(_PAUSES_S))
        return self._is_running

    def _records(self, kind):
        values = [
            b"%s %d %s" % (kind, next(self._numbers), b"." * self._rng.choice((0, 40, 400)))
            for _ in range(self._rng.randint(1, 3))
        ]
        return [Record(value, key=key_of(value), timestamp=virtual_clock()) for value in values]

    async def _new_producer(self):
        world = self._world
        producer_id = await world.retrying(
            lambda: world.on(world.any_node(), lambda broker: broker.producer_ids.allocate()), 600
        )
        self._producer_ids.append(producer_id)
        return {"producer_id": producer_id, "producer_epoch": 0, "base_sequence": 0}

    async def _produce(self, queue):
        producer = await self._new_producer()
        while await self._goes_on():
            records = self._records(b"careful")
            try:
                base = await self._world.produce(
                    queue.topic, records, queue.partition, patience_s=600, **producer
                )
            except RefusedError as refusal:
                if refusal.code != ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER:
                    raise
                assert not self._is_kept(queue), f"{queue} has lost a sequence"
                producer = await self._new_producer()
            else:
                producer["base_sequence"] += len(records)
                for offset, record in enumerate(records, base):
                    self._promise(queue, offset, record.value)

    async def _produce_hastily(self):
        """With acks=1, to any node that takes it, so that deposed leaders' logs diverge."""

        def produce(broker):
            queue = self._rng.choice(self._queues)
            records = self._records(b"hasty")
            return direct.produce(broker, queue.topic, records, queue.partition, all_replicas=False)

        while await self._goes_on():
            await self._attempt(produce, 0.1)

    async def _read(self, queue):
        """What any replica has committed, since a reader may be sent to any."""
        world, offset = self._world, 0
        while await self._goes_on():
            start = max(0, offset - self._rng.choice((0, 5, 30)))
            with suppress(RefusedError):
                values = await world.copy_on(
                    world.any_node(), queue.topic, queue.partition, start, timeout_s=0.5
                )
                for offset, value in values.items():
                    self._promise(queue, offset, value)

    async def _commit_offsets(self):
        while await self._goes_on():
            queue = self._rng.choice(self._queues)
            with suppress(RefusedError):
                await self._commit(queue, len(queue.promised))

    async def _commit(self, queue, offset):
        place = queue.topic, queue.partition
        errors = await self._world.on_coordinator(
            lambda broker: direct.commit_offset(broker, GROUP, queue.topic, offset, queue.partition)
        )
        if not errors.get(place):
            queue.committed_offset = offset

    async def _committed(self, queue):
        def ask(broker):
            return direct.committed_offset(broker, GROUP, queue.topic, queue.partition)

        return await self._world.retrying(lambda: self._world.on_coordinator(ask))

    async def _change_topics(self):
        while await self._goes_on():
            name = f"topic-{next(self._numbers)}"
            await self._change(name, True, lambda b, n=name: b.topics.create(n, 1, 2, {}))
            await asyncio.sleep(self._rng.uniform(0, 3))
            if self._topics[name] and self._rng.random() < 0.5:
                await self._change(name, False, lambda b, n=name: b.topics.delete(n))

    async def _change(self, name, is_there, work):
        self._topics[name] = is_there if await self._attempt(work, 3) else None

    async def _attempt(self, work, timeout_s):
        try:
            await self._world.on(self._world.any_node(), work, timeout_s)
        except RefusedError as refusal:
            if refusal.code not in RETRIABLE:
                raise
            return False
        return True
