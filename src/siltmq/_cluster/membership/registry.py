"""This node's copy of the cluster's records. It may be behind etcd, and never goes back."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import aclosing
from typing import Any

from siltmq._cluster.membership.records import (
    CLUSTER_KEY,
    NODES,
    PRESENT,
    SHARDS,
    ClusterRecord,
    NodeRecord,
    Presence,
    Record,
    ShardRecord,
    key_of,
)
from siltmq._cluster.membership.store import ABSENT, Entry, Store, UnreachableError

log = logging.getLogger(__name__)

_RETRY_S = 0.25


class ClusterRegistry:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.cluster: ClusterRecord | None = None
        self.nodes: dict[int, NodeRecord] = {}
        self.present: dict[int, Presence] = {}
        self.shards: dict[int, ShardRecord] = {}
        self.revision = 0
        """It has every change up to this one, and perhaps some later ones."""
        self.outage: str | None = None
        self.on_change: Callable[[str, int], None] = lambda kind, number: None
        self._entries: dict[str, Entry] = {}
        self._tables: dict[str, tuple[dict[int, Any], type[Record]]] = {
            NODES: (self.nodes, NodeRecord),
            PRESENT: (self.present, Presence),
            SHARDS: (self.shards, ShardRecord),
        }

    def value_of(self, key: str) -> bytes | None:
        entry = self._entries.get(key)
        return entry and entry.value

    def revision_of(self, key: str) -> int:
        entry = self._entries.get(key)
        return ABSENT if entry is None or entry.value is None else entry.revision

    def entries(self) -> list[Entry]:
        return [entry for entry in self._entries.values() if entry.value is not None]

    async def load(self) -> None:
        """Raises UnreachableError."""
        known = self.revision
        entries, revision = await self.store.read_all()
        if self.cluster:
            stored = next((each.value for each in entries if each.key == CLUSTER_KEY), None)
            is_ours = stored and ClusterRecord.decode(stored).membership == self.cluster.membership
            if revision < known or not is_ours:
                raise UnreachableError("it has lost this cluster's records, or has older ones")
        self.take_all(entries, revision)

    def take_all(self, entries: Iterable[Entry], revision: int) -> None:
        """Every key as of that revision or later, from etcd or from a node that can reach it."""
        if revision > self.revision:
            found = {entry.key: entry for entry in entries}
            for key in [*found, *(key for key in self._entries if key not in found)]:
                self._take(found.get(key) or Entry(key, None, revision))
            self.revision = revision

    async def follow(self) -> None:
        """For as long as the node runs. Raises StartupError if the format becomes a newer one."""
        while True:
            try:
                await self.load()
                if self.outage:
                    log.warning("etcd answers again")
                self.outage = None
                async with aclosing(self.store.watch(self.revision)) as watch:
                    async for changes in watch:
                        for entry in changes:
                            self._take(entry)
                        self._forget_deleted(changes)
            except UnreachableError as error:
                # A watch that ends is no outage yet, since its history may only be compacted.
                try:
                    await self.load()
                except UnreachableError:
                    if not self.outage:
                        log.error("etcd doesn't answer, so no leader can change: %s", error)
                    self.outage = str(error)
            await asyncio.sleep(_RETRY_S)

    async def swap(self, key: str, revision: int, value: bytes | None, lease: int = 0) -> bool:
        """Whether the key holds this value now. Raises UnreachableError."""
        entry = await self.store.swap(key, revision, value, lease)
        self._take(entry)
        return entry.value == value

    async def refresh(self, key: str) -> None:
        """Raises UnreachableError."""
        await self.swap(key, self.revision_of(key), self.value_of(key))

    async def change_shard(
        self, shard_id: int, edit: Callable[[ShardRecord], ShardRecord | None]
    ) -> None:
        """Until it is as `edit` wants it, which deletes with None. Raises UnreachableError."""
        key = key_of(SHARDS, shard_id)
        while (old := self.shards.get(shard_id)) and (new := edit(old)) != old:
            revision = self.revision_of(key)
            if await self.swap(key, revision, new.encode() if new else None):
                return
            if revision == self.revision_of(key):
                raise UnreachableError("it has older records than this node")

    def _forget_deleted(self, changes: list[Entry]) -> None:
        self.revision = max([self.revision, *(entry.revision for entry in changes)])
        for entry in changes:
            if entry.value is None and self._entries.get(entry.key) == entry:
                del self._entries[entry.key]

    def _take(self, entry: Entry) -> None:
        old = self._entries.get(entry.key)
        if entry.revision <= (old.revision if old else self.revision):
            return
        kind, _, name = entry.key.partition("/")
        try:
            if entry.key == CLUSTER_KEY and entry.value:
                self.cluster = ClusterRecord.decode(entry.value)
            elif kind in self._tables and entry.value:
                table, record = self._tables[kind]
                table[int(name)] = record.decode(entry.value)
            elif kind in self._tables:
                self._tables[kind][0].pop(int(name), None)
        except (ValueError, TypeError):
            log.error("The key %r in etcd is not one of this cluster's records", entry.key)
            self._entries[entry.key] = entry
            return
        self._entries[entry.key] = entry  # not one of a newer format, so `follow` meets that too
        self.on_change(kind, int(name) if kind in self._tables else 0)
