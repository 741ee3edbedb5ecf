import pytest

from bench import loads
from bench.brokers import Rocketmq, launched
from bench.errors import BenchError
from bench.java import jvm
from bench.plan import Plan, WireProtocol
from bench.targets import TARGETS
from bench.workloads import ROW_KEYS, select
from tests.support import programs
from tests.support.batches import Record, build_batch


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


def test_a_family_picks_its_own_comparisons():
    assert peers(["failover"]) == [("replicated", "kafka"), ("replicated", "kafka-3s")]
    assert len(peers(["replicated"])) == 3
    assert len(peers(["scale"])) == 4


def test_every_row_has_one_source_and_every_target_a_row():
    assert len(set(ROW_KEYS)) == len(ROW_KEYS)
    chosen = select([], only_targets=True)
    assert {key for workload in chosen for key in workload.keys} >= TARGETS.keys()
    assert all(TARGETS.keys() & workload.keys for workload in chosen)


@pytest.mark.parametrize("protocol", WireProtocol)
@pytest.mark.parametrize("name", ["bulk", "wide", "durable", "backlog"])
def test_both_sides_fsync_or_neither_does(name, protocol):
    trial = select([name], protocol)[0].trial
    sides = vars(trial.backlog) if name == "backlog" else trial.brokers
    ours = sides["ours"].settings.get("flush.mode", "sync") == "sync"
    fsyncing = {("flushDiskType", "SYNC_FLUSH"), ("log.flush.interval.messages", "1")}
    assert ours == bool(fsyncing & sides["theirs"].settings.items()) == (name == "durable")


@pytest.mark.parametrize("name", ["BULK", "WIDE", "DURABLE"])
def test_a_raw_load_is_that_of_the_java_client(name):
    raw, java = getattr(loads, name), getattr(loads, f"JAVA_{name}")
    shape = raw.shape
    for field in ("message_bytes", "partitions", "keyed"):
        assert getattr(shape, field) == getattr(java, field)
    assert raw.tail == java.tail
    if java.window:
        assert raw.producers * 5 * shape.request_batches * shape.batch_messages == java.window
    else:
        record = Record(bytes(java.message_bytes), key=bytes(4) if java.keyed else None)
        full, more = (len(build_batch([record] * (shape.batch_messages + n))) for n in (0, 1))
        assert full <= java.kafka_settings["batch.size"] < more


def test_rocketmqs_client_has_the_version_of_the_peer():
    assert programs.rocketmq_version(jvm.ROCKETMQ_POM) == programs.rocketmq_version()


def test_rocketmq_is_not_launched_on_the_machines_own_network(tmp_path):
    plan = Plan(tmp_path, protocol=WireProtocol.ROCKETMQ)
    with pytest.raises(BenchError, match="network of its own"), launched(Rocketmq(), plan):
        pass
