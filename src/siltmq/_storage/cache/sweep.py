"""Many ranges of a local file in one read, whose spans are verified and sent where they land.

A scan's sweeps bypass the pool. Any other's ranges are whole pages, which the pool then keeps.
"""

import asyncio
import errno
from contextlib import suppress

from siltmq._kernels import placing
from siltmq._kernels.loans import Loan
from siltmq._kernels.pages import PAGE_BYTES
from siltmq._kernels.plan import Plan
from siltmq._storage.cache.cached_file import CachedFile
from siltmq._storage.cache.lane import Flight
from siltmq._storage.cache.pool import Pool


class Sweep(Flight):
    def __init__(self, file: CachedFile, pool: Pool, *, is_scan: bool) -> None:
        super().__init__(0, 0, self._run)  # its bounds are those of its memory
        self.file = file
        self.is_scan = is_scan
        self.ranges: list[tuple[int, int]] = []
        self.queues: list[int] = []
        """For each range, the one that pays for its pages."""
        self.spare_bytes = 0
        """At the end of the last range, which the file need not have."""
        self.unread_bytes = 0
        self.is_marked = False
        """A reader that comes to it has more read ahead."""
        self._pool = pool
        self._memory = memoryview(b"")
        self._loan: Loan | None = None

    def lend(self, plan: Plan, shard_id: int, file_position: int) -> bool:
        """Offer the plan's spans in its ranges to all readers. False if there is no memory.

        The caller has the lane run it.
        """
        if (memory := self._pool.sweeps.take(self, self.end)) is None:
            return False
        self._memory = memory
        self._loan = placing.lend(plan, shard_id, file_position, self.ranges, memory, self)
        self.unread_bytes = self._loan.size
        return True

    def withdraw(self) -> None:
        if self._loan:
            self._loan.withdraw()
        self._loan, self.unread_bytes = None, 0
        if self.done.done():
            self._memory = memoryview(b"")

    async def _run(self, _: Flight) -> None:
        generation = self.file.generation
        try:
            data = await self._read()
        except Exception as error:
            # Its readers try again page by page, which tells whose bytes are at fault.
            self.error = error
            self.file.suspect()
        except asyncio.CancelledError:
            self.error = OSError(errno.ECANCELED, "the broker is stopping")
            raise
        else:
            self.done.set_result(None)  # its readers needn't wait for the copy into the pool
            if not self.is_scan:
                with suppress(MemoryError):
                    await self._keep(data, generation)
        finally:
            if not self.done.done():
                self.done.set_result(None)
            if self.error or not self.is_scan:
                self.withdraw()

    async def _read(self) -> memoryview:
        filled = await self.file.lane.read_ranges(self.file.open(), self._memory, self.ranges)
        if filled < self.end - self.spare_bytes:
            raise OSError(errno.EIO, "an index points past its end")
        return self._memory[:filled]

    async def _keep(self, data: memoryview, generation: int) -> None:
        for (offset, size), queue in zip(self.ranges, self.queues, strict=True):
            await self.file.keep(offset, data[:size], self._pool.account_of(queue), generation)
            data = data[size:]
        if self.is_marked:
            offset, size = self.ranges[0]
            # The first page may end the fetch before, which would use the mark up.
            self.file.mark(offset + min(PAGE_BYTES, size - PAGE_BYTES))
