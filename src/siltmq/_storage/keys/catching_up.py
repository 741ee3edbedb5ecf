"""Reads back what the key index lacks, and what compaction has left of a queue.

Every step leaves the index sound, so any of this may be cancelled.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial

from siltmq._errors import DamageError
from siltmq._kernels.key_table import StoredKeys
from siltmq._kernels.policies import Policies
from siltmq._kernels.route import Route
from siltmq._loop.turns import Turns
from siltmq._records.batch import Batch
from siltmq._storage.log.frames import Frame
from siltmq._storage.log.scanner import Gap, Scanner
from siltmq._storage.positions import position_in, segment_of
from siltmq._storage.reading.batches import batches_between, body_of, record_turns
from siltmq._storage.shard import Shard

_READ_BYTES = 1 << 20
_STEP_ROWS = 1 << 13
_MAX_RENEWED_QUEUES = 1 << 16


async def catch_up(shard: Shard, route: Route) -> None:
    """Index all that one topic has committed to this shard."""
    await _recover(shard)
    arrears, turns, row_turns = shard.keys.arrears, record_turns(), Turns(2)
    for first in range(0, len(route) if len(arrears) else 0, _STEP_ROWS):
        for queue in arrears.payable_in(route, shard.id, first, first + _STEP_ROWS):
            await _pay(shard, queue, turns)
        await row_turns.step()


async def renew(shard: Shard, route: Route) -> None:
    """Rid one topic of the entries whose records compaction has removed."""
    sieve, turns = shard.keys.sieve, Turns(2)
    for first in range(0, len(route), _STEP_ROWS):
        select = partial(sieve.outdated_in, route, shard.id, first, first + _STEP_ROWS)
        if select():
            async with shard.keys.renewing:
                await _renew(shard, select())
        await turns.step()


async def tend(shard: Shard) -> None:
    """All of the index's background work. Raises the first damage that it had to go around."""
    keys, turns, damage = shard.keys, record_turns(), None
    await keys.review()
    await keys.store_frozen()
    await _recover(shard)
    async for queues in _in_steps(shard, keys.arrears.review):
        for queue in queues:
            try:
                await _pay(shard, queue, turns)
            except DamageError as error:
                damage = damage or error
    async with keys.renewing:
        outdated: list[int] = []
        async for queues in _in_steps(shard, keys.sieve.outdated):
            # Many at a time, since each renewal ends by storing a row for every compacted queue.
            if len(outdated := outdated + queues) >= _MAX_RENEWED_QUEUES:
                await _renew(shard, outdated)
                outdated = []
        await _renew(shard, outdated)
    if damage:
        raise damage


async def _in_steps(
    shard: Shard, select: Callable[[Policies, int, int], tuple[int, list[int]]]
) -> AsyncIterator[list[int]]:
    row = 1 << 32
    while row:
        row, queues = select(shard.environment.policies, row, _STEP_ROWS)
        yield sorted(queues)  # the order in which settled files hold them
        await asyncio.sleep(0)


async def _recover(shard: Shard) -> None:
    keys = shard.keys
    if keys.lost or keys.unread_log:
        async with keys.catching_up:
            if not (keys.lost or keys.unread_log):
                return
            try:
                await _read_log(shard)
            except FileNotFoundError:
                keys.lose("the segments that it has not read are gone")
            if keys.lost:
                await keys.start_afresh()
            # The segments may be gone by now, so the next start must not look for them.
            await keys.checkpoint()


async def _read_log(shard: Shard) -> None:
    """In the order of arrival, which beats reading queue by queue when there are many."""
    keys, turns = shard.keys, record_turns()
    while (unread := keys.unread_log) and not keys.lost:
        first = segment_of(unread.start)
        keys.hold_unread_segments()
        scanner = Scanner(keys.held_segments[first], shard.files.manifest.tag, _READ_BYTES)
        async for found in scanner.scan(unread.start, unread.stop):
            if isinstance(found, Gap):
                keys.lose(f"{shard.files.describe(found.start)} is damaged")
                return
            await _index_frame(shard, found, turns)
            keys.unread_log = range(found.end, unread.stop)
        keys.unread_log = range(position_in(first + 1), unread.stop)
        keys.held_segments.pop(first, None)


async def _index_frame(shard: Shard, frame: Frame, turns: Turns) -> None:
    for queue, start, size in await shard.keys.add_plain(frame):
        await _index_batch(shard, queue, Batch(frame.payload[start : start + size]), turns)
    await turns.step(len(frame.payload))


async def _pay(shard: Shard, queue: int, turns: Turns) -> None:
    arrears = shard.keys.arrears
    goal = min(arrears.owed(queue)[1], shard.ledger.bounds(queue)[1])
    while True:
        # Taken for one read at a time, so that a look-up gets its own topic indexed meanwhile.
        async with shard.keys.catching_up:
            start, end = arrears.owed(queue)
            if start >= min(end, goal):
                return
            size = 0
            async for batch in batches_between(shard, queue, start, goal, _READ_BYTES):
                await _index_batch(shard, queue, batch, turns)
                arrears.pay(queue, start, batch.header.end_offset)
                if (size := size + len(batch.data)) >= _READ_BYTES:
                    break
            else:
                arrears.pay(queue, start, goal)


async def _renew(shard: Shard, queues: Sequence[int]) -> None:
    """Index the queues again in a new generation, after which their older entries are dead."""
    if not queues:
        return
    keys, turns = shard.keys, record_turns()
    generation, ends = keys.begin_generation(), {}
    for queue in queues:
        end = shard.ledger.clean_offset(queue)
        try:
            async for batch in batches_between(shard, queue, 0, end, _READ_BYTES):
                await _index_batch(shard, queue, batch, turns)
            ends[queue] = end
        except DamageError:
            # Its old entries go on serving, and it is not tried again until its next compaction.
            keys.supersede(queue, end, generation=0)
    if await keys.save():
        row_turns = Turns(_STEP_ROWS)
        for queue, end in ends.items():
            keys.supersede(queue, end, generation)
            await row_turns.step()
        await keys.save()


async def _index_batch(shard: Shard, queue: int, batch: Batch, turns: Turns) -> None:
    body, topic = await body_of(batch), shard.environment.policies.topic_of(queue)
    await shard.keys.add_stored(StoredKeys(batch.data, body, topic, queue))
    await turns.step(len(body))
