"""A cluster of real brokers over simulated disks, a simulated network and a simulated etcd.

@simulated
async def test_something():
    world = await World().start(1, 2, 3)
    await world.create("t", partitions=3)
    await world.produce("t", [b"value"])
    world.kill(world.leader_of("t"))
"""

import asyncio
import random

from siltmq._broker.clustered.member import Surroundings
from siltmq._broker.topics.topic import Draft, only
from siltmq._cluster.membership.records import ShardRecord
from siltmq._errors import ErrorCode, RefusedError
from siltmq._storage.reading.batches import batches_between, is_delivered
from tests.support import direct
from tests.support.batches import parse_records
from tests.support.cluster.etcd import SimulatedEtcd
from tests.support.cluster.network import SimulatedNetwork
from tests.support.cluster.processes import Process, simulate, simulated
from tests.support.simulation import SimulatedDisk, open_broker

__all__ = ["World", "now_s", "simulate", "simulated", "until"]

RETRIABLE = {
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.LEADER_NOT_AVAILABLE,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.REQUEST_TIMED_OUT,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode.NOT_CONTROLLER,
    ErrorCode.KAFKA_STORAGE_ERROR,
}


def now_s():
    return asyncio.get_running_loop().time()


async def until(is_done, patience_s=60, describe=lambda: ""):
    deadline_s = now_s() + patience_s
    while not (outcome := is_done()):
        assert now_s() < deadline_s, f"it didn't happen in {patience_s} s\n{describe()}"
        await asyncio.sleep(0.05)
    return outcome


