"""Who is to blame for a group's lag, if anybody."""

import asyncio

import pytest

from siltmq._broker.access.rules import Operation, Resource, allow
from siltmq._broker.groups import Position
from tests.support import clinic, direct, pulling, work
from tests.support.access import LOCKED, admin_of, make_tenant, make_user
from tests.support.clinic import causes, create, examine, join, open_patient, send, the_only
from tests.support.simulation import SimulatedDisk, simulated

running = asyncio.create_task


async def with_backlog(messages=2000, partitions=1, settings=None, topic="orders"):
    core = await open_patient(settings=settings)
    await create(core, topic, partitions)
    for partition in range(partitions):
        await send(core, topic, messages, partition)
    return core


@simulated
async def test_a_consumer_that_reads_less_than_comes_in_is_named_with_both_rates():
    core = await with_backlog(500)
    running(clinic.keep_sending(core, "orders", 50, pause_s=0.5))
    running(clinic.keep_reading(core, await join(core, "billing", "orders"), per_s=20))
    await asyncio.sleep(3)
    finding, evidence = the_only(await examine(core), "slow_consumer")
    assert (finding.group, finding.topic, finding.node) == ("billing", "orders", None)
    assert "it read 20 a second" in evidence
    assert "never catch up" in evidence
    assert "1 member for 1 partition" in finding.remedy


@simulated
async def test_partitions_that_a_slow_consumer_has_yet_to_reach_count_as_its_backlog():
    core = await with_backlog(400, partitions=6)
    running(clinic.keep_reading(core, await join(core, "billing", "orders"), per_s=20))
    await asyncio.sleep(3)
    assert "2,000 more wait" in the_only(await examine(core), "slow_consumer")[1]


@simulated
async def test_of_a_very_wide_topic_a_sample_is_taken_and_said_to_be_one():
    core = await open_patient()
    await create(core, "orders", 2048)
    await send(core, "orders", 900, 2044)
    client = await join(core, "billing", "orders")
    await asyncio.sleep(3)
    await client.commit(1, 2044)
    assert "only 25% of the topic's" in the_only(await examine(core), "slow_consumer")[1]


@simulated
async def test_a_consumer_that_hangs_is_named():
    core = await with_backlog()
    client = await join(core, "billing", "orders")
    await asyncio.sleep(0.5)
    await client.commit(10)
    finding, evidence = the_only(await examine(core), "slow_consumer")
    assert "stopped moving" in finding.summary
    assert "1,990 messages behind" in evidence


@pytest.mark.parametrize("commit_s", [5, 30])
@pytest.mark.parametrize("age_ms", [0, 86_400_000], ids=["fresh", "replayed"])
@simulated
async def test_a_consumer_that_keeps_up_is_never_named_however_seldom_it_commits(commit_s, age_ms):
    core = await with_backlog(1)
    client = await join(core, "billing", "orders")
    running(clinic.keep_sending(core, "orders", 100, pause_s=1, age_ms=age_ms))
    running(clinic.keep_reading(core, client, per_s=10_000, commit_s=commit_s))
    for _ in range(4):
        await asyncio.sleep(9.3)
        assert causes(await examine(core)) == []


@simulated
async def test_a_consumer_that_will_soon_be_through_an_old_backlog_is_not_named():
    core = await with_backlog(3000)
    await asyncio.sleep(200)
    running(clinic.keep_reading(core, await join(core, "billing", "orders"), per_s=150))
    await asyncio.sleep(2)
    assert causes(await examine(core)) == []
    assert 0 < direct.committed_offset(core, "billing", "orders") < 2500


@simulated
async def test_a_group_that_left_a_backlog_is_named_only_for_a_while():
    core = await with_backlog()
    await asyncio.sleep(5)
    await direct.commit_offset(core, "billing", "orders", 10)
    assert "no consumer" in the_only(await examine(core), "slow_consumer")[0].summary
    await asyncio.sleep(120)
    await send(core, "orders", 500)
    began_s = clinic.now_s()
    assert causes(await examine(core)) == []
    assert clinic.now_s() - began_s < 1


@simulated
async def test_old_offsets_in_a_topic_that_the_members_no_longer_read_are_no_lag():
    core = await with_backlog()
    await create(core, "other")
    await direct.commit_offset(core, "billing", "orders", 10)
    await join(core, "billing", "other")
    await asyncio.sleep(130)
    assert causes(await examine(core)) == []


@simulated
async def test_a_group_that_has_yet_to_commit_is_said_to_be_unknown():
    core = await with_backlog()
    await join(core, "billing", "orders")
    report = await examine(core)
    assert causes(report) == []
    assert "No offset is committed yet for 'billing'" in report.skipped[0].reason


