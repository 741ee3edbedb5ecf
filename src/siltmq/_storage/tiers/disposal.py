"""Deletes objects for callers that must not wait for a store, and come back to ask."""

import asyncio
from collections.abc import Collection

from siltmq._storage.tiers.store import ObjectStore, StoreError

_PATIENCE_S = 1.0


class Disposal:
    def __init__(self, store: ObjectStore) -> None:
        self._store = store
        self._wanted: dict[str, None] = {}
        self._gone: set[str] = set()
        self._failure = ""
        self._worker: asyncio.Task[None] | None = None
        self._wait_until_s = 0.0

    async def ensure_gone(self, names: Collection[str]) -> None:
        """Raises StoreError unless they are, after a wait that all callers share."""
        now_s = asyncio.get_running_loop().time()
        self._wanted.update((name, None) for name in names if name not in self._gone)
        if self._wanted and (self._worker is None or self._worker.done()):
            self._worker = asyncio.create_task(self._work())
            self._wait_until_s = now_s if self._failure else now_s + _PATIENCE_S
        if self._worker and now_s < self._wait_until_s:
            await asyncio.wait([self._worker], timeout=self._wait_until_s - now_s)
        if not self._gone.issuperset(names):
            raise StoreError(self._failure or f"its objects in {self._store.url} are being deleted")
        self._gone.difference_update(names)

    async def _work(self) -> None:
        try:
            while self._wanted:
                name = next(iter(self._wanted))
                await self._store.delete(name)
                del self._wanted[name]
                self._gone.add(name)
                self._failure = ""
        except OSError as error:
            self._failure = str(error)
            self._wanted.clear()
