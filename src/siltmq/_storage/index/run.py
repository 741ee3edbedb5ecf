"""A run: immutable, sorted, fixed-width entries in checksummed blocks. It ends with a trailer.

It is a file of its own, or a section of a settled file. Only the fences stay in memory: each
block's last key, top stamp and checksum.
"""

import struct
from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import NamedTuple, Self

from siltmq._errors import DamageError, decoding
from siltmq._kernels import Bytes
from siltmq._kernels.entries import FENCE_BYTES, fences_of, find_stamp, lower_bound
from siltmq._storage.cache.pool import IndexBlocks, Pool
from siltmq._storage.disk.interface import OUT_OF_DESCRIPTORS, Readable, read_bytes
from siltmq._storage.files.envelope import unwrap, wrap
from siltmq._storage.index.spans import renumbered
from siltmq._storage.tiers.store import StoreError

RUN_SUFFIX = ".run"
BLOCK_ENTRIES = 256
LOWEST = -(2**63)
_MAGIC = b"siltrun\0"
_FOOTER = struct.Struct("<IIQQQQ")
_TRAILER_SIZE = struct.Struct("<Q")
_MAX_TRAILER_BYTES = 256 << 20
_WIDTHS = range(24, 257, 8)
"""An entry begins with two keys and a stamp."""


class Coverage(NamedTuple):
    """The positions that a run indexes, and how many files had some of them when it was written."""

    tag: int
    start: int
    end: int
    files: int = 1


class RunDamageError(DamageError):
    def __init__(self, run: "Run", offset: int) -> None:
        super().__init__(f"{run.name} at byte {offset} is damaged")
        self.run = run


