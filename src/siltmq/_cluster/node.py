"""This broker as a node of a cluster."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from siltmq._cluster.copying.copies import Copies
from siltmq._cluster.host import Host, MoveThrottle
from siltmq._cluster.links.handshake import NodeCredentials
from siltmq._cluster.links.network import Network
from siltmq._cluster.links.peers import TICK_S, Peers
from siltmq._cluster.local_shards import CATALOG_SHARD, LocalShards
from siltmq._cluster.membership.joining import Joining, ListShards, persistently
from siltmq._cluster.membership.presence import NodeLease
from siltmq._cluster.membership.records import NOBODY, NODES, PRESENT, SHARDS, NodeRecord, Presence
from siltmq._cluster.membership.registry import ClusterRegistry
from siltmq._cluster.membership.steward import Steward
from siltmq._cluster.membership.store import Entry, Store
from siltmq._cluster.replication.leader_rules import Urge
from siltmq._cluster.replication.readers import Readers
from siltmq._cluster.replication.replicas import LocalReplicas
from siltmq._config import Settings
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.polling import until
from siltmq._storage.disk.directory import Directory

log = logging.getLogger(__name__)

_POLL_S = 0.02
_HANDOVER_S = 10.0
_LAST_COMMIT_S = 0.5
# For the answers to the writes that were refused, and for clients to learn the new leaders.
_LINGER_S = 0.2
_BORROW_RECORDS_S = 0.5
_ELECTION_S = 2.0
_NOT_CARRIED_OUT = ErrorCode.NOT_LEADER_OR_FOLLOWER


class ClusterNode:
    host: Host
    peers: Peers
    replicas: LocalReplicas
    readers: Readers

    def __init__(
        self, settings: Settings, shards: LocalShards, store: Store, network: Network
    ) -> None:
        self.registry = ClusterRegistry(store)
        self.steward = Steward(self.registry, shards.environment.rng)
        self.expelled: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        """Set if the node can't go on, as when another process has taken its id."""
        self.on_shard_change: Callable[[int], None] = lambda shard_id: None
        self._settings = settings
        self._shards = shards
        self._network = network
        self._lease: NodeLease | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._has_joined = self._is_waking_readers = False
        self._catalog_seen_s = 0.0

    async def join(self, host: str, port: int, list_shards: ListShards) -> None:
        """And open the internal shards. Raises StartupError; call `close` in any case."""
        settings, registry, shards = self._settings, self.registry, self._shards
        joining = Joining(settings, registry, shards)
        cluster = await joining.take_directories()
        me = Presence(
            run=shards.environment.rng.getrandbits(48), disk_id=shards.internal_entry.disk_id
        )
        address = NodeRecord(
            host=host,
            port=port,
            rack=settings.broker_rack,
            rocketmq=settings.advertised_rocketmq,
            rocketmq_lanes=settings.rocketmq_lanes if settings.rocketmq else 0,
            rocketmq_grpc=settings.advertised_rocketmq_grpc,
            has_tls=bool(settings.tls_cert_file),
        )
        joining.check_lanes(address)
        timeout_s = settings.broker_session_timeout_ms / 1000
        lease = self._lease = NodeLease(registry, settings.node_id, me, timeout_s)
        await persistently(lambda: lease.take(address))
        self._spawn(lease.keep())
        await persistently(lambda: joining.enrol(address, list_shards))
        self._spawn(joining.stay_enrolled(address))

        credentials = NodeCredentials(cluster.secret, settings.node_id, me.run)
        self.peers = Peers(credentials, registry, self._network, timeout_s)
        self.peers.methods["records"] = self._lend_records
        parts = registry, self.peers, shards, Copies(shards), MoveThrottle(registry)
        self.host = Host(settings.node_id, me.run, settings, *parts, self._note_role)
        self.replicas = LocalReplicas(self.host)
        self.readers = Readers(self.host, self.replicas)
        self._has_joined, registry.on_change = True, self._note_record
        for directory in shards.directories:
            await self.host.copies.survey(directory)
        for path in self.host.copies.unknown({each.tag for each in registry.shards.values()}):
            log.warning("%s is no shard of this cluster, and is left alone", path)
        self._spawn(registry.follow())
        await self.replicas.open(with_data=False)

    def begin(self) -> None:
        """Call it once the Kafka port listens."""
        self.host.is_listening, self._catalog_seen_s = True, asyncio.get_running_loop().time()
        self.peers.dial_all()
        self._spawn(self._tick())
        self._spawn(self._borrow_records())

    async def take_back(self, directory: Directory) -> None:
        """A disk that has returned."""
        await self.host.copies.survey(directory)
        for shard_id in list(self.registry.shards):
            self.replicas.note(shard_id)

    def leader_of(self, shard_id: int) -> int:
        """As far as this node knows. One whose lease has lapsed counts while it is heard of."""
        record = self.registry.shards.get(shard_id)
        if record is None or record.is_dropped:
            return NOBODY
        if record.leader == self.host.node:
            return record.leader if record.run == self.host.run else NOBODY
        known = self.registry.present.get(record.leader) or self.peers.links.get(record.leader)
        return record.leader if known and known.run == record.run else NOBODY

    def is_marooned(self) -> bool:
        """It can commit nothing, and could not have heard if other nodes have taken its shards."""
        is_minority = 2 * (1 + len(self.peers.links)) <= len(self.registry.nodes)
        return bool(self.registry.outage and is_minority) and all(
            each.leading.rules.lacks_replicas for each in self.replicas if each.leading
        )

    async def ask_leader(
        self, shard_id: int, method: str, *arguments: object, patience_s: float, timeout_s: float
    ) -> Any:
        """Waits `patience_s` for one that will take it. Raises RefusedError."""
        deadline_s = (now_s := asyncio.get_running_loop().time)() + patience_s
        while True:
            try:
                leader = self.leader_of(shard_id)
                if leader == NOBODY:
                    raise RefusedError(_NOT_CARRIED_OUT, f"shard {shard_id} has no leader")
                return await self.peers.call(leader, method, *arguments, timeout_s=timeout_s)
            except RefusedError as refusal:
                if refusal.code != _NOT_CARRIED_OUT or now_s() >= deadline_s or self.host.has_left:
                    raise
            await asyncio.sleep(_POLL_S)

    async def hand_over(self) -> None:
        """Give away every shard that another node can lead, while clients are still served."""
        if not self._has_joined or not self.host.is_listening or self.host.is_stopping:
            return
        self.host.is_stopping, had_any = True, self._can_hand_over()
        for replica in self.replicas:
            replica.stir()
        await until(lambda: not self._can_hand_over(), _HANDOVER_S, _POLL_S)
        await asyncio.sleep(_LINGER_S if had_any else 0)
        # Only a log that is all committed can be stopped cleanly.
        await until(lambda: all(each.is_idle for each in self.replicas), _LAST_COMMIT_S, _POLL_S)

    async def leave(self) -> None:
        """Afterwards nothing waits for another node. The shards stay open."""
        if self._has_joined:
            self.host.has_left = True
            await self.replicas.stop()
            await self.peers.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def close(self) -> None:
        await self.leave()
        if self._lease and not self.registry.outage:
            await self._lease.give_up()
        await self.registry.store.close()

    def _can_hand_over(self) -> bool:
        present, now_s = self.registry.present, asyncio.get_running_loop().time()
        leaders = (each.leading.rules for each in self.replicas if each.leading)
        has_heir = any(rules.successor(present, Urge.LEAVE, now_s) is not None for rules in leaders)
        return has_heir and not self.registry.outage

    def _note_record(self, kind: str, number: int) -> None:
        self.readers.forget()
        if kind == SHARDS:
            self.replicas.note(number)
        elif kind in (NODES, PRESENT):
            self.replicas.stir_for(number)
            if self.host.is_listening:
                self.peers.dial_all()

    def _note_role(self, shard_id: int) -> None:
        self.readers.forget()
        self.on_shard_change(shard_id)
        if not self._is_waking_readers:
            self._is_waking_readers = True
            asyncio.get_running_loop().call_soon(self._wake_readers)

    def _wake_readers(self) -> None:
        self._is_waking_readers = False
        self._shards.environment.watchers.notify_all()

    async def _tick(self) -> None:
        while True:
            self.peers.tick()
            self._note_catalog()
            await self.replicas.tick()
            await asyncio.sleep(TICK_S)

    def _note_catalog(self) -> None:
        """A node that doesn't hear of new topics can't serve them, whatever shards it has."""
        replica, now_s = self.replicas.get(CATALOG_SHARD), asyncio.get_running_loop().time()
        is_following = replica and replica.following and replica.following.has_caught_up
        if is_following or self.leader_of(CATALOG_SHARD) in (NOBODY, self.host.node):
            self._catalog_seen_s = now_s
        patience_s = self._settings.broker_session_timeout_ms / 1000 + _ELECTION_S
        self.host.lacks_catalog = now_s - self._catalog_seen_s > patience_s

    async def _borrow_records(self) -> None:
        """A node that alone can't reach etcd would send its clients to old leaders."""
        registry, rng = self.registry, self._shards.environment.rng
        while True:
            await asyncio.sleep(_BORROW_RECORDS_S)
            if registry.outage and self.peers.links:
                link = self.peers.links[rng.choice(sorted(self.peers.links))]
                with suppress(RefusedError):
                    if found := await link.call(
                        "records", registry.revision, timeout_s=_HANDOVER_S
                    ):
                        registry.take_all(map(Entry._make, found[0]), found[1])

    async def _lend_records(self, known_revision: int) -> tuple[list[Entry], int] | None:
        registry = self.registry
        return (
            (registry.entries(), registry.revision) if registry.revision > known_revision else None
        )

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        def note_end(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()) and not self.expelled.done():
                self.expelled.set_result(error)

        self._tasks.append(task := asyncio.create_task(work))
        task.add_done_callback(note_end)
