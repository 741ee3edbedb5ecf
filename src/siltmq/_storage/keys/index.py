"""A shard's key index.

Each keyed record is in a table or a run, or else the index knows that it lacks it: the record lies
in `unread_log` or in `arrears`, or the index is `lost`. `catching_up` empties those. Entries that
are in excess do no harm, since a look-up reads each record before it believes in it.
"""

import asyncio
import logging
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

from siltmq._errors import DamageError, ErrorCode, RefusedError, StartupError
from siltmq._kernels.key_coverage import Arrears, Sieve
from siltmq._kernels.key_table import KeyTable, StoredKeys, add_copied_batches, add_plain_batches
from siltmq._kernels.memory import Capture
from siltmq._kernels.shortlist import Shortlist
from siltmq._kernels.writes import Writes
from siltmq._loop.tasks import Chore
from siltmq._loop.turns import Turns
from siltmq._storage.disk.interface import File
from siltmq._storage.index.run import RunDamageError
from siltmq._storage.keys.pacing import Pacing
from siltmq._storage.keys.progress import PROGRESS_NAME, Progress
from siltmq._storage.keys.runs import KeyRuns
from siltmq._storage.log.frames import Frame
from siltmq._storage.policy import INTERNAL_QUEUE
from siltmq._storage.positions import segment_of

if TYPE_CHECKING:
    from siltmq._storage.shard import Shard

log = logging.getLogger(__name__)

TABLE_ENTRIES = 1 << 18
# While this many tables wait for the disk, new batches go into arrears and take no memory.
_MAX_FROZEN = 3
_PACED_FROZEN = 2
_MAX_HELD_SEGMENTS = 16
_STEP_KEYS = 1 << 15
_STEP_ROWS = 1 << 13


