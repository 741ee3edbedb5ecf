"""Gives idempotent producers ids that are never used twice, even across a crash."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator

from siltmq._broker.catalog.records import NEXT_PRODUCER, counter_record
from siltmq._broker.catalog.state import Catalog
from siltmq._broker.journal import JournalWriter

_BLOCK = 1000


class IdBlocks:
    def __init__(self, catalog: Catalog, journal: JournalWriter) -> None:
        self._journal = journal
        self._next = catalog.counters[NEXT_PRODUCER]

    async def reserve(self) -> range:
        block = range(self._next, self._next + _BLOCK)
        self._next = block.stop
        await self._journal.append([counter_record(NEXT_PRODUCER, block.stop)])
        return block


class ProducerIds:
    def __init__(self, reserve: Callable[[], Awaitable[range]]) -> None:
        self._reserve = reserve
        self._free: Iterator[int] = iter(())
        self._reserving = asyncio.Lock()

    async def allocate(self) -> int:
        async with self._reserving:
            while (producer_id := next(self._free, None)) is None:
                self._free = iter(await self._reserve())
            return producer_id
