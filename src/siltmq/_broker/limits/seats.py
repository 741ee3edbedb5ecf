"""Bounds how much of some slow work runs at once, so that one tenant's never holds up another's."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from siltmq._broker.access.names import tenant_of


class Seats:
    """A tenant has `count`, and all together twice that."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._all = asyncio.Semaphore(2 * count)
        self._by_tenant = WeakValueDictionary[str, asyncio.Semaphore]()

    @asynccontextmanager
    async def taken_for(self, qualified: str) -> AsyncIterator[None]:
        """A topic's or a group's name tells the tenant."""
        own = self._by_tenant.setdefault(tenant_of(qualified), asyncio.Semaphore(self._count))
        async with own, self._all:
            yield
