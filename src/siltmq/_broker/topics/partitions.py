"""Questions about one partition, and trimming it."""

from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from siltmq._broker.topics.topic import Topic
from siltmq._cluster.local_shards import LocalShards
from siltmq._errors import ErrorCode, RefusedError
from siltmq._loop.turns import Turns
from siltmq._storage.reading import seeking
from siltmq._storage.reading.seeking import Found
from siltmq._storage.shard import Shard

__all__ = ["DirectoryUsage", "Found", "Partition", "Partitions", "ProducerState"]


class DirectoryUsage(NamedTuple):
    path: Path
    online: bool
    total_bytes: int = -1
    usable_bytes: int = -1


class ProducerState(NamedTuple):
    id: int
    epoch: int
    last_sequence: int
    last_write_ms: int
    last_serial: int
    open_offset: int
    """Each of these is -1 if there is none."""


class Partition:
    """A passing view of one queue; none is kept."""

    def __init__(self, shard: Shard, queue: int) -> None:
        self._shard = shard
        self.queue = queue
        self.epoch = shard.ledger.epoch
        self.start_offset, self.end_offset = shard.ledger.bounds(queue)
        self.stable_offset = shard.ledger.stable_offset(queue)

    def check_epoch(self, epoch: int) -> None:
        """Refuse a client whose idea of the leader's epoch, if it has one, is wrong."""
        if epoch > self.epoch:
            raise RefusedError(ErrorCode.UNKNOWN_LEADER_EPOCH)
        if epoch < self.epoch and epoch != -1:
            raise RefusedError(ErrorCode.FENCED_LEADER_EPOCH)

    def open_offset(self, producer_id: int) -> int | None:
        """Where the producer's open transaction starts."""
        return self._shard.ledger.transactions.open_offset(self.queue, producer_id)

    def is_in_transaction(self, producer_id: int, epoch: int) -> bool:
        return self._shard.ledger.producers.is_open(self.queue, producer_id, epoch)

    @staticmethod
    async def producers_of(
        partitions: Iterable["Partition"],
    ) -> AsyncIterator[tuple[int, ProducerState]]:
        """Each after its queue. A shard's table is read once, however many are asked for."""
        by_shard, turns = dict[Shard, set[int]](), Turns()
        for partition in partitions:
            by_shard.setdefault(partition._shard, set()).add(partition.queue)
        for shard, queues in by_shard.items():
            for queue, *fields in shard.ledger.producers.describe(queues):
                offset = shard.ledger.transactions.open_offset(queue, fields[0])
                yield queue, ProducerState._make([*fields, -1 if offset is None else offset])
                await turns.step()
            await turns.step()

    async def first_at_or_after(self, time_ms: int) -> Found | None:
        return await seeking.first_at_or_after(self._shard, self.queue, time_ms)

    async def newest(self) -> Found | None:
        return await seeking.newest(self._shard, self.queue)

    async def epoch_at(self, offset: int) -> int:
        return await seeking.epoch_at(self._shard, self.queue, offset)

    async def end_of_epoch(self, epoch: int) -> int:
        return await seeking.end_of_epoch(self._shard, self.queue, epoch)

    async def delete_before(self, offset: int) -> int:
        """Trim up to `offset`, or to the end if it is -1. Returns the new start."""
        offset = self.end_offset if offset == -1 else offset
        if not 0 <= offset <= self.end_offset:
            raise RefusedError(ErrorCode.OFFSET_OUT_OF_RANGE)
        await self._shard.trim(self.queue, offset)
        return max(offset, self.start_offset)


class Partitions:
    def __init__(self, shards: LocalShards) -> None:
        self._shards = shards

    def require(self, topic: Topic, partition: int) -> Partition:
        """For a view, that of its source."""
        place = topic.source_place(partition)
        shard = self._shards.get(place[0])
        if shard is None:
            raise RefusedError(
                self._shards.absence, "the partition's shard is offline or elsewhere"
            )
        if not shard.standing.is_leader:
            raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        if not shard.standing.is_established:  # its end may be below what a consumer has seen
            raise RefusedError(ErrorCode.LEADER_NOT_AVAILABLE)
        return Partition(shard, place[1])

    def directories(self) -> list[DirectoryUsage]:
        return [self._usage(path) for path in self._shards.disks.paths]

    def placement(self, topic: Topic, partition: int) -> tuple[Path | None, int]:
        """The data directory that holds a partition, if it is online, and the partition's bytes."""
        place = topic.route.place(partition)
        if place and (shard := self._shards.get(place[0])):
            return self._shards.data_directories[shard.id], shard.ledger.size_bytes(place[1])
        return None, 0

    def _usage(self, path: Path) -> DirectoryUsage:
        if path in self._shards.disks.online:
            with suppress(OSError):
                return DirectoryUsage(path, True, *self._shards.environment.disk.space(path))
        return DirectoryUsage(path, online=False)
