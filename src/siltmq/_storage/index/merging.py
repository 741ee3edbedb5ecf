"""Merges sorted entries in small steps, and chooses what is worth merging."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence

from siltmq._kernels import Bytes
from siltmq._kernels.entries import Merger
from siltmq._kernels.memtable import MemTable, Sorter
from siltmq._storage.index.run import BLOCK_ENTRIES, Run

STEP_ENTRIES = 8 * BLOCK_ENTRIES
_FAN_IN = 4
_MAX_FAN_IN = 16
_BUFFERED_BLOCKS = 128


def choose_merge(
    weights: Sequence[int],
    fits: Callable[[slice], bool],
    is_worthwhile: Callable[[slice], bool] = lambda _: True,
) -> slice:
    """Neighbours of which none outweighs the others; so each entry moves a few times in all.

    If some don't fit, no more of them do. More may well be worthwhile where fewer are not.
    """
    for start in range(len(weights) - _FAN_IN + 1):
        if not fits(slice(start, start + _FAN_IN)):
            continue
        for end in range(min(len(weights), start + _MAX_FAN_IN), start + _FAN_IN - 1, -1):
            some = weights[chosen := slice(start, end)]
            if 2 * max(some) <= sum(some) and is_worthwhile(chosen) and fits(chosen):
                return chosen
    return slice(0, 0)


def blocks_per_read(inputs: int) -> int:
    return max(1, min(16, _BUFFERED_BLOCKS // max(inputs, 1)))


def merged_chunks(runs: Sequence[Run]) -> AsyncIterator[bytes]:
    blocks = blocks_per_read(len(runs))
    return merged([run.chunks(blocks) for run in runs], runs[0].width)


async def merged(inputs: Sequence[AsyncIterator[Bytes]], width: int) -> AsyncIterator[bytes]:
    """One chunk for each turn of the loop."""
    merger = Merger(width)

    async def refill(number: int) -> None:
        if chunk := await anext(inputs[number], None):
            merger.feed(number, chunk)

    for number in range(len(inputs)):
        await refill(number)
    while True:
        while (dry := merger.run(STEP_ENTRIES)) is not None:
            await refill(dry)
        if not len(merger):
            return
        yield merger.take()
        await asyncio.sleep(0)


async def sorted_chunks(table: MemTable, count: int) -> AsyncIterator[bytes]:
    """The first `count` entries of a memory table."""
    sorter = Sorter(table, count)
    if len(table) > STEP_ENTRIES:
        await asyncio.to_thread(sorter.sort)
    else:
        sorter.sort()
    while chunk := sorter.read(STEP_ENTRIES):
        yield chunk
