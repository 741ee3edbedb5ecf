"""Moves one settled file to another tier, so that a crash at any step loses and leaks nothing.

| step | the tier's books then have the copy as | after a crash |
|---|---|---|
| note its name | unfinished | it is deleted, and the move starts over |
| write it, and read all of it back | unfinished | the same |
| finish it | the file | the old copy is deleted |
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing

from siltmq._errors import DamageError, ErrorCode, RefusedError
from siltmq._kernels import Bytes
from siltmq._kernels.crc import crc32c
from siltmq._storage.disk.interface import Readable
from siltmq._storage.files.manifest import Settled
from siltmq._storage.files.settled import ReplacedError, blaming
from siltmq._storage.positions import segment_name
from siltmq._storage.shard import Shard
from siltmq._storage.tiers.books import Books
from siltmq._storage.tiers.places import Place
from siltmq._storage.tiers.store import StoreError

_CHUNK_BYTES = 4 << 20
# One connection to an object store is slower than a producer.
_READS_AHEAD = 3


async def move_file(shard: Shard, record: Settled, place: Place, books: Books) -> None:
    """An OSError is the fault of `place`, and any other error the shard's."""
    name = _new_name(shard, record)
    location = f"{place.home}/{name}"

    async def give_up_if_unwanted() -> None:
        # Whoever removed the shard, or leads it now, may have deleted this before the put landed.
        if not await books.may_finish(shard, record, location):
            await place.delete(name)
            raise ReplacedError from None

    await books.begin(shard, record, location)
    try:
        async with aclosing(_content(shard, record)) as chunks:
            await place.put(name, chunks, record.size)
        await _read_back(place, name, record)
    except Exception:
        await give_up_if_unwanted()
        raise
    await give_up_if_unwanted()
    await books.finish(shard, record, location)
    shard.environment.counters.moved_bytes += record.size


def _new_name(shard: Shard, record: Settled) -> str:
    """No other replica, leader or attempt uses it, so no late request can touch a live copy."""
    manifest, attempt = shard.files.manifest, shard.environment.rng.getrandbits(32)
    owner = f"{shard.id}-{manifest.tag:08x}-{manifest.copy:08x}"
    return f"{owner}-e{shard.ledger.epoch}-{attempt:08x}-{segment_name(record.number)}"


async def _content(shard: Shard, record: Settled) -> AsyncGenerator[Bytes, None]:
    files = shard.files
    try:
        with blaming(files, record.number):
            source = _verified(files.readable(record.number), files.locate(record.number), record)
            async with aclosing(source) as chunks:
                async for chunk in chunks:
                    yield chunk
    except OSError as error:
        raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, str(error)) from error


async def _read_back(place: Place, name: str, record: Settled) -> None:
    location = f"{place.home}/{name}"
    try:
        async for _ in _verified(place.open(name), location, record):
            pass
    except (DamageError, FileNotFoundError):
        raise StoreError(f"{location} does not read back as it was written") from None


async def _verified(file: Readable, location: str, record: Settled) -> AsyncGenerator[Bytes, None]:
    """A file's content. If that is wrong, DamageError comes in place of the last chunk."""

    async def read(offset: int) -> memoryview:
        buffer = memoryview(bytearray(min(_CHUNK_BYTES, record.size - offset)))
        if await file.read_into(buffer, offset) < len(buffer):
            raise DamageError(f"{location} is damaged: it ends early")
        file.drop_cache(offset, len(buffer))
        return buffer

    offsets, crc = deque(range(0, record.size, _CHUNK_BYTES)), 0
    reads: deque[asyncio.Task[memoryview]] = deque()
    try:
        while offsets or reads:
            while offsets and len(reads) < _READS_AHEAD:
                reads.append(asyncio.create_task(read(offsets.popleft())))
            chunk = await reads.popleft()
            crc = crc32c(chunk, crc)
            if not (offsets or reads) and crc != record.crc:
                raise DamageError(f"{location} is damaged: its checksum is wrong")
            yield chunk
    finally:
        for task in reads:
            task.cancel()
        await asyncio.gather(*reads, return_exceptions=True)
