"""What the doctor finds on one node, about its disk, its loop, its machine and its topics."""

import asyncio

import pytest

from siltmq._broker.history import reading
from siltmq._errors import RefusedError
from tests.support import clinic, direct
from tests.support.clinic import causes, create, examine, open_patient, send, the_only
from tests.support.simulation import SimulatedDisk, simulated


async def with_topic(partitions=1, settings=None, **topic_settings):
    core = await open_patient(disk := SimulatedDisk(), settings)
    await create(core, "orders", partitions, **topic_settings)
    return core, disk


@simulated
async def test_a_healthy_broker_gets_no_finding_when_new_when_busy_and_when_idle(tmp_path):
    core, _ = await with_topic(3)
    core.doctor.root = clinic.make_machine(tmp_path)
    reports = [await examine(core)]
    await clinic.keep_sending(core, "orders", 50, partitions=3, for_s=20, key=b"k")
    reports.append(await examine(core))
    await asyncio.sleep(200)
    reports.append(await examine(core))
    assert [(each.findings, each.skipped) for each in reports] == [([], [])] * 3
    assert "saturated_disk" in reports[0].checked
    assert "lagging_replicas" not in reports[0].checked


@simulated
async def test_a_saturated_disk_is_named_after_a_short_load_and_until_work_goes_well():
    core, disk = await with_topic()
    await asyncio.sleep(3.5)
    disk.sync_latency_s = 0.12
    await clinic.keep_sending(core, "orders", pause_s=0, for_s=3)
    await asyncio.sleep(40)
    finding, evidence = the_only(await examine(core), "saturated_disk")
    assert finding.node == 1
    assert "Producers waited 125 ms" in evidence
    assert "s ago" in evidence
    disk.sync_latency_s = None
    await clinic.keep_sending(core, "orders", for_s=20)
    assert causes(await examine(core)) == []


@simulated
async def test_a_disk_that_is_slow_for_a_moment_or_merely_spins_is_not_saturated():
    core, disk = await with_topic()
    for latency_s, for_s in ((0.015, 25), (0.3, 4)):
        disk.sync_latency_s = latency_s
        await clinic.keep_sending(core, "orders", pause_s=0.1, for_s=for_s)
        assert causes(await examine(core)) == []


@simulated
async def test_slow_fsyncs_that_nobody_waits_for_are_no_finding_until_they_never_end():
    core, disk = await with_topic(flush_mode="async")
    disk.sync_latency_s = 0.12
    await clinic.keep_sending(core, "orders", for_s=20)
    assert causes(await examine(core)) == []
    disk.sync_latency_s = 3
    await clinic.keep_sending(core, "orders", for_s=30)
    the_only(await examine(core), "saturated_disk")


@simulated
async def test_a_loop_that_never_rests_is_named_only_if_it_has_clients(monkeypatch):
    monkeypatch.setattr(reading, "thread_time", lambda: 0.97 * clinic.now_s())
    core, _ = await with_topic()
    await asyncio.sleep(10)
    assert causes(await examine(core)) == []
    await clinic.keep_sending(core, "orders", 1, pause_s=0.1, for_s=4)
    finding, evidence = the_only(await examine(core), "saturated_loop")
    assert "97% busy" in evidence
    assert finding.remedy.startswith("Have producers batch")


@simulated
async def test_a_loop_that_other_programs_crowd_out_is_told_so(monkeypatch):
    monkeypatch.setattr(reading, "thread_time", lambda: 0.3 * clinic.now_s())
    monkeypatch.setattr(reading, "thread_denied_time", lambda: 0.6 * clinic.now_s())
    core, _ = await with_topic()
    await clinic.keep_sending(core, "orders", for_s=10)
    finding, evidence = the_only(await examine(core), "saturated_loop")
    assert "another 60% it waited for a processor" in evidence
    assert finding.remedy.startswith("Other programs")


@simulated
async def test_a_disk_is_named_when_little_is_left_and_is_critical_once_full():
    disk = SimulatedDisk()
    disk.capacity = 100_000_000
    core = await open_patient(disk)
    await create(core, "orders")
    disk.taken_by_others = 50_000_000
    assert causes(await examine(core)) == []
    disk.taken_by_others = 88_000_000
    await asyncio.sleep(1)
    finding, evidence = the_only(await examine(core), "disk_filling")
    assert (finding.severity, "Of 100 MB" in evidence) == ("warning", True)
    disk.taken_by_others = 99_000_000
    await asyncio.sleep(2)
    finding, _ = the_only(await examine(core), "disk_filling")
    assert (finding.severity, finding.summary[-8:]) == ("critical", "is full.")