@pytest.mark.parametrize(("pause_s", "cause"), [(0, "slow_broker"), (8, "slow_consumer")])
@simulated
async def test_on_a_slow_disk_the_broker_is_blamed_only_if_the_consumer_waits_for_it(
    pause_s, cause, monkeypatch
):
    disk = SimulatedDisk()
    core = await open_patient(disk, {"log.hot.window.bytes": 0, "cache.bytes": 0})
    await create(core, "orders")
    for _ in range(14):
        await send(core, "orders", 100, size=10_000)
    await asyncio.sleep(130)
    client = await join(core, "billing", "orders")
    disk.sync_latency_s = 0.001
    monkeypatch.setattr(disk, "latency_s", lambda: 1.2)

    async def read():
        offset = 0
        while True:
            _, records = await direct.fetch(core, "orders", offset)
            for _ in range(2):
                await asyncio.sleep(pause_s / 2)
                await client.commit(offset := offset + len(records) // 2)

    running(read())
    running(clinic.keep_sending(core, "orders", 100, pause_s=1, size=10_000))
    await asyncio.sleep(6)
    finding, evidence = the_only(await examine(core), cause)
    assert finding.group == "billing"
    assert "The broker read" in evidence


@pytest.mark.parametrize(("taken", "found"), [(5, ["slow_consumer"]), (500, [])])
@simulated
async def test_a_work_queue_is_judged_by_what_its_workers_finish(taken, found):
    core = clinic.admit(await work.working())
    await send(core, "t", 1500)

    async def keep_working():
        while True:
            if deliveries := await work.receive(core, taken):
                await work.settle(core, deliveries)
            await asyncio.sleep(1)

    running(keep_working())
    await asyncio.sleep(2)
    assert causes(await examine(core)) == found


@pytest.mark.parametrize(("members", "found"), [(2, []), (4, ["too_few_partitions"])])
@simulated
async def test_idle_members_mean_too_few_partitions_but_one_is_a_standby(members, found):
    core = await with_backlog(500)
    first, *_ = [await join(core, "billing", "orders", f"m{n}") for n in range(members)]
    await first.beat()
    await first.commit(500)
    report = await examine(core)
    assert causes(report) == found
    assert all("4 members for 1 partition" in each.evidence[0] for each in report.findings)
    await asyncio.sleep(130)
    assert causes(await examine(core)) == []


@simulated
async def test_a_group_that_is_behind_with_an_idle_member_lacks_partitions_and_is_not_slow():
    core = await with_backlog()
    running(clinic.keep_reading(core, await join(core, "billing", "orders"), per_s=20))
    await join(core, "billing", "orders", "b")
    await asyncio.sleep(5)
    assert "1 idle" in the_only(await examine(core), "too_few_partitions")[1]


@simulated
async def test_a_tenants_rocketmq_consumers_that_outnumber_its_queues_are_named():
    core = await open_patient(settings=LOCKED)
    await make_tenant(core, "acme")
    await create(core, "@acme:orders")
    await send(core, "@acme:orders", 500)
    for client_id in "abc":
        await pulling.attend(core, client_id, "@acme:billing", "@acme:orders")
    await core.groups.offsets.commit_pulled("@acme:billing", {("@acme:orders", 0): Position(500)})
    finding, evidence = the_only(await examine(core), "too_few_partitions")
    assert "3 members for 1 partition" in evidence
    assert "`siltmq topic alter orders --tenant acme --partitions 3`" in finding.remedy


@simulated
async def test_a_tenant_that_its_fetch_rate_holds_is_neither_a_slow_consumer_nor_a_slow_broker():
    core = await open_patient(settings=LOCKED)
    await make_tenant(core, "acme", fetch_bytes_per_s=1000)
    ann = await make_user(core, "ann", "acme")
    await create(core, "@acme:orders")
    await send(core, "@acme:orders", 2000)
    client = await join(core, "@acme:billing", "orders")

    async def read():
        for offset in range(20, 2000, 20):
            await asyncio.sleep(core.limits.note_fetched(ann, 1000, 20) / 1000)
            await client.commit(offset, topic="@acme:orders")

    running(read())
    await asyncio.sleep(4)
    finding, evidence = the_only(await examine(core, ann), "rate_limit")
    assert "fetch rate is limited to 1 KB/s" in evidence
    assert "siltmq tenant set acme --fetch-rate" in finding.remedy
    assert causes(await examine(core, await make_user(core, "eve", "other"))) == []


@simulated
async def test_a_user_hears_only_of_the_topics_and_groups_that_it_may_describe(tmp_path):
    core = await open_patient(settings=LOCKED)
    core.doctor.root = clinic.make_machine(tmp_path, swappiness=100, swap_kib=1_000_000)
    rights = [allow("bob", Operation.DESCRIBE, Resource.TOPIC, "acme-orders")]
    ann, bob = await make_user(core, "ann", "acme"), await make_user(core, "bob", "acme", rights)
    await make_tenant(core, "rival")
    for tenant in ("acme", "rival"):
        topic, large = f"@{tenant}:{tenant}-orders", f"@{tenant}:{tenant}-scans"
        await create(core, topic)
        await create(core, large)
        await send(core, topic, 2000)
        await clinic.keep_sending(core, large, 1, size=250_000, for_s=2)
        await direct.commit_offset(core, f"@{tenant}:{tenant}-billing", topic, 1)

    own = await examine(core, ann)
    assert [(f.cause, f.tenant, f.topic, f.group) for f in own.findings] == [
        ("large_messages", "acme", "acme-scans", None),
        ("slow_consumer", "acme", "acme-orders", "acme-billing"),
    ]
    assert not any(word in repr(own) for word in ("rival", "@acme", "/data"))
    assert "swappiness" in own.skipped[0].causes
    assert "swappiness" not in own.checked
    assert causes(await examine(core, bob)) == []
    every = await examine(core)
    assert {each.tenant for each in every.findings} == {"acme", "rival", None}
    assert len(every.findings) == 5
    assert "rival" not in repr(await examine(core, admin_of(core, "acme")))
