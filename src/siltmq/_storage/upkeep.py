"""The background work on all shards' files. Each kind has a task, so none waits for another."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from siltmq._errors import DamageError, RefusedError
from siltmq._loop.turns import Turns
from siltmq._storage.disk.space import Space
from siltmq._storage.files.settled import ReplacedError
from siltmq._storage.options import Environment
from siltmq._storage.settling.keeper import Keeper
from siltmq._storage.settling.retention import enforce_retention
from siltmq._storage.settling.throttle import Throttle
from siltmq._storage.shard import Shard
from siltmq._storage.tiers.moving import Mover

log = logging.getLogger(__name__)

_LEAST_BACKOFF_MS = 50
_SPACE_CHECK_S = 1
# After a round of cleaning, and together half as long as the pause between two.
_FOLLOW_UPS = 8

Shards = Callable[[], Iterable[Shard]]


class Upkeep:
    def __init__(
        self,
        environment: Environment,
        all_shards: Shards,
        data_shards: Shards,
        consumed: Callable[[], Awaitable[bytes]],
    ) -> None:
        self.knows_policies: Callable[[], bool] = lambda: True
        """Nothing is removed by the settings of a catalog that may be behind."""
        self._environment = environment
        self._all_shards = all_shards
        self._data_shards = data_shards
        self._consumed = consumed
        self._keepers: dict[Shard, Keeper] = {}
        self._unsettled: dict[Keeper, None] = {}
        self._has_unsettled = asyncio.Event()
        self._throttle = Throttle(environment, self._backlog_bytes)
        self._mover = Mover(environment, self.settle)
        self._settling, self._cleaning, self._moving = (asyncio.Lock() for _ in range(3))
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        self._mover.inspect(list(self._data_shards()))
        await self._watch_space()
        settings = self._environment.settings
        backoff_s = max(settings.log_cleaner_backoff_ms, _LEAST_BACKOFF_MS) / 1000
        self._environment.on_seal = self._note_seal
        await self._find_unsettled()
        jobs = (
            _repeat(
                self.enforce_retention, _pause(settings.log_retention_check_interval_ms / 1000)
            ),
            _repeat(self._find_unsettled, _pause(backoff_s)),
            _repeat(self._settle_once_each, self._has_unsettled.wait),
            _repeat(partial(self._clean_and_follow_up, backoff_s), _pause(backoff_s)),
            _repeat(self.move, partial(self._mover.rest, backoff_s)),
            _repeat(self._watch_space, _pause(_SPACE_CHECK_S)),
        )
        scheduler = self._environment.scheduler
        self._tasks = [asyncio.create_task(scheduler.run(scheduler.upkeep, job)) for job in jobs]

    async def stop(self) -> None:
        """Unfinished files are rubbish, which the next start removes."""
        self._environment.on_seal = lambda shard: None
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._environment.brake.release()

    def unsettled_bytes(self) -> int:
        return sum(keeper.unsettled_bytes(ripe=False) for keeper in self._of(self._data_shards))

    async def enforce_retention(self) -> None:
        if not self.knows_policies():
            return
        consumed = await self._consumed()

        async def trim(keeper: Keeper) -> None:
            if keeper.shard.standing.is_leader:
                await enforce_retention(keeper.shard, consumed)
            await keeper.review()
            await keeper.shard.sync()

        await self._each("Retention", self._of(self._data_shards), trim)

    async def settle(self) -> None:
        """A file's worth for each shard; the rest follows by itself."""
        await self._find_unsettled()
        await self._settle_once_each()

    async def clean(self) -> None:
        async with self._cleaning:
            if self.knows_policies():
                await self._each("Cleaning", self._of(self._all_shards), Keeper.clean)

    async def move(self) -> None:
        async with self._moving:
            keepers = self._of(self._data_shards)
            await self._mover.move(keepers, partial(self._each, "Moving data", keepers))

    async def _clean_and_follow_up(self, backoff_s: float) -> None:
        """What a round seals can be compacted only once it is settled, and is overdue already."""
        await self.clean()
        waiting = list(self._keepers.values())
        for _ in range(_FOLLOW_UPS):
            if not (waiting := [keeper for keeper in waiting if keeper.overdue is not None]):
                return
            await asyncio.sleep(backoff_s / 2 / _FOLLOW_UPS)
            async with self._cleaning:
                if self.knows_policies():
                    await self._each("Cleaning", waiting, Keeper.follow_up)

    async def _watch_space(self) -> None:
        held: Counter[Space] = Counter()
        turns = Turns()
        for shard in self._all_shards():
            held[shard.log.space] += shard.size_bytes()
            await turns.step()
        for space in list(self._environment.spaces.values()):
            space.held_bytes = held[space]
            await space.tick()

    def _note_seal(self, shard: Shard) -> None:
        self._unsettled[self._keeper_of(shard)] = None
        self._has_unsettled.set()
        self._throttle.adjust_brake()

    async def _find_unsettled(self) -> None:
        turns = Turns()
        for keeper in self._of(self._all_shards):
            if keeper.unsettled(ripe=True):
                self._unsettled[keeper] = None
                self._has_unsettled.set()
            await turns.step()

    async def _settle_once_each(self) -> None:
        async def settle(keeper: Keeper) -> None:
            seals, went_on = keeper.shard.state.seals, False
            newest = max(seals, default=None)
            try:
                went_on = await keeper.settle()
            finally:
                # A shard that can't be settled for now must not hold the producers.
                if not went_on and max(seals, default=None) == newest:
                    self._unsettled.pop(keeper, None)
                self._throttle.adjust_brake()

        async with self._settling:
            self._unsettled = {each: None for each in self._unsettled if each.shard.writable}
            self._throttle.adjust_brake()
            await self._each("Settling", list(self._unsettled), settle)
            if not self._unsettled:
                self._has_unsettled.clear()

    def _keeper_of(self, shard: Shard) -> Keeper:
        if shard not in self._keepers:
            self._keepers[shard] = Keeper(shard, self._throttle)
        return self._keepers[shard]

    def _of(self, shards: Shards) -> list[Keeper]:
        for closed in [shard for shard in self._keepers if not shard.writable]:
            del self._keepers[closed]
        return [self._keeper_of(shard) for shard in shards() if shard.writable]

    def _backlog_bytes(self) -> int:
        return sum(keeper.unsettled_bytes(ripe=True) for keeper in self._unsettled)

    async def _each(
        self, name: str, keepers: list[Keeper], work: Callable[[Keeper], Awaitable[object]]
    ) -> bool:
        """One shard's failure stops no other. Returns whether any work gave a true result."""
        any_result = False
        for keeper in keepers:
            shard = keeper.shard
            try:
                any_result |= shard.writable and bool(await work(keeper))
            except (RefusedError, OSError, DamageError, ReplacedError) as error:
                if shard.writable and not shard.standing.is_stranded:
                    log.warning("%s in %s failed for now: %s", name, shard.files.directory, error)
            except Exception:
                log.exception("%s in %s failed, and will try again", name, shard.files.directory)
            await asyncio.sleep(0)
        return any_result


def _pause(interval_s: float) -> Callable[[], Awaitable[object]]:
    return partial(asyncio.sleep, interval_s)


async def _repeat(
    work: Callable[[], Awaitable[None]], wait: Callable[[], Awaitable[object]]
) -> None:
    while True:
        await wait()
        try:
            await work()
        except Exception:
            log.exception("Upkeep failed, and will try again")
