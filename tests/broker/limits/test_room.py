import asyncio
from types import SimpleNamespace

import pytest

from siltmq._broker.holding import Event
from siltmq._broker.limits import room
from siltmq._broker.pulling.retrying import Failure, Spot
from siltmq._broker.work import Verdict
from siltmq._errors import ErrorCode
from siltmq._records.batch import NewRecord
from tests.broker.limits.stories import KB, T, refusal_of, usage_of, with_tenant
from tests.storage.cache.backlogs import KIB, MIB, backlog, pool_of, replay
from tests.storage.tiers.stories import COLD_ONLY, UNTIL_COLD_S, Site
from tests.support import direct, transactions, work
from tests.support.access import make_tenant
from tests.support.holding import DELAYS, delayed, delaying_broker, delivered, half
from tests.support.simulation import SimulatedDisk, open_broker, simulated, virtual_clock

VALUE = bytes(10 * KB)
FULL = ErrorCode.KAFKA_STORAGE_ERROR


async def fill(broker, topic=T, message=lambda: VALUE):
    """Returns how many were taken."""
    for count in range(100):
        if error := (await direct.send(broker, topic, [message()]))[0]:
            assert error == FULL
            return count
    raise AssertionError("nothing was refused")


@pytest.mark.parametrize("layout", ["shared", "dedicated"])
@simulated
async def test_a_full_tenant_is_refused_until_there_is_room_and_others_are_not(layout):
    broker, _ = await with_tenant(max_stored_bytes=45 * KB)
    for name in T, "@acme:u", "t":
        await broker.topics.create(name, 1, None, {"storage.layout": layout})
    await direct.produce(broker, "@acme:u", [VALUE])
    assert await fill(broker) == 4
    record = NewRecord(virtual_clock(), None, b"v")
    refusal = await refusal_of(broker.sender.send(broker.topics.require(T), 0, [record]))
    assert (refusal.code, str(refusal)) == (FULL, "the tenant is at its limit of stored bytes")
    await direct.produce(broker, "t", [VALUE] * 9)
    assert await direct.values_of(broker, T) == [VALUE] * 4
    usage = await usage_of(broker)
    assert usage.stored_bytes == pytest.approx(50 * KB, rel=0.02)
    assert (usage.messages_in, usage.refusals["stored_bytes"]) == (5, 2)
    assert (await usage_of(broker, "default")).messages_in == 9

    for make_room, taken in (
        (lambda: direct.partition_of(broker, T).delete_before(2), 2),
        (lambda: broker.topics.delete("@acme:u"), 1),
        (lambda: make_tenant(broker, "acme", max_stored_bytes=75 * KB), 3),
    ):
        await make_room()
        await asyncio.sleep(1.5)
        assert await fill(broker) == taken


@simulated
async def test_a_new_limit_counts_what_is_there_and_retention_makes_room():
    broker, _ = await with_tenant(settings={"log.retention.check.interval.ms": 1000})
    await broker.topics.create(T, 1, None, {"retention.ms": "10s"})
    await direct.produce(broker, T, [VALUE] * 3)
    await make_tenant(broker, "acme", max_stored_bytes=15 * KB)
    await asyncio.sleep(0.001)
    assert await fill(broker) == 0
    await asyncio.sleep(14)
    assert await fill(broker) == 2


