import asyncio

import pytest

from siltmq._broker.holding import Event, Kind
from siltmq._errors import RefusedError
from siltmq._kernels.validation import validate
from siltmq._storage import admission
from tests.kernels.small_shard import inflate_a_little, route_of, writes_of
from tests.storage.tiers.stories import QUICK, Site
from tests.support import direct
from tests.support.batches import build_batch
from tests.support.cluster import world as cluster
from tests.support.holding import (
    DAY_MS,
    DELAYS,
    delayed,
    delaying_broker,
    delivered,
    half,
    held_values,
    records_of,
    step_clock,
)
from tests.support.simulation import SimulatedDisk, open_broker, simulated


@simulated
async def test_a_damaged_batch_is_reported_and_holds_up_only_its_own_messages():
    broker = await delaying_broker(disk=(disk := SimulatedDisk(seed=1)))
    at_ms = broker.clock() + 30_000
    for values in ([b"before"], [b"DAMAGED", b"its neighbour"], [b"behind"]):
        await direct.produce(broker, "t", [delayed(value, at_ms=at_ms) for value in values])
    await direct.produce(broker, "t", [delayed(b"later", at_ms=at_ms + 9000)])
    await broker.close()
    [(path, content)] = [each for each in disk.files().items() if b"DAMAGED" in each[1]]
    disk.tamper(path, content.replace(b"DAMAGED", b"dAMAGED"))
    broker = await open_broker(disk)
    await asyncio.sleep(150)
    assert await delivered(broker) == [b"before", b"behind", b"later"]
    assert any(str(path) in problem for problem in broker.problems())
    await broker.close()
    disk.tamper(path, disk.files()[path].replace(b"dAMAGED", b"DAMAGED"))
    broker = await open_broker(disk)
    await asyncio.sleep(2)
    assert await delivered(broker) == [b"before", b"behind", b"later", b"DAMAGED", b"its neighbour"]


@simulated
async def test_a_bucket_that_claims_more_than_its_queue_holds_rests_and_spins_no_loop():
    broker = await delaying_broker()
    await direct.produce(broker, "t", [delayed(b"real", 2000)])
    [bucket] = direct.shard_of(broker, "t").state.buckets.by_queue.values()
    bucket.end, bucket.live = bucket.end + 1, bucket.live + 1
    await asyncio.sleep(5)
    assert await delivered(broker) == [b"real"]


@simulated
async def test_a_record_in_a_bucket_that_is_no_held_message_is_reported_and_passed():
    broker = await delaying_broker()
    at_ms, shard = broker.clock() + 2000, direct.shard_of(broker, "t")
    await direct.produce(broker, "t", [delayed(b"before", at_ms=at_ms)])
    [bucket] = shard.state.buckets.by_queue.values()
    writes, stored = writes_of([(0, build_batch([b"foreign"]))]), asyncio.Future()
    writes.route({"t": route_of(1, bucket.queue, [shard.id])}, True)
    validate(writes, inflate_a_little)
    admission.append(shard, writes, stored.set_result)
    assert await stored
    await direct.produce(broker, "t", [delayed(b"behind", at_ms=at_ms)])
    await asyncio.sleep(5)
    assert (await delivered(broker))[-1:] == [b"behind"]
    assert any("not a bucket's record" in problem for problem in broker.problems())


@simulated
async def test_on_a_full_disk_deliveries_wait_for_room_and_a_rollback_does_not():
    disk = SimulatedDisk(seed=1)
    disk.capacity = 1 << 30
    broker = await delaying_broker(disk=disk)
    await direct.produce(broker, "t", [delayed(b"due", 5000), half(b"yes"), half(b"no")])
    disk.taken_by_others = disk.capacity - sum(map(len, disk.files().values())) - (1 << 20)
    await asyncio.sleep(10)
    await broker.holding.resolve("t", 0, 2, Event.ROLLED_BACK)
    with pytest.raises(RefusedError, match="the disk is full"):
        await broker.holding.resolve("t", 0, 1, Event.COMMITTED)
    assert await delivered(broker) == []
    disk.taken_by_others = 0
    await asyncio.sleep(5)
    assert (await delivered(broker), await held_values(broker, Kind.HALF)) == ([b"due"], [b"yes"])


