"""Takes disks offline when they fail, and back when they return."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from siltmq._cluster.local_shards import LocalShards
from siltmq._storage.disk.directory import Directory


class DiskWatch:
    def __init__(
        self,
        shards: LocalShards,
        take_back: Callable[[Directory], Awaitable[None]],
        after_return: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0),
    ) -> None:
        """No new shard is made on a disk until `take_back` has opened its old ones."""
        self._shards = shards
        self._disks = shards.disks
        self._take_back = take_back
        self._after_return = after_return

    async def check(self) -> None:
        """Call it about once a second."""
        # With one disk there is no other to spare, and a failed shard can still serve reads.
        if len(self._disks.paths) == 1:
            return
        homes = self._shards.data_directories
        troubled = {homes[shard.id] for shard in self._shards if shard.log.failure}
        failed = list(self._disks.failed)
        for directory in self._shards.directories:
            if directory.path in troubled:
                self._disks.suspect(directory.identity.disk_id)
            if fault := await self._disks.fault_of(directory):
                await self._shards.take_offline(directory, fault)
        for path in failed:
            await self._try_again(path)

    async def _try_again(self, path: Path) -> None:
        with self._disks.returning(path):
            directory = await self._disks.take(path)
            if directory is None:
                return
            await self._take_back(directory)
        await self._after_return()
