"""The work on one tier: fills it one file at a time, and deletes its strays.

On the cold tier only leaders do that, and every replica adopts what they have uploaded.
"""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from siltmq._errors import DamageError, RefusedError
from siltmq._loop.turns import Turns
from siltmq._storage.files.manifest import Settled, Tier
from siltmq._storage.files.settled import ReplacedError
from siltmq._storage.options import Environment
from siltmq._storage.settling.keeper import Keeper
from siltmq._storage.shard import Shard
from siltmq._storage.tiers.adoption import UnfitError, adopt
from siltmq._storage.tiers.books import Books, ColdBooks, WarmBooks
from siltmq._storage.tiers.copying import move_file
from siltmq._storage.tiers.departures import Departures
from siltmq._storage.tiers.misplaced import (
    follow_files,
    follow_strays,
    warn_of_leftover,
    why_misplaced,
)
from siltmq._storage.tiers.places import Place, home_of, name_of

log = logging.getLogger(__name__)

# Then strays, new shards and short disks get their turn.
_FILLING_MS = 5 * 60_000
_DELETES_PER_CHANGE = 64
_WATCH_S = 0.5
_ADOPTING_EVERY_MS = 10_000


class TierTender:
    """Its calls must not overlap, or a copy that is under way would be taken for a stray."""

    def __init__(self, environment: Environment, tier: Tier, departures: Departures) -> None:
        self._environment = environment
        self._tier = tier
        self._departures = departures
        self._place = environment.tiers.places.get(tier)
        self._health = environment.tiers.health[tier]
        self._books: Books = ColdBooks() if tier == "cold" else WarmBooks()
        self._first_deleted_ms: dict[str, int] = {}
        """The unfinished copies that are to be deleted once more, in case they land late."""

    def inspect(self, shards: Sequence[Shard]) -> None:
        self._health.note_misplaced(why_misplaced(shards, self._tier, self._place))

    async def serve(self, keepers: Sequence[Keeper]) -> None:
        """A failure of the tier ends the round, so that an outage costs one wait for all shards."""
        shards, clock = [keeper.shard for keeper in keepers], self._environment.clock
        self.inspect(shards)
        if self._place is None or self._health.is_resting(clock()):
            return
        try:
            if await self._reach(self._place, shards):
                unfit = await self._adopt(self._place, keepers)
                await self._delete_unfinished(self._place, shards)
                refusal = await self._delete_retired(self._place, shards)
                await self._fill(self._place, keepers)
                if lesser := refusal or unfit:
                    raise lesser
        except OSError as error:
            self._health.note_failure(error, clock())
        else:
            self._health.note_success()

    async def _reach(self, place: Place, shards: Sequence[Shard]) -> bool:
        if self._health.misplaced:
            for shard in _writable(shards):
                with _excusing(shard):
                    if not await follow_files(shard, self._tier, place):
                        break
            self.inspect(shards)
        if self._health.misplaced:
            return False
        await place.prepare()
        for shard in _writable(shards) if self._tier == "warm" else ():
            with _excusing(shard):
                await follow_strays(shard, place)
        return True

    async def _adopt(self, place: Place, keepers: Sequence[Keeper]) -> OSError | None:
        """An object that is missing or wrong holds up no other."""
        unfit, turns = None, Turns()
        for keeper in keepers if self._tier == "cold" else ():
            for entry in keeper.shard.adopted.unadopted:
                try:
                    with _excusing(keeper.shard):
                        if keeper.shard.writable:
                            await adopt(keeper, place, entry)
                except UnfitError as error:
                    unfit = error
                await turns.step()
        return unfit

    async def _delete_unfinished(self, place: Place, shards: Sequence[Shard]) -> None:
        """No new copy is begun until this has succeeded, so that they cannot pile up."""
        now_ms, first_ms = self._environment.clock(), self._first_deleted_ms
        listed = {copy for shard in shards for copy in self._books.unfinished(shard)}
        for copy in first_ms.keys() - listed:
            del first_ms[copy]
        for shard in _writable(shards):
            mine = self._books.unfinished(shard)
            last = [copy for copy in mine if now_ms - first_ms.get(copy, now_ms) >= place.late_ms]
            for copy in mine:
                if copy not in first_ms and copy not in last:
                    await place.delete(name_of(copy))
                    first_ms[copy] = now_ms
            await self._delete(place, shard, last)

    async def _delete_retired(self, place: Place, shards: Sequence[Shard]) -> OSError | None:
        """A store that only refuses to delete, as under a lock, must still take new data."""
        for shard in _writable(shards):
            mine = self._books.retired(shard)
            try:
                for first in range(0, len(mine), _DELETES_PER_CHANGE):
                    await self._delete(place, shard, mine[first : first + _DELETES_PER_CHANGE])
            except OSError as error:
                return error
        return None

    async def _delete(self, place: Place, shard: Shard, copies: Sequence[str]) -> None:
        for copy in copies:
            await place.delete(name_of(copy))
            if home_of(copy) != place.home:
                warn_of_leftover(self._tier, copy)
        if copies:
            with _excusing(shard):
                await self._books.forget(shard, copies)

    async def _fill(self, place: Place, keepers: Sequence[Keeper]) -> None:
        clock, turns, leaving = self._environment.clock, Turns(1024), []
        for keeper in (each for each in keepers if self._books.may_begin(each.shard)):
            for record in keeper.shard.files.manifest.settled.values():
                if self._departures.is_bound_for(self._tier, keeper.shard, record):
                    leaving.append((record, keeper))
                await turns.step()
        until_ms, adopted_ms = clock() + _FILLING_MS, clock()
        for record, keeper in sorted(leaving, key=lambda each: each[0].newest_ms):
            # This node's disk is freed as much by what other leaders upload.
            if clock() - adopted_ms >= _ADOPTING_EVERY_MS:
                await self._adopt(place, keepers)
                adopted_ms = clock()
            shard = keeper.shard
            if (
                clock() < until_ms
                and shard.writable
                and shard.files.manifest.settled.get(record.number) == record
                and self._departures.is_bound_for(self._tier, shard, record)
            ):
                with _excusing(shard):
                    await self._move(place, keeper, record)

    async def _move(self, place: Place, keeper: Keeper, record: Settled) -> None:
        """Whoever removes a shard waits for its claims, so this one ends with its queues."""
        shard = keeper.shard
        moving = asyncio.create_task(move_file(shard, record, place, self._books))
        try:
            with keeper.working_on([record.number]):
                while shard.writable and len(shard.ledger) and not moving.done():
                    await asyncio.wait([moving], timeout=_WATCH_S)
                if moving.done():
                    moving.result()
            if not moving.done():
                with suppress(DamageError):
                    await moving
        finally:
            moving.cancel()
            await asyncio.gather(moving, return_exceptions=True)


def _writable(shards: Sequence[Shard]) -> Iterator[Shard]:
    """The manifest of a shard that has failed may not be the one on its disk."""
    return (shard for shard in shards if shard.writable)


@contextmanager
def _excusing(shard: Shard) -> Iterator[None]:
    """One shard's trouble stops no other."""
    try:
        yield
    except ReplacedError:
        pass
    except RefusedError as error:
        if shard.writable:
            log.warning("Moving data in %s failed for now: %s", shard.files.directory, error)
