"""What every store promises, the simulated one included."""

import asyncio
import random

import pytest

from siltmq._storage.tiers.cloud import open_store
from tests.storage.tiers.objects import MIB, chunks_of, on_uvloop, put, read
from tests.support.simulated_store import SimulatedStore

ONE_REQUEST_OR_PARTS = pytest.mark.parametrize("size", [3 * MIB, 17 * MIB + 1])


@pytest.fixture(params=["simulated", "s3", "file"])
def store(request, tmp_path):
    if request.param == "s3":
        return open_store(request.getfixturevalue("s3").new_url())
    if request.param == "file":
        return open_store((tmp_path / "cold data").as_uri())
    return SimulatedStore()


@pytest.mark.parametrize("size", [0, 1, 8 * MIB, 8 * MIB + 1, 16 * MIB])
@on_uvloop
async def test_an_object_reads_back_as_it_was_put(store, size):
    data = random.Random(size).randbytes(size)
    await put(store, "shard/7.object", data)
    assert await store.size("shard/7.object") == size
    assert await read(store, "shard/7.object", 0, size) == data


@on_uvloop
async def test_a_range_is_short_only_at_the_end_of_the_object(store):
    data = random.Random(1).randbytes(1000)
    await put(store, "a", data)
    for offset, size in [(0, 1), (10, 100), (999, 1), (990, 100), (1000, 5), (5000, 5), (3, 0)]:
        assert await read(store, "a", offset, size) == data[offset : offset + size]


@on_uvloop
async def test_more_readers_than_threads_each_get_their_own_range(store):
    data = random.Random(2).randbytes(50_000)
    await put(store, "a", data)
    pieces = await asyncio.gather(*(read(store, "a", at, 1000) for at in range(0, 50_000, 1000)))
    assert b"".join(pieces) == data


@on_uvloop
async def test_a_second_put_replaces_the_first(store):
    await put(store, "a", b"the first")
    await put(store, "a", b"second")
    assert await read(store, "a", 0, 100) == b"second"


@on_uvloop
async def test_a_deleted_object_is_not_found_and_can_be_deleted_again(store):
    await put(store, "shard/a", b"a")
    await put(store, "shard/ab", b"ab")
    for name in ("shard/a", "shard/a", "never/there"):
        await store.delete(name)
        with pytest.raises(FileNotFoundError, match=name):
            await store.size(name)
        with pytest.raises(FileNotFoundError, match=name):
            await read(store, name, 0, 1)
    assert await read(store, "shard/ab", 0, 2) == b"ab"


@ONE_REQUEST_OR_PARTS
@on_uvloop
async def test_a_source_that_fails_raises_its_own_error_and_leaves_no_object(store, size):
    async def failing():
        yield bytes(size - 1)
        raise OSError("bad sector")

    with pytest.raises(OSError, match=r"^bad sector$"):
        await store.put("a", failing(), size)
    with pytest.raises(FileNotFoundError):
        await store.size("a")


@ONE_REQUEST_OR_PARTS
@pytest.mark.parametrize("surplus", [-1, 1])
@on_uvloop
async def test_chunks_that_miss_the_size_leave_no_object(store, size, surplus):
    with pytest.raises(ValueError, match="add up to"):
        await store.put("a", chunks_of(bytes(size + surplus)), size)
    with pytest.raises(FileNotFoundError):
        await store.size("a")


@ONE_REQUEST_OR_PARTS
@on_uvloop
async def test_a_put_that_is_cancelled_half_way_leaves_no_object(store, size):
    half_way = asyncio.Event()

    async def stalling():
        yield bytes(size // 2)
        half_way.set()
        await asyncio.Future()

    putting = asyncio.create_task(store.put("a", stalling(), size))
    await half_way.wait()
    putting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await putting
    with pytest.raises(FileNotFoundError):
        await store.size("a")