@pytest.mark.parametrize("is_clean", [True, False])
@simulated
async def test_held_bytes_count_and_a_full_tenant_is_full_after_a_restart(is_clean):
    broker, _ = await with_tenant(disk := SimulatedDisk(seed=1), max_stored_bytes=45 * KB)
    for name in T, "t":
        await broker.topics.create(name, 1, None, DELAYS)
    await direct.produce(broker, "t", [delayed(VALUE, 20_000)] * 5)
    assert await fill(broker, message=lambda: delayed(VALUE, 20_000)) == 5
    if is_clean:
        await broker.close()
    broker = await open_broker(disk if is_clean else disk.after_kill())
    assert await fill(broker) == 0
    usage = await usage_of(broker)
    assert (usage.pending_timers, usage.stored_bytes // KB) == (5, 50)
    await asyncio.sleep(21)
    assert await delivered(broker, T) == [VALUE] * 5
    usage = await usage_of(broker)
    assert (usage.pending_timers, usage.stored_bytes // KB) == (0, 50)
    assert direct.shard_of(broker, T).state.buckets.sizes == {}


@simulated
async def test_a_transaction_ends_while_its_tenant_is_full_and_an_abort_frees_what_it_held():
    broker = await delaying_broker(disk=(disk := SimulatedDisk(seed=1)))
    await make_tenant(broker, "default", max_stored_bytes=15 * KB)
    site = transactions.OneBroker(broker)
    kept, lost = [await transactions.started(site, name) for name in ("kept", "lost")]
    await kept.send("t", [delayed(VALUE, 30_000)])
    await lost.send("t", [delayed(VALUE, 30_000)] * 2)
    await broker.close()
    site.broker = broker = await open_broker(disk)
    assert await fill(broker, "t") == 0
    await kept.commit()
    await lost.abort()
    usage = await usage_of(broker, "default")
    assert (usage.pending_timers, usage.stored_bytes // KB) == (1, 10)
    assert len(direct.shard_of(broker, "t").state.buckets.sizes) == 1
    assert await fill(broker, "t") == 1


@simulated
async def test_an_idempotent_producers_refused_batch_is_not_overtaken():
    broker, _ = await with_tenant(max_pending_timers=0)
    await broker.topics.create(T, 1, None, DELAYS)

    async def send(sequence, message):
        fields = {"producer_id": 7, "producer_epoch": 0, "base_sequence": sequence}
        return (await direct.send(broker, T, [message], **fields))[0]

    assert [await send(0, delayed(b"a", 100)), await send(1, b"b")] == [FULL, FULL]
    await make_tenant(broker, "acme", max_pending_timers=1)
    assert [await send(0, delayed(b"a", 100)), await send(1, b"b")] == [0, 0]


@simulated
async def test_consumers_commit_acknowledge_retry_and_bury_while_their_tenant_is_full():
    broker, _ = await with_tenant(max_stored_bytes=15 * KB, max_pending_timers=0)
    await broker.topics.create(T, 1, None, {})
    assert await fill(broker) == 2
    await direct.commit_offset(broker, "@acme:c", T, 1)
    assert direct.committed_offset(broker, "@acme:c", T) == 1
    await work.configure(broker, {"share.auto.offset.reset": "earliest"}, "@acme:g")
    good, bad = await work.receive(broker, topic=T, group="@acme:g")
    await work.settle(broker, [good], group="@acme:g")
    await work.settle(broker, [bad], Verdict.REJECT, group="@acme:g")
    copy, client = NewRecord(0, None, b"again"), SimpleNamespace(client_id="", client_host="")
    failure = Failure("@acme:c", copy, 1, Spot(broker.topics.require(T), 0, 0), client)
    await broker.pulling.retries.retry(failure, 100)
    await asyncio.sleep(1)
    assert await direct.values_of(broker, "@acme:dlq.g") == [VALUE]
    assert await delivered(broker, "@acme:retry.c") == [b"again"]


@simulated
async def test_timers_and_half_messages_share_a_limit_that_plain_messages_pass():
    broker, _ = await with_tenant(max_pending_timers=3)
    for name in T, "t":
        await broker.topics.create(name, 1, None, DELAYS)
    offset = await direct.produce(broker, T, [half(b"h")])
    assert await fill(broker, message=lambda: delayed(b"d", 5000)) == 2
    assert await fill(broker, message=lambda: half(b"h")) == 0
    await direct.produce(broker, T, [b"plain"])
    await direct.produce(broker, "t", [delayed(b"other", 5000)] * 9)
    await broker.holding.resolve(T, 0, offset, Event.ROLLED_BACK)
    await asyncio.sleep(1.5)
    assert await fill(broker, message=lambda: delayed(b"d", 60_000)) == 1
    await asyncio.sleep(5)
    assert await fill(broker, message=lambda: delayed(b"d", 60_000)) == 2
    assert (await usage_of(broker)).refusals["pending_timers"] == 4


@simulated
async def test_what_has_moved_to_the_object_store_still_counts():
    site = await Site(COLD_ONLY).start()
    await make_tenant(site.broker, "acme", max_stored_bytes=45 * KB)
    await site.broker.topics.create(T, 1, None, {})
    assert await fill(site.broker) == 5
    await direct.shard_of(site.broker, T).rolling.roll()
    await asyncio.sleep(UNTIL_COLD_S)
    await site.restart()
    settled = direct.shard_of(site.broker, T).files.manifest.settled
    assert {each.tier for each in settled.values()} == {"cold"}
    assert await fill(site.broker) == 0


@simulated
async def test_a_tenants_topics_together_keep_to_its_share_of_the_cache(monkeypatch):
    create = Site.create

    async def create_with_tenant(site, *arguments):
        await make_tenant(site.broker, "acme", cache_share=1 / 8)
        await create(site, *arguments)

    monkeypatch.setattr(Site, "create", create_with_tenant)
    topics = {"@acme:a": (2, {}), "@acme:b": (2, {}), "quiet": (1, {})}
    site = await backlog("settled", 3 * MIB, {"cache.bytes": 2 * MIB}, topics=topics)
    pool = pool_of(site)
    await replay(site, [("quiet", 0)])
    quiet_bytes = pool.held_by_tenant("")
    for key in [key for key in site.sent if key[0] != "quiet"]:
        await replay(site, [key])
        assert pool.held_by_tenant("acme") <= 256 * KIB
    assert (await usage_of(site.broker)).cache_bytes == 256 * KIB
    assert pool.held_by_tenant("") >= quiet_bytes - 256 * KIB > 0
    await make_tenant(site.broker, "acme", cache_share=1 / 32)
    assert (await usage_of(site.broker)).cache_bytes == 64 * KIB


@pytest.mark.parametrize(
    ("limit", "taken"), [({"max_stored_bytes": 15 * KB}, 4), ({"max_pending_timers": 2}, 7)]
)
@simulated
async def test_a_message_that_is_retried_over_and_over_cannot_fill_the_disk(
    monkeypatch, limit, taken
):
    monkeypatch.setattr(room, "SPARE_BYTES", 15 * KB)
    monkeypatch.setattr(room, "SPARE_TIMERS", 3)
    broker, _ = await with_tenant(**limit)
    topic = await broker.topics.create(T, 1, None, {})
    await direct.produce(broker, T, [VALUE])
    client = SimpleNamespace(client_id="", client_host="")
    failure = Failure("@acme:c", NewRecord(0, None, VALUE), 1, Spot(topic, 0, 0), client)
    for _ in range(taken):
        await broker.pulling.retries.retry(failure, 60_000)
    assert (await refusal_of(broker.pulling.retries.retry(failure, 60_000))).code == FULL


@simulated
async def test_another_tenants_traces_take_none_of_the_default_tenants_room():
    broker, _ = await with_tenant()
    await make_tenant(broker, "default", max_stored_bytes=1)
    await broker.topics.create(T, 1, None, {"trace.enable": "true"})
    await broker.topics.create("t", 1, None, {})
    await direct.produce(broker, T, [VALUE])
    await asyncio.sleep(3)
    assert await direct.values_of(broker, "__silt_traces")
    usage = await usage_of(broker, "default")
    assert (usage.stored_bytes, usage.messages_in) == (0, 0)
    assert await fill(broker, "t") == 1
