"""Moves data to the next tier, in rounds: seals, settles, merges, and then copies."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from siltmq._storage.options import Environment
from siltmq._storage.settling.keeper import Keeper
from siltmq._storage.settling.retention import roll_if_old
from siltmq._storage.shard import Shard
from siltmq._storage.tiers.departures import Departures
from siltmq._storage.tiers.tending import TierTender

_STEP_S = 1.0

ForEach = Callable[[Callable[[Keeper], Awaitable[object]]], Awaitable[object]]


class Mover:
    def __init__(self, environment: Environment, settle: Callable[[], Awaitable[None]]) -> None:
        self._environment = environment
        self._tiers = environment.tiers
        self._settle = settle
        self._departures = Departures(environment)
        self._warm = TierTender(environment, "warm", self._departures)
        self._cold = TierTender(environment, "cold", self._departures)

    async def rest(self, longest_s: float) -> None:
        """Wait for the next round, which comes sooner for a short disk or a short age."""
        left_s = min(longest_s, max(self._tiers.span_ms / 1000, _STEP_S))
        while left_s > 0:
            await asyncio.sleep(min(left_s, _STEP_S))
            left_s = 0 if self._tiers.places and self._departures.is_short() else left_s - _STEP_S

    def inspect(self, shards: Sequence[Shard]) -> None:
        """Report the data that the settings no longer lead to."""
        self._warm.inspect(shards)
        self._cold.inspect(shards)

    async def move(self, keepers: Sequence[Keeper], for_each: ForEach) -> None:
        if not self._tiers.places:
            self.inspect([keeper.shard for keeper in keepers])
            return
        await self._move_locally(keepers, for_each)
        uploads = asyncio.create_task(self._cold.serve(keepers))
        try:
            # A slow store holds up nothing that needs no store.
            while not (await asyncio.wait([uploads], timeout=_STEP_S))[0]:
                await self._move_locally(keepers, for_each)
        except Exception:
            # A move that is cancelled may still list its copy, which a next round must not delete.
            await asyncio.wait([uploads])
            raise
        finally:
            uploads.cancel()
            await asyncio.wait([uploads])
        uploads.result()
        if any(keeper.shard.files.manifest.strays for keeper in keepers):
            await self._warm.serve(keepers)

    async def _move_locally(self, keepers: Sequence[Keeper], for_each: ForEach) -> None:
        shards = [keeper.shard for keeper in keepers]
        self._departures.evict(shards)
        if await for_each(self._send_off_segments):
            await self._settle()
        # While the store is down, each round would merge the same bytes with a few more.
        if "cold" in self._tiers.places and self._tiers.health["cold"].is_good:
            await for_each(self._merge_small_files)
        self._departures.evict(shards)
        await self._warm.serve(keepers)
        self._departures.evict(shards)

    async def _send_off_segments(self, keeper: Keeper) -> bool:
        await roll_if_old(keeper.shard, self._environment.clock() - self._tiers.span_ms)
        keeper.leaving = self._departures.segments(keeper.shard) | keeper.in_the_way
        return bool(keeper.leaving)

    async def _merge_small_files(self, keeper: Keeper) -> None:
        # A follower's small files all make way for the leader's object.
        if not keeper.shard.standing.is_leader or keeper.shard.adopted.unadopted:
            return
        for bundle in self._departures.bundles(keeper.shard):
            if keeper.shard.files.are_free(bundle) and keeper.may_merge(bundle):
                await keeper.rewrite(bundle)
