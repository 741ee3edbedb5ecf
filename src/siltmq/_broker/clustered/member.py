"""Puts the broker's parts together on a node of a cluster, and takes them apart."""

import logging
import random
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from siltmq._broker.catalog.producer_ids import ProducerIds
from siltmq._broker.catalog.state import Catalog
from siltmq._broker.clustered.catalog_ends import CatalogEnds
from siltmq._broker.clustered.controller import Controller
from siltmq._broker.clustered.forwarding import Forwarder
from siltmq._broker.clustered.leaders import ClusterLeaders
from siltmq._broker.clustered.lookup import ClusterLookup
from siltmq._broker.clustered.nodes import ClusterNodes
from siltmq._broker.clustered.office import Office
from siltmq._broker.clustered.operations import Operations
from siltmq._broker.clustered.preferred import PreferredLeaders
from siltmq._broker.clustered.queue_calls import QueueCalls
from siltmq._broker.clustered.queue_ends import QueueEnds
from siltmq._broker.clustered.transactions import TransactionCalls
from siltmq._broker.groups import GroupCoordinator
from siltmq._broker.holding import Holding
from siltmq._broker.journal import Journal
from siltmq._broker.messages.lookup import Lookup
from siltmq._broker.messages.sending import Sender
from siltmq._broker.messages.service import Messages
from siltmq._broker.parts import Parts
from siltmq._broker.topics.partitions import Partitions
from siltmq._broker.topics.service import Topics
from siltmq._broker.tracing import Tracer
from siltmq._broker.transactions import Gate, TransactionCoordinator
from siltmq._broker.transactions.hanging import Aborter
from siltmq._broker.transactions.markers import MarkerWriter
from siltmq._broker.upkeep.disk_watch import DiskWatch
from siltmq._broker.upkeep.housekeeping import Housekeeping
from siltmq._broker.work import WorkParts, WorkQueues
from siltmq._cluster.links.network import Network, Wire
from siltmq._cluster.local_shards import CATALOG_SHARD, COORDINATOR_SHARD, LocalShards, ShardEntry
from siltmq._cluster.membership.store import Store
from siltmq._cluster.node import ClusterNode
from siltmq._config import Settings
from siltmq._errors import ErrorCode
from siltmq._loop.polling import until
from siltmq._loop.turns import Turns
from siltmq._storage.policy import new_policies

log = logging.getLogger(__name__)

_CATALOG_WAIT_S = 5.0
_CATCH_UP_S = 2.0
_POLL_S = 0.01
_TEND_MS = 500
_CLAMP_MS = 100
_PURGE_MS = 5000


class Surroundings(NamedTuple):
    """How a node reaches etcd and the others, and how they reach it."""

    store: Store
    network: Network
    host: str
    port: int


