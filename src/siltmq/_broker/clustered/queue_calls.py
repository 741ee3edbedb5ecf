"""What the leaders of the catalog, the groups and the data shards ask each other about queues."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from siltmq._broker.catalog.state import Catalog
from siltmq._broker.groups import GroupCoordinator
from siltmq._broker.leaders import Leaders
from siltmq._broker.transactions import TransactionCoordinator
from siltmq._cluster.local_shards import COORDINATOR_SHARD
from siltmq._cluster.node import ClusterNode
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.ledger import Ledger

Ranges = Sequence[tuple[int, int]]


class QueueCalls:
    def __init__(
        self, cluster: ClusterNode, catalog: Catalog, leaders: Leaders, groups: GroupCoordinator
    ) -> None:
        self._cluster = cluster
        self._catalog = catalog
        self._leaders = leaders
        self._groups = groups

    def answer_peers(self, transactions: TransactionCoordinator) -> None:
        self._leaders.serve("drop", self._drop)
        self._leaders.serve("forget queues", self._forget_queues)
        self._leaders.serve("consumed offsets", self._consumed_offsets)
        self._leaders.serve("clamp offsets", partial(self._clamp_offsets, transactions))

    async def forget_queues(self, ranges: Sequence[range]) -> None:
        await self._ask_coordinator("forget queues", [(each.start, each.stop) for each in ranges])

    async def consumed_offsets(self) -> bytes:
        """What is in doubt is unread."""
        with suppress(RefusedError):
            if self._catalog.consumed_topics:
                return bytes(await self._ask_coordinator("consumed offsets"))
        return b""

    async def clamp_offsets(self) -> None:
        """A shard that may have lost a tail takes no writes until no group is past its end."""
        for replica in self._cluster.replicas:
            leading, shard = replica.leading, replica.custody.shard
            if (
                leading
                and leading.rules.record.is_lossy
                and shard
                and shard.standing.is_established
            ):
                await self._ask_coordinator("clamp offsets", shard.id, shard.ledger.dump())
                await self._cluster.steward.mark_clamped(shard.id, leading.epoch)

    async def _ask_coordinator(self, method: str, *arguments: object) -> Any:
        return await self._leaders.ask(COORDINATOR_SHARD, method, *arguments, patience_s=0)

    async def _drop(self, shard_id: int, ranges: Ranges) -> None:
        """Its catalog is as far as the asker's, so it takes no more for these queues."""
        shard = self._cluster.host.shards.get(shard_id)
        if shard is None:
            raise RefusedError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        await shard.drop([range(*each) for each in ranges])

    async def _forget_queues(self, ranges: Ranges) -> None:
        self._groups.check_available()
        await self._groups.forget_queues([range(*each) for each in ranges])
        self._groups.check_available()

    async def _consumed_offsets(self) -> bytes:
        self._groups.check_available()
        # A coordinator that has been replaced may not know of a new group.
        await self._groups.confirm()
        return await self._groups.consumed_offsets(self._catalog.topics_awaiting_groups())

    async def _clamp_offsets(
        self, transactions: TransactionCoordinator, shard_id: int, queues: bytes
    ) -> None:
        self._groups.check_available()
        ledger = Ledger()
        ledger.load(queues)

        def end_of(queue: int) -> int | None:
            found = self._catalog.locate(queue)
            place = found and found[0].source_place(found[1])
            return ledger.bounds(place[1])[1] if place and place[0] == shard_id else None

        await self._groups.confirm()
        await transactions.clamp_offsets(end_of)
        await self._groups.clamp_offsets([ledger], end_of)
        await self._groups.confirm()
