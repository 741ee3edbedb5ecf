"""Trims each queue as its own policy says. Settling gives the space back."""

import asyncio

from siltmq._kernels import Bytes
from siltmq._kernels.expiry import Descent, Expiry
from siltmq._loop.turns import Turns
from siltmq._storage.disk.interface import in_steps
from siltmq._storage.files.settled import FileDamageError, ReplacedError, blaming, open_spans
from siltmq._storage.index.horizon import Horizon
from siltmq._storage.log.frames import EXPIRY_TIME, TRIM_ROW, FrameKind
from siltmq._storage.shard import Shard
from siltmq._storage.tiers.store import StoreError

_TRIMS_PER_FRAME = 8192


async def enforce_retention(shard: Shard, consumed: Bytes) -> None:
    """`consumed` has the rows of a trim frame: how far every group has read each queue."""
    policies = shard.environment.policies

    async def expire(horizon: Horizon) -> Expiry:
        expiry = Expiry(shard.ledger, policies, shard.environment.clock())
        async for rows in in_steps(consumed, await _done_in_buckets(shard)):
            expiry.note_consumed(rows)
            await asyncio.sleep(0)
        if policies.limits_sizes:
            async for chunk in horizon.chunks():
                expiry.measure(chunk)
        async for chunk in horizon.chunks():
            expiry.add(chunk)
            _trim(shard, expiry, _TRIMS_PER_FRAME)
        expiry.finish()
        _trim(shard, expiry)
        return expiry

    expiry = await shard.index.survey(expire)
    # A store that is down costs one wait, and holds up no local file.
    for number in sorted(expiry.descents, key=shard.files.is_remote):
        try:
            await _descend(shard, expiry, number, expiry.descents[number])
        except ReplacedError:
            continue  # the next check finds its successor
        except FileDamageError as damage:
            shard.damage.report(damage)
        except StoreError:
            if shard.files.is_remote(number):
                break
    _trim(shard, expiry)


async def roll_if_old(shard: Shard, before_ms: int) -> None:
    began_ms = shard.state.segment_began_ms
    if shard.standing.is_leader and began_ms is not None and began_ms < before_ms:
        await shard.rolling.roll()


async def expire_producers(shard: Shard, before_ms: int) -> None:
    while shard.ledger.producers.any_idle(before_ms):
        shard.change(FrameKind.EXPIRE_PRODUCERS, EXPIRY_TIME.pack(before_ms))
        await asyncio.sleep(0)


async def _done_in_buckets(shard: Shard) -> bytes:
    buckets, rows, turns = shard.state.buckets, bytearray(), Turns(4096)
    for queue in buckets.queues:
        bucket = buckets.by_queue.get(queue)
        rows += TRIM_ROW.pack(queue, bucket.front if bucket else shard.ledger.bounds(queue)[1])
        await turns.step()
    return bytes(rows)


async def _descend(shard: Shard, expiry: Expiry, number: int, descent: Descent) -> None:
    """Find the exact fronts of the queues that have partly expired in a settled file."""
    run = await open_spans(shard.files, number)
    while (wanted := descent.wanted()) and (block := run.block_of(*wanted)) < run.block_count:
        with blaming(shard.files, number):
            descent.add(await run.read_blocks(block, 1))
        _trim(shard, expiry, _TRIMS_PER_FRAME)
        await asyncio.sleep(0)


def _trim(shard: Shard, expiry: Expiry, least: int = 1) -> None:
    if rows := expiry.take_trims(least):
        shard.change(FrameKind.TRIM, rows)
