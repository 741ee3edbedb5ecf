"""The one interface through which storage reaches a disk, so that tests can cut its power."""

import asyncio
import errno
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol, TypeVar

from siltmq._kernels import Bytes

T = TypeVar("T")
Ranges = Sequence[tuple[int, int]]
"""Of a file, each as its offset and size."""

_WRITE_STEP_BYTES = 1 << 20
_DESCRIPTOR_ATTEMPTS = 60
ALIGNMENT_BYTES = 4096
"""Of the offset, size and memory of a read that is to bypass the page cache."""
TEMPORARY_SUFFIX = ".tmp"
OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT)
OUT_OF_DESCRIPTORS = (errno.EMFILE, errno.ENFILE)


class UncertainError(OSError):
    """A file was replaced, and a crash may leave either content."""


class Readable(Protocol):
    def read_cached(self, buffer: memoryview, offset: int) -> bool:
        """Fill `buffer` if that needs no wait."""

    async def read_into(self, buffer: memoryview, offset: int) -> int:
        """Returns less than the buffer's size only at the end of the file."""

    def drop_cache(self, offset: int, size: int) -> None:
        """Let the system forget the synced pages in this range. Size 0 reaches to the end."""


class RangeReader(ABC):
    """A file that has a cheaper way to `read_ranges` than a read for each."""

    @abstractmethod
    async def read_ranges(self, buffer: memoryview, ranges: Ranges) -> int: ...


class File(Readable, Protocol):
    """An open file. It closes when the last reference goes, so a reader may outlive its name."""

    path: Path

    def fileno(self) -> int: ...

    def size(self) -> int: ...

    def write(self, data: Bytes, offset: int) -> None:
        """Hand all of `data` to the page cache."""

    def write_pieces(self, pieces: Sequence[Bytes], offset: int) -> None:
        """The same for some pieces, one after another, in one call."""

    async def write_behind(self, data: Bytes, offset: int) -> None:
        """The same off the loop, for bulk work, which the system may hold up."""

    def allocate(self, size: int) -> None:
        """Take this much of the disk."""

    def reserve(self, offset: int, size: int) -> None:
        """A hint that this range will be written. `truncate` gives back what was not."""

    def sync(self) -> asyncio.Future[float]:
        """Make what was written so far durable. The result is the seconds that it took."""

    def truncate(self, size: int) -> None: ...


class Disk(Protocol):
    def open(self, path: Path) -> File: ...

    def create(self, path: Path) -> File:
        """A new, empty file. It replaces any file of that name."""

    def rename(self, source: Path, target: Path) -> None: ...

    async def remove(self, path: Path) -> None:
        """Remove a file, if it is there."""

    def remove_directory(self, path: Path) -> None:
        """Remove an empty directory."""

    def make_prompt(self) -> None:
        """From now on, reads interrupt a busy loop as syncs do, and deleting spares the disk."""

    def is_directory(self, path: Path) -> bool: ...

    def names(self, directory: Path) -> list[str]:
        """The sorted entries of a directory; none if it is missing."""

    def make_directory(self, path: Path) -> list[Path]:
        """Make a directory and its parents, and return those that were missing."""

    async def sync_directory(self, path: Path) -> None: ...

    def lock(self, directory: Path) -> Callable[[], None]:
        """Take a directory without changing it, or raise BlockingIOError. Returns the release."""

    def space(self, directory: Path) -> tuple[int, int]:
        """The total and the usable bytes of the file system."""


async def patiently(work: Callable[[], Awaitable[T]]) -> T:
    """Try again for a while when out of descriptors, which says nothing of the disk."""
    for _ in range(_DESCRIPTOR_ATTEMPTS):
        try:
            return await work()
        except OSError as error:
            if error.errno not in OUT_OF_DESCRIPTORS:
                raise
        await asyncio.sleep(1)
    return await work()


async def read_bytes(file: Readable, offset: int, size: int) -> bytearray:
    """Up to `size` bytes; fewer at the end of the file."""
    data = bytearray(size)
    if not file.read_cached(memoryview(data), offset):
        return data[: await file.read_into(memoryview(data), offset)]
    return data


async def read_ranges(file: Readable, buffer: memoryview, ranges: Ranges) -> int:
    """Fill the buffer with aligned ranges, side by side. Returns how far it has no hole."""
    if isinstance(file, RangeReader):
        return await file.read_ranges(buffer, ranges)
    reads, start = [], 0
    for offset, size in ranges:
        reads.append(file.read_into(buffer[start : start + size], offset))
        start += size
    # The buffer is in use until the last has ended, whatever becomes of the others.
    outcomes, filled = await asyncio.gather(*reads, return_exceptions=True), 0
    for outcome, (_, size) in zip(outcomes, ranges, strict=True):
        if isinstance(outcome, BaseException):
            raise outcome
        filled += outcome
        if outcome < size:
            break
    return filled


async def read_whole(disk: Disk, path: Path) -> bytearray:
    file = disk.open(path)
    return await read_bytes(file, 0, file.size())


async def in_steps(*parts: Bytes) -> AsyncIterator[Bytes]:
    for part in parts:
        for offset in range(0, len(part), _WRITE_STEP_BYTES):
            yield memoryview(part)[offset : offset + _WRITE_STEP_BYTES]


async def replace_file(disk: Disk, path: Path, content: Bytes | AsyncIterable[Bytes]) -> None:
    """Durably give `path` this content. A crash leaves the old content or the new.

    After an OSError other than UncertainError, it has the old.
    """
    temporary = path.with_name(path.name + TEMPORARY_SUFFIX)

    async def create() -> File:
        return disk.create(temporary)

    file, offset = await patiently(create), 0
    try:
        async for chunk in content if isinstance(content, AsyncIterable) else in_steps(content):
            await file.write_behind(chunk, offset)
            offset += len(chunk)
        await file.sync()
        disk.rename(temporary, path)
    except (Exception, asyncio.CancelledError):
        await discard(disk, temporary)
        raise
    try:
        await patiently(lambda: disk.sync_directory(path.parent))
    except OSError as error:
        raise UncertainError(error.errno, error.strerror, str(path)) from error


async def discard(disk: Disk, path: Path) -> None:
    """Remove a file that nothing lists. If that fails, the next start does it."""
    with suppress(OSError):
        await disk.remove(path)


async def remove_tree(disk: Disk, directory: Path) -> None:
    for name in disk.names(directory):
        if disk.is_directory(directory / name):
            await remove_tree(disk, directory / name)
        else:
            await disk.remove(directory / name)
    with suppress(FileNotFoundError):
        disk.remove_directory(directory)
