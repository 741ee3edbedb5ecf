"""Walks the index for the batches that a plan wants."""

from bisect import bisect_right
from contextlib import aclosing

from siltmq._errors import DamageError, ErrorCode, RefusedError
from siltmq._kernels import Bytes
from siltmq._kernels.plan import Plan
from siltmq._kernels.spans import SPAN_BYTES
from siltmq._storage.cache.visit import NotReadyError, Visit
from siltmq._storage.files.settled import blaming
from siltmq._storage.index.spans import Span
from siltmq._storage.positions import offset_of, segment_of
from siltmq._storage.reading.shards import Shards, require_shard
from siltmq._storage.shard import Shard

# In the time of these steps, one could copy so many bytes.
_WALK_COST_BYTES = 32 << 10
READ_COST_BYTES = 4 << 10


async def gather(
    plan: Plan, shards: Shards, visit: Visit | None = None, *, only_ready: bool = True
) -> list[Exception]:
    """Find the wanted batches, and return why some can't be found.

    Readers near the end of their queues need no disk for this. With a `visit`, a queue ends where
    it would have to wait for the store: for its index, or with `only_ready` for its batches too.
    """
    failures = list[Exception]()
    while wanted := plan.gather():
        shard_id, queue, offset = wanted
        shard = require_shard(shards, shard_id)
        pool = shard.files.handles.pool
        if visit:
            visit.last_missed = None
            if only_ready and (flight := pool.awaited.get((queue, offset))):
                visit.miss(flight)
                visit.is_pending |= plan.postpone()
                await pool.pace.spend(READ_COST_BYTES)
                continue
        try:
            async with aclosing(shard.index.entries(queue, offset, visit=visit)) as chunks:
                async for entries in chunks:
                    ready = entries = plan.skip(entries) if plan.has_filters else entries
                    if visit and only_ready and entries:
                        ready = _ready_spans(shard, entries, visit, plan.room_bytes)
                    if not plan.take(ready):
                        break
                    if len(ready) < len(entries):
                        raise NotReadyError
        except NotReadyError:
            assert visit
            if plan.postpone():
                visit.is_pending = True
                if visit.last_missed:
                    pool.note_awaited(queue, offset, visit.last_missed)
        except (DamageError, RefusedError) as error:
            code = error.code if isinstance(error, RefusedError) else code_for_damage(shard)
            if isinstance(error, RefusedError):
                pool.warn(f"cannot read queue {queue} in {shard.files.directory} for now: {error}")
            plan.refuse(shard_id, queue, code)
            failures.append(error)
        await pool.pace.spend(_WALK_COST_BYTES)
    return failures


def _ready_spans(shard: Shard, entries: Bytes, visit: Visit, room_bytes: int) -> Bytes:
    """Those that need no wait for the store. Raises NotReadyError if the first does."""
    first = Span.at(entries, 0)
    number, offset = segment_of(first.position), offset_of(first.position)
    if not shard.files.is_remote(number):
        return entries

    def end_of(index: int) -> int:
        span = Span.at(entries, index)
        return offset_of(span.position) + span.size

    try:
        with blaming(shard.files, number):
            file = shard.files.cached(number)
            end = file.require(offset, end_of(0), first.queue, visit, end_of(-1), room_bytes)
    except DamageError as damage:
        shard.damage.report(damage)
        raise
    except OSError as error:
        raise RefusedError(ErrorCode.KAFKA_STORAGE_ERROR, str(error)) from error
    return entries[: bisect_right(range(len(entries) // SPAN_BYTES), end, key=end_of) * SPAN_BYTES]


def code_for_damage(shard: Shard) -> ErrorCode:
    """Clients give up at a corrupt message, though another replica is about to serve it."""
    has_other_copy = shard.is_damaged and shard.standing.in_sync != 1
    return ErrorCode.KAFKA_STORAGE_ERROR if has_other_copy else ErrorCode.CORRUPT_MESSAGE
