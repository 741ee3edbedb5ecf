"""Lets go of old receipts, and of what was held for topics that have been deleted."""

from contextlib import suppress

from siltmq._errors import DamageError
from siltmq._kernels.parcels import Parcels
from siltmq._loop.turns import Turns
from siltmq._storage.holding import wheel
from siltmq._storage.holding.buckets import Bucket, Shelf
from siltmq._storage.holding.loading import contents
from siltmq._storage.holding.move import Move, may_move
from siltmq._storage.holding.parcel import Facts, topic_bit
from siltmq._storage.shard import Shard


class Sweeper:
    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._buckets = shard.state.buckets
        self._swept_cuts = -1

    def is_due(self, now_ms: int) -> bool:
        has_cuts = self._swept_cuts != self._shard.ledger.cuts
        return has_cuts or bool(wheel.spent_receipts(self._buckets, now_ms))

    async def sweep(self) -> None:
        shard, cuts = self._shard, self._shard.ledger.cuts
        if not may_move(shard):
            return
        move = Move(shard, Parcels())
        for slot in wheel.spent_receipts(self._buckets, move.now_ms):
            move.discard(slot)
        move.write()
        if cuts == self._swept_cuts:
            return
        # The catalog only says where to look. A message goes once its own shard has dropped it.
        doubted, turns = 0, Turns(1024)
        for topic, kind in list(self._buckets.tallies):
            doubted |= 0 if shard.environment.policies.topic_of(topic) else topic_bit(topic, kind)
            await turns.step()
        for bucket in list(self._buckets.by_queue.values()) if doubted else ():
            if bucket.topic_bits & doubted and bucket.slot[0] != Shelf.RECEIPTS:
                await shard.await_commit()
                with suppress(DamageError):  # it is reported, and the rest goes when it is due
                    async for parcels in contents(shard, bucket):
                        if not may_move(shard):
                            return
                        self._remove_orphans(bucket, parcels)
            await turns.step()
        self._swept_cuts = cuts

    def _remove_orphans(self, bucket: Bucket, parcels: Parcels) -> None:
        if self._buckets.by_queue.get(bucket.queue) is not bucket:
            return
        move = Move(self._shard, parcels)
        for first, end, _, _, queue, _ in parcels.runs(0, len(parcels)):
            if move.is_dropped(queue):
                start, last = (Facts(*parcels.facts(index)).offset for index in (first, end - 1))
                move.take(bucket, range(start, last + 1), first, end)
        move.write()
