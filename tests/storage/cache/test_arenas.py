import asyncio

from siltmq._storage.cache.arenas import Arenas
from tests.support.simulation import simulated

SIZE = 1 << 20


@simulated
async def test_an_arena_is_given_out_again_only_once_no_view_of_it_is_left():
    arenas = Arenas()
    first = arenas.take(SIZE)
    piece = memoryview(first)[5:9]
    assert arenas.take(SIZE) is not first
    del piece
    assert arenas.take(SIZE) is first
    assert len(arenas.take(2 * SIZE)) >= 2 * SIZE
    await asyncio.sleep(5)
    assert arenas.take(SIZE) is not first


@simulated
async def test_an_arena_that_stays_in_use_is_kept():
    arenas = Arenas()
    first = arenas.take(SIZE)
    for _ in range(10):
        await asyncio.sleep(1)
        assert arenas.take(SIZE) is first
