from dataclasses import replace

import pytest

from bench import jvm
from bench.brokers import Rocketmq, launched
from bench.pinned import BenchError
from bench.plan import Plan, WireProtocol
from bench.workloads import select
from tests.support import programs


def peers(names, protocol=None):
    chosen = select(names, protocol)
    return [(each.name, each.peer) for workload in chosen for each in workload.comparisons]


def test_a_protocol_picks_only_the_workloads_that_its_client_drives():
    assert sorted(peers([], WireProtocol.ROCKETMQ)) == [
        ("backlog", "rocketmq"),
        ("bulk", "rocketmq"),
        ("durable", "rocketmq-fsync"),
        ("start", "rocketmq"),
        ("wide", "rocketmq"),
    ]
    assert peers(["bulk"]) == [("bulk", "kafka"), ("bulk", "rocketmq")]
    assert peers(["bulk"], WireProtocol.KAFKA) == [("bulk", "kafka")]
    assert peers(["backlog-unsettled"]) == [("backlog-unsettled", "kafka")]


@pytest.mark.parametrize("name", ["bulk", "wide", "durable", "backlog"])
def test_both_sides_fsync_or_neither_does(name):
    (workload,) = select([name], WireProtocol.ROCKETMQ)
    sides = getattr(workload.trial, "backlog", workload.trial)
    ours = sides.ours.settings.get("flush.mode", "sync") == "sync"
    theirs = sides.theirs.settings.get("flushDiskType") == "SYNC_FLUSH"
    assert ours == theirs == (name == "durable")


def test_a_workload_differs_between_the_protocols_only_in_its_peer():
    by_kafka, by_rocketmq = (workload.trial for workload in select(["durable-java", "durable"])[1:])
    assert replace(by_rocketmq, theirs=by_kafka.theirs) == by_kafka


def test_rocketmqs_client_has_the_version_of_the_peer():
    assert programs.rocketmq_version(jvm.ROCKETMQ_POM) == programs.rocketmq_version()


def test_rocketmq_is_not_launched_on_the_machines_own_network(tmp_path):
    plan = Plan(tmp_path, protocol=WireProtocol.ROCKETMQ)
    with pytest.raises(BenchError, match="network of its own"), launched(Rocketmq(), plan):
        pass
