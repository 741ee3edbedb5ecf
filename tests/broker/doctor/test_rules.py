"""The rules alone, on evidence that is hard to provoke, and whether their remedies exist."""

import re
import shlex
from pathlib import Path

import pytest

from siltmq._broker.doctor.evidence import (
    Crowd,
    Device,
    Disk,
    Evidence,
    GroupEvidence,
    HotPartition,
    NodeEvidence,
    OpenFiles,
    Probe,
    Setup,
    Step,
    Throttle,
    TopicEvidence,
    revive,
)
from siltmq._broker.doctor.report import Cause
from siltmq._broker.doctor.rules import judge
from siltmq._config.broker import BROKER_SETTINGS
from siltmq._config.topic import TOPIC_SETTINGS
from siltmq._histogram import Durations, Histogram
from tests.cli.test_help import parse

ROOT = Path(__file__).parents[3]
NODE = NodeEvidence(1, Setup(512, 10_000, 256 << 20, 96 << 20), OpenFiles(30, 65_536, 65_536))
BEHIND = GroupEvidence("g", "t", 1, 1, False, 9000, 0, 9000, 30, 1, 6, 10, 0)


def times(count, each_s):
    histogram = Histogram()
    histogram.observe(each_s, count)
    return Durations.of([histogram])


def findings_of(**fields):
    return judge(Evidence(nodes=[NODE._replace(**fields)]))


def test_a_device_that_other_programs_keep_busy_is_no_finding_while_fsyncs_are_quick():
    quick, device = times(500, 0.004), Device("/data", 1.0, 0.08)
    step = Step(duration_s=5, bytes_in=10**6, produce=quick, fsync=quick, devices=[device])
    assert findings_of(steps=[step] * 6) == []
    (finding,) = findings_of(steps=[step._replace(fsync=times(50, 0.1))] * 6)
    assert finding.cause == "saturated_disk"
    assert "/data was up to 100% busy" in finding.evidence[-1]


def test_producers_that_are_slowed_for_settling_mean_a_saturated_disk():
    (finding,) = findings_of(braking_bytes=20 * 10**9)
    assert (finding.cause, finding.evidence[0][:20]) == ("saturated_disk", "20 GB wait to settle")


@pytest.mark.parametrize(("read_s", "found"), [(0.0005, []), (0.2, ["cold_reads"])])
def test_a_little_cold_reading_is_named_only_if_it_is_slow(read_s, found):
    reads = times(10, read_s)
    step = Step(duration_s=5, bytes_out=10**6, cold_read_bytes=10**6, cold_reads=reads, fetch=reads)
    findings = findings_of(steps=[step], setup=NODE.setup._replace(tiers=["cold"]))
    assert [each.cause for each in findings] == found
    assert all("tier.cold.after.ms" in each.remedy for each in findings)


def test_a_large_disk_with_a_small_share_left_or_a_forecast_from_a_trial_load_is_no_finding():
    crowded = Disk("/a", 10**12, 3 * 10**10)
    tried = Disk("/b", 10**12, 10**11, 0, False, 10**9, 10**13, 0.01, observed_s=90)
    assert findings_of(disks=[crowded, tried]) == []


def test_the_second_that_loads_the_web_server_is_no_saturated_loop():
    step = Step(duration_s=4, loop_busy_s=1.2, loop_denied_s=2.7, produce=times(100, 0.01))
    assert findings_of(steps=[step]) == []


@pytest.mark.parametrize(("busy_s", "cause"), [(0.5, "slow_consumer"), (5, "slow_broker")])
def test_a_quick_reader_that_is_behind_waits_for_the_broker_if_its_loop_is_saturated(busy_s, cause):
    node = NODE._replace(steps=[Step(duration_s=5, loop_busy_s=busy_s, fetch=times(500, 0.005))])
    group = BEHIND._replace(lag=10**7, read_per_s=100_000, probe=Probe(1, 1000, 10**6, 0.005))
    assert judge(Evidence(nodes=[node], groups=[group]))[-1].cause == cause


@pytest.mark.parametrize(
    ("wait_s", "fsync_s", "found"),
    [(0.04, 0.02, ["sync_replication"]), (0.04, 0.002, []), (0.2, 0.004, ["lagging_replicas"])],
)
def test_slow_commits_are_blamed_on_fsyncs_only_if_those_explain_them(wait_s, fsync_s, found):
    step = Step(duration_s=5, loop_denied_s=3, produce=times(99, wait_s), fsync=times(99, fsync_s))
    nodes = [NODE._replace(node=node, steps=[step]) for node in (1, 2, 3)]
    topic = TopicEvidence("t", 3, 300, 3000, HotPartition(0, 100), [1, 2, 3], replicas=3)
    findings = judge(Evidence(nodes, [topic]))
    assert [each.cause for each in findings] == found
    assert all("also wait on these nodes: 2, 3." in each.evidence[1] for each in findings)


