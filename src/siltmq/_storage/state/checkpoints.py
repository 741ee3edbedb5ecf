"""Stores a shard's indexes and a snapshot, so that a restart need not read what came before."""

import asyncio
from typing import TYPE_CHECKING

from siltmq._storage.log.mishaps import changing_files, persistent
from siltmq._storage.log.recovery import Recovery
from siltmq._storage.state.shard_state import Snapshot

if TYPE_CHECKING:
    from siltmq._storage.shard import Shard

# A snapshot of a million queues is large, and should cost only a small part of the disk's work.
_LOG_BYTES_PER_SNAPSHOT_BYTE = 8
# Less for an attachment, since the layer above replays its records more slowly.
_LOG_BYTES_PER_ATTACHED_BYTE = 0.5


class Checkpoints:
    def __init__(self, shard: "Shard", recovery: Recovery) -> None:
        options = shard.options
        self._shard = shard
        self._bytes_left = options.checkpoint_bytes - recovery.replayed_bytes
        self._frames_left = 0 if recovery.damage else options.checkpoint_frames
        self._frames_left -= recovery.replayed_frames
        self._prunings = 0
        self._taking = asyncio.Lock()
        self._snapshots = persistent(shard.log, self.take)
        self._runs = persistent(shard.log, self._store_index)

    def count_frame(self, size_bytes: int) -> None:
        self._bytes_left -= size_bytes
        self._frames_left -= 1
        if self._bytes_left <= 0 or self._frames_left <= 0:
            self._snapshots.start()
        elif self._shard.index.is_full:
            self._runs.start()

    async def take(self, *, clean: bool = False) -> None:
        shard = self._shard
        async with self._taking:
            shard.flush()
            position, snapshot = shard.log.end, Snapshot(shard.state)
            prunings = shard.ledger.transactions.prunings
            least_bytes = _LOG_BYTES_PER_SNAPSHOT_BYTE * snapshot.size_bytes
            self._bytes_left = max(shard.options.checkpoint_bytes, least_bytes)
            self._frames_left = shard.options.checkpoint_frames
            await self._store_index()
            capture = shard.capture_attachment
            attachment = await capture() if capture else [shard.state.attachment]
            self._bytes_left += int(_LOG_BYTES_PER_ATTACHED_BYTE * sum(map(len, attachment)))
            await shard.keys.checkpoint()
            async with changing_files(shard.log):
                await shard.files.replace_snapshot(position, snapshot.content(attachment), clean)
            self._prunings = prunings

    async def cover(self, position: int) -> None:
        """Make sure that neither a restart nor a memory table needs the log before here."""
        shard = self._shard
        # After the index was lost, its memory table may start before the snapshot.
        if min(shard.files.manifest.snapshot, shard.index.stored_end) < position:
            await self.take()

    async def cover_prunings(self) -> None:
        """Make sure that no restart brings back an aborted transaction that is forgotten now."""
        if self._prunings != self._shard.ledger.transactions.prunings:
            await self.take()

    async def close(self) -> None:
        await self._snapshots.cancel()
        await self._runs.cancel()

    async def _store_index(self) -> None:
        shard = self._shard
        shard.flush()
        position = shard.log.end
        shard.index.freeze(position)
        await shard.sync()
        async with changing_files(shard.log):
            await shard.index.store_frozen(position)
