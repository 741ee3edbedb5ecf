"""Appends frames to a shard's segments and syncs them in groups.

One sync runs at a time, and covers all that was written when it began. What arrives meanwhile
forms the next group. A frame that finds no room on the disk, or no descriptor, is held in memory
with all that follow it, since its offsets are given out.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from siltmq._config import UNLIMITED
from siltmq._kernels import Bytes
from siltmq._loop.tasks import Chore
from siltmq._storage.cache.hot_window import HotWindow
from siltmq._storage.disk.interface import OUT_OF_DESCRIPTORS, OUT_OF_SPACE, File
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.log.frames import Frame, FrameHeader, FrameKind, pieces_of, stamp
from siltmq._storage.log.milestone import Milestone, shard_failed
from siltmq._storage.options import Environment, ShardOptions
from siltmq._storage.positions import offset_of, position_in, segment_of

log = logging.getLogger(__name__)

# A busy async log syncs steadily, so that pages are freed as fast as they are taken, and reused.
_EARLY_SYNC_BYTES = 16 << 20
# Writing into blocks that were reserved in bulk costs a third less than taking them one by one.
_RESERVE_FROM_BYTES = 4 << 20
_MAX_RESERVED_BYTES = 16 << 20
_RETRY_S = 0.25
_NO_LIMIT = 1 << 63


class Contents(NamedTuple):
    """Of a frame of batches."""

    batches: int = 0
    records: int = 0
    loans: Sequence[tuple[int, memoryview]] = ()


class _Mark(NamedTuple):
    """Where the log stands after a frame."""

    end: int
    total_bytes: int
    total_records: int


class Log:
    def __init__(
        self,
        files: ShardFiles,
        end: int,
        options: ShardOptions,
        environment: Environment,
        on_progress: Callable[[], None],
    ) -> None:
        self.end = end
        self.synced = Milestone(end)
        self.written_bytes = 0
        self.failure: str | None = None
        self.vouch_limit = _NO_LIMIT
        """Frames are copied as they are, so none may call more synced than every copy has."""
        self.hot = HotWindow(files.segment, end, environment.hot_budget)
        self.space = environment.space_of(files.directory.parent)
        self._files = files
        self._options = options
        self._environment = environment
        self._slots = environment.write_slots
        self._on_progress = on_progress
        self._held: deque[tuple[bytes, _Mark]] = deque()
        self._obstacle = 0, ""
        self._stalls: dict[str, str] = {}
        self._retries = Chore(self._retry, lambda error: self.fail(str(error)))
        # A write error is reported to the descriptor that wrote, so each is kept until its sync.
        self._unsynced: dict[int, tuple[File, _Mark]] = {}
        self._written = self._last_synced = _Mark(end, 0, 0)
        self._records = 0
        self._reserved_end = 0
        self._may_have_reserved = offset_of(end) >= _RESERVE_FROM_BYTES  # in an earlier run
        self._sync_up_to = self._required_end = end
        self._syncing = False
        self._sync_timer: asyncio.TimerHandle | None = None

    @property
    def durable(self) -> int:
        """How far the log is as safe as its flush mode promises."""
        if self._options.sync or self._sync_overdue() or self.synced.position < self._required_end:
            return self.synced.position
        return self._written.end

    @property
    def readable_end(self) -> int:
        """What follows is held in memory."""
        return self._written.end

    @property
    def vouched(self) -> int:
        return min(self.synced.position, self.vouch_limit)

    @property
    def stall(self) -> str | None:
        """Why the log cannot go on, for as long as that lasts."""
        return next(iter(self._stalls.values())) if self._stalls else None

    def obstruct(self, reason: str | None) -> None:
        """Say why the full segment has no successor, or that it has one now."""
        self._set_stall("segment", reason)

    def append(self, data: memoryview, kind: FrameKind, epoch: int, contents: Contents) -> Frame:
        """Add one frame; `data` has room for its header. Raises RefusedError on failure."""
        batches, records, loans = contents
        tag, now_ms = self._files.manifest.tag, self._environment.clock()
        header = FrameHeader(tag, self.end, self.vouched, now_ms, len(data), epoch, batches, kind)
        frame = stamp(data, header)
        self.add(pieces_of(data, loans), len(data), frame.next_position, records)
        return frame

    def add(self, pieces: Sequence[Bytes], size: int, end: int, records: int = 0) -> None:
        """Add frames that are stamped for the end of this log, which then is at `end`."""
        if self.failure:
            raise shard_failed()
        mark = _Mark(end, self.written_bytes + size, self._records + records)
        if self._held or not self._write(pieces, mark):
            if self.failure:
                raise shard_failed()
            self._held.append((b"".join(pieces), mark))
        self.end, self.written_bytes, self._records = mark
        self.space.spend(size)
        self._environment.counters.written_bytes += size
        self._environment.brake.written_bytes += size
        self._plan_sync()

    def require_sync(self) -> None:
        """What is in the log now is not `durable` before it is synced, whatever the flush mode."""
        self._required_end = self.end
        self.request_sync()

    def request_sync(self) -> None:
        self._cancel_timer()
        self._sync_up_to = self.end
        self._start_sync()

    def resume(self) -> None:
        """Write the held frames, as far as that works now."""
        while self._held and self._write(self._held[0][:1], self._held[0][1]):
            self._held.popleft()
        if not self._unsynced and self not in self._slots.waiting:
            self._slots.give_back(self)
        if not self.failure:
            self._plan_sync()
            self._on_progress()

    def give_back_reserved(self) -> None:
        """The blocks past the log's end."""
        if self._may_have_reserved and not self.failure:
            with suppress(OSError):
                end = self._written.end
                self._files.segment(segment_of(end)).truncate(offset_of(end))
                self._may_have_reserved = False

    def fail(self, reason: str) -> None:
        """Take no more writes. Nothing is retried: after an error the page cache may lie."""
        if self.failure:
            return
        log.error("The shard in %s takes no writes: %s", self._files.directory, reason)
        for file, _ in self._unsynced.values():
            # Otherwise a restart could read pages that never reached the disk, and trust them.
            file.drop_cache(0, 0)
        self._stop(reason)
        self._on_progress()

    async def close(self) -> None:
        self._stop("it is closed")
        self.hot.close()
        await self._retries.cancel()

    def _stop(self, reason: str) -> None:
        self.failure = self.failure or reason
        self._stalls.clear()
        self._cancel_timer()
        self._held.clear()
        self._unsynced.clear()
        self._slots.give_back(self)
        self.synced.fail()

    def _write(self, pieces: Sequence[Bytes], mark: _Mark) -> bool:
        position = self._written.end
        if not self._unsynced:
            if not self._slots.take(self):
                return False
        elif self._slots.waiting and self._syncing:
            return False  # or a busy log would never give its slot back
        number = segment_of(position)
        try:
            unsynced = self._unsynced.get(number)
            file = unsynced[0] if unsynced else self._files.segment(number)
            file.write_pieces(pieces, offset_of(position))
            if mark.end >= self._reserved_end:
                self._reserve_ahead(file, mark)
        except OSError as error:
            reason = f"cannot write {self._files.describe(position)}: {error.strerror}"
            if error.errno in OUT_OF_SPACE + OUT_OF_DESCRIPTORS:
                self._obstacle = error.errno, reason
                self._retries.start()
            else:
                self.fail(reason)
            return False
        self._written, self._unsynced[number] = mark, (file, mark)
        return True

    def _reserve_ahead(self, file: File, mark: _Mark) -> None:
        """At most a quarter of what the segment holds, since there may be thousands of shards."""
        start = self._written.end
        size = offset_of(start) + mark.total_bytes - self._written.total_bytes
        if size >= _RESERVE_FROM_BYTES and segment_of(mark.end) == segment_of(start):
            if self.space.advance(ahead := min(size // 4, _MAX_RESERVED_BYTES)):
                self._may_have_reserved = True
                file.reserve(size, ahead)
            self._reserved_end = mark.end + ahead
            return
        if size >= _RESERVE_FROM_BYTES:  # it is sealed
            file.truncate(size)
        self._reserved_end = position_in(segment_of(mark.end), _RESERVE_FROM_BYTES)

    async def _retry(self) -> None:
        code, reason = self._obstacle
        if code in OUT_OF_SPACE:
            await self.space.ran_out()
        self.resume()
        if self._held:
            self._set_stall("frames", reason)
        while self._held:
            await asyncio.sleep(_RETRY_S)
            self.resume()
        self._set_stall("frames", None)

    def _set_stall(self, cause: str, reason: str | None) -> None:
        if reason is None:
            self._stalls.pop(cause, None)
        elif cause not in self._stalls and not self.failure:
            log.error("The shard in %s has to wait: %s", self._files.directory, reason)
            self._stalls[cause] = reason
            self._on_progress()

    def _sync_overdue(self) -> bool:
        records, synced = self._options.flush_interval_records, self._last_synced
        return self.written_bytes - synced.total_bytes > self._options.max_unsynced_bytes or (
            records != UNLIMITED and self._records - synced.total_records >= records
        )

    def _plan_sync(self) -> None:
        if (
            self._options.sync
            or self._slots.waiting
            or self._sync_overdue()
            or self.written_bytes - self._last_synced.total_bytes >= _EARLY_SYNC_BYTES
        ):
            self.request_sync()
        elif self._sync_up_to > self.synced.position and not self._syncing:
            self._start_sync()
        if self._sync_timer is None and self._sync_up_to < self.end:
            delay_s = self._options.flush_interval_ms / 1000
            self._sync_timer = asyncio.get_running_loop().call_later(delay_s, self.request_sync)

    def _start_sync(self) -> None:
        if self._syncing or not self._unsynced or self.synced.position >= self._sync_up_to:
            return
        self._syncing = True
        file, mark = self._unsynced[segment_of(self.synced.position)]
        file.sync().add_done_callback(partial(self._finish_sync, file, mark))

    def _finish_sync(self, file: File, mark: _Mark, result: asyncio.Future[float]) -> None:
        self._syncing = False
        if error := result.exception():
            self.fail(f"cannot sync {file.path}: {error}")
        if self.failure:
            return
        self._environment.counters.fsyncs.observe(result.result())
        start = self.synced.position
        self.hot.extend(start, start + mark.total_bytes - self._last_synced.total_bytes)
        self._last_synced = mark
        if self._unsynced[segment_of(start)][1] is mark:
            del self._unsynced[segment_of(start)]
        if not self._unsynced:
            self._slots.give_back(self)
        self.synced.advance(mark.end)
        self._start_sync()
        if self._held:
            self.resume()
        self._on_progress()

    def _cancel_timer(self) -> None:
        if self._sync_timer:
            self._sync_timer.cancel()
            self._sync_timer = None
