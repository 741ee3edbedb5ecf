import asyncio

import pytest

from siltmq._errors import ErrorCode
from tests.broker.inventory.scenes import broker_with, refused, values
from tests.support.access import LOCKED, make_tenant, make_user
from tests.support.batches import Record
from tests.support.direct import partition_of, produce
from tests.support.simulation import simulated, virtual_clock
from tests.support.transactions import OneBroker, started
from tests.support.views import create_view, tagged
from tests.support.work import numbered


@pytest.mark.parametrize("codec", ["none", "zstd"])
@simulated
async def test_a_partition_is_read_from_an_offset_a_time_or_its_end(codec):
    broker, inventory, admin = await broker_with(t=2)
    began_ms = virtual_clock()
    records = [Record(value, timestamp=began_ms + n) for n, value in enumerate(numbered(30))]
    for first in range(0, 30, 10):
        await produce(broker, "t", records[first : first + 10], 1, codec=codec)
    await partition_of(broker, "t", 1).delete_before(3)

    async def read(**options):
        found = await inventory.read(admin, "t", 1, **options)
        assert (found.start_offset, found.end_offset) == (3, 30)
        assert [m.place for m in found.messages] == [
            (began_ms + int(value), 1, int(value)) for value in values(found)
        ]
        return list(map(int, values(found))), found.next_offset

    assert await read() == (list(range(3, 30)), 30)
    assert await read(offset=8, limit=4) == ([8, 9, 10, 11], 12)
    assert await read(offset=0, limit=1) == await read(offset=-99, limit=1) == ([3], 4)
    assert await read(offset=-2) == ([28, 29], 30)
    assert await read(time_ms=began_ms + 19, limit=2) == ([19, 20], 21)
    assert await read(offset=99) == await read(time_ms=began_ms + 99) == ([], 30)


@simulated
async def test_only_committed_messages_show_and_a_commit_ends_the_wait():
    broker, inventory, admin = await broker_with(t=1)
    producer = await started(OneBroker(broker))
    await producer.send("t", [b"aborted"])
    await producer.abort()
    await producer.send("t", [b"open"])

    found = await inventory.read(admin, "t", 0)
    assert (found.messages, found.next_offset) == ([], 2)
    assert (await inventory.follow(admin, "t", positions={0: 3})).positions == {0: 3}
    waiting = asyncio.create_task(inventory.follow(admin, "t", positions={}, wait_ms=60_000))
    await asyncio.sleep(5)
    await producer.commit()
    assert values(await asyncio.wait_for(waiting, 0.5)) == [b"open"]


@simulated
async def test_a_filter_and_a_view_narrow_what_is_read():
    broker, inventory, admin = await broker_with(t=1)
    await create_view(broker, wanted="a || b")
    await produce(
        broker, "t", [tagged(tag, tag.encode(), n=str(n)) for n, tag in enumerate("abcab")]
    )

    assert values(await inventory.read(admin, "v", 0)) == [b"a", b"b", b"a", b"b"]
    assert values(await inventory.read(admin, "t", 0, matching="c")) == [b"c"]
    found = await inventory.follow(admin, "v", positions={}, matching="n >= 1 AND n < 4")
    assert (values(found), found.positions) == ([b"b", b"a"], {0: 5})
    with refused(ErrorCode.INVALID_REQUEST, "filter: "):
        await inventory.read(admin, "t", 0, matching="n >")


@simulated
async def test_a_huge_value_is_cut_for_browsing_and_whole_for_following():
    broker, inventory, admin = await broker_with({"message.max.bytes": "9MiB"}, t=1)
    for _ in range(2):
        await produce(broker, "t", [bytes(5 << 20)])

    ((_, cut),) = (await inventory.read(admin, "t", 0)).messages
    whole = await inventory.follow(admin, "t", positions={})

    assert (len(cut.value), cut.value_bytes, cut.is_whole) == (1 << 20, 5 << 20, False)
    assert (values(whole), whole.positions) == ([bytes(5 << 20)], {0: 1})


@simulated
async def test_following_gives_each_message_once_in_order_and_starves_no_partition():
    broker, inventory, admin = await broker_with(t=3)
    for partition, count in enumerate([200, 5, 40]):
        await produce(broker, "t", numbered(count), partition)
    pages, positions = [], {}

    while (found := await inventory.follow(admin, "t", positions=positions, limit=9)).messages:
        pages.append([message.place[1:] for message in found.messages])
        positions = found.positions

    assert max(map(len, pages)) == 9
    assert {partition for partition, _ in pages[0]} == {0, 1, 2}
    places = sorted((place for page in pages for place in page), key=lambda place: place[0])
    assert places == [(p, offset) for p, n in enumerate([200, 5, 40]) for offset in range(n)]
    assert positions == found.end_offsets == {0: 200, 1: 5, 2: 40}


@simulated
async def test_following_starts_where_it_is_told():
    broker, inventory, admin = await broker_with(t=2)
    for value in b"old", b"new":
        await asyncio.sleep(1)
        time_ms = virtual_clock()
        for partition in (0, 1):
            await produce(broker, "t", [value], partition)

    async def follow(positions, **options):
        found = await inventory.follow(admin, "t", positions=positions, **options)
        return sorted(values(found)), found.positions

    ends = {0: 2, 1: 2}
    assert await follow({}, default="end", wait_ms=3000) == ([], ends)
    assert await follow({1: 1}, default="end") == ([b"new"], ends)
    assert await follow({}, default=time_ms) == ([b"new", b"new"], ends)
    assert await follow({}, partitions=[1]) == ([b"new", b"old"], {1: 2})
    await partition_of(broker, "t", 0).delete_before(1)
    assert await follow({0: 0, 1: 77}) == ([b"new"], ends)
    for wrong in {"positions": {2: 0}}, {"positions": {}, "partitions": [0, 2]}:
        with refused(ErrorCode.INVALID_REQUEST, "partitions are 0 to 1"):
            await inventory.follow(admin, "t", **wrong)


@simulated
async def test_a_wait_takes_in_new_partitions_and_ends_with_its_topic():
    broker, inventory, admin = await broker_with(t=1)

    def wait():
        following = inventory.follow(admin, "t", positions={}, default="end", wait_ms=60_000)
        return asyncio.create_task(following)

    waiting = wait()
    await asyncio.sleep(0.1)
    await inventory.grow(admin, "t", 2)
    await produce(broker, "t", [b"in the new one"], 1)
    assert values(await waiting) == [b"in the new one"]

    waiting = wait()
    await asyncio.sleep(0.1)
    await broker.topics.delete("t")
    await broker.topics.create("t", 2, None, {})
    with refused(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION):
        await waiting
    assert not broker.shards.environment.watchers.by_queue


@simulated
async def test_reading_counts_against_the_fetch_rate():
    broker, inventory, _ = await broker_with(LOCKED)
    await make_tenant(broker, "acme", fetch_bytes_per_s=10_000)
    ann = await make_user(broker, "ann", "acme")
    await broker.topics.create("@acme:t", 1, None, {})
    await produce(broker, "@acme:t", [bytes(200_000)])

    assert (await inventory.read(ann, "t", 0)).messages
    with refused(ErrorCode.THROTTLING_QUOTA_EXCEEDED):
        await inventory.follow(ann, "t", positions={})
    await asyncio.sleep(30)
    assert (await inventory.follow(ann, "t", positions={})).messages
    with refused(ErrorCode.THROTTLING_QUOTA_EXCEEDED):
        await inventory.read(ann, "t", 0)
