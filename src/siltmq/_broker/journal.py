"""Keeps a piece of the broker's state as keyed records in an internal queue."""

import asyncio
import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Protocol, Self

from siltmq._errors import DamageError, ErrorCode, RefusedError, decoding
from siltmq._kernels import Bytes
from siltmq._kernels.route import Route
from siltmq._kernels.validation import validate
from siltmq._kernels.writes import Writes
from siltmq._records.batch import Batch, build_batch
from siltmq._storage import admission
from siltmq._storage.log.frames import MAX_FRAME_BYTES
from siltmq._storage.policy import INTERNAL_QUEUE
from siltmq._storage.reading.queues import read_batches
from siltmq._storage.shard import Shard

Record = tuple[bytes, bytes | None]
"""A key and its new value; None removes the key."""

_READ_BYTES = 1 << 20
_SNAPSHOT_BATCH_BYTES = 32 << 10
_NEXT_OFFSET = struct.Struct("<q")


class JournalState(Protocol):
    def apply_batch(self, batch: Batch) -> None:
        """The one way in which the state changes: live, on replay and from a snapshot."""

    def clear(self) -> None:
        """Before a later snapshot takes the place of all that was applied."""

    def finish_loading(self) -> None:
        """Called when all that was stored is applied, and again after `clear`."""

    def dump(self) -> Iterable[bytes]:
        """Batches that rebuild the state, each of which takes a few milliseconds at most.

        The state changes between them. That does no harm, since the last record of a key wins, and
        replay starts from the offset at which the dump began.
        """


class JournalWriter(Protocol):
    @property
    def writable(self) -> bool: ...

    @property
    def has_ended(self) -> bool:
        """Another node may have changed the state since."""

    @property
    def next_offset(self) -> int: ...

    def append(self, records: Sequence[Record]) -> asyncio.Future[None]: ...


def in_batches(records: Iterable[Record]) -> Iterator[bytes]:
    """For a dump."""
    some: list[Record] = []
    size = 0
    for key, value in records:
        some.append((key, value))
        size += len(key) + len(value or b"")
        if size >= _SNAPSHOT_BATCH_BYTES:
            yield build_batch(some, 0)
            some, size = [], 0
    if some:
        yield build_batch(some, 0)


def restore(state: JournalState, snapshot: Bytes) -> int:
    """Apply a shard's attachment, which may be empty. Returns the offset to replay from."""
    if not snapshot:
        return 0
    with decoding("a snapshot of internal records"):
        rest = memoryview(snapshot)[_NEXT_OFFSET.size :]
        while rest:
            batch = Batch(rest)
            state.apply_batch(batch)
            rest = rest[len(batch.data) :]
        next_offset: int = _NEXT_OFFSET.unpack_from(snapshot)[0]
    return next_offset


class Journal:
    has_ended = False

    def __init__(self, state: JournalState) -> None:
        self.shard: Shard | None = None
        self.next_offset = 0
        self.is_open = True
        """For appending. On a cluster, only while this node leads and has caught up."""
        self._state = state
        self._route = Route()
        self._is_loaded = False

    @classmethod
    async def open(cls, shard: Shard | None, state: JournalState) -> Self:
        """Bring `state` up to date. Raises DamageError if a record may be lost."""
        if shard is None:
            raise DamageError("the shard is offline")
        journal = cls(state)
        await journal.resume(shard)
        return journal

    @property
    def writable(self) -> bool:
        return self.is_open and self.shard is not None and admission.takes_records(self.shard)

    @property
    def is_behind(self) -> bool:
        return bool(self.shard and self.next_offset < self.shard.ledger.bounds(INTERNAL_QUEUE)[1])

    def append(self, records: Sequence[Record]) -> asyncio.Future[None]:
        """Queue records, all or none. The result is ready once they are synced and applied."""
        if records and self.shard:
            return self.append_batch(build_batch(records, self.shard.environment.clock()))
        return _finished(failed=bool(records))

    def append_batch(self, data: bytes) -> asyncio.Future[None]:
        if (shard := self.shard) is None or not self.is_open:
            return _finished(failed=True)
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        writes = Writes(data)
        writes.add("", 0, 0, len(data))
        writes.route({"": self._route}, True)
        validate(writes, lambda codec, records: records)

        def settled(committed: bool) -> None:
            stored = committed and not writes.refused
            if stored:
                batch = Batch(memoryview(data))
                self._state.apply_batch(batch)
                self.next_offset += batch.header.record_count
            if done.cancelled():
                return
            if stored:
                done.set_result(None)
            else:
                done.set_exception(shard.why_uncommitted())

        admission.append(shard, writes, settled)
        return done

    async def confirm(self) -> None:
        """Raises RefusedError unless this node still leads, as a commit shows."""
        assert self.shard
        await self.shard.prove_leadership()

    async def resume(self, shard: Shard) -> None:
        """Catch up with a shard that has just been opened, and append to it from now on."""
        if shard.lost_frames:
            raise DamageError(shard.damage.first)
        snapshot = shard.state.attachment
        # A replica that was rebuilt may lack tombstones from before its snapshot.
        if int.from_bytes(snapshot[: _NEXT_OFFSET.size], "little") > self.next_offset:
            if self._is_loaded:
                self._state.clear()
            self.next_offset = restore(self._state, snapshot)
            if self._is_loaded:
                self._state.finish_loading()
        await self._read_from(shard)
        if not self._is_loaded:
            self._state.finish_loading()
        self.shard, self._is_loaded, self._route = shard, True, Route()
        self._route.extend(INTERNAL_QUEUE, 1, [shard.id])
        self._route.max_batch_bytes = MAX_FRAME_BYTES // 2
        shard.capture_attachment = partial(self._snapshot, shard)
        shard.state.attachment = b""

    async def catch_up(self) -> None:
        """Apply what was committed and not appended here."""
        assert self.shard
        await self._read_from(self.shard)

    async def _read_from(self, shard: Shard) -> None:
        while (offset := self.next_offset) < shard.ledger.bounds(INTERNAL_QUEUE)[1]:
            batches = await read_batches(shard, INTERNAL_QUEUE, offset, _READ_BYTES)
            if not batches:
                raise DamageError(f"{shard.files.directory} lacks offset {offset}")
            for batch in batches:
                if batch.header.end_offset > self.next_offset:  # a snapshot may be reading too
                    with decoding(f"offset {self.next_offset} in {shard.files.directory}"):
                        self._state.apply_batch(batch)
                    self.next_offset = batch.header.end_offset

    async def _snapshot(self, shard: Shard) -> list[bytes]:
        try:
            await self._read_from(shard)
        except DamageError as damage:
            raise RefusedError(ErrorCode.CORRUPT_MESSAGE, str(damage)) from None
        parts = [_NEXT_OFFSET.pack(self.next_offset)]
        for batch in self._state.dump():
            parts.append(batch)
            await asyncio.sleep(0)
        return parts


class Term:
    """The right to append for as long as this node leads, which never comes back once it ends."""

    def __init__(self, journal: Journal) -> None:
        self.has_ended = False
        self._journal = journal

    @property
    def writable(self) -> bool:
        return not self.has_ended and self._journal.writable

    @property
    def next_offset(self) -> int:
        return self._journal.next_offset

    def append(self, records: Sequence[Record]) -> asyncio.Future[None]:
        return _finished(failed=True) if self.has_ended else self._journal.append(records)

    def end(self) -> None:
        self.has_ended = True


def _finished(*, failed: bool) -> asyncio.Future[None]:
    done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    if failed:
        done.set_exception(RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, "its leader has changed"))
    else:
        done.set_result(None)
    return done
