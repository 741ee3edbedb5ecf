"""The real file system. Whatever may wait for the disk for long runs on a thread."""

import asyncio
import errno
import fcntl
import os
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from siltmq._kernels import Bytes
from siltmq._kernels.disk_jobs import Kind, address_of, reserve
from siltmq._loop.threads import yield_to_loop
from siltmq._storage.disk.closer import Closer
from siltmq._storage.disk.interface import ALIGNMENT_BYTES, RangeReader, Ranges
from siltmq._storage.disk.job_pool import JobPool

_IO_THREADS = 8
_SYNC_THREADS = 16
# More than the cache lets either local tier use, so that one that hangs leaves some to the other.
_READ_THREADS = 40
_BEHIND_BYTES = 64 << 10
# Somebody waits for a short read, such as an index block. Long ones are background work.
_PROMPT_READ_BYTES = 64 << 10
# No lane bounds those, so on a disk that hangs they would take every thread.
_MAX_PROMPT_READS = 8
_READ_NOWAIT: int | None = getattr(os, "RWF_NOWAIT", None)


class _Threads(NamedTuple):
    syncs: JobPool
    reads: JobPool
    closer: Closer
    others: ThreadPoolExecutor


class LocalFile(RangeReader):
    _descriptor = -1

    def __init__(self, path: Path, flags: int, threads: _Threads) -> None:
        self.path = path
        self._descriptor = os.open(path, flags, 0o600)
        self._syncs, self._reads, self._closer, self._pool = threads
        self._read_flags = _READ_NOWAIT

    def __del__(self) -> None:
        if self._descriptor >= 0:
            self._closer.close(self._descriptor)

    def fileno(self) -> int:
        return self._descriptor

    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def write(self, data: Bytes, offset: int) -> None:
        written = os.pwrite(self._descriptor, data, offset)
        while written < len(data):
            written += os.pwrite(self._descriptor, memoryview(data)[written:], offset + written)

    def write_pieces(self, pieces: Sequence[Bytes], offset: int) -> None:
        written = os.pwritev(self._descriptor, pieces, offset)
        if written < sum(map(len, pieces)):
            self.write(b"".join(pieces)[written:], offset + written)

    async def write_behind(self, data: Bytes, offset: int) -> None:
        if len(data) < _BEHIND_BYTES:
            self.write(data, offset)
            await asyncio.sleep(0)
        else:
            await asyncio.get_running_loop().run_in_executor(self._pool, self.write, data, offset)

    def allocate(self, size: int) -> None:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(self._descriptor, 0, size)
        else:
            self.write(bytes(size), 0)

    def reserve(self, offset: int, size: int) -> None:
        reserve(self._descriptor, offset, size)

    def read_cached(self, buffer: memoryview, offset: int) -> bool:
        if self._read_flags is None:
            return False
        try:
            return os.preadv(self._descriptor, [buffer], offset, self._read_flags) == len(buffer)
        except OSError as error:
            if error.errno == errno.EOPNOTSUPP:
                self._read_flags = None
            return False

    async def read_into(self, buffer: memoryview, offset: int) -> int:
        """A read whose offset, size and memory are all aligned bypasses the page cache."""
        is_aligned = not (offset | len(buffer) | address_of(buffer)) % ALIGNMENT_BYTES
        if (is_aligned or self._may_be_prompt(len(buffer))) and self._reads.has_room:
            kind = Kind.READ_UNCACHED if is_aligned else Kind.READ
            return await self._reads.read(kind, self, buffer, [(offset, len(buffer))])
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._pool, self._read_blocking, buffer, offset)

    async def read_ranges(self, buffer: memoryview, ranges: Ranges) -> int:
        return await self._reads.read(Kind.READ_UNCACHED, self, buffer, ranges)

    def sync(self) -> asyncio.Future[float]:
        return self._syncs.sync(self)

    def truncate(self, size: int) -> None:
        os.ftruncate(self._descriptor, size)

    def drop_cache(self, offset: int, size: int) -> None:
        if hasattr(os, "posix_fadvise"):
            self._pool.submit(self._drop_blocking, offset, size)

    def _may_be_prompt(self, size: int) -> bool:
        is_short = size <= _PROMPT_READ_BYTES
        return is_short and self._reads.count_running(Kind.READ) < _MAX_PROMPT_READS

    def _read_blocking(self, buffer: memoryview, offset: int) -> int:
        filled = 0
        while filled < len(buffer):
            size = os.preadv(self._descriptor, [buffer[filled:]], offset + filled)
            if not size:
                break
            filled += size
        return filled

    def _drop_blocking(self, offset: int, size: int) -> None:
        os.posix_fadvise(self._descriptor, offset, size, os.POSIX_FADV_DONTNEED)


class LocalDisk:
    """Create it inside the running loop. With `read_only`, it can open what it may not write."""

    def __init__(self, *, read_only: bool = False) -> None:
        self._open_flags = os.O_RDONLY if read_only else os.O_RDWR
        self._pool = ThreadPoolExecutor(_IO_THREADS, "siltmq-io", yield_to_loop)
        syncs, reads = JobPool("siltmq-sync", _SYNC_THREADS), JobPool("siltmq-read", _READ_THREADS)
        syncs.make_prompt()  # or on a busy core, each stage of a sync waits out the loop's slice
        self._threads = _Threads(syncs, reads, Closer(), self._pool)

    def close(self) -> None:
        self._pool.shutdown()
        self._threads.syncs.close()
        self._threads.reads.close()
        self._threads.closer.stop()

    def make_prompt(self) -> None:
        self._threads.reads.make_prompt()
        self._threads.closer.is_gentle = True

    def open(self, path: Path) -> LocalFile:
        return LocalFile(path, self._open_flags, self._threads)

    def create(self, path: Path) -> LocalFile:
        # Files are never recycled: a reader may still hold the old one.
        path.unlink(missing_ok=True)
        return LocalFile(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, self._threads)

    def rename(self, source: Path, target: Path) -> None:
        source.rename(target)

    async def remove(self, path: Path) -> None:
        await asyncio.get_running_loop().run_in_executor(self._pool, self._remove_blocking, path)

    def _remove_blocking(self, path: Path) -> None:
        closer = self._threads.closer
        with ExitStack() as after_unlinking:
            with suppress(OSError):
                if closer.is_gentle:
                    descriptor = os.open(path, os.O_RDWR)
                    close = closer.close if closer.may_take_time(descriptor) else os.close
                    after_unlinking.callback(close, descriptor)
            path.unlink(missing_ok=True)

    def remove_directory(self, path: Path) -> None:
        path.rmdir()

    def is_directory(self, path: Path) -> bool:
        return path.is_dir()

    def names(self, directory: Path) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return sorted(entry.name for entry in directory.iterdir())
        return []

    def make_directory(self, path: Path) -> list[Path]:
        return make_private_directory(path)

    async def sync_directory(self, path: Path) -> None:
        await LocalFile(path, os.O_RDONLY, self._threads).sync()

    def lock(self, directory: Path) -> Callable[[], None]:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(descriptor)
            raise

        def release() -> None:
            # Closing is not enough if the program has forked meanwhile.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

        return release

    def space(self, directory: Path) -> tuple[int, int]:
        usage = shutil.disk_usage(directory)
        return usage.total, usage.free


def make_private_directory(path: Path) -> list[Path]:
    """Returns those that were missing. One that exists keeps the mode that its operator gave it."""
    missing = [each for each in (path, *path.parents) if not each.exists()]
    for each in reversed(missing or [path]):
        each.mkdir(0o700, exist_ok=True)
    return missing
