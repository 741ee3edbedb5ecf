"""The long poll of a ShareFetch: lease messages from a session's partitions, or wait for some."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

from siltmq._broker.access.caller import Operation
from siltmq._broker.groups.offsets.position import TopicPartition
from siltmq._broker.work import Acquired
from siltmq._errors import ErrorCode, RefusedError
from siltmq._kafka import rights
from siltmq._kafka.api import Context
from siltmq._kafka.rights import on_group
from siltmq._kafka.share.partitions import find_partitions
from siltmq._kafka.share.sessions import PartitionId, Session

# What a fetch may read is set aside first, so it starts small and follows what the member takes.
_FIRST_REPLY_BYTES = 512 << 10
_REPLY_GROWTH = 4
_PARTITIONS_PER_STEP = 512
# Clients ask again at once after an error.
_PAUSE_AFTER_REFUSAL_S = 0.05

_READ_GROUP = on_group(Operation.READ)

Taken = dict[PartitionId, Acquired | RefusedError]


class Appetite(NamedTuple):
    max_records: int
    is_strict: bool
    """Otherwise whole batches are taken, even past `max_records`."""
    max_bytes: int
    max_wait_ms: int


async def refresh_partitions(context: Context, session: Session) -> None:
    changes = context.broker.topics.changes.count, context.caller.generation
    if session.found_at != changes:
        session.found_at = changes
        found, session.missing = await find_partitions(context, list(session.wanted))
        session.unswept |= found.keys() - session.found.keys() - session.served
        session.found = found


async def poll(context: Context, session: Session, appetite: Appetite) -> Taken:
    """It stops waiting when the session ends, and takes nothing without the right to."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + appetite.max_wait_ms / 1000
    taken: Taken = {}
    while not session.ended.done() and rights.may(context.caller, _READ_GROUP, session.group_id):
        await refresh_partitions(context, session)
        taken = await _look_around(context, session, appetite)
        left_s = deadline - clock()
        if left_s <= 0 or any(isinstance(each, Acquired) for each in taken.values()):
            break
        if taken or not session.found:
            await asyncio.sleep(min(left_s, _PAUSE_AFTER_REFUSAL_S))
            break
        await _wait(context, session, left_s)
    return {**session.missing, **taken}


async def _look_around(context: Context, session: Session, appetite: Appetite) -> Taken:
    """It starts after the partition that was served last, or a busy one would starve the others."""
    ids, taken = session.found, Taken()
    partitions, first = list(ids), session.turn % max(1, len(ids))
    for number, some in enumerate(_in_steps(partitions[first:] + partitions[:first])):
        if number:
            await asyncio.sleep(0)
        if unswept := session.unswept.intersection(some):
            # Clients don't acknowledge what a lost session gave them, and may never have got it.
            session.unswept -= unswept
            await context.share_sessions.release(session, unswept)
        found = await _acquire(context, session, some, appetite)
        taken |= {ids[partition]: outcome for partition, outcome in found.items()}
        if served := [key for key, each in found.items() if isinstance(each, Acquired)]:
            session.turn = first + number * _PARTITIONS_PER_STEP + some.index(served[-1]) + 1
            break
    return taken


def _in_steps(partitions: list[TopicPartition]) -> Iterator[list[TopicPartition]]:
    starts = range(0, len(partitions), _PARTITIONS_PER_STEP)
    return (partitions[start : start + _PARTITIONS_PER_STEP] for start in starts)


async def _acquire(
    context: Context, session: Session, partitions: list[TopicPartition], appetite: Appetite
) -> dict[TopicPartition, Acquired | RefusedError]:
    broker, budget, owner = context.broker, context.budget, object()
    max_bytes = min(
        context.throttle.fetch_allowance(appetite.max_bytes),
        max(_FIRST_REPLY_BYTES, _REPLY_GROWTH * session.last_reply_bytes),
        broker.settings.fetch_max_bytes,
        budget.reply_allowance(),
    )
    budget.charge(owner, max_bytes)
    try:
        found = await broker.work.acquire(
            session.group_id,
            session.holder,
            partitions,
            max_records=appetite.max_records,
            max_bytes=max_bytes,
            is_strict=appetite.is_strict,
            host=context.client_host,
        )
    except RefusedError as refusal:
        return dict.fromkeys(partitions, refusal)
    finally:
        budget.release(owner)
    session.unswept.update(key for key, each in found.items() if _has_moved(each))
    if acquired := {key: each for key, each in found.items() if isinstance(each, Acquired)}:
        session.served.update(acquired)
        size = sum(len(batch.data) for each in acquired.values() for batch in each.batches)
        session.last_reply_bytes = size
        budget.reserve_copy(size)
    return found


def _has_moved(outcome: Acquired | RefusedError) -> bool:
    return isinstance(outcome, RefusedError) and outcome.code is ErrorCode.NOT_LEADER_OR_FOLLOWER


async def _wait(context: Context, session: Session, timeout_s: float) -> None:
    work, waits = context.broker.work, list[asyncio.Future[None]]()
    woken = session.woken = asyncio.Future[None]()
    try:
        for some in _in_steps(list(session.found)):
            if waits:
                await asyncio.sleep(0)
            waits.append(asyncio.ensure_future(work.wait(session.group_id, some, timeout_s)))
        await asyncio.wait((*waits, session.ended, woken), return_when=asyncio.FIRST_COMPLETED)
    finally:
        for each in waits:
            each.cancel()
