import asyncio
from functools import partial

import pytest

from siltmq._broker.access.model import CONSUMER_BYTE_RATE, DEFAULT, PRODUCER_BYTE_RATE, QuotaEntity
from siltmq._broker.limits import account
from siltmq._broker.limits.rate import HUNGRY, Rate
from siltmq._broker.limits.service import ANY_BYTES
from siltmq._errors import ErrorCode, RefusedError
from tests.broker.limits.stories import KB, flood, usage_of, with_tenant
from tests.support import direct
from tests.support.access import QUICK, admin_of, make_tenant, make_user
from tests.support.simulation import SimulatedDisk, open_broker, simulated


@simulated
async def test_a_tenants_clients_together_get_its_rate_and_one_seconds_burst():
    broker, acme = await with_tenant(produce_bytes_per_s=100 * KB)
    own, other = (partial(broker.limits.note_produced, c) for c in (acme, admin_of(broker)))
    *sent, free = await asyncio.gather(flood(own, 20), flood(own, 20), flood(other, 1))
    assert sum(sent) == pytest.approx(2100 * KB, abs=20 * KB)
    assert min(sent) > 900 * KB
    assert free >= 2000 * KB
    usage = await usage_of(broker)
    assert (usage.bytes_in, usage.fetch_throttled_ms) == (sum(sent), 0)
    assert usage.produce_throttled_ms == pytest.approx(20_000, abs=300)
    assert (await usage_of(broker, "default")).produce_throttled_ms == 0


@simulated
async def test_a_changed_rate_applies_to_a_debt_at_once_and_never_lengthens_it():
    broker, acme = await with_tenant(produce_bytes_per_s=KB)
    assert broker.limits.note_produced(acme, 1001 * KB) == 1_000_000
    for rate, wait_ms in (100 * KB, 10_000), (10, 10_000), (None, 0):
        await make_tenant(broker, "acme", produce_bytes_per_s=rate)
        assert wait_ms * 0.9 <= broker.limits.produce_wait_ms(acme) <= wait_ms


@simulated
async def test_a_fetch_is_allowed_what_is_saved_up_and_nothing_in_debt_also_after_a_restart():
    broker, acme = await with_tenant(disk := SimulatedDisk(seed=1), fetch_bytes_per_s=100 * KB)
    await broker.close()
    broker = await open_broker(disk)
    limits, acme = broker.limits, admin_of(broker, "acme")
    assert limits.fetch_allowance(admin_of(broker)) == (ANY_BYTES, 0)
    assert limits.fetch_allowance(acme) == (100 * KB, 0)
    assert limits.note_fetched(acme, 70 * KB, 7) == 0
    assert limits.fetch_allowance(acme) == (30 * KB, 0)
    assert limits.note_fetched(acme, 80 * KB, 1) == 500
    assert limits.fetch_allowance(acme)[1] == 500
    assert limits.produce_wait_ms(acme) == 0
    await asyncio.sleep(0.5)
    assert limits.fetch_allowance(acme) == (10 * KB, 0)
    usage = await usage_of(broker)
    assert (usage.bytes_out, usage.messages_out, usage.fetch_throttled_ms) == (150 * KB, 8, 500)


@simulated
async def test_the_most_specific_quota_applies_in_kafkas_order():
    broker, admin = await with_tenant(settings=QUICK)
    ann = await make_user(broker, "ann", "acme")
    order = [
        *(("ann", "app"), ("ann", DEFAULT), ("ann", None)),
        *((DEFAULT, "app"), (DEFAULT, DEFAULT), (DEFAULT, None)),
        *((None, "app"), (None, DEFAULT)),
    ]
    for rank, entity in reversed(list(enumerate(order, 1))):
        await broker.access.quotas.alter(admin, QuotaEntity(*entity), {CONSUMER_BYTE_RATE: rank})
        assert broker.limits.fetch_allowance(ann, "app") == (rank, 0)
    assert broker.limits.fetch_allowance(ann) == (ANY_BYTES, 0)
    assert broker.limits.fetch_allowance(admin_of(broker), "app") == (ANY_BYTES, 0)
    assert broker.limits.note_produced(ann, 100 * KB, "app") == 0


