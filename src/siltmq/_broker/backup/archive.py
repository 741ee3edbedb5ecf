"""Turns a cut into the bytes of an archive, as fast as they are taken and the rate allows."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

from siltmq._broker.backup.cut import Cut, LentFile, LentShard
from siltmq._broker.backup.lending import STEP_BYTES
from siltmq._kernels.crc import crc32c
from siltmq._storage.backup import layout
from siltmq._storage.backup.layout import DESCRIPTION_NAME, Description, ShardCut
from siltmq._storage.disk.interface import ALIGNMENT_BYTES
from siltmq._version import VERSION

# One request at a time would leave a disk, another node or an object store idle.
_READS_AHEAD = 4
_BURST_S = 0.1


class Archive:
    def __init__(self, cut: Cut, cluster_id: str, now_ms: int, bytes_per_s: int) -> None:
        self.description = Description(
            id=cut.backup_id,
            cluster_id=cluster_id,
            siltmq_version=VERSION,
            created_ms=now_ms,
            pause_ms=round(cut.pause_s * 1000, 3),
            shards=tuple(
                ShardCut(each.id, each.end, sum(file.size_bytes for file in each.files))
                for each in cut.shards
            ),
        )
        self._cut = cut
        self._now_ms = now_ms
        self._bytes_per_s = bytes_per_s
        blocks = max(1, int(bytes_per_s * _BURST_S) // ALIGNMENT_BYTES)
        self._step_bytes = min(STEP_BYTES, blocks * ALIGNMENT_BYTES)
        self._opening = layout.whole_member(DESCRIPTION_NAME, self.description.encode(), now_ms)
        sizes = (layout.member_bytes(f.size_bytes) for each in cut.shards for f in each.files)
        self.size_bytes = len(self._opening) + sum(sizes) + len(layout.ending(0, 0, now_ms))
        self.sent_bytes = 0

    async def chunks(self) -> AsyncGenerator[bytes, None]:
        """Raises RefusedError. Whoever doesn't read to the end must close it."""
        now_s, crc = asyncio.get_running_loop().time, 0
        due_s = now_s()
        async with aclosing(self._members()) as members:
            async for chunk in members:
                crc = crc32c(chunk, crc)
                yield chunk
                self.sent_bytes += len(chunk)
                due_s = max(due_s, now_s() - _BURST_S) + len(chunk) / self._bytes_per_s
                await asyncio.sleep(max(0, due_s - now_s()))
        yield layout.ending(crc, self.sent_bytes, self._now_ms)
        self.sent_bytes = self.size_bytes

    async def _members(self) -> AsyncGenerator[bytes, None]:
        yield self._opening
        for shard in self._cut.shards:
            reads: deque[asyncio.Task[bytes]] = deque()
            try:
                for step in self._steps(shard):
                    reads.append(asyncio.create_task(self._piece(shard, *step)))
                    if len(reads) == _READS_AHEAD:
                        yield await reads.popleft()
                while reads:
                    yield await reads.popleft()
            finally:
                for task in reads:
                    task.cancel()
                await asyncio.gather(*reads, return_exceptions=True)
            await self._cut.give_back(shard)

    def _steps(self, shard: LentShard) -> Iterator[tuple[LentFile, int]]:
        for file in shard.files:
            for offset in range(0, file.size_bytes or 1, self._step_bytes):
                yield file, offset

    async def _piece(self, shard: LentShard, file: LentFile, offset: int) -> bytes:
        size = min(self._step_bytes, file.size_bytes - offset)
        data = await self._cut.read(shard, file, offset, size) if size else b""
        if not offset:
            name = layout.member_name(shard.id, file.name)
            data = layout.header(name, file.size_bytes, self._now_ms) + data
        return data + layout.padding(file.size_bytes) if offset + size == file.size_bytes else data