@cluster.simulated
async def test_a_leader_that_is_cut_off_delivers_nothing_and_denies_no_message_that_it_missed():
    world = await cluster.World().start(1, 2, 3)
    await world.create("t", 1, 3, DELAYS)
    await world.produce("t", [delayed(b"once", 2000)])
    world.isolate(old := world.leader_of("t"))
    await cluster.until(lambda: world.leader_of("t") != old)
    offset = await world.produce("t", [half(b"x")])
    with pytest.raises(RefusedError) as refusal:
        await world.on(old, lambda b: b.holding.resolve("t", 0, offset, Event.COMMITTED), 40)
    assert refusal.value.code in cluster.RETRIABLE
    world.heal()
    await world.settled()
    for node in (1, 2, 3):
        assert list((await world.copy_on(node, "t")).values()) == [b"once"]


@cluster.simulated
async def test_a_held_message_is_not_answered_before_it_is_replicated_even_with_one_ack():
    world = await cluster.World().start(1, 2, 3)
    await world.create("t", 1, 3, DELAYS)
    world.isolate(leader := world.leader_of("t"))

    async def errors(broker):
        sent = [direct.send(broker, "t", [r], all_replicas=False) for r in (b"x", half(b"y"))]
        return [error for error, _ in await asyncio.gather(*sent)]

    plain, held_back = await world.on(leader, errors, 40)
    assert not plain
    assert held_back in cluster.RETRIABLE


@simulated
async def test_a_damaged_half_message_stops_no_check_of_the_others_in_its_group():
    broker = await delaying_broker(disk=(disk := SimulatedDisk(seed=1)))
    for value in (b"DAMAGED", b"behind"):
        await direct.produce(broker, "t", [half(value)])
        await asyncio.sleep(10)
    await broker.close()
    [(path, content)] = [each for each in disk.files().items() if b"DAMAGED" in each[1]]
    disk.tamper(path, content.replace(b"DAMAGED", b"dAMAGED"))
    broker = await open_broker(disk)
    for count in (1, 2):
        checks = await broker.holding.take_checks(b"shop", 10, 40_000)
        assert [(each.value, each.checks) for each in checks] == [(b"behind", count)]
    await asyncio.sleep(2)
    log_end = (log := direct.shard_of(broker, "t").log).end
    assert await broker.holding.take_checks(b"shop", 10, 1000) == []
    assert log.end == log_end


@simulated
async def test_a_damaged_batch_keeps_no_other_message_of_a_deleted_topic():
    broker = await delaying_broker(disk=(disk := SimulatedDisk(seed=1)))
    for days, value in enumerate((b"DAMAGED", b"other"), 1):
        await direct.produce(broker, "t", [delayed(value, days * DAY_MS)])
    await broker.close()
    [(path, content)] = [each for each in disk.files().items() if b"DAMAGED" in each[1]]
    disk.tamper(path, content.replace(b"DAMAGED", b"dAMAGED"))
    broker = await open_broker(disk)
    await broker.topics.delete("t")
    await asyncio.sleep(5)
    assert broker.statistics().held_messages["delayed"] == 1


@simulated
async def test_a_store_that_does_not_answer_holds_up_only_the_messages_in_it(monkeypatch):
    site, step = await Site(QUICK).start(), step_clock(monkeypatch)
    await site.create("t", 1, DELAYS)
    await direct.produce(site.broker, "t", [delayed(b"cold", DAY_MS)])
    await asyncio.sleep(60)
    await site.restart()
    site.store.delay_s = 1000
    step(DAY_MS)
    await asyncio.sleep(100)
    for _ in range(5):
        offset = await direct.produce(site.broker, "t", [delayed(b"near", 3000)])
        await asyncio.sleep(3.1)
        assert [r.value for r in await records_of(site.broker, offset=offset)] == [b"near"]
    site.store.heal()
    await asyncio.sleep(100)
    assert await delivered(site.broker) == [b"near"] * 5 + [b"cold"]
