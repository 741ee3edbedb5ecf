"""Every client reads compacted topics: their gaps, empty batches and recompressed batches."""

import random
from dataclasses import replace

import pytest

from tests.clients.inspection import (
    AN_HOUR_AGO_MS,
    CODECS,
    create_topic,
    eventually,
    stored_batches,
)
from tests.clients.readers import READERS, fields, fill
from tests.support.batches import Record
from tests.support.process import BrokerProcess

COMPACT = {"cleanup.policy": "compact", "max.compaction.lag.ms": 1}
TOMBSTONE_MS = {"lingering": 86_400_000, "endless": 2**63 - 1, "brief": 0}
GAP_OFFSET = 5


def record(key, value, second=0):
    return Record(value, key, AN_HOUR_AGO_MS + 1000 * second, (("origin", b"of " + key),))


def history():
    """Batches that lose nothing, their front, their back and everything; tombstones come last."""
    filler = random.Random(1).randbytes(50_000).hex().encode()  # several blocks of every codec
    return [
        [record(b"whole", b"1")],
        [record(b"a", b"1", 1), record(b"large", filler, 3), record(b"b", b"1", 2)],
        [record(b"a", b"2", 4)],
        [record(b"c", b"1", 5), record(b"d", b"1", 6)],
        [record(b"b", b"2", 9), record(b"a", b"3", 7), record(b"b", None, 8)],
        [record(b"d", None, 10)],
        [record(b"c", None, 11)],
    ]


def survivors(batches, keeps_tombstones):
    sent = [each for records in batches for each in records]
    last = {each.key: replace(each, offset=offset) for offset, each in enumerate(sent)}
    left = [each for each in last.values() if keeps_tombstones or each.value is not None]
    return sorted(left, key=lambda each: each.offset)


@pytest.fixture(scope="module")
def compacted(tmp_path_factory):
    """A broker, and the records that are left in each of its topics."""
    plans = {
        f"{c}-{kind}": (c, kind, history()) for c in ("none", *CODECS) for kind in TOMBSTONE_MS
    }
    plans["emptied"] = "none", "brief", [[record(b"a", b"1")] * 7, [record(b"a", None)]]
    with BrokerProcess(tmp_path_factory.mktemp("broker"), {"log.cleaner.backoff.ms": 50}) as broker:
        left = {}
        for topic, (codec, kind, batches) in plans.items():
            create_topic(broker, topic, 1, COMPACT | {"delete.retention.ms": TOMBSTONE_MS[kind]})
            fill(broker, topic, batches, codec)
            left[topic] = survivors(batches, kind != "brief")

        def stored(topic):
            return [each for batch in stored_batches(broker, topic) for each in batch.records]

        eventually(lambda: all(stored(topic) == left[topic] for topic in left))
        yield broker, left
    assert "Traceback" not in broker.log


@pytest.mark.parametrize(
    ("offset", "max_bytes"),
    [(0, 1 << 20), (GAP_OFFSET, 1)],
    ids=["from the start", "from a gap, one batch at a time"],
)
@pytest.mark.parametrize("read", READERS)
def test_a_client_reads_what_is_left_and_reaches_the_end(compacted, read, offset, max_bytes):
    broker, left = compacted
    readings = read(broker.bootstrap_servers, max_bytes, [(topic, offset) for topic in left])
    for (topic, records), reading in zip(left.items(), readings, strict=True):
        expected = [fields(r.offset, r.timestamp, r.key, r.value, r.headers) for r in records]
        assert reading == [each for each in expected if each[0] >= offset], topic


def test_the_topics_have_the_shapes_that_clients_must_cope_with(compacted):
    broker, left = compacted
    for codec in CODECS:
        batches = stored_batches(broker, f"{codec}-brief")
        assert batches[1].codec.replace("xerial", "snappy") == codec
        assert [each.offset for each in batches[1].records] == [2]
        assert not any(b.base_offset <= GAP_OFFSET <= b.last_offset for b in batches if b.records)
        assert (batches[-1].records, batches[-1].last_offset) == ([], 11)
    assert left["emptied"] == []