def test_a_limit_that_seldom_bites_is_no_finding_and_excuses_no_consumer():
    seldom = Throttle("default", "fetch", held_s=5, lasted_s=600, ended_s_ago=0, bytes_per_s=None)
    (finding,) = judge(Evidence(groups=[BEHIND], throttles=[seldom]))
    assert finding.cause == "slow_consumer"
    (finding,) = judge(Evidence(groups=[BEHIND], throttles=[seldom._replace(held_s=500)]))
    assert (finding.cause, "consumer_byte_rate" in finding.remedy) == ("rate_limit", True)


@pytest.mark.parametrize(
    ("name", "word"),
    [("a b; $(reboot)", "a b; $(reboot)"), ("`reboot`", "NAME"), ("a\nb", "NAME"), ("-y", "NAME")],
)
def test_a_groups_name_cannot_add_to_a_command_that_an_operator_pastes(name, word):
    (finding,) = judge(Evidence(groups=[BEHIND._replace(group=name)]))
    command = re.findall("`(.*?)`", finding.remedy)[-1]
    assert shlex.split(command) == ["siltmq", "group", "reset", word, "t", "--to", "end"]


def test_evidence_is_the_same_after_its_way_between_nodes():
    def plain(value):
        return tuple(map(plain, value)) if isinstance(value, list | tuple) else value

    step = Step(fsync=Durations([1, 2], 3.0), devices=[Device("/data", 0.5, 0.1)])
    node = NODE._replace(steps=[step], disks=[Disk("/data", 9, 1)])
    assert plain(revived := revive(NodeEvidence, plain(node))) == plain(node)
    assert (revived.steps[0].fsync.samples, revived.disks[0].room_bytes) == (3, 1)


def test_every_command_and_setting_that_a_finding_names_exists():
    slow = times(100, 0.1)
    step = Step(0, 5, 5, 0, 100, 10**8, 10**8, 10**8, slow, 0, slow, slow, slow)
    ill = NODE._replace(
        setup=NODE.setup._replace(tiers=["warm", "cold"]),
        open_files=OpenFiles(99, 100, 100),
        steps=[step],
        disks=[Disk("/data", 9, 1, is_full=True)],
        braking_bytes=1,
    )
    topic = TopicEvidence("@acme:t", 2, 5000, 10**10, HotPartition(0, 5000, 9, 9, 9), [1], 3)
    groups = [BEHIND, BEHIND._replace(read_per_s=0), BEHIND._replace(probe=Probe(1, 0, 0, 3, True))]
    findings = judge(
        Evidence(
            nodes=[ill],
            topics=[topic],
            groups=groups,
            crowds=[Crowd("@acme:g", ["@acme:t"], 9, 2)],
            throttles=[Throttle("acme", way, 9, 9, 0, 1000) for way in ("produce", "fetch")],
        )
    )
    findings += judge(
        Evidence([NODE._replace(steps=[Step(produce=slow, fsync=times(9, 0.04))])], [topic])
    )
    assert len({finding.cause for finding in findings}) == 12
    text = " ".join(line for each in findings for line in (each.remedy, *each.evidence))
    commands = re.findall("`(siltmq .*?)`", text)
    assert len({name for command in commands for name in parse(command)}) >= 9
    settings = set(re.findall(r"\b[a-z]+(?:\.[a-z]+)+\b", text))
    of_clients = {"linger.ms", "max.partition.fetch.bytes"}
    assert settings - BROKER_SETTINGS.keys() - TOPIC_SETTINGS.keys() == of_clients


def test_the_manual_has_every_cause():
    manual = (ROOT / "docs/doctor.md").read_text()
    assert sorted(re.findall(r"^\| `(\w+)` \|.*\|.*\|$", manual, re.MULTILINE)) == sorted(Cause)


@pytest.mark.parametrize("is_share", [False, True])
def test_a_work_queue_that_stands_still_is_not_said_to_have_committed(is_share):
    (finding,) = judge(Evidence(groups=[BEHIND._replace(is_share=is_share, read_per_s=0)]))
    assert ("last commit" in " ".join(finding.evidence)) != is_share
