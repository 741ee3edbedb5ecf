"""An event loop with virtual time, and the real broker on it over a disk in memory.

def test_something():
    async def story():
        broker = await open_broker(SimulatedDisk(seed=1), {"flush.mode": "async"})
        await asyncio.sleep(3600)  # takes no time
        await broker.close()

    simulate(story())
"""

import asyncio
import functools
import random
import selectors

from siltmq._broker.core import BrokerCore
from siltmq._config import Settings
from tests.support.simulated_disk import SimulatedDisk

__all__ = [
    "DATA_DIR",
    "EPOCH_MS",
    "SimulatedDisk",
    "open_broker",
    "simulate",
    "simulated",
    "virtual_clock",
]

DATA_DIR = "/data"
EPOCH_MS = 1_800_000_000_000


class _SkippingSelector(selectors.SelectSelector):
    def __init__(self, now):
        super().__init__()
        self.now = now

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and nothing will wake one"
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self, now):
        self._skipping = _SkippingSelector(now)
        super().__init__(self._skipping)
        self._clock_resolution = 1e-6

    def time(self):
        return self._skipping.now

    def run_in_executor(self, executor, function, *args):
        done = self.create_future()
        done.set_result(function(*args))
        return done


def simulate(story, now_s=0.0):
    """Run a coroutine. Whatever it leaves running is abandoned, as if its process had died."""
    loop, errors = VirtualLoop(now_s), []
    loop.set_exception_handler(lambda _, context: errors.append(context))
    try:
        result = loop.run_until_complete(story)
        assert not errors, errors
        return result
    finally:
        while tasks := asyncio.all_tasks(loop):
            for task in tasks:
                task.cancel()
            loop.run_until_complete(asyncio.gather(*tasks, return_exceptions=True))
        loop.close()


def simulated(test):
    """Makes an `async def` test run on a loop with virtual time."""

    @functools.wraps(test)
    def run(*arguments, **keywords):
        simulate(test(*arguments, **keywords))

    return run


def virtual_clock():
    return EPOCH_MS + int(asyncio.get_running_loop().time() * 1000)


async def open_broker(disk, settings=None, store=None, surroundings=None):
    """`store` stands for the one that `tier.cold.url` names."""
    settings = Settings.from_mapping({"log.dirs": DATA_DIR, **(settings or {})})
    rng = random.Random(disk.rng.random())
    return await BrokerCore.open(
        settings, disk, virtual_clock, rng, lambda url: store, surroundings
    )
