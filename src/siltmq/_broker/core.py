"""The broker behind every front end."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

from siltmq._broker import single_node
from siltmq._broker.access.service import Access, Equipment
from siltmq._broker.backup.service import Backups
from siltmq._broker.groups.offsets.bookmarks import Bookmarks
from siltmq._broker.groups.offsets.resetting import Resetter
from siltmq._broker.history import History
from siltmq._broker.inventory.rate_window import RateWindow
from siltmq._broker.limits.priorities import Priorities
from siltmq._broker.limits.service import Limiter
from siltmq._broker.messages.reading import Reader
from siltmq._broker.parts import Parts
from siltmq._broker.pulling import Pulling
from siltmq._broker.statistics import Statistics, data_ledgers, gather_statistics
from siltmq._broker.topics.partitions import Partitions
from siltmq._broker.tracing.traces import Traces
from siltmq._clock import Clock
from siltmq._cluster.local_shards import LocalShards
from siltmq._config import Settings
from siltmq._errors import DamageError, StartupError
from siltmq._storage.disk.interface import Disk
from siltmq._storage.options import Environment
from siltmq._storage.tiers import cloud
from siltmq._storage.tiers.places import Tiers
from siltmq._storage.tiers.store import ObjectStore

if TYPE_CHECKING:
    from siltmq._broker.clustered.member import ClusterMember, Surroundings
    from siltmq._broker.doctor.service import Doctor
    from siltmq._broker.inventory.service import Inventory
    from siltmq._tls.keyring import Keyring


@dataclass(frozen=True, kw_only=True)
class BrokerCore(Parts):
    settings: Settings
    rng: random.Random
    access: Access
    partitions: Partitions
    reader: Reader
    pulling: Pulling
    traces: Traces
    backups: Backups
    bookmarks: Bookmarks
    resetter: Resetter
    limits: Limiter
    history: History
    priorities: Priorities
    rate_window: RateWindow
    shards: LocalShards
    member: "ClusterMember | None"
    """On a node of a cluster."""
    keyring: "Keyring | None"
    """With TLS."""

    @classmethod
    async def open(
        cls,
        settings: Settings,
        disk: Disk,
        clock: Clock,
        rng: random.Random,
        open_store: Callable[[str], ObjectStore] = cloud.open_store,
        surroundings: "Surroundings | None" = None,
        keyring: "Keyring | None" = None,
    ) -> Self:
        """Recover everything. Raises StartupError, and then holds nothing."""
        equipment = Equipment(settings)
        tiers = Tiers.from_settings(settings, disk, open_store)
        shards = LocalShards(settings, Environment(settings, disk, clock, rng, tiers), rng)
        member = None
        try:
            if surroundings:
                from siltmq._broker.clustered.member import (
                    ClusterMember,  # it needs the extra `cluster`
                )

                member = ClusterMember(settings, shards, surroundings)
            parts = await (
                member.assemble(rng) if member else single_node.assemble(settings, shards, rng)
            )
        except BaseException as error:
            if member:
                await member.leave()
                await member.cluster.close()
            # Not a clean stop: what follows an unclean one may still be left to do.
            await shards.close(clean=False)
            if isinstance(error, DamageError):
                raise StartupError(f"cannot start: {error}") from error
            raise
        access = Access(settings, equipment, parts, clock)
        partitions = Partitions(shards)
        bookmarks = Bookmarks(parts, shards)
        limits = Limiter(access, parts, shards, settings.node_id)
        self = cls(
            **vars(parts),
            settings=settings,
            rng=rng,
            access=access,
            partitions=partitions,
            reader=Reader(parts, shards),
            pulling=Pulling(settings, parts, clock, rng),
            traces=Traces(settings, parts, shards),
            backups=Backups(parts, shards),
            bookmarks=bookmarks,
            resetter=Resetter(parts, bookmarks),
            limits=limits,
            history=History(parts, shards, limits.usage, partial(data_ledgers, shards, member)),
            priorities=Priorities(shards.environment, access),
            rate_window=RateWindow(shards),
            shards=shards,
            member=member,
            keyring=keyring,
        )
        parts.leaders.serve("doctor", lambda *asked: self.doctor.testify(*asked))
        self.rate_window.start()
        if member:
            member.operations.answer_peers(self.problems)
            _ = self.inventory  # it answers other nodes from now on
            return self
        try:
            await access.begin()
            await self.limits.begin()
        except BaseException:
            await self.close()
            raise
        return self

    async def join(self) -> None:
        """On a cluster: call it once the Kafka port listens, and serve clients when it returns."""
        assert self.member
        await self.access.begin(is_catalog_current=await self.member.begin())
        await self.limits.begin()

    async def close(self) -> None:
        await self.history.close()
        await self.rate_window.close()
        await self.backups.close()
        await self.pulling.close()
        if self.member:
            await self.member.cluster.hand_over()
        await self.traces.close()
        if self.member:
            await self.member.leave()
        await self.holding.close()
        self.transactions.close()
        await self.work.close()
        for shard in self.shards:
            shard.stop_waiting()
        await self.limits.close()
        await self.access.close()
        await self.topics.editor.finish_changes()
        await self.housekeeping.stop()
        await self.lookup.close()
        self.groups.close()
        self.reader.close()
        self.messages.close()
        try:
            if self.member:
                await self.member.cluster.close()
        finally:
            await self.shards.close(clean=True)

    @cached_property
    def doctor(self) -> "Doctor":
        from siltmq._broker.doctor.service import Doctor  # loaded when it is first asked

        return Doctor(self)

    @cached_property
    def inventory(self) -> "Inventory":
        from siltmq._broker.inventory.service import Inventory  # loaded when it is first asked

        return Inventory(self)

    @property
    def clock(self) -> Clock:
        return self.shards.environment.clock

    @property
    def cluster_id(self) -> str:
        return self.shards.cluster_id

    @property
    def node_id(self) -> int:
        return self.settings.node_id

    def is_marooned(self) -> bool:
        """It is a cluster's node, and cut off from the rest."""
        return bool(self.member and self.member.cluster.is_marooned())

    def problems(self) -> list[str]:
        """All that an operator must look at."""
        spaces = self.shards.environment.spaces.values()
        full = [f"the disk of {space.directory} is full" for space in spaces if space.is_full]
        return full + self.faults() + (self.member.operations.lapses() if self.member else [])

    def faults(self) -> list[str]:
        """Damage and failures, but not a full disk or a replica that is behind."""
        stalls = [shard.log.stall for shard in self.shards if shard.log.stall]
        tiers = self.shards.environment.tiers.problems()
        cluster = self.member.faults() if self.member else []
        # A group's own settings can cause those, which must not make the broker look ill to others.
        others = self.work.problems() if len(self.access.tenants.by_name) == 1 else []
        others += self.access.problems()
        others += self.keyring.problems() if self.keyring else []
        return self.shards.problems() + stalls + tiers + cluster + others

    def message_counts(self) -> tuple[int, int]:
        """In and out, since the start. Unlike `statistics`, it costs nothing."""
        return (
            self.shards.environment.counters.produced_records,
            self.messages.fetcher.fetched_records,
        )

    def statistics(self) -> Statistics:
        return gather_statistics(
            self.catalog,
            self.shards,
            self.messages,
            self.groups,
            self.transactions,
            self.housekeeping.upkeep,
        )
