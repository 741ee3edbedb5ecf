"""Commits, rolls back and cancels held messages, on their shard's leader."""

import asyncio

from siltmq._broker.access.producer_groups import HALF_GROUP_HEADER
from siltmq._broker.holding.listing import UNLISTED
from siltmq._broker.topics.topic import Topic
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kernels.parcels import word_of_key
from siltmq._storage.holding.buckets import Bucket, Shelf
from siltmq._storage.holding.finding import Search
from siltmq._storage.holding.move import Move, check_may_move
from siltmq._storage.holding.parcel import Event, Facts, Kind, id_key, keys_of
from siltmq._storage.holding.wheel import receipt_slot, slot_for
from siltmq._storage.log.frames import FrameKind
from siltmq._storage.shard import Shard

RECEIPT_MS = 3_600_000
_DONE = {
    Event.COMMITTED: "committed",
    Event.ROLLED_BACK: "rolled back",
    Event.CANCELLED: "cancelled",
}


async def resolve(
    shard: Shard, queue: int, offset: int, verdict: Event, group: bytes | None = None
) -> None:
    """Doing it again changes nothing, and succeeds for as long as its receipt is kept."""
    parcels, buckets, _ = await Search(shard, id_key(queue, offset)).find()
    check_may_move(shard)
    refusal: RefusedError | None = RefusedError(
        ErrorCode.RESOURCE_NOT_FOUND,
        "no such message is held: it is delivered, its transaction is open or aborted,"
        " it was resolved more than an hour ago, or the id is wrong",
    )
    for index, bucket in enumerate(buckets):
        facts = Facts(*parcels.facts(index))
        if (facts.queue, facts.origin) != (queue, offset) or bucket.slot[0] == Shelf.STAGED:
            continue
        if facts.kind == Kind.RECEIPT and facts.checks == verdict:
            refusal = None
        elif facts.kind != Kind.RECEIPT and _suits(verdict, facts.kind):
            if group and (HALF_GROUP_HEADER, group) not in parcels.content(index)[2]:
                why = "the half message is of another producer group"
                raise RefusedError(ErrorCode.INVALID_TXN_STATE, why)
            if verdict is Event.COMMITTED and not shard.log.space.admits_producers():
                raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, "the disk is full")
            _settle(move := Move(shard, parcels), bucket, index, verdict)
            move.write()
            await shard.await_commit()
            return
        elif refusal:
            refusal = _conflict(facts)
    await _prove_leadership(shard)
    if refusal:
        raise refusal


async def cancel_key(shard: Shard, topic: Topic, key: bytes) -> int:
    """Every delayed message that has it. Returns how many those were."""
    search, count = Search(shard, word_of_key(topic.route.first_queue, key)), 0
    while True:
        parcels, buckets, has_more = await search.find_some()
        check_may_move(shard)
        move = Move(shard, parcels)
        for index, bucket in enumerate(buckets):
            facts = Facts(*parcels.facts(index))
            if (
                (facts.kind, facts.topic) == (Kind.DELAYED, topic.route.first_queue)
                and bucket.slot[0] not in UNLISTED
                and key in keys_of(parcels, index)
            ):
                _settle(move, bucket, index, Event.CANCELLED)
                count += 1
            search.pass_over(bucket.queue, facts.offset)
        move.write()
        if not has_more:
            await _prove_leadership(shard)
            return count
        await asyncio.sleep(0)


def _suits(verdict: Event, kind: int) -> bool:
    return (verdict is Event.CANCELLED) == (kind == Kind.DELAYED)


def _settle(move: Move, bucket: Bucket, index: int, verdict: Event) -> None:
    facts = Facts(*move.parcels.facts(index))
    [run] = move.take(bucket, range(facts.offset, facts.offset + 1), index, index + 1)
    until_ms = move.now_ms + RECEIPT_MS
    receipt = move.revised(index, until_ms, Kind.RECEIPT, verdict)
    if verdict is Event.COMMITTED and facts.due_ms <= move.now_ms:
        move.put(receipt, receipt_slot(until_ms))
        move.deliver(run, verdict)
        return
    move.put(receipt, receipt_slot(until_ms), verdict)
    if verdict is Event.COMMITTED:
        delayed = move.revised(index, facts.due_ms, Kind.DELAYED, 0)
        move.put(delayed, slot_for(facts.due_ms, move.now_ms), Event.HELD)


def _conflict(facts: Facts) -> RefusedError:
    if facts.kind == Kind.RECEIPT:
        why = f"the message has been {_DONE[Event(facts.checks)]}"
    elif facts.kind == Kind.DELAYED:
        why = "it is a delayed message, which can only be cancelled"
    else:
        why = "it is a half message; commit it or roll it back"
    return RefusedError(ErrorCode.INVALID_TXN_STATE, why)


async def _prove_leadership(shard: Shard) -> None:
    """A leader that has been replaced may not know of the message."""
    if shard.standing.is_replicated:
        shard.change(FrameKind.MARK)
    await shard.await_commit()
