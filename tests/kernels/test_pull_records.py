"""The kernel against the Python that it stands in for."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siltmq._records.batch import NewRecord, build_messages
from siltmq._rocketmq.ids import pack_host
from siltmq._rocketmq.message import MAX_HEADERS
from siltmq._rocketmq.remoting.wire.records import Source, encode_batches
from tests.support.awkward_records import records
from tests.support.batches import CONTROL, LOG_APPEND_TIME, Record, build_batch
from tests.support.rocketmq_records import decode_records

SOURCE = Source("t", 3, pack_host("127.0.0.1", 9876), 2**31 - 1, "0123456789ABCDEF")
ANY = 1 << 30


def at(offset, batch):
    return offset.to_bytes(8) + batch[8:]


def assert_as_in_python(sent, source=SOURCE, first=2**29 - 2):
    data, count, end = encode_batches(source, at(first, build_messages(sent)), 0, ANY, ANY)
    model = b"".join(source.encode(offset, each) for offset, each in enumerate(sent, first))
    assert decode_records(data) == decode_records(model)
    assert (len(data), count, end) == (len(model), len(sent), first + len(sent))


@settings(max_examples=150)
@given(st.lists(records, min_size=1, max_size=4), st.sampled_from(["10.0.0.1", "::1"]))
def test_any_record_is_written_as_python_writes_it(sent, host):
    assert_as_in_python(sent, SOURCE._replace(store_host=pack_host(host, 1)))


def test_text_is_told_from_other_bytes_as_python_does():
    leads = range(0xBF, 0xF7)
    tails = [
        bytes([second]) + b"\x80" * more
        for second in (0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0)
        for more in range(3)
    ]
    texts = [bytes([byte]) for byte in range(256)] + [
        bytes([lead]) + tail for lead in leads for tail in tails
    ]
    assert_as_in_python([NewRecord(0, text, b"v", [(text, b"v")]) for text in texts])


@pytest.mark.parametrize("size", [8100, 8185, 8186, 8200, 40_000])
def test_long_keys_and_headers_fit_or_are_passed_on(size):
    sent = [NewRecord(0, None, b"", [(b"\xff" * size, b"v")]), NewRecord(0, b"k" * size, b"")]
    sent += [NewRecord(0, None, b"", [(b"\xff" * (size // 64 - 5), b"\xff")] * n) for n in (64, 65)]
    assert_as_in_python(sent)


def test_the_usual_records_of_both_kinds_of_producer_never_reach_python():
    class Unhelpful(Source):
        def encode(self, offset, fields):
            raise AssertionError(fields)

    own = [
        (b"silt-tag", b"t"),
        (b"silt-id", b"A"),
        (b"silt-born", b"5 shop"),
        (b"silt-rmq-DELAY", b"3"),
        (b"silt-rmq-MSG_REGION", b"north"),
    ]
    sent = [NewRecord(0, b"k", b"v", own), NewRecord(0, b"\0\xff", None, [(b"n", b"\0\0\0\1")] * 2)]
    assert encode_batches(Unhelpful(*SOURCE), build_messages(sent), 0, ANY, ANY).message_count == 2


@pytest.mark.parametrize(
    ("offset", "max_count", "room", "offsets", "end"),
    [
        (0, 9, 9, [10, 11, 12, 20, 21], 25),
        (11, 9, 9, [11, 12, 20, 21], 25),
        (11, 2, 9, [11, 12], 20),
        (12, 9, 2, [12, 20], 21),
        (13, 9, 0, [20], 21),
        (22, 9, 9, [], 25),
        (30, 9, 9, [], 30),
    ],
)
def test_it_starts_at_the_offset_and_stops_at_either_limit(offset, max_count, room, offsets, end):
    batches = build_batch([b"v"] * 3, base_offset=10) + build_batch(
        [b"m"], base_offset=13, flags=CONTROL
    )
    batches += build_batch([b"v"] * 2, base_offset=20, last_offset_delta=4)
    size = len(SOURCE.encode(0, NewRecord(0, None, b"v")))
    encoded = encode_batches(SOURCE, batches, offset, max_count, room * size)
    assert [each.offset for each in decode_records(encoded.data)] == offsets
    assert encoded[1:] == (len(offsets), end)


def test_the_time_of_arrival_counts_where_the_topic_stamps_it():
    batch = build_batch([Record(b"v", timestamp=5)], flags=LOG_APPEND_TIME, max_timestamp=99)
    assert decode_records(encode_batches(SOURCE, batch, 0, 1, ANY).data)[0].stored_ms == 99


def test_a_record_with_countless_headers_ends_the_reply():
    crowded = NewRecord(0, None, b"v", [(b"", None)] * 2 * MAX_HEADERS)
    encoded = encode_batches(SOURCE, build_messages([crowded] * 2), 0, ANY, ANY)
    assert encoded[1:] == (1, 1)
    assert decode_records(encoded.data)[0].properties["silt-omitted-headers"] == "true"


def test_batches_that_are_cut_or_compressed_are_refused():
    batch = build_batch([b"value"])
    for wrong in batch[:-1], build_batch([b"v"], codec="lz4"), build_batch([b"v"], payload=b"\x7e"):
        with pytest.raises(ValueError, match="not a"):
            encode_batches(SOURCE, wrong, 0, ANY, ANY)
