"""The broker's periodic work: upkeep of the files, expiry, and finishing the deletion of topics."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from siltmq._broker.groups import GroupCoordinator
from siltmq._broker.upkeep.disk_watch import DiskWatch
from siltmq._cluster.local_shards import SHARDS_AT_ONCE, LocalShards
from siltmq._config import Settings
from siltmq._errors import RefusedError
from siltmq._loop.bounded import run_bounded
from siltmq._loop.turns import Turns
from siltmq._storage.settling import retention
from siltmq._storage.shard import Shard
from siltmq._storage.upkeep import Upkeep

log = logging.getLogger(__name__)

_TICK_MS = 500
_DISK_CHECK_MS = 1000
_PRODUCER_CHECK_MS = 600_000

Job = tuple[Callable[[], Awaitable[None]], int]
"""Some work, and the milliseconds between its runs."""


class Housekeeping:
    def __init__(
        self,
        settings: Settings,
        shards: LocalShards,
        groups: GroupCoordinator,
        disks: DiskWatch,
        consumed_offsets: Callable[[], Awaitable[bytes]],
        other_jobs: Sequence[Job],
    ) -> None:
        self._settings = settings
        self._shards = shards
        self._groups = groups
        self._disks = disks
        self._other_jobs = other_jobs
        self._clock = shards.environment.clock
        self.upkeep = Upkeep(
            shards.environment, shards.__iter__, shards.data_shards, consumed_offsets
        )
        self._stopping = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        settings = self._settings
        schedule = (
            (self._tick, _TICK_MS),
            (self._roll_old_segments, _TICK_MS),
            (self._expire_producers, min(_PRODUCER_CHECK_MS, settings.producer_id_expiration_ms)),
            (self._disks.check, _DISK_CHECK_MS),
            (self._groups.expire, settings.offsets_retention_check_interval_ms),
            *self._other_jobs,
        )
        self._tasks = [asyncio.create_task(self._repeat(*job)) for job in schedule]
        await self.upkeep.start()

    async def stop(self) -> None:
        """Let the work under way finish, so that no change of files is cut in half."""
        self._stopping.set()
        await self.upkeep.stop()
        await asyncio.gather(*self._tasks)

    async def _tick(self) -> None:
        turns = Turns()
        for shard in self._shards:
            shard.tick()
            await turns.step()

    async def _roll_old_segments(self) -> None:
        now_ms, default_ms, turns = self._clock(), self._settings.log_roll_ms, Turns()
        old = []
        for shard in self._shards.data_shards():
            began_ms = shard.state.segment_began_ms
            if began_ms is not None and began_ms < now_ms - (shard.options.roll_ms or default_ms):
                old.append(shard)
            await turns.step()

        async def roll(shard: Shard) -> None:
            if shard.takes_changes:
                await retention.roll_if_old(shard, now_ms - (shard.options.roll_ms or default_ms))

        await run_bounded(roll, old, SHARDS_AT_ONCE)

    async def _expire_producers(self) -> None:
        before_ms = self._clock() - self._settings.producer_id_expiration_ms
        for shard in self._shards.data_shards():
            if shard.takes_changes:
                await retention.expire_producers(shard, before_ms)

    async def _repeat(self, work: Callable[[], Awaitable[None]], interval_ms: int) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(interval_ms / 1000):
                    await self._stopping.wait()
            if self._stopping.is_set():
                return
            try:
                await work()
            except RefusedError:
                pass  # the shard has logged its failure
            except Exception:
                log.exception("Housekeeping failed, and will try again")
