"""A broker with two topics in different shards, and ways to end it."""

import asyncio

from tests.support.simulation import SimulatedDisk, open_broker
from tests.support.transactions import OneBroker


class Story(OneBroker):
    @classmethod
    async def begin(cls, settings=None, *, store=None, **topics):
        self = cls(None)
        self.disk, self.settings, self.store = SimulatedDisk(), settings or {}, store
        self.broker = await open_broker(self.disk, self.settings, store)
        for name, overrides in ({"a": {}, "b": {"flush.mode": "async"}} | topics).items():
            await self.broker.topics.create(name, 2, None, overrides)
        return self

    async def restart(self, ending="power cut"):
        if ending == "stop":
            await self.broker.close()
        self.disk = self.disk.after_power_cut()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        self.broker = await open_broker(self.disk, self.settings, self.store)
