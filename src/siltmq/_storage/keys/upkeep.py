"""Runs the background work of all of a node's key indexes, and bounds their memory together."""

import asyncio
import logging
from collections.abc import Callable, Iterable

from siltmq._errors import DamageError, RefusedError
from siltmq._loop.turns import Turns
from siltmq._storage.keys.catching_up import tend
from siltmq._storage.keys.index import TABLE_ENTRIES
from siltmq._storage.shard import Shard

log = logging.getLogger(__name__)

_ROUND_S = 0.5
_RETRY_ROUNDS = 60
_MAX_SHARDS_AT_ONCE = 4
_MAX_TABLE_ENTRIES = 4 * TABLE_ENTRIES
# Arrears that nobody wants paid, those of topics without `index.keys`, may be many.
_ARREARS_PER_ROUND = 5000


class KeyUpkeep:
    def __init__(self, shards: Callable[[], Iterable[Shard]]) -> None:
        self._shards = shards
        self._round = 0
        self._working: dict[Shard, asyncio.Task[None]] = {}
        self._resting_until: dict[int, int] = {}
        self._seats = asyncio.Semaphore(_MAX_SHARDS_AT_ONCE)
        self._rounds = asyncio.create_task(self._repeat())

    async def close(self) -> None:
        tasks = [self._rounds, *self._working.values()]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    async def _repeat(self) -> None:
        turns = Turns(1024)
        while True:
            await asyncio.sleep(_ROUND_S)
            self._round += 1
            filled = []
            for shard in self._shards():
                if shard.keys.table_entries:
                    filled.append(shard)
                if self._is_due(shard):
                    self._working[shard] = asyncio.create_task(self._tend(shard))
                await turns.step()
            await self._bound_memory(filled)

    def _is_due(self, shard: Shard) -> bool:
        if shard in self._working or self._resting_until.get(shard.id, 0) > self._round:
            return False
        owed = len(shard.keys.arrears)
        return shard.keys.take_changes() or (
            owed > 0 and self._round % (1 + owed // _ARREARS_PER_ROUND) == 0
        )

    async def _tend(self, shard: Shard) -> None:
        try:
            async with self._seats:
                await tend(shard)
        except Exception as error:
            is_expected = isinstance(error, OSError | RefusedError | DamageError)
            if shard.writable or not is_expected:  # else it has said why, or is deleted
                log.warning(
                    "The key index in %s can't catch up for now: %s",
                    shard.keys.directory,
                    error,
                    exc_info=not is_expected,
                )
            shard.keys.review_due = True
            self._resting_until[shard.id] = self._round + _RETRY_ROUNDS
        finally:
            del self._working[shard]

    async def _bound_memory(self, shards: list[Shard]) -> None:
        total, turns = sum(shard.keys.table_entries for shard in shards), Turns(4)
        if total > _MAX_TABLE_ENTRIES:
            for shard in sorted(shards, key=lambda shard: -shard.keys.table_entries):
                if total <= _MAX_TABLE_ENTRIES // 2:
                    break
                total -= shard.keys.table_entries
                shard.keys.freeze()
                await turns.step()
