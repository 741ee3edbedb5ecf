"""One node's part in one backup: it cuts the shards that it leads, and reads their files out."""

import asyncio
import mmap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from siltmq._broker.catalog.state import Catalog
from siltmq._broker.leaders import led_here
from siltmq._cluster.copying.lending import SNAPSHOT, FixedLoan
from siltmq._cluster.local_shards import (
    CATALOG_SHARD,
    COORDINATOR_SHARD,
    SHARDS_AT_ONCE,
    LocalShards,
)
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.bounded import run_bounded
from siltmq._loop.turns import Turns
from siltmq._storage.disk.interface import ALIGNMENT_BYTES
from siltmq._storage.files.manifest import MANIFEST_NAME, snapshot_name
from siltmq._storage.log.frames import FrameKind
from siltmq._storage.positions import segment_name
from siltmq._storage.shard import Shard
from siltmq._storage.standing import NOT_HELD

STEP_BYTES = 1 << 20
MAX_PAUSE_S = 1.0
MAX_CATALOG_PAUSE_S = 3.0
_MANIFEST = -2
"""In place of a file's number."""

Listing = list[tuple[int, int, list[tuple[int, str, int]]]]
"""Each shard's id, its end, and the number, name and size of each of its files."""


async def shards_in_use(catalog: Catalog) -> list[int]:
    """Of the data shards. Any other is being made or removed, or holds only what is deleted."""
    found, turns = [], Turns()
    for shard_id, entry in sorted(catalog.shards.items()):
        if catalog.locate(entry.queue) if entry.directory else catalog.tally.count_in([shard_id]):
            found.append(shard_id)
        await turns.step()
    return found


