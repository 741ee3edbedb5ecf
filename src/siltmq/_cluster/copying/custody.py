"""Has this node's copy of one shard open, and does the slow things to it, one at a time.

Each may raise OSError, DamageError or RefusedError, and can then be tried again.
"""

import logging
from contextlib import suppress

from siltmq._cluster.copying.copies import Copy
from siltmq._cluster.copying.rebuilding import Rebuild
from siltmq._cluster.host import Host
from siltmq._cluster.links.link import Link
from siltmq._cluster.local_shards import unclaimed
from siltmq._cluster.membership.records import SHARDS, ShardRecord, key_of
from siltmq._errors import DamageError, RefusedError
from siltmq._storage.disk.directory import draft_name
from siltmq._storage.files.shard_files import ShardFiles
from siltmq._storage.log.truncation import truncate
from siltmq._storage.shard import Shard

log = logging.getLogger(__name__)

_ASK_S = 30
# A new copy that only just fits would fill the disk again.
_WORTH_REMOVING = 0.9


class Custody:
    def __init__(self, host: Host, shard_id: int) -> None:
        self.shard: Shard | None = None
        self.copy: Copy | None = None
        """Without a shard, it is one that cannot be opened."""
        self._host = host
        self._id = shard_id

    @property
    def is_offline(self) -> bool:
        """Its disk has failed."""
        return bool(self.copy and self.copy.path.parent not in self._host.shards.disks.online) or (
            bool(self.shard) and self._host.shards.get(self._id) is not self.shard
        )

    def forget(self) -> None:
        self.shard = self.copy = None
        self._host.on_change(self._id)

    async def open(self, record: ShardRecord) -> None:
        """The best copy that there is, or else a new and empty one."""
        await self.close()
        async with self._host.opening:
            copies = self._host.copies
            found = next(iter(copies.all_of(record, self._host.node)), None)
            self.copy = found or await copies.create(self._id, record)
            await self._load(record, is_doubtful=None if found else False)

    async def truncate(self, record: ShardRecord, position: int) -> None:
        assert self.shard
        assert self.copy
        path, size = self.copy.path, self.shard.bytes_since(position)
        log.info("Dropping the last %d bytes of %s, which its leader doesn't have", size, path)
        is_doubtful = self.shard.standing.is_doubtful
        await self._close_shard()
        try:
            environment = self._host.shards.environment
            files = await ShardFiles.load(environment.disk, path, environment.handles)
            try:
                if position >= files.manifest.snapshot:  # else its leader has it rebuilt
                    await truncate(files, position)
            finally:
                await files.close()
        except BaseException:
            self.copy = None
            raise
        await self._load(record, is_doubtful=is_doubtful)

    async def renew(self, record: ShardRecord, link: Link) -> None:
        """Rebuild it if the disk has room for both copies, or else remove the old one first."""
        host = self._host
        assert self.copy
        asker = self._id, record.epoch, host.node
        needed_bytes = await link.call("size to copy", *asker, timeout_s=_ASK_S)
        space = host.shards.environment.space_of(self.copy.path.parent)
        room_bytes = space.free_bytes() - space.reserve_bytes
        if needed_bytes < room_bytes and not space.is_full:
            await self._rebuild(record, link)
            return
        held_bytes = self.shard.size_bytes() if self.shard else 0
        if needed_bytes > room_bytes + held_bytes * _WORTH_REMOVING or not held_bytes:
            raise OSError(f"{space.directory} has no room for a copy of {needed_bytes:,} bytes")
        await host.registry.refresh(key_of(SHARDS, self._id))
        if host.registry.shards.get(self._id) != record or host.node in record.in_sync:
            raise OSError(f"{space.directory} has no room for a second copy")
        await self.discard(record)

    async def _rebuild(self, record: ShardRecord, link: Link) -> None:
        host, old = self._host, self.copy
        assert old
        new = Copy(old.path, host.copies.new_id())
        draft = old.path.with_name(draft_name(host.copies.new_id()))
        rebuild = Rebuild(
            host.shards.environment.disk, draft, link, (self._id, record.epoch, host.node)
        )
        async with host.rebuilding:
            log.warning("Rebuilding %s from node %d", old.path, link.node)
            try:
                manifest = await rebuild.copy_files(is_throttled=host.node not in record.replicas)
                files = self.shard and self.shard.files
                await self._close_shard()
                strays = files.manifest.warm_files() if files else ()
                self.copy = None
                await rebuild.finish(manifest, new.id or 0, strays)
                await host.copies.install(record, draft, new)
            except Exception:
                await rebuild.discard()
                raise
        self.copy = new
        host.rebuilds += 1
        await self._load(record, is_doubtful=False)

    async def discard(self, record: ShardRecord, *, spares_open: bool = False) -> None:
        if not spares_open:
            await self.close()
        for copy in self._host.copies.all_of(record, self._host.node):
            if copy != self.copy:
                log.info("Removing %s", copy.path)
                await self._host.copies.discard(record, copy)

    async def close(self) -> None:
        await self._close_shard()
        self._host.shards.withdraw([self._id])
        self.copy = None

    async def _close_shard(self) -> None:
        if shard := self.shard:
            self.shard = None
            self._host.shards.withdraw([self._id])
            self._host.on_change(self._id)
            shard.strand(True)
            # What it has acknowledged stays, even in an async class.
            shard.log.request_sync()
            with suppress(RefusedError):
                if not shard.log.stall:
                    await shard.log.synced.reach(shard.log.end)
            await shard.close(clean=False)
            await unclaimed(shard)

    async def _load(self, record: ShardRecord, *, is_doubtful: bool | None) -> None:
        """With None, that depends on how the copy was left."""
        copy, shards = self.copy, self._host.shards
        assert copy
        is_in_sync = not record.in_sync or copy.id in (None, record.in_sync.get(self._host.node))
        try:
            shard = await shards.load(self._id, copy.path, sync=record.sync, is_in_sync=is_in_sync)
        except DamageError as damage:
            shards.mark_offline(self._id, f"{record.name} is offline on this node: {damage}")
            return
        except BaseException:
            self.copy = None
            raise
        self.copy = Copy(copy.path, shard.files.manifest.copy)  # recovery may have changed it
        self._host.copies.note(record, self.copy)
        if is_doubtful is None:
            is_doubtful = not (record.sync or shard.stopped_cleanly)
        shard.standing.follow()
        shard.standing.is_doubtful = is_doubtful
        shard.standing.held_from, shard.log.vouch_limit = 0, 0
        shard.strand(True)
        shard.commit(min(shard.known_committed, shard.log.end))
        self.shard = shard
        shards.serve(shard)
        self._host.on_change(self._id)
