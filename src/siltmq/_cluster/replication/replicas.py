"""All of this node's replicas. It brings each its messages, and news of its record and peers."""

import asyncio
from collections.abc import Iterator
from typing import Any

from siltmq._cluster.copying.lending import sizes_to_copy
from siltmq._cluster.host import Host
from siltmq._cluster.links.link import Link
from siltmq._cluster.links.messages import Ack, Decision, Follow, Frames, Message, Unfollow, Verdict
from siltmq._cluster.local_shards import CATALOG_SHARD, FIRST_DATA_SHARD
from siltmq._cluster.replication.leading import Leading
from siltmq._cluster.replication.replica import Replica
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.turns import Turns

# Of the idle replicas, at most about this many are reviewed at each tick.
_IDLE_PER_TICK = 200


class LocalReplicas:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._by_id: dict[int, Replica] = {}
        self._end_id = FIRST_DATA_SHARD
        self._ticks = 0
        peers = host.peers
        peers.receive, peers.on_hang_up, peers.on_change = (
            self._receive,
            self._hang_up,
            self.stir_for,
        )
        peers.methods |= {
            "size to copy": self._size_to_copy,
            "list files": self._list_files,
            "read file": self._read_file,
            "check file": self._check_file,
        }

    def __iter__(self) -> Iterator[Replica]:
        return iter(list(self._by_id.values()))

    def get(self, shard_id: int) -> Replica | None:
        return self._by_id.get(shard_id)

    def leading(self, shard_id: int) -> Leading | None:
        replica = self._by_id.get(shard_id)
        return replica.leading if replica else None

    async def open(self, *, with_data: bool) -> None:
        """The data shards come second, since indexing them needs the catalog."""
        self._end_id = 1 << 32 if with_data else FIRST_DATA_SHARD
        for shard_id in list(self._host.registry.shards):
            self.note(shard_id)
        await asyncio.sleep(0)
        for replica in self:
            await replica.settle()

    def note(self, shard_id: int) -> None:
        """Its record has changed."""
        host, record = self._host, self._host.registry.shards.get(shard_id)
        replica = self._by_id.get(shard_id)
        if replica and replica.is_gone:
            del self._by_id[shard_id]
            replica = None
        if replica is None and record and shard_id < self._end_id:
            is_ours = shard_id == CATALOG_SHARD or host.node in record.hosts
            if is_ours or host.copies.all_of(record, host.node):
                replica = self._by_id[shard_id] = Replica(host, shard_id, record)
        if replica:
            replica.stir()

    def stir_for(self, node: int) -> None:
        """It has come or gone."""
        records = self._host.registry.shards
        for shard_id, replica in self._by_id.items():
            if (record := records.get(shard_id)) and node in record.hosts:
                replica.stir()

    async def tick(self) -> None:
        self._ticks += 1
        stride, turns = 1 + len(self._by_id) // _IDLE_PER_TICK, Turns(64)
        for index, replica in enumerate(self):
            if replica.is_gone:
                self.note(replica.id)
            elif (index + self._ticks) % stride == 0 or not replica.is_idle:
                replica.review()
                await turns.step()

    async def stop(self) -> None:
        self._end_id = 0
        await asyncio.gather(*(replica.stop() for replica in self))

    def _receive(self, link: Link, message: Message, body: memoryview) -> None:
        if not isinstance(message, Frames | Ack | Follow | Verdict | Unfollow):
            return
        replica = self._by_id.get(message.shard)
        leading, following = (replica.leading, replica.following) if replica else (None, None)
        following = following if following and following.link is link else None
        match message:
            case Frames() if following:
                following.take(message, body)
            case Ack() if leading:
                leading.acknowledge(link, message)
            case Verdict() if following:
                following.hear(message)
            case Unfollow() if leading:
                leading.unfollow(link, message)
            case Follow() if leading and leading.takes(link.node, message.epoch):
                leading.follow(link, message)
            case Follow():
                link.send(Verdict(message.shard, message.ticket, Decision.LATER))

    def _hang_up(self, link: Link) -> None:
        for replica in self._by_id.values():
            if replica.leading:
                replica.leading.hang_up(link)

    def _lender(self, shard_id: int, epoch: int, node: int) -> Leading:
        leading = self.leading(shard_id)
        if not (leading and leading.takes(node, epoch)):
            raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER, "its leader has changed")
        return leading

    async def _size_to_copy(self, shard_id: int, epoch: int, node: int) -> int:
        self._lender(shard_id, epoch, node)
        shard = self._host.shards.get(shard_id)
        return sum(sizes_to_copy(shard).values()) if shard else 0

    async def _list_files(self, shard_id: int, epoch: int, node: int) -> object:
        return self._lender(shard_id, epoch, node).lend(node, anew=True).list_files()

    async def _read_file(self, shard_id: int, epoch: int, node: int, *wanted: Any) -> object:
        return await self._lender(shard_id, epoch, node).lend(node).read(*wanted)

    async def _check_file(self, shard_id: int, epoch: int, node: int, number: int) -> None:
        await self._lender(shard_id, epoch, node).lend(node).check(number)