class Lending:
    """Its methods raise RefusedError."""

    def __init__(self, backup_id: str, catalog: Catalog, shards: LocalShards) -> None:
        self.backup_id = backup_id
        self.failure: str | None = None
        self._catalog = catalog
        self._shards = shards
        self._loop = asyncio.get_running_loop()
        self._loans: dict[int, FixedLoan] = {}
        self._manifests: dict[int, bytes] = {}
        self._paused: list[FixedLoan] = []
        self._paused_s: float | None = None
        self._deadlines: list[asyncio.TimerHandle] = []
        self._buffers: list[mmap.mmap] = []

    @property
    def fills_a_disk(self) -> bool:
        return any(
            loan.pin.unlisted and loan.shard.log.space.is_full for loan in self._loans.values()
        )

    async def cut_catalog(self) -> list[int]:
        """Returns the other shards to cut. They are those of the topics at just this position."""
        shard = self._sound(CATALOG_SHARD)
        self._limit_pause(MAX_CATALOG_PAUSE_S)
        self._cut(shard, shard.committed.position)
        self._catalog.is_in_backup = True
        return [COORDINATOR_SHARD, *await shards_in_use(self._catalog)]

    async def prepare(self, shard_ids: Sequence[int]) -> None:
        """So that no producer is paused for a cut that is bound to fail."""
        turns = Turns()
        for shard_id in shard_ids:
            self._sound(shard_id)
            await turns.step()

    async def cut(self, shard_ids: Sequence[int]) -> None:
        self._paused_s, turns = self._loop.time(), Turns()
        self._limit_pause(MAX_PAUSE_S)
        for shard_id in shard_ids:
            shard = self._sound(shard_id)
            # All that anybody has been told of is written. After a failure, less can be read.
            self._cut(shard, shard.log.readable_end if shard.writable else shard.committed.position)
            await turns.step()

    async def resume(self) -> float:
        """Returns for how many seconds producers were paused."""
        self._cancel_deadlines()
        turns = Turns()
        while self._paused:
            self._paused.pop().shard.cut(NOT_HELD)
            await turns.step()
        return self._loop.time() - self._paused_s if self._paused_s is not None else 0.0

    async def list_files(self) -> Listing:
        listing: Listing = []

        async def add(loan: FixedLoan) -> None:
            shard_id, manifest = loan.shard.id, loan.manifest()
            await self._confirm(loan)
            self._manifests[shard_id] = encoded = await manifest.encode()
            files = [(_MANIFEST, MANIFEST_NAME, len(encoded))]
            with _reading(loan):
                for number, size in loan.sizes().items():
                    is_snapshot = number == SNAPSHOT
                    name = snapshot_name(manifest.snapshot) if is_snapshot else segment_name(number)
                    files.append((number, name, size))
            listing.append((shard_id, loan.end, files))

        await run_bounded(add, list(self._loans.values()), SHARDS_AT_ONCE)
        return listing

    async def read(self, shard_id: int, number: int, offset: int, size: int) -> bytes:
        """Up to STEP_BYTES, from an offset that is aligned, so that it passes the caches by."""
        loan = self._loans[shard_id]
        if number == _MANIFEST:
            return self._manifests[shard_id][offset : offset + size]
        buffer = self._buffers.pop() if self._buffers else mmap.mmap(-1, STEP_BYTES)
        with _reading(loan):
            view = memoryview(buffer)[: size + -size % ALIGNMENT_BYTES]
            filled = await loan.open(number).read_into(view, offset)
        if loan.shard.files.is_closed:  # another copy may have taken its directory
            raise _moved(loan.shard, "was moved, rebuilt or taken offline")
        if filled < size:
            message = f"a file of {loan.shard.files.directory} ends early"
            raise RefusedError(ErrorCode.CORRUPT_MESSAGE, message)
        self._buffers.append(buffer)  # not after an error, when a thread may still be filling it
        return buffer[:size]

    async def give_back(self, shard_id: int) -> None:
        self._manifests.pop(shard_id, None)
        if loan := self._loans.pop(shard_id, None):
            await loan.give_back()

    async def end(self, why: str) -> None:
        self._give_up(why)
        self._catalog.is_in_backup = False
        turns = Turns()
        for shard_id in list(self._loans):
            await self.give_back(shard_id)
            await turns.step()
        self._buffers.clear()

    def require_alive(self) -> None:
        if self.failure:
            raise RefusedError(ErrorCode.REQUEST_TIMED_OUT, self.failure)

    def _sound(self, shard_id: int) -> Shard:
        self.require_alive()
        try:
            shard = led_here(self._shards, shard_id)
        except RefusedError as refusal:
            why = self._shards.offline.get(shard_id, f"shard {shard_id} has no leader")
            raise RefusedError(refusal.code, why) from None
        if shard.standing.is_stranded:
            message = f"{shard.files.directory.name} has too few replicas in sync"
            raise RefusedError(ErrorCode.NOT_ENOUGH_REPLICAS, message)
        if shard.lost_frames:
            raise RefusedError(ErrorCode.CORRUPT_MESSAGE, shard.damage.first)
        return shard

    def _cut(self, shard: Shard, position: int) -> None:
        loan = self._loans[shard.id] = FixedLoan(shard, position)
        self._paused.append(loan)
        shard.cut(position)

    def _limit_pause(self, seconds: float) -> None:
        why = f"the nodes didn't agree on a cut within {seconds:g} s"
        self._deadlines.append(self._loop.call_later(seconds, self._give_up, why))

    def _give_up(self, why: str) -> None:
        self.failure = self.failure or why
        self._cancel_deadlines()
        while self._paused:
            self._paused.pop().shard.cut(NOT_HELD)

    def _cancel_deadlines(self) -> None:
        while self._deadlines:
            self._deadlines.pop().cancel()

    async def _confirm(self, loan: FixedLoan) -> None:
        """A commit after the cut shows that no other node was leading during it."""
        shard = loan.shard
        if shard.standing.is_replicated:
            try:
                shard.change(FrameKind.MARK)
                await shard.await_commit()
            except RefusedError:
                raise _moved(shard, "lost its leader or its replicas") from None
        if shard.ledger.epoch != loan.epoch:
            raise _moved(shard, "got a new leader")


def _moved(shard: Shard, what: str) -> RefusedError:
    message = f"{shard.files.directory.name} {what} during the backup"
    return RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, message)


@contextmanager
def _reading(loan: FixedLoan) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if loan.shard.files.is_closed:
            raise _moved(loan.shard, "was moved, rebuilt or taken offline") from None
        message = f"cannot read a file of {loan.shard.files.directory}: {error}"
        raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, message) from None