@pytest.mark.parametrize(("retention", "found"), [("7d", ["disk_filling"]), ("1h", [])])
@simulated
async def test_steady_growth_is_named_unless_retention_ends_it_in_time(retention, found):
    disk = SimulatedDisk()
    disk.capacity = 100_000_000
    core = await open_patient(disk)
    await create(core, "orders", retention_ms=retention)
    await clinic.keep_sending(core, "orders", 1, size=20_000, pause_s=20, for_s=700)
    report = await examine(core)
    assert causes(report) == found
    assert all("a day it is full in" in each.evidence[-1] for each in report.findings)


@simulated
async def test_a_load_that_would_fill_the_disk_in_minutes_is_critical_at_once():
    disk = SimulatedDisk()
    disk.capacity = 16_000_000
    core = await open_patient(disk)
    await create(core, "orders")
    await clinic.keep_sending(core, "orders", 5, size=80_000, for_s=3)
    finding, evidence = the_only(await examine(core), "disk_filling")
    assert (finding.severity, "has grown by" in evidence) == ("critical", True)


@simulated
async def test_a_failed_fsync_is_a_fault():
    core, disk = await with_topic()
    disk.fail("sync", path_part="shard-")
    with pytest.raises(RefusedError):
        await send(core, "orders")
    finding, _ = the_only(await examine(core), "fault")
    assert finding.evidence == core.problems() != []


CGROUP = {"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.swap.max": "max\n"}
NO_SWAP_ABOVE = CGROUP | {"sys/fs/cgroup/a/memory.swap.max": "0\n"}


@pytest.mark.parametrize(
    ("machine", "is_named"),
    [
        ({"swappiness": 100}, False),
        ({"swappiness": 60, "swap_kib": 4_000_000}, False),
        ({"swappiness": 60, "swap_kib": 4_000_000, "swapped_kib": 50_000}, True),
        ({"swappiness": 1, "swap_kib": 4_000_000, "swapped_kib": 50_000}, False),
        ({"swappiness": 100, "swap_kib": 4_000_000, "files": CGROUP}, True),
        ({"swappiness": 100, "swap_kib": 4_000_000, "files": NO_SWAP_ABOVE}, False),
        ({"swappiness": "garbled", "swap_kib": 4_000_000}, False),
    ],
)
@simulated
async def test_swappiness_is_named_only_where_it_can_hurt(tmp_path, machine, is_named):
    core = await open_patient()
    core.doctor.root = clinic.make_machine(tmp_path, **machine)
    report = await examine(core)
    assert causes(report) == ["swappiness"] * is_named
    assert all(f"is {machine['swappiness']}, with 4.1 GB" in f.evidence[0] for f in report.findings)


@simulated
async def test_a_topic_is_judged_for_two_minutes_after_its_load():
    core, _ = await with_topic(4)
    await send(core, "orders", 1500, 2, key=b"one customer")
    await send(core, "orders", 50, 1, key=b"another")
    for _ in range(2):
        finding, evidence = the_only(await examine(core), "skewed_partitions")
        assert "1,500 of 1,550 messages" in evidence
        assert "one customer" not in repr(finding)
        await asyncio.sleep(90)
    assert causes(await examine(core)) == []


@simulated
async def test_keyless_messages_are_skewed_only_if_they_stay_in_one_partition():
    core, _ = await with_topic(4)
    await send(core, "orders", 1500)
    assert causes(await examine(core)) == []
    await clinic.keep_sending(core, "orders", for_s=3)
    finding, _ = the_only(await examine(core), "skewed_partitions")
    assert "name the partition" in finding.remedy


@simulated
async def test_a_few_topics_with_large_messages_are_found_among_many_busier_ones():
    core, _ = await with_topic()
    await clinic.keep_sending(core, "orders", 1, size=300_000, for_s=1.5)
    for number in range(25):
        await create(core, f"chatty-{number}")
        await send(core, f"chatty-{number}", 20)
    assert the_only(await examine(core), "large_messages")[0].topic == "orders"


@simulated
async def test_the_doctors_own_reads_count_as_no_consumers():
    core, _ = await with_topic(2)
    await send(core, "orders", 2000, key=b"k")
    await asyncio.sleep(3)
    await direct.commit_offset(core, "billing", "orders", 1)
    assert causes(await examine(core)) == ["skewed_partitions", "slow_consumer"]
    assert core.message_counts() == (2000, 0)
