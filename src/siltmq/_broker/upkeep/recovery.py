"""Opens a single node's shards: at its start, and when their disk returns."""

from siltmq._broker.catalog.state import Catalog
from siltmq._broker.groups import GroupCoordinator
from siltmq._broker.journal import Journal
from siltmq._broker.topics.purging import Purger
from siltmq._broker.transactions import TransactionCoordinator
from siltmq._cluster.local_shards import (
    CATALOG_SHARD,
    COORDINATOR_SHARD,
    SHARDS_AT_ONCE,
    LocalShards,
    ShardEntry,
)
from siltmq._errors import DamageError, RefusedError
from siltmq._loop.bounded import run_bounded
from siltmq._loop.turns import Turns
from siltmq._storage.disk.directory import Directory
from siltmq._storage.shard import Shard


class Revival:
    def __init__(
        self,
        catalog: Catalog,
        journal: Journal,
        shards: LocalShards,
        groups: GroupCoordinator,
        transactions: TransactionCoordinator,
        purger: Purger,
    ) -> None:
        self._catalog = catalog
        self._journals = {CATALOG_SHARD: journal, COORDINATOR_SHARD: groups.journal}
        self._shards = shards
        self._groups = groups
        self._transactions = transactions
        self._purger = purger

    async def bring_online(self) -> None:
        await self._load_transactions()
        await self._open_data_shards(dict(self._catalog.shards))
        await self._purger.purge_all()
        self._transactions.resume_markers()

    async def take_back(self, directory: Directory) -> None:
        if directory.identity.holds_catalog:
            # The journal may turn out to hold a commit whose write was reported as failed.
            self._transactions.close()
            await self._resume_journals()
            await self._load_transactions()
            self._transactions.resume_markers()
        disk_id = directory.identity.disk_id
        await self._open_data_shards(
            {n: entry for n, entry in self._catalog.shards.items() if entry.disk_id == disk_id}
        )

    async def _resume_journals(self) -> None:
        for shard_id, journal in self._journals.items():
            await self._shards.open(shard_id, self._shards.internal_entry)
            if journal and (shard := self._shards.get(shard_id)):
                try:
                    await journal.resume(shard)
                except (DamageError, RefusedError) as error:
                    shard.log.fail(f"its records cannot be replayed: {error}")

    async def _load_transactions(self) -> None:
        """Not from a part of a damaged journal, whose decisions may be long over."""
        if self._groups.journal:
            await self._transactions.load()
            self._transactions.take_over()

    async def _open_data_shards(self, entries: dict[int, ShardEntry]) -> None:
        recovered: dict[int, Shard] = {}

        async def recover(shard_id: int) -> None:
            entry = entries[shard_id]
            found = self._catalog.locate(entry.queue)
            if entry.directory and not found:
                return  # it waits to be purged
            if shard := await self._shards.recover(shard_id, entry, found and found[0].settings):
                recovered[shard_id] = shard

        try:
            await run_bounded(recover, entries, SHARDS_AT_ONCE)
            # Before a producer can fill the offsets again.
            await self._clamp_offsets(recovered)
        finally:
            for shard in recovered.values():
                self._shards.serve(shard)
        turns = Turns()
        for shard_id in recovered:
            # Its topic may have been altered meanwhile.
            if found := self._catalog.locate(entries[shard_id].queue):
                self._shards.configure(shard_id, found[0].settings)
            await turns.step()

    async def _clamp_offsets(self, recovered: dict[int, Shard]) -> None:
        """Groups may be past the end of a shard whose unsynced tail a crash has taken."""
        doubtful = {
            shard.id: shard
            for shard in recovered.values()
            if not (shard.options.sync or shard.stopped_cleanly or shard.lost_frames)
        }

        def end_after_loss(queue: int) -> int | None:
            if not (found := self._catalog.locate(queue)):
                return None
            shard_id, stored = found[0].source_place(found[1])
            return doubtful[shard_id].ledger.bounds(stored)[1] if shard_id in doubtful else None

        if doubtful:
            try:
                ledgers = [shard.ledger for shard in recovered.values()]
                await self._transactions.clamp_offsets(end_after_loss)
                await self._groups.clamp_offsets(ledgers, end_after_loss)
                self._groups.check_available()
            except RefusedError:
                # New messages would take the lost offsets, and a group past them would skip them.
                # A failed shard never stops cleanly, so the next start clamps again.
                for shard in doubtful.values():
                    shard.log.fail("group offsets can't be checked against its end; restart")
