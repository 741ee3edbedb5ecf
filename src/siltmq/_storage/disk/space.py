"""Holds some of a disk back from producers, so that a full one can still be emptied."""

import logging
from contextlib import suppress
from pathlib import Path

from siltmq._storage.disk.interface import Disk, discard

log = logging.getLogger(__name__)

BALLAST_NAME = "reserve"
_MIN_BALLAST_BYTES = 256 << 10
# Between two looks at the disk, at least this much is written, or a thousandth of its room.
_CHECK_BYTES = 4 << 20
_MIN_FILE_BYTES = 256 << 10
# What is taken ahead of need is at most this small a part of the producers' room.
_ROOM_PER_ADVANCE = 32


class Space:
    """Of one data directory."""

    def __init__(self, disk: Disk, directory: Path, reserve_bytes: int) -> None:
        self.directory = directory
        self.is_full = False
        self.held_bytes = 0
        """About how much the directory's shards hold."""
        self.written_bytes = 0
        """To their logs, since the start."""
        self._disk = disk
        self._total_bytes, self._free_bytes = disk.space(directory)
        self._least_bytes = min(reserve_bytes, self._total_bytes // 16)
        self._largest_file_bytes = 0
        self._spare_bytes = self._credit_bytes = 0
        self._ballast_bytes = 0

    def limit_file(self, size_bytes: int) -> int:
        """The size at which to end a file that would like to be this large."""
        # Settling needs room for a file twice over, so a small or crowded disk gets small files.
        usable_bytes = min(self._total_bytes, self._free_bytes + self.held_bytes)
        size_bytes = min(size_bytes, max(usable_bytes // 32, _MIN_FILE_BYTES))
        self._largest_file_bytes = max(self._largest_file_bytes, size_bytes)
        return size_bytes

    @property
    def reserve_bytes(self) -> int:
        if not self._least_bytes:
            return 0
        return self._least_bytes + min(2 * self._largest_file_bytes, self.held_bytes // 8)

    def free_bytes(self) -> int:
        return self._disk.space(self.directory)[1]

    def admits_producers(self) -> bool:
        if self._credit_bytes <= 0:
            with suppress(OSError):  # the write will tell what is wrong
                self._measure()
        return not self.is_full

    def advance(self, size_bytes: int) -> bool:
        """Whether this much may be taken before it is needed. Then it counts as taken."""
        if size_bytes * _ROOM_PER_ADVANCE > self._spare_bytes:
            return False
        self._spare_bytes -= size_bytes
        return True

    def spend(self, size_bytes: int) -> None:
        self._credit_bytes -= size_bytes
        self.held_bytes += size_bytes
        self.written_bytes += size_bytes

    async def tick(self) -> None:
        with suppress(OSError):
            self._measure()
            # A snapshot and the index's tables, which it must make room for, grow with the data.
            wanted = min(max(self.held_bytes // 16, _MIN_BALLAST_BYTES), self._least_bytes // 2)
            if not self.is_full and not wanted // 2 <= self._ballast_bytes <= 2 * wanted:
                self._ballast_bytes = 0
                self._disk.create(self.directory / BALLAST_NAME).allocate(wanted)
                self._ballast_bytes = wanted

    async def ran_out(self) -> None:
        """Another program has taken the reserve too. The ballast makes room to delete things."""
        self._credit_bytes = self._ballast_bytes = 0
        await discard(self._disk, self.directory / BALLAST_NAME)

    def _measure(self) -> None:
        # The margin keeps a disk at the limit from changing its mind with every write.
        margin = self._least_bytes // 8 if self.is_full else 0
        self._free_bytes = self.free_bytes()
        spare = self._spare_bytes = self._free_bytes - self.reserve_bytes - margin
        if spare <= 0 and not self.is_full:
            log.error("The disk of %s is full: producers are told to retry", self.directory)
        elif spare > 0 and self.is_full:
            log.warning("The disk of %s has room again", self.directory)
        self.is_full, self._credit_bytes = spare <= 0, min(spare, max(_CHECK_BYTES, spare >> 10))
