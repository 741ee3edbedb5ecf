"""Hands the half messages that are in doubt to a producer of their group."""

import asyncio

from siltmq._broker.access.names import beside, strip, tenant_of
from siltmq._broker.access.reach import Reach
from siltmq._broker.holding.listing import Held
from siltmq._broker.topics.service import Topics
from siltmq._errors import DamageError
from siltmq._kernels.parcels import Parcels
from siltmq._storage.holding.buckets import Shelf
from siltmq._storage.holding.loading import load, read_bucket
from siltmq._storage.holding.move import Move, may_move
from siltmq._storage.holding.parcel import Event, Facts, Kind
from siltmq._storage.holding.wheel import asking_slot, slot_for
from siltmq._storage.shard import Shard


def group_token(group: bytes) -> int:
    """What a shard knows a producer group by, given its qualified name."""
    return asking_slot(group)[1]


def qualify_group(topics: Topics, queue: int, header: bytes) -> bytes | None:
    """The header `silt-half-group` names a group of the topic's tenant. It may be any bytes."""
    found = topics.locate(queue)
    return found and beside(found[0].name, header.decode("latin-1")).encode("latin-1")


def tokens_in_doubt(shard: Shard) -> list[int]:
    return [token for _, token, _ in shard.state.buckets.shelves[Shelf.ASKING]]


async def take_checks(
    shard: Shard, topics: Topics, group: bytes, limit: int, reach: Reach
) -> list[Held]:
    """A try counts only from here, so a message waits for as long as nobody is there to ask."""
    buckets, checks = shard.state.buckets, list[Held]()
    tenant = tenant_of(group.decode("latin-1"))
    while not checks and (bucket := buckets.by_slot.get(asking_slot(group))) and may_move(shard):
        await shard.await_commit()
        if (front := max(bucket.front, bucket.detour)) >= bucket.end:
            break
        try:
            batches = await read_bucket(shard, bucket.queue, front)
        except DamageError:  # which the reader has reported
            bucket.detour = max(bucket.detour, front + 1)
            await asyncio.sleep(0)
            continue
        if buckets.by_queue.get(bucket.queue) is not bucket or not may_move(shard):
            continue
        move = Move(shard, parcels := Parcels())
        offsets, count = load(parcels, bucket, batches, front), min(limit, len(parcels))
        if count < len(parcels):
            offsets = range(offsets.start, Facts(*parcels.facts(count)).offset)
        move.take(bucket, offsets, 0, count)
        again_ms = move.now_ms + shard.environment.settings.half_check_interval_ms
        for index in range(count):
            facts = Facts(*parcels.facts(index))
            if not move.is_dropped(facts.queue):
                found = topics.locate(facts.queue)
                if found and not _is_within(found[0].name, tenant, reach):
                    found = None
                run = move.revised(index, again_ms, Kind.HALF, facts.checks + bool(found))
                move.put(run, slot_for(again_ms, move.now_ms), Event.ASKED if found else None)
                checks += [Held.of(found[0], parcels, run[0])] if found else []
        move.write()
        if front > bucket.front:
            bucket.detour = max(bucket.detour, offsets.stop)
    if checks:
        await shard.await_commit()
    return checks


def _is_within(topic_name: str, tenant: str, reach: Reach) -> bool:
    """Two groups may share a token, so the tenant is checked too."""
    return tenant_of(topic_name) == tenant and reach.covers(strip(topic_name))