class Run:
    def __init__(self, name: str, open_file: Callable[[], Readable], end: int, trailer: Bytes):
        body = unwrap(_MAGIC, trailer, name)
        with decoding(name):
            tag, self.width, start, stop, files, self.count = _FOOTER.unpack_from(body)
        self.name = name
        self.coverage = Coverage(tag, start, stop, files)
        self.offset: int = end - _TRAILER_SIZE.size - len(trailer) - self.count * self.width
        """Of its first entry in the file."""
        self.number: int | None = None
        """Of a settled file, if its entries are to be given another than they were written with."""
        self.is_plausible: Callable[[Bytes], bool] = lambda entries: True
        """For a file that may come from elsewhere, whose checksums then vouch for little."""
        self._open_file = open_file
        self._fences = bytes(body[_FOOTER.size :])
        fence_bytes = FENCE_BYTES * -(-self.count // BLOCK_ENTRIES)
        if self.width not in _WIDTHS or self.offset < 0 or len(self._fences) != fence_bytes:
            raise DamageError(f"{name} is damaged: its trailer doesn't describe it")
        self._blocks: IndexBlocks | None = None
        # A wide reader asks for neighbouring queues, which share a block, and there may be no pool.
        self._last_block = -1, memoryview(b"")

    @classmethod
    async def open(
        cls,
        name: str,
        open_file: Callable[[], Readable],
        end: int,
        pool: Pool | None = None,
        file: Readable | None = None,
    ) -> Self:
        """The run that ends at this byte of a file. The blocks that `scan` reads stay in `pool`."""
        file, size_at = file or open_file(), end - _TRAILER_SIZE.size
        tail = await read_bytes(file, max(size_at, 0), _TRAILER_SIZE.size)
        size = int.from_bytes(tail, "little")
        if size > min(size_at, _MAX_TRAILER_BYTES):
            raise DamageError(f"{name} is damaged: it has no trailer")
        run = cls(name, open_file, end, await read_bytes(file, size_at - size, size))
        run._blocks = IndexBlocks(pool) if pool else None
        return run

    @property
    def block_count(self) -> int:
        return len(self._fences) // FENCE_BYTES

    def block_of(self, major: int, minor: int) -> int:
        """The first block with a key at or after this one, or `block_count`."""
        return lower_bound(self._fences, FENCE_BYTES, major, minor)

    def pin(self) -> Readable:
        """Its file, which stays readable even if the run is merged away."""
        try:
            return self._open_file()
        except OSError as error:
            raise self._explain(error, self.offset) from None

    async def read_blocks(self, first: int, count: int, file: Readable | None = None) -> memoryview:
        block_bytes = BLOCK_ENTRIES * self.width
        offset = self.offset + first * block_bytes
        size = min(count * block_bytes, self.count * self.width - first * block_bytes)
        try:
            data = memoryview(await read_bytes(file or self._open_file(), offset, size))
        except OSError as error:
            raise self._explain(error, offset) from None
        if len(data) < size:
            raise RunDamageError(self, offset + len(data))
        if not self._is_sound(first, data):
            sound = 0
            while self._is_sound(first, data[: sound + block_bytes]):
                sound += block_bytes
            raise RunDamageError(self, offset + sound)
        return data if self.number is None else memoryview(renumbered(data, self.number))

    async def chunks(self, blocks: int, file: Readable | None = None) -> AsyncIterator[Bytes]:
        """All entries, so many blocks at a time."""
        for first in range(0, self.block_count, blocks):
            yield await self.read_blocks(first, blocks, file)

    def scan(self, major: int, minor: int, stamp: int, file: Readable | None = None) -> "_Scan":
        """The major's entries from `minor` on, without the blocks that lie wholly below `stamp`."""
        return _Scan(self, major, minor, stamp, file)

    def next_block(self, first: int, end: int, stamp: int) -> int:
        """The first of these that reaches `stamp`, or `end`."""
        return find_stamp(self._fences, FENCE_BYTES, first, end, stamp)

    async def block(self, number: int, file: Readable | None) -> memoryview:
        """Through the pool."""
        if self._blocks and (block := self._blocks.get(number)) is not None:
            return block
        if self._last_block[0] == number:
            return self._last_block[1]
        block = await self.read_blocks(number, 1, file)
        if not (self._blocks and self._blocks.put(number, block)):
            self._last_block = number, block
        return block

    def _is_sound(self, first: int, blocks: Bytes) -> bool:
        fences = fences_of(blocks, self.width, BLOCK_ENTRIES)
        return self._fences.startswith(fences, first * FENCE_BYTES) and self.is_plausible(blocks)

    def _explain(self, error: OSError, offset: int) -> Exception:
        passing = isinstance(error, StoreError) or error.errno in OUT_OF_DESCRIPTORS
        return error if passing else RunDamageError(self, offset)


class _Scan:
    """Not a generator: most readers stop early, and closing one that is dropped takes a task."""

    def __init__(self, run: Run, major: int, minor: int, stamp: int, file: Readable | None) -> None:
        self._run = run
        self._major = major
        self._minor = minor
        self._stamp = stamp
        self._file = file
        self._next = run.block_of(major, minor)
        self._end = min(run.block_count, run.block_of(major + 1, LOWEST) + 1)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> memoryview:
        run = self._run
        while (number := run.next_block(self._next, self._end, self._stamp)) < self._end:
            block, self._next = await run.block(number, self._file), number + 1
            start = lower_bound(block, run.width, self._major, self._minor)
            stop = lower_bound(block, run.width, self._major + 1, LOWEST)
            if start < stop:
                return block[start * run.width : stop * run.width]
        raise StopAsyncIteration


async def encode_run(
    coverage: Coverage, width: int, chunks: AsyncIterable[Bytes]
) -> AsyncIterator[Bytes]:
    """The bytes of a run of these sorted entries."""
    block_bytes, size = BLOCK_ENTRIES * width, 0
    fences, rest = bytearray(), b""
    async for chunk in chunks:
        yield chunk
        size += len(chunk)
        entries = memoryview(rest + chunk if rest else chunk)
        whole = len(entries) - len(entries) % block_bytes
        fences += fences_of(entries[:whole], width, BLOCK_ENTRIES)
        rest = bytes(entries[whole:])
    fences += fences_of(rest, width, BLOCK_ENTRIES)
    tag, start, end, files = coverage
    trailer = wrap(_MAGIC, _FOOTER.pack(tag, width, start, end, files, size // width) + fences)
    yield trailer + _TRAILER_SIZE.pack(len(trailer))
