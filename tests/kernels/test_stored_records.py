import random

import pytest

from siltmq._kernels.shortlist import Shortlist
from siltmq._kernels.stored_records import StoredRecords
from tests.kernels.garbage import mangle
from tests.kernels.key_model import WORDS, keys_of, random_record
from tests.support.batches import HEADER_BYTES, Record, build_batch, encode_record

ANY = (2**63 - 1,) * 3
LOG_APPEND_TIME, CONTROL = 0x08, 0x20


def stored(records, **fields):
    batch = build_batch(records, **fields)
    return StoredRecords(batch, batch[HEADER_BYTES:])


@pytest.mark.parametrize("count", [1, 63, 64, 65, 200])
def test_records_are_found_by_offset_and_key_among_gaps(count):
    rng = random.Random(count)
    by_offset = {n: random_record(rng) for n in sorted(rng.sample(range(100, 400), count))}
    base_ms = next(iter(by_offset.values())).timestamp
    payload = b"".join(encode_record(each, n - 100, base_ms) for n, each in by_offset.items())
    records = stored(by_offset.values(), base_offset=100, payload=payload)
    for offset in range(99, 401):
        for key in (None, *WORDS):
            record, wanted = by_offset.get(offset), None
            if record and (key is None or key in keys_of(record)):
                headers = [(name.encode(), value) for name, value in record.headers]
                size = len(record.value or b"")
                wanted = record.timestamp, record.key, record.value, headers, size, True
            assert records.record(offset, key, 1000, 9) == wanted

    shortlist = Shortlist(500, -1, ANY)
    ranks = [(each.timestamp, 7, n, n) for n, each in by_offset.items() if 150 <= n < 350]
    assert records.offer(shortlist, 7, 150, 350) == bool(ranks)
    assert shortlist.ranked() == sorted(ranks, reverse=True)


@pytest.mark.parametrize(
    ("record", "cut"),
    [
        (Record(b"12345", b"k", 0), (0, b"k", b"1234", [], 5, False)),
        (Record(b"1234", b"12345", 0), (0, b"1234", b"1234", [], 4, False)),
        (Record(None, None, 0, [("a", b"12")] * 2), (0, None, None, [(b"a", b"12")], 0, False)),
        (Record(None, None, 0, [("", None)] * 3), (0, None, None, [(b"", None)] * 2, 0, False)),
    ],
)
def test_a_record_is_cut_to_the_limits(record, cut):
    assert stored([record]).record(0, record.key, 4, 2) == cut


def test_a_batchs_flags_decide_its_times_and_whether_it_holds_messages():
    record = Record(b"v", timestamp=1)
    assert stored([record], flags=LOG_APPEND_TIME, max_timestamp=9).record(0, None, 9, 9)[0] == 9
    assert stored([record], flags=CONTROL).record(0, None, 9, 9) is None


def test_mangled_records_give_only_bytes_of_the_batch():
    rng = random.Random(0)
    batch = build_batch([random_record(rng) for _ in range(9)])
    for _ in range(2000):
        body = mangle(rng, batch[HEADER_BYTES:])
        if found := StoredRecords(batch, body).record(rng.randrange(9), None, 99, 9):
            assert all((field or b"") in body for field in found[1:3])