class World:
    def __init__(self, settings=None, *, seed=0, store=None):
        self.rng = random.Random(seed)
        self.settings = settings or {}
        self.store = store
        self.etcd = SimulatedEtcd(self.rng)
        self.network = SimulatedNetwork(self.rng)
        self.disks = {}
        self.racks = {}
        self._topics = {}
        self._epochs = {}
        self.processes = {}
        self.brokers = {}
        """Those that serve clients."""

    # Nodes

    async def start(self, *nodes, settings=None):
        """One after another, and then until every shard is in sync."""
        for node in nodes:
            await self.launch(node, settings)
        await self.settled()
        return self

    def launch(self, node, settings=None):
        disk = self.disks.setdefault(node, SimulatedDisk(self.rng.random()))
        own = {"etcd": "simulated", "node.id": node, "broker.rack": self.racks.get(node, "")}
        process = self.processes[node] = Process(node)
        self.network.dark.discard(node)

        async def run():
            surroundings = Surroundings(self.etcd.client(node), self.network, str(node), 9092)
            given = self.settings | own | (settings or {})
            broker = await open_broker(disk, given, self.store, surroundings)
            self.network.listeners[node] = process, broker.member.accept
            await broker.join()
            self.brokers[node] = broker

        return process.spawn(run())

    def kill(self, node):
        self._end(node)
        self.disks[node] = self.disks[node].after_kill()

    def cut_power(self, node):
        self.network.dark.add(node)
        self._end(node)
        self.disks[node] = self.disks[node].after_power_cut()

    def wipe(self, node):
        self._end(node)
        del self.disks[node]

    async def stop(self, node):
        """Unless something else ends it first."""
        process = self.processes[node]
        closing = process.spawn(self.brokers[node].close())
        while process.is_alive and not closing.done():
            await asyncio.wait([closing], timeout=0.05)
        if process.is_alive:
            closing.result()
            self.kill(node)

    def isolate(self, node, *, from_etcd=True):
        others = [each for each in self.disks if each != node]
        self.network.cuts |= {pair for other in others for pair in ((node, other), (other, node))}
        self.etcd.cut_off |= {node} if from_etcd else set()

    def heal(self):
        self.network.cuts.clear()
        self.etcd.cut_off.clear()
        self.etcd.loss = 0
        self.etcd.set_down(False)
        for process in self.processes.values():
            process.resume()

    def _end(self, node):
        self.brokers.pop(node, None)
        if process := self.processes.pop(node, None):
            process.kill()
            self.network.drop(process)

    # What etcd says

    def records(self):
        found = (each for key, each in self.etcd.entries.items() if key.startswith("shards/"))
        return {int(each.key[7:]): ShardRecord.decode(each.value) for each in found}

    def shard_id(self, topic, partition=0):
        known = (broker.topics.get(topic) for broker in self.brokers.values())
        if found := next(filter(None, known), None):
            self._topics[topic] = found
        return self._topics[topic].shard_id(partition)

    def record_of(self, topic, partition=0):
        return self.records()[self.shard_id(topic, partition)]

    def leader_of(self, topic, partition=0):
        return self.record_of(topic, partition).leader

    def followers_of(self, topic, partition=0):
        record = self.record_of(topic, partition)
        return [node for node in record.hosts if node != record.leader]

    def shard_on(self, node, topic, partition=0):
        return self.brokers[node].shards.get(self.shard_id(topic, partition))

    async def settled(self, patience_s=60):
        """Every shard lies where it should, and each copy on a running node has all of it."""
        await until(lambda: not self._unsettled(), patience_s, lambda: "\n".join(self._unsettled()))

    async def in_sync(self):
        """Every replica is in its shard's set, which holds while clients write too."""
        await until(lambda: all(set(r.in_sync) >= set(r.target) for r in self.records().values()))
        await asyncio.sleep(1)

    def _unsettled(self):
        nodes, found = set(self.processes), []
        sites = [
            key for key, each in self.etcd.entries.items() if b'"is_draining":false' in each.value
        ]
        for shard_id, record in self.records().items():
            hosts = nodes if shard_id == 0 else nodes & set(record.hosts)
            if record.is_dropped and not hosts:
                continue
            shards = [n in self.brokers and self.brokers[n].shards.get(shard_id) for n in hosts]
            if not (
                all(shards)
                and record.leader in nodes
                and not (record.is_lossy or record.is_dropped)
                and (shard_id > 1 or len(record.target) == min(3, len(sites)))
                and set(record.replicas) == set(record.target)
                and nodes & set(record.target) <= set(record.in_sync)
                and all(each.ledger.epoch == record.epoch for each in shards)
                and len({at for each in shards for at in (each.log.end, each.committed.position)})
                == 1
                and any(each.standing.is_established for each in shards)
                and not any(each.standing.is_doubtful for each in shards)
            ):
                ends = [each and (each.log.end, each.committed.position) for each in shards]
                found.append(f"shard {shard_id}: {record} {dict(zip(hosts, ends, strict=True))}")
        registries = [broker.member.cluster.registry for broker in self.brokers.values()]
        if any(not each.nodes.keys() >= self.brokers.keys() for each in registries):
            found.append("a node has yet to hear of another")
        offsets = {b.member._offices[0].journal.next_offset for b in self.brokers.values()}
        return found + ([f"the catalogs are at {offsets}"] if len(offsets) > 1 else [])

    # As a client

    async def on(self, node, work, timeout_s=5):
        """Run `work(broker)` in that node's process. It goes on if the client gives up."""
        if node not in self.brokers:
            raise RefusedError(ErrorCode.LEADER_NOT_AVAILABLE)

        async def run(broker):
            try:
                outcome = work(broker)
                return await outcome if hasattr(outcome, "__await__") else outcome
            except RefusedError as refusal:
                return refusal

        task = self.processes[node].spawn(run(self.brokers[node]))
        await asyncio.wait([task], timeout=timeout_s)
        outcome = task.result() if task.done() else RefusedError(ErrorCode.REQUEST_TIMED_OUT)
        if isinstance(outcome, RefusedError):
            raise outcome
        return outcome

    async def on_any(self, work):
        return await self.on(self.any_node(), work)

    def any_node(self):
        return self.rng.choice(sorted(self.brokers) or [None])

    async def retrying(self, attempt, patience_s=60):
        deadline_s = now_s() + patience_s
        while True:
            try:
                return await attempt()
            except RefusedError as refusal:
                if refusal.code not in RETRIABLE or now_s() > deadline_s:
                    raise
            await asyncio.sleep(0.1)

    async def on_leader(self, topic, partition, work, timeout_s=2):
        """On the node that some node's metadata names. As in Kafka's clients, epochs only rise."""

        def leader(broker):
            shard_id = broker.topics.require(topic).shard_id(partition)
            replicas = broker.nodes.replicas_of(shard_id)
            if replicas.epoch < self._epochs.get(shard_id, -1):
                raise RefusedError(ErrorCode.LEADER_NOT_AVAILABLE)
            self._epochs[shard_id] = replicas.epoch
            return replicas.leader

        return await self.on(await self.on(self.any_node(), leader, 0.5), work, timeout_s)

    async def on_coordinator(self, work, timeout_s=2):
        found = await self.on(self.any_node(), lambda broker: broker.nodes.coordinator().id, 0.5)
        return await self.on(found, work, timeout_s)

    async def create(self, topic, partitions=1, factor=None, settings=None, on=None):
        """`on` gives the nodes of every partition, so that they share a shard."""
        factor, assignments = (len(on), (tuple(on),) * partitions) if on else (factor, ())
        draft = Draft(topic, partitions, factor, settings or {}, assignments)

        async def create(broker):
            only(await broker.topics.create_many([draft]))

        await self.on(self.any_node(), create, 60)
        await self.settled()

    async def produce(self, topic, values, partition=0, patience_s=60, **fields):
        """It retries, so without a producer id the values may be stored twice."""

        def produce(broker):
            return direct.produce(broker, topic, values, partition, **fields)

        return await self.retrying(lambda: self.on_leader(topic, partition, produce), patience_s)

    async def values_of(self, topic, partition=0):
        def read(broker):
            return direct.values_of(broker, topic, partition)

        return await self.retrying(lambda: self.on_leader(topic, partition, read, 60))

    async def copy_on(self, node, topic, partition=0, start=0, timeout_s=600):
        """The committed values in one replica, by offset, whether it leads or not."""

        async def read(broker):
            shard_id, queue = broker.topics.require(topic).route.place(partition)
            shard, values = broker.shards.get(shard_id), {}
            if shard is None:
                raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
            first, end = shard.ledger.bounds(queue)
            async for batch in batches_between(shard, queue, start, end, 1 << 20):
                data = bytes(batch.data) if is_delivered(shard, queue, batch) else b""
                for record in parse_records(data):
                    values |= {record.offset: record.value} if record.offset >= first else {}
            return values

        return await self.on(node, read, timeout_s)