class ClusterMember:
    def __init__(self, settings: Settings, shards: LocalShards, surroundings: Surroundings) -> None:
        self.cluster = ClusterNode(settings, shards, surroundings.store, surroundings.network)
        self._settings = settings
        self._shards = shards
        self._address = surroundings.host, surroundings.port
        self._catalog = Catalog(settings, shards.environment.policies)
        self.operations = Operations(self.cluster, self._catalog.tally)
        self.queue_ends = QueueEnds(self.cluster)
        self.catalog_ends = CatalogEnds(self.cluster)
        self.preferred_leaders = PreferredLeaders(self.cluster)
        self._offices: dict[int, Office] = {}
        self._configured = -1

    async def assemble(self, rng: random.Random) -> Parts:
        settings, cluster, shards = self._settings, self.cluster, self._shards
        catalog = self._catalog
        await cluster.join(*self._address, self._list_shards)
        shards.absence = ErrorCode.NOT_LEADER_OR_FOLLOWER
        shards.sources_for = cluster.readers.sources_for
        nodes, topics = ClusterNodes(settings, cluster), Topics(settings, catalog)
        tracer = Tracer(catalog, shards.environment.clock)
        groups = GroupCoordinator(
            settings, topics, catalog.group_overrides, shards.environment, rng
        )
        office = Office(cluster, CATALOG_SHARD, Journal(catalog))
        groups_office = Office(cluster, COORDINATOR_SHARD, groups.follow())
        leaders = ClusterLeaders(cluster, office)
        queue_calls = QueueCalls(cluster, catalog, leaders, groups)
        controller = Controller(
            settings, cluster, catalog, office, nodes, queue_calls.forget_queues, rng
        )
        topics.editor = forwarder = Forwarder(cluster, catalog, office, controller)
        producer_ids = ProducerIds(forwarder.reserve_producer_ids)
        markers = MarkerWriter(catalog, shards)
        calls = TransactionCalls(cluster, catalog, leaders, markers)
        transactions = TransactionCoordinator(
            settings, groups, producer_ids, calls.send_markers, shards.environment.clock
        )
        calls.answer_peers(transactions)
        queue_calls.answer_peers(transactions)
        _seat_coordinators(cluster, office, groups_office, groups, transactions)
        self._offices = {CATALOG_SHARD: office, COORDINATOR_SHARD: groups_office}
        cluster.on_shard_change = self._note_shard
        self.queue_ends.answer_peers()
        self.catalog_ends.answer_peers()
        self.preferred_leaders.answer_peers()
        await office.load()
        await groups_office.load()
        await cluster.replicas.open(with_data=True)

        messages = Messages(settings, catalog, shards, Gate(shards, calls), tracer)
        sender = Sender(topics, messages, shards, leaders)
        work = WorkQueues(
            WorkParts(
                settings,
                catalog,
                topics,
                shards,
                nodes,
                leaders,
                messages,
                sender,
                groups,
                tracer,
                rng,
            )
        )
        holding = Holding(topics, shards, leaders, nodes, tracer)
        housekeeping = Housekeeping(
            settings,
            shards,
            groups,
            DiskWatch(shards, cluster.take_back),
            queue_calls.consumed_offsets,
            [
                (controller.purge_all, _PURGE_MS),
                (controller.tend, _TEND_MS),
                (self._configure_dedicated, _TEND_MS),
                (queue_calls.clamp_offsets, _CLAMP_MS),
                *holding.jobs(),
                *transactions.jobs(),
                *work.jobs(),
            ],
        )
        housekeeping.upkeep.knows_policies = lambda: office.is_current
        await housekeeping.start()
        return Parts(
            nodes=nodes,
            topics=topics,
            messages=messages,
            leaders=leaders,
            sender=sender,
            holding=holding,
            tracer=tracer,
            lookup=ClusterLookup(cluster, topics, Lookup(topics, shards)),
            groups=groups,
            configure_group=forwarder.configure_group,
            transactions=transactions,
            aborter=Aborter(Partitions(shards), calls, markers),
            producer_ids=producer_ids,
            work=work,
            housekeeping=housekeeping,
            catalog=catalog,
            catalog_writer=controller.term,
        )

    def accept(self, wire: Wire) -> None:
        self.cluster.peers.accept(wire)

    async def begin(self) -> bool:
        """Returns whether the catalog is up to date."""
        self.cluster.begin()
        office = self._offices[CATALOG_SHARD]
        if not await until(lambda: office.is_current, _CATALOG_WAIT_S, _POLL_S):
            log.warning("The catalog has no leader in reach, so this node's may be behind")
        return office.is_current

    async def leave(self) -> None:
        await self.cluster.leave()
        for office in self._offices.values():
            await office.close()

    def faults(self) -> list[str]:
        office = self._offices[CATALOG_SHARD]
        behind = [] if office.is_current else ["this node's catalog may be behind"]
        return self.operations.faults() + behind

    def _note_shard(self, shard_id: int) -> None:
        if office := self._offices.get(shard_id):
            office.review()
        else:
            self._configure(shard_id)

    async def _configure_dedicated(self) -> None:
        changes, turns = self._shards.environment.policies.changes, Turns()
        if changes != self._configured and self._catalog.dedicated_partition_count:
            self._configured = changes
            for shard in self._shards.data_shards():
                self._configure(shard.id)
                await turns.step()

    def _configure(self, shard_id: int) -> None:
        record = self.cluster.registry.shards.get(shard_id)
        if record and record.queue and (found := self._catalog.locate(record.queue)):
            self._shards.configure(shard_id, found[0].settings)

    async def _list_shards(self, path: Path) -> Mapping[int, ShardEntry]:
        """For a founder, all of whose log counts as committed."""
        shard = await self._shards.load(CATALOG_SHARD, path, sync=True)
        try:
            shard.commit(shard.log.end)
            catalog = Catalog(self._settings, new_policies())
            await Journal(catalog).resume(shard)
        finally:
            await shard.close(clean=False)
        return catalog.shards


def _seat_coordinators(
    cluster: ClusterNode,
    catalog: Office,
    office: Office,
    groups: GroupCoordinator,
    transactions: TransactionCoordinator,
) -> None:
    """They share a shard, and so they begin and end together."""

    async def prepare() -> None:
        # With an older catalog than its forerunner's, it would deny offsets that are stored.
        offset = await cluster.ask_leader(
            CATALOG_SHARD, "catalog offset", patience_s=_CATCH_UP_S, timeout_s=_CATCH_UP_S
        )
        await catalog.reach(offset, _CATCH_UP_S)
        await groups.load_groups()
        await transactions.load()

    def begin() -> None:
        groups.take_over()
        transactions.take_over()
        transactions.resume_markers()

    def end() -> None:
        transactions.close()
        groups.close()

    office.prepare, office.on_begin, office.on_end = prepare, begin, end
