"""The stretch of time over which the rates of topics and partitions are taken."""

import asyncio

from siltmq._cluster.local_shards import LocalShards
from siltmq._loop.turns import Turns

PERIOD_MS = 15_000
"""The window is between one and two of these long."""
_STEP_ROWS = 32_768
_SHARD_COST_ROWS = 128


class RateWindow:
    """Each period it notes where every queue ends, so that producing need count nothing."""

    def __init__(self, shards: LocalShards) -> None:
        self._shards = shards
        self._clock = shards.environment.clock
        self._now_s = asyncio.get_running_loop().time
        self._older_s = self._newer_s = self._now_s()
        self._task: asyncio.Task[None] | None = None

    @property
    def span_s(self) -> float:
        return max(1.0, self._now_s() - self._older_s)

    def start(self) -> None:
        self._task = asyncio.create_task(self._repeat())

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _repeat(self) -> None:
        while True:
            # By the wall clock, so that all nodes have the same window and a burst shows no skew.
            wait_ms = PERIOD_MS - self._clock() % PERIOD_MS
            await asyncio.sleep((wait_ms + PERIOD_MS * (wait_ms < PERIOD_MS // 2)) / 1000)
            await self._advance()

    async def _advance(self) -> None:
        self._older_s, self._newer_s = self._newer_s, self._now_s()
        turns = Turns(_STEP_ROWS, _SHARD_COST_ROWS)
        for shard in self._shards.data_shards():
            for first in range(0, rows := len(shard.ledger), _STEP_ROWS):
                shard.state.activity.advance(first, _STEP_ROWS)
                await turns.step(min(_STEP_ROWS, rows - first))
