"""Reads and verifies a plan's bytes: the hot window from the page cache, all else by the pool."""

import asyncio
import errno

from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels import placing
from siltmq._kernels.plan import Plan
from siltmq._kernels.verifying import Verification
from siltmq._loop.pace import STEP_BYTES
from siltmq._storage.cache.cached_file import CachedFile
from siltmq._storage.cache.lane import Flight
from siltmq._storage.cache.pool import Pool
from siltmq._storage.cache.sweep import Sweep
from siltmq._storage.disk.interface import File
from siltmq._storage.files.damage import HoleError
from siltmq._storage.files.settled import FileDamageError, ReplacedError
from siltmq._storage.log.milestone import shard_closed
from siltmq._storage.positions import offset_of, segment_of
from siltmq._storage.reading.gathering import READ_COST_BYTES, code_for_damage
from siltmq._storage.reading.shards import MAX_GAP_BYTES, Shards, cached_file, require_shard
from siltmq._storage.reading.sweeping import add_sweeps, is_scanning

_GAP_ROOM_BYTES = 4 << 20
# A smaller plan never waits for its turn behind backlog readers.
_UNPACED_BYTES = 64 << 10


class Loading:
    """Reads and verifies what a gathered plan copies."""

    def __init__(
        self, plan: Plan, shards: Shards, pool: Pool, *, waits: bool, backlogs: int = 1
    ) -> None:
        """Unless it `waits` for the store, the plan must hold only what is ready."""
        self.has_missed = False
        self.has_met_mark = False
        self.is_remote = False
        self.is_scanning = is_scanning(plan.backlog_bytes * backlogs, pool)
        self.queue = 0
        """One of those that are read through the pool."""
        self._plan = plan
        self._shards = shards
        self._pool = pool
        self._waits = waits
        self._is_paced = plan.size > _UNPACED_BYTES
        self._sweeps: list[Sweep] = []
        self._flights: list[tuple[int, int, memoryview, CachedFile, list[Flight]]] = []
        self._evicted: list[tuple[int, int, memoryview, File]] = []
        self._obstacles: dict[tuple[int, int], OSError] = {}

    async def begin(self) -> None:
        """Copy what is at hand, and ask for the rest. Raises ReplacedError for a stale plan."""
        pool = self._pool
        pool.counters.page_cache.hits += self._plan.slice_count
        self._borrow()
        for shard_id, position, whole, queue in placing.lay_out(
            self._plan, MAX_GAP_BYTES, _GAP_ROOM_BYTES, pool.policies, pool.arenas.take
        ):
            for start in range(0, len(whole), STEP_BYTES):
                buffer = whole[start : start + STEP_BYTES]
                if self._is_paced:
                    await pool.pace.spend(len(buffer) + READ_COST_BYTES)
                try:
                    self._fill(shard_id, position + start, buffer, queue, len(whole) - start)
                except OSError as error:
                    self._give_up(shard_id, position + start, buffer, error)

    async def finish(self) -> list[Exception]:
        """Reports any damage, and returns all failures. Raises ReplacedError for a stale plan."""
        if self._evicted:
            await self._read_evicted()
        for sweep in self._sweeps:
            await sweep.wait()
            if isinstance(sweep.error, OSError):
                raise ReplacedError from sweep.error
            if sweep.error:
                raise sweep.error
        for shard_id, position, buffer, file, flights in self._flights:
            for flight in flights:
                await flight.wait()
            for error in filter(None, (flight.error for flight in flights)):
                if file.is_closed:
                    raise ReplacedError from error
                if not isinstance(error, OSError):
                    raise error
                self._give_up(shard_id, position, buffer, error)
        verification, pace = Verification(self._plan), self._pool.pace
        while self._is_paced and verification.left_bytes:
            await pace.spend(min(step_bytes := pace.step_bytes, verification.left_bytes) // 4)
            verification.advance(step_bytes)
        return [self._explain(*damage) for damage in verification.finish()]

    def _borrow(self) -> None:
        """Place what sweeps have read or are reading, and have new ones read what suits them."""
        plan, pool = self._plan, self._pool
        pool.counters.pool.hits += self._take_loans()
        if added := list(add_sweeps(plan, self._shards, pool, is_scan=self.is_scanning)):
            self.has_missed = True
            pool.counters.pool.misses += len(added)
            # Not only those that it borrows: a later one may hold the same spans, for a view.
            for sweep in added:
                sweep.file.lane.hurry(sweep)
            self._take_loans()

    def _take_loans(self) -> int:
        borrowed: dict[Sweep, int] = placing.borrow(self._plan)
        for sweep, size in borrowed.items():
            self.queue = sweep.queues[0]
            # To its end, or its last part would go through the pool for nothing.
            self.is_scanning |= sweep.is_scan
            self.has_met_mark |= sweep.is_marked
            sweep.is_marked = False
            sweep.unread_bytes -= size
            if not sweep.done.done():
                sweep.file.lane.hurry(sweep)
                self._sweeps.append(sweep)
        return len(borrowed)

    def _fill(self, shard_id: int, position: int, buffer: memoryview, queue: int, run: int) -> None:
        """`run` is how many bytes are wanted from there on, in this step and in later ones."""
        shard, pool = require_shard(self._shards, shard_id), self._pool
        if not (file := cached_file(shard, position, len(buffer))):
            segment = shard.files.segment(segment_of(position))
            if segment.read_cached(buffer, offset_of(position)):
                pool.counters.page_cache.hits += 1
            else:
                pool.counters.page_cache.misses += 1
                self._evicted.append((shard_id, position, buffer, segment))
            return
        marks_met, offset = pool.pages.marks_met, offset_of(position)
        self.queue, self.is_remote = queue, self.is_remote or file.is_remote
        if file.is_remote and not self._waits:
            if not file.fill_now(buffer, offset):
                raise ReplacedError
        elif flights := file.fill(buffer, offset, queue, offset + run):
            self.has_missed = True
            self._flights.append((shard_id, position, buffer, file, flights))
        self.has_met_mark |= marks_met != pool.pages.marks_met

    async def _read_evicted(self) -> None:
        """Of the hot window, where the system has dropped pages or can't tell."""
        lane, reads = self._pool.lanes["hot"], iter(self._evicted)

        async def work() -> None:
            for shard_id, position, buffer, file in reads:
                try:
                    filled = await lane.read(file, buffer, offset_of(position))
                    buffer[filled:] = bytes(len(buffer) - filled)
                except OSError as error:
                    self._give_up(shard_id, position, buffer, error)

        count = min(len(self._evicted), lane.limits.reads_ahead)
        await (work() if count == 1 else asyncio.gather(*(work() for _ in range(count))))

    def _give_up(self, shard_id: int, position: int, buffer: memoryview, error: OSError) -> None:
        if segment_of(position) not in require_shard(self._shards, shard_id).files.live:
            raise ReplacedError from error
        self._obstacles[shard_id, segment_of(position)] = error
        buffer[:] = bytes(len(buffer))

    def _explain(self, shard_id: int, queue: int, offset: int, found_at: int | None) -> Exception:
        shard, number = require_shard(self._shards, shard_id), segment_of(found_at or 0)
        if shard.index.is_closed:  # its files may be gone, or another copy's
            self._plan.refuse(shard_id, queue, (refusal := shard_closed()).code)
            return refusal
        place = shard.files.directory if found_at is None else shard.files.describe(found_at)
        if found_at is not None:
            if number not in shard.files.live:
                raise ReplacedError
            obstacle = self._obstacles.get((shard_id, number))
            if not obstacle:
                shard.files.cached(number).distrust(offset_of(found_at))
            if _may_pass(obstacle, shard.files.is_remote(number)):
                reason = obstacle or "the store gave wrong bytes"
                self._pool.warn(message := f"cannot read {place} for now: {reason}")
                self._plan.refuse(shard_id, queue, ErrorCode.KAFKA_STORAGE_ERROR)
                return RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, message)
        message = f"{place} is damaged: offset {offset} of queue {queue} cannot be read"
        damage = HoleError(message) if found_at is None else FileDamageError(number, message)
        shard.damage.report(damage)
        self._plan.refuse(shard_id, queue, code_for_damage(shard))
        return damage


def _may_pass(obstacle: OSError | None, is_remote: bool) -> bool:
    """A missing file and a bad sector are damage, and so are wrong bytes from a local disk."""
    return obstacle.errno not in (errno.ENOENT, errno.EIO) if obstacle else is_remote
