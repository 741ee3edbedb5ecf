"""Sends a shard's log to one follower: from the page cache if it is there, and verified if not."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable

from siltmq._cluster.host import MoveThrottle
from siltmq._cluster.links.link import Link
from siltmq._cluster.links.messages import Decision, Frames
from siltmq._kernels import Bytes
from siltmq._loop.tasks import Chore
from siltmq._records.file_slice import FileSlice
from siltmq._storage.files.damage import damage_at
from siltmq._storage.files.soundness import read_frames
from siltmq._storage.log.frames import UnsoundFrameError
from siltmq._storage.positions import offset_of, position_in, segment_of
from siltmq._storage.shard import Shard

log = logging.getLogger(__name__)

_WINDOW_BYTES = 32 << 20
_MAX_SLICE_BYTES = 8 << 20
# A backlog in the page cache is sent in slices of about this size, which must end with a frame.
_SLICE_BYTES = 2 << 20
_MAX_STOPS = 256
_READ_BYTES = 1 << 20
# News of a commit waits this long for frames to travel with: briefly if anyone may be reading the
# follower's copy, and otherwise for so long that a busy shard never sends it alone.
_URGENT_NEWS_S = 0.002
_NEWS_S = 0.05


class Feed:
    def __init__(
        self, shard: Shard, link: Link, ticket: int, position: int, end: Callable[[Decision], None]
    ) -> None:
        self.link = link
        self.ticket = ticket
        self.acknowledged = position
        self.has_readers = True
        self._shard = shard
        self._end = end
        self._cursor = position
        self._loop = asyncio.get_running_loop()
        self._in_flight: deque[tuple[int, int]] = deque()
        self._in_flight_bytes = 0
        self._stops: deque[int] = deque(maxlen=_MAX_STOPS)
        """Some places past the cursor where a frame ends."""
        self._told = -1, -1
        self._telling: asyncio.TimerHandle | None = None
        self._throttle: MoveThrottle | None = None
        self._throttled_until = 0
        self._reading = Chore(self._read, self._fail)
        self._is_due = self._is_reading = self._is_closed = False

    def throttle_backlog(self, throttle: MoveThrottle) -> None:
        """Not what is written from now on, or a busy shard could never be moved."""
        self._throttle, self._throttled_until = throttle, self._shard.log.end

    def acknowledge(self, durable: int) -> None:
        self.acknowledged = durable
        while self._in_flight and self._in_flight[0][0] <= durable:
            self._in_flight_bytes -= self._in_flight.popleft()[1]

    def wake(self) -> None:
        """There may be more to send."""
        end = self._shard.log.readable_end
        if end - (self._stops[-1] if self._stops else self._cursor) >= _SLICE_BYTES:
            self._stops.append(end)
        if not self._is_due and self._cursor < end:
            self._is_due = True
            self._loop.call_soon(self._pump)
        if not (self._telling or self._is_closed) and self._told != self._news():
            delay_s = _URGENT_NEWS_S if self.has_readers else _NEWS_S
            self._telling = self._loop.call_later(delay_s, self._tell)

    def close(self) -> None:
        self._is_closed = True
        if self._telling:
            self._telling.cancel()

    def _news(self) -> tuple[int, int]:
        return self._shard.committed.position, segment_of(self._shard.standing.held_from)

    def _tell(self) -> None:
        self._telling = None
        if self._told != self._news():
            self._send(b"")

    def _pump(self) -> None:
        self._is_due = False
        shard = self._shard
        while (
            not (self._is_reading or self._is_closed)
            and self._cursor < shard.log.readable_end
            and self._in_flight_bytes < _WINDOW_BYTES
            and self.link.has_room(self._pump)
        ):
            if (size := self._bytes_ahead()) is None:
                self._end(Decision.REBUILD)
            elif (
                (size := self._up_to_stop(size)) <= _MAX_SLICE_BYTES
                and self._cursor >= self._throttled_until
                and (piece := shard.open_slice(self._cursor, size))
            ):
                self._send_next(piece)
            else:
                self._is_reading = True
                self._reading.start()

    def _bytes_ahead(self) -> int | None:
        """In the cursor's segment. None if that is no longer as it was written."""
        number, end = segment_of(self._cursor), self._shard.log.readable_end
        if number == segment_of(end):
            return end - self._cursor
        seal = self._shard.state.seals.get(number)
        return seal and seal.segment_bytes - offset_of(self._cursor)

    def _up_to_stop(self, size: int) -> int:
        return min(size, self._stops[0] - self._cursor) if self._stops else size

    def _send_next(self, frames: Bytes | FileSlice) -> None:
        number, size = segment_of(self._cursor), len(frames)
        seal = self._shard.state.seals.get(number)
        self._cursor += size
        if seal and offset_of(self._cursor) == seal.segment_bytes:
            self._cursor = position_in(number + 1)
        while self._stops and self._stops[0] <= self._cursor:
            self._stops.popleft()
        self._in_flight.append((self._cursor, size))
        self._in_flight_bytes += size
        self._send(frames)

    def _send(self, frames: Bytes | FileSlice) -> None:
        shard, self._told = self._shard, self._news()
        commit, held_from = shard.committed.position, shard.standing.held_from
        self.link.send(Frames(shard.id, self.ticket, commit, held_from), frames)

    async def _read(self) -> None:
        files, number = self._shard.files, segment_of(self._cursor)
        size = min(self._bytes_ahead() or 0, _READ_BYTES)
        throttle = self._throttle if self._cursor < self._throttled_until else None
        try:
            file, size = files.segment(number), throttle.step_bytes(size) if throttle else size
            frames = await read_frames(file, files.manifest.tag, self._cursor, size)
        except UnsoundFrameError as flaw:
            if not self._is_closed and number in files.live:
                self._shard.damage.report(damage_at(files, flaw.position))
            frames = None
        except FileNotFoundError:
            frames = None
        if frames and throttle:
            await throttle.spend(len(frames))
        self._is_reading = False
        if self._is_closed:
            return
        if frames and self._bytes_ahead():
            self._send_next(frames)
            self.wake()
        else:
            self._end(Decision.REBUILD)

    def _fail(self, error: Exception) -> None:
        if not self._is_closed:
            log.warning("Cannot read %s: %s", self._shard.files.describe(self._cursor), error)
            self._end(Decision.LATER)
