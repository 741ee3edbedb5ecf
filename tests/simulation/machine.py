"""One node whose power can be cut under its clients."""

import asyncio

from siltmq._errors import ErrorCode, RefusedError
from tests.support import handlers
from tests.support.cluster.processes import Process
from tests.support.simulation import SimulatedDisk, open_broker


class Machine:
    def __init__(self, seed, settings):
        self.disk = SimulatedDisk(seed)
        self._settings = settings
        self._broker = self._process = None

    async def start(self):
        self._process = Process(1)
        self._broker = await self._process.spawn(open_broker(self.disk, self._settings))

    async def create_topics(self, topics, partitions):
        for name, overrides in topics.items():
            await self._process.spawn(self._broker.topics.create(name, partitions, None, overrides))

    async def cut_power_after(self, steps):
        last_step, is_due = len(self.disk.history) + steps, asyncio.Event()
        self.disk.before_step = lambda *_: len(self.disk.history) >= last_step and is_due.set()
        await is_due.wait()
        self._process.kill()
        self._broker, self.disk = None, self.disk.after_power_cut()

    async def on_any(self, work):
        if self._broker:
            task = self._process.spawn(_outcome_of(work(self._broker)))
            if (await asyncio.wait([task], timeout=1))[0]:
                if isinstance(task.result(), RefusedError):
                    raise task.result()
                return task.result()
        raise RefusedError(ErrorCode.REQUEST_TIMED_OUT)

    async def on_leader(self, topic, partition, work):
        return await self.on_any(work)

    async def to_coordinator(self, message):
        return await self.on_any(lambda broker: handlers.call(broker, message))

    async def to_leader(self, topic, partition, message):
        return await self.to_coordinator(message)


async def _outcome_of(work):
    try:
        return await work
    except RefusedError as refusal:
        return refusal