@simulated
async def test_a_quota_is_shared_by_whom_it_names_and_the_tenants_rate_holds_too(monkeypatch):
    monkeypatch.setattr(account, "MAX_QUOTA_BUCKETS", 2)
    broker, admin = await with_tenant(settings=QUICK, produce_bytes_per_s=10 * KB)
    ann, note = await make_user(broker, "ann", "acme"), broker.limits.note_produced
    await broker.access.quotas.alter(admin, QuotaEntity(None, DEFAULT), {PRODUCER_BYTE_RATE: KB})
    assert [note(ann, KB, "a"), note(admin, KB, "b"), note(admin, KB, "a")] == [0, 0, 1000]
    # The table is full, so these two share a bucket.
    assert [note(ann, KB, "c"), note(ann, KB, "d")] == [0, 1000]
    assert note(ann, 25 * KB) == 2000
    await asyncio.sleep(10)
    assert [note(ann, KB, "c"), note(ann, KB, "d")] == [0, 0]


@pytest.mark.parametrize(
    ("demands", "share"),
    [([], 900), ([0, 0], 900), ([HUNGRY] * 2, 300), ([100, HUNGRY], 400), ([800, 10], 445)],
)
def test_a_node_may_have_what_others_leave_and_at_least_an_equal_part(demands, share):
    rate = Rate(900, 0)
    rate.share_with(demands, 0)
    assert rate.own.bytes_per_s == share


@simulated
async def test_connections_are_refused_at_the_limit_but_an_administrators_never():
    broker, _ = await with_tenant(settings=QUICK, max_connections=2)
    ann, admit = await make_user(broker, "ann", "acme"), broker.limits.admit
    first, _ = admit(ann), admit(ann)
    with pytest.raises(RefusedError, match="limit of 2 connections") as caught:
        admit(ann)
    assert caught.value.code == ErrorCode.THROTTLING_QUOTA_EXCEEDED
    admit(await make_user(broker, "root", "acme", is_admin=True))()
    admit(admin_of(broker))
    first(), first()
    admit(ann)
    with pytest.raises(RefusedError):
        admit(ann)
    await make_tenant(broker, "acme", max_connections=3)
    admit(ann)
    usage = await usage_of(broker)
    assert (usage.connections, usage.refusals["connections"]) == (3, 2)


@simulated
async def test_a_tenant_of_an_old_name_starts_from_nothing():
    broker, acme = await with_tenant(produce_bytes_per_s=1)
    broker.limits.note_produced(acme, KB)
    release = broker.limits.admit(acme)
    await broker.access.tenants.remove(admin_of(broker), "acme")
    await make_tenant(broker, "acme", produce_bytes_per_s=1)
    release()
    usage = await usage_of(broker)
    assert (usage.bytes_in, usage.connections) == (0, 0)
    assert broker.limits.produce_wait_ms(admin_of(broker, "acme")) == 0


@simulated
async def test_a_broker_without_limits_runs_nothing_for_them():
    def chores():
        return broker.limits._counting.is_running, broker.limits._exchanging.is_running

    broker = await open_broker(SimulatedDisk(seed=1))
    await broker.topics.create("t", 1, None, {})
    await direct.produce(broker, "t", [b"a", b"b"])
    assert (broker.messages.room, chores()) == (None, (False, False))
    await make_tenant(broker, "default", max_stored_bytes=KB)
    await direct.produce(broker, "t", [b"c"])
    assert chores() == (True, True)
    await make_tenant(broker, "default", max_stored_bytes=None)
    await asyncio.sleep(2)
    assert (broker.messages.room, chores()) == (None, (False, False))
    assert (await usage_of(broker, "default")).messages_in == 3