class KeyIndex:
    def __init__(self, shard: "Shard") -> None:
        self.lost = False
        """What is stored can't be trusted, and must be discarded."""
        self.unread_log = range(0)
        """The positions that were written after the last save, and before this start."""
        self.held_segments: dict[int, File] = {}
        self.arrears = Arrears(shard.ledger)
        self.sieve = Sieve(shard.ledger)
        self.pacing = Pacing()
        self.revision = 0
        """Rises whenever live entries go, to be replaced by others."""
        self.review_due = True
        self.catching_up = asyncio.Lock()
        self.renewing = asyncio.Lock()
        self._shard = shard
        self._disk = shard.files.disk
        self._policies = shard.environment.policies
        self._tag = shard.files.manifest.tag
        self._runs = KeyRuns(shard, self.sieve, self.lose)
        self.directory = self._runs.directory
        self._table = KeyTable()
        self._table_limit = 2 * TABLE_ENTRIES
        self._frozen: deque[KeyTable] = deque()
        self._generation = 0
        self._seen = 0, 0
        self._is_closed = False
        self._storing = asyncio.Lock()
        self._stores = Chore(self.store_frozen, self._store_failed)

    @property
    def table_entries(self) -> int:
        return len(self._table)

    def take_changes(self) -> bool:
        """Whether anything has happened since the last call that may mean background work."""
        seen, self._seen = self._seen, (self._shard.ledger.cuts, self._shard.compactions)
        is_due, self.review_due = self.review_due, False
        return is_due or seen != self._seen

    async def load(self) -> None:
        """Read what is stored. It reads no message, so a start stays quick."""
        if self._is_internal():
            return
        end = self._shard.log.end
        try:
            progress = await self._load_progress(end)
            if progress is None:
                await self._discard_files()
            else:
                self._generation = progress.generation
                self.arrears.load(progress.arrears)
                self.sieve.load(progress.floors)
        except (OSError, ValueError) as error:
            self.lose(error)
            return
        if len(self._shard.ledger):
            self.unread_log = range(progress.position if progress else 0, end)

    async def close(self) -> None:
        """From here on it leaves the directory alone, and fails any look-up that is under way."""
        self._is_closed = True
        self.held_segments = {}
        self.pacing.release()
        await self._stores.cancel()
        async with self._storing:
            await self._runs.set.close()

    def add(self, writes: Writes) -> None:
        """Call it in the turn in which the ledger has admitted these batches."""
        size = self._table.add(
            writes,
            self._shard.id,
            self._policies,
            self._generation,
            self._table_limit,
            self.arrears,
        )
        if size >= TABLE_ENTRIES:
            self.freeze()

    def add_copied(self, frame: Frame) -> None:
        """`add` for a follower."""
        size = add_copied_batches(
            self._table,
            frame.payload,
            frame.header.batch_count,
            self._generation,
            self._policies,
            self._table_limit,
            self.arrears,
        )
        if size >= TABLE_ENTRIES:
            self.freeze()

    async def add_stored(self, keys: StoredKeys) -> None:
        while True:
            if len(self._frozen) > 1:
                await self.store_frozen()
            done = keys.move(self._table, self._generation, _STEP_KEYS)
            if len(self._table) >= TABLE_ENTRIES:
                self.freeze()
            if done:
                return
            await asyncio.sleep(0)

    def hold_unread_segments(self) -> None:
        """An open file stays readable after it has settled."""
        if unread := self.unread_log:
            numbers = range(segment_of(unread.start), segment_of(unread.stop - 1) + 1)
            for number in numbers[:_MAX_HELD_SEGMENTS]:
                if number not in self.held_segments:
                    self.held_segments[number] = self._shard.files.segment(number)

    async def add_plain(self, frame: Frame) -> list[tuple[int, int, int]]:
        """Returns the queue, start and size of each batch that is left for `add_stored`."""
        if len(self._frozen) > 1:
            await self.store_frozen()
        count = frame.header.batch_count
        others = add_plain_batches(
            self._table, frame.payload, count, self._generation, self._policies, self.arrears
        )
        if len(self._table) >= TABLE_ENTRIES:
            self.freeze()
        return others

    def begin_generation(self) -> int:
        self._generation += 1
        return self._generation

    def supersede(self, queue: int, end_offset: int, generation: int) -> None:
        """All of the queue before this offset is indexed again in that generation, and saved."""
        self.sieve.supersede(queue, end_offset, generation)
        self.revision += 1
        self.review_due = True

    def freeze(self) -> None:
        """Start a new memory table, and store the old one."""
        if len(self._table):
            self._table.freeze()
            self._frozen.append(self._table)
            self._table = KeyTable()
            self._table_limit = 0 if len(self._frozen) >= _MAX_FROZEN else 2 * TABLE_ENTRIES
            if len(self._frozen) >= _PACED_FROZEN:
                self.pacing.engage()
            self._stores.start()

    async def store_frozen(self) -> None:
        while self._frozen:
            async with self._storing:
                await self._store(min(1, len(self._frozen)))

    async def save(self) -> bool:
        """Make all entries durable. False if the index is lost."""
        async with self._storing:
            self._require_open()
            if self.lost:
                return False
            self.freeze()
            position = self.unread_log.start if self.unread_log else self._shard.log.end
            table_count, captures = (
                len(self._frozen),
                (self.arrears.capture(), self.sieve.capture()),
            )
            rows = [await _read_out(capture) for capture in captures]
            await self._store(table_count)
            await self._shard.sync()
            progress = Progress(
                self._tag, self._generation, position, self._runs.table_count, *rows
            )
            await progress.write(self._disk, self.directory / PROGRESS_NAME)
            return True

    async def checkpoint(self) -> None:
        """Save, if that can be done. The shard goes on either way."""
        if len(self._shard.ledger) and not self._is_internal():
            with suppress(OSError):  # whoever reads them meets the same error
                self.hold_unread_segments()  # a checkpoint is what allows them to go
            try:
                await self.save()
            except (OSError, RefusedError) as error:
                self._store_failed(error)

    async def review(self) -> None:
        """Give back the space of what is trimmed, dropped or superseded."""
        self._require_open()
        row, turns = 1 << 32, Turns(1)
        while row := self.sieve.review(row, _STEP_ROWS):
            await turns.step()
        try:
            await self._runs.review()
        except RunDamageError as damage:
            await self._runs.set.repair(damage)

    def lose(self, reason: object) -> None:
        if not self.lost:
            log.warning("Rebuilding the key index in %s: %s", self.directory, reason)
            self.lost = self.review_due = True
            self.revision += 1

    async def start_afresh(self) -> None:
        """Discard a lost index, and put every record into arrears. Hold `catching_up`."""
        async with self._storing:
            self._require_open()
            await self._discard_files()
            row, turns = len(self._shard.ledger), Turns(1)
            while row := self.arrears.owe_everything(row, _STEP_ROWS):
                await turns.step()
            self.lost, self.unread_log = False, range(0)
            self.held_segments.clear()

    async def search(self, key_hash: int, latest_ms: int, shortlist: Shortlist) -> None:
        """Offer a hash's entries. They are all, if `revision` is as it was before catching up."""
        self._require_open()
        for table in (self._table, *reversed(self._frozen)):
            shortlist.offer_keys(table.matching(key_hash), self.sieve)
        try:
            await self._runs.search(key_hash, latest_ms, shortlist)
        except RunDamageError as damage:
            self.revision += 1
            await self._runs.set.repair(damage)

    def _require_open(self) -> None:
        if self._is_closed:
            raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, "the shard has gone offline")

    def _is_internal(self) -> bool:
        return self._shard.ledger.bounds(INTERNAL_QUEUE) != (0, 0)

    async def _load_progress(self, end: int) -> Progress | None:
        try:
            progress = await Progress.read(self._disk, self.directory / PROGRESS_NAME)
        except FileNotFoundError:
            return None
        except (DamageError, StartupError) as error:
            log.warning("Discarding the key index: %s", error)
            return None
        is_of_this_log = progress.tag == self._tag and progress.position <= end
        if is_of_this_log and await self._runs.load(progress.table_count):
            return progress
        log.warning("Discarding the key index in %s, which doesn't match the log", self.directory)
        return None

    async def _discard_files(self) -> None:
        if PROGRESS_NAME in self._disk.names(self.directory):
            await self._disk.remove(self.directory / PROGRESS_NAME)
            await self._disk.sync_directory(self.directory)
        await self._runs.discard()

    async def _store(self, table_count: int) -> None:
        for _ in range(table_count):
            self._require_open()
            await self._runs.append(self._frozen[0])
            self._frozen.popleft()
            self.review_due = True
            if len(self._frozen) < _MAX_FROZEN:
                self._table_limit = 2 * TABLE_ENTRIES
            if len(self._frozen) < _PACED_FROZEN:
                self.pacing.release()

    def _store_failed(self, error: Exception) -> None:
        # A shard that can't commit has said why, or is only stopping or between two leaders.
        if not isinstance(error, RefusedError):
            log.warning("Cannot store the key index in %s for now: %r", self.directory, error)
        self.review_due = True


async def _read_out(capture: Capture) -> bytes:
    pieces, turns = [], Turns(4)
    while piece := capture.read(_STEP_ROWS):
        pieces.append(piece)
        await turns.step()
    return await asyncio.to_thread(b"".join, pieces) if len(pieces) > 1 else b"".join(pieces)
