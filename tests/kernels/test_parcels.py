"""The kernels that take held records out of a batch, and carry them through buckets."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.parcels import Parcels, word_of_key
from siltmq._kernels.validation import validate
from tests.kernels.garbage import mangle
from tests.kernels.small_shard import inflate_a_little, route_of, writes_of
from tests.support.batches import Record, build_batch, parse_records

NOW_MS, TOPIC, QUEUE, OFFSET = 1_800_000_000_000, 7, 9, 1000
OWN = ("silt-delay-ms", "silt-deliver-at", "silt-origin-offset", "silt-sent-at")
fields = st.none() | st.binary(max_size=40)
names = st.sampled_from(["a", "", "silt-tag", "silt-keys", "silt-sent-at"])
records = st.builds(
    lambda value, key, timestamp, headers, delay_ms: Record(
        value, key, timestamp, (*headers, ("silt-delay-ms", b"%d" % delay_ms))
    ),
    fields,
    fields,
    st.integers(-1, 2**50),
    st.lists(st.tuples(names, fields), max_size=3),
    st.sampled_from([0, 1, 1, 5000]),
)


def parcels_of(sent):
    writes = writes_of([(0, build_batch(sent))])
    writes.may_hold, writes.arrival_ms, writes.max_delay_ms = True, NOW_MS, 10**9
    writes.route({"t": route_of(1)}, False)
    validate(writes, inflate_a_little)
    assert not writes.refused
    parcels = writes.parcels or Parcels()
    parcels.address(0, len(parcels), TOPIC, QUEUE, OFFSET)
    return parcels


def stored(batches):
    """With the offsets that a ledger would give them."""
    data, offset = b"", 0
    for batch, count, _ in batches:
        data, offset = data + offset.to_bytes(8) + batch[8:], offset + count
    return data


def delay_of(record):
    return int(record.headers[-1][1])


@given(st.lists(records, min_size=1, max_size=12), st.integers(0, 2**12), st.integers(1, 400))
def test_a_record_comes_out_of_its_buckets_as_it_went_in_unless_it_is_marked(sent, marks, limit):
    parcels = parcels_of(sent)
    held = [(OFFSET + index, each) for index, each in enumerate(sent) if delay_of(each)]
    data = stored(parcels.for_bucket([(0, len(held))], limit))
    for (_, record), kept in zip(held, parse_records(data), strict=True):
        lists = [value or b"" for name, value in record.headers if name == "silt-keys"]
        keys = [record.key, *filter(None, b" ".join(lists).split(b" "))]
        words = [word_of_key(TOPIC, key) for key in keys if key is not None]
        assert dict(kept.headers).get("silt-keys", b"").split() == words
        assert kept.timestamp == NOW_MS + delay_of(record)

    loaded = Parcels()
    assert loaded.load(data, 0, 99, marks.to_bytes(2, "little"), 0) == len(held)
    left = [each for index, each in enumerate(held) if not marks >> index & 1]
    runs = loaded.runs(0, len(loaded))
    times = [at_ms - NOW_MS for first, end, at_ms, *_ in runs for _ in range(first, end)]
    assert times == [delay_of(record) for _, record in left]
    assert parse_records(stored(loaded.for_queue([(0, len(loaded))], limit, NOW_MS + 9))) == [
        Record(
            record.value,
            record.key,
            NOW_MS + 9,
            (
                *(header for header in record.headers if header[0] not in OWN),
                ("silt-deliver-at", b"%d" % (NOW_MS + delay_of(record))),
                ("silt-origin-offset", b"%d" % origin),
                ("silt-sent-at", b"%d" % record.timestamp),
            ),
            offset,
        )
        for offset, (origin, record) in enumerate(left)
    ]


def test_garbage_is_read_within_its_bounds():
    sent = [Record(b"v" * 20, b"k", 5, (("silt-keys", b"a b"), ("silt-delay-ms", b"7")))] * 3
    data, rng, outcomes = (
        stored(parcels_of(sent).for_bucket([(0, 3)], 999)),
        random.Random(1),
        set(),
    )
    for _ in range(3000):
        parcels = Parcels()
        try:
            parcels.load(mangle(rng, data), 0, 99, b"", 0)
        except ValueError:
            continue
        outcomes.add(sum(count for _, count, _ in parcels.for_queue([(0, len(parcels))], 999, 1)))
    assert outcomes == {0, 1, 2, 3}


def test_an_index_past_the_end_is_refused():
    with pytest.raises(IndexError):
        Parcels().for_bucket([(0, 1)], 100)
