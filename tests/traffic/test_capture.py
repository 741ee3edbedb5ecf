import json
import random
import tracemalloc
import zlib
from collections import Counter

import pytest

from siltmq._errors import DamageError
from siltmq._traffic.capture import layout, reader
from siltmq._traffic.capture.reader import Capture
from siltmq._traffic.errors import TrafficError
from tests.support.traffic import message, refusal, traffic, write_capture


def test_partitions_that_were_read_one_after_another_come_back_in_order_of_time(path):
    chance = random.Random(1)
    written = [
        message(due_ms, b"%d" % index, partition=partition)
        for partition in range(5)
        for index, due_ms in enumerate(sorted(chance.choices(range(40), k=300)))
    ]
    read = list(Capture(write_capture(path, written, {"orders": 5}, per_block=7)))
    assert [each.due_ms for each in read] == sorted(each.due_ms for each in written)
    assert sorted(read, key=lambda each: each.partition) == written


def test_memory_stays_small_however_many_blocks_overlap(path, monkeypatch):
    monkeypatch.setattr(reader, "_BUFFERS_BYTES", 200_000)
    written = (message(ms, bytes(10_000), partition=p) for p in range(100) for ms in range(20))
    tracemalloc.start()
    try:
        write_capture(path, written, {"orders": 100}, per_block=20)
        assert sum(1 for _ in Capture(path)) == 2000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 10
    finally:
        tracemalloc.stop()


def test_a_cut_at_any_byte_keeps_the_blocks_before_it_and_is_reported(path):
    written = [message(ms, b"%d" % ms) for ms in range(6)]
    whole, counts = write_capture(path, written, per_block=2).read_bytes(), []
    assert not Capture(path).is_cut
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        try:
            capture = Capture(path)
        except TrafficError:
            assert not counts
            continue
        assert "cut off" in capture.warnings[0]
        assert list(capture) == written[: capture.messages]
        counts.append(capture.messages)
    assert list(dict.fromkeys(counts)) == [0, 2, 4, 6]


def test_a_change_of_any_byte_is_found_and_not_taken_for_a_cut(path):
    whole = write_capture(path, [message(0), message(1)], per_block=1).read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :])
        with pytest.raises(DamageError if at >= 12 else TrafficError):
            Capture(path)


def test_damage_other_formats_and_other_files_give_one_line(path):
    whole = write_capture(path, [message(0, b"value")]).read_bytes()
    path.write_bytes(whole.replace(b"value", b"valuE"))
    status, _, err = traffic("show", path)
    assert (status, "is damaged at byte" in err) == (1, True)
    path.write_bytes(whole[:8] + b"\x02" + whole[9:])
    assert "has format 2" in refusal("show", path)
    path.write_text("bootstrap.servers=kafka:9092")
    assert "is not a capture" in refusal("show", path)


def test_a_shape_has_the_sizes_the_key_spread_and_the_compressibility(path):
    chance = random.Random(2)
    keys = [
        None,
        b"",
        *(bytes([n]) for n in range(200)),
        b"ab",
        b"ba",
        b"customer-1",
        b"customer-2",
    ]

    def value(topic):
        if topic:
            return chance.randbytes(500)
        rows = [{"item": chance.randrange(1000), "state": "paid"} for _ in range(15)]
        return json.dumps(rows).encode()

    def outline(each):
        fields = each.key, each.value, *(part for header in each.headers for part in header)
        return each[:4], [None if field is None else len(field) for field in fields]

    def packed_bytes(messages, topic):
        return len(zlib.compress(b"".join(m.value or b"" for m in messages if m.topic == topic)))

    headers = [("trace", b"abc"), ("flag", None)]
    written = [message(n, value(n % 2), chance.choice(keys), topic=n % 2) for n in range(1000)]
    written += [message(1000, None, headers=headers), message(1001, b"")]
    read = list(Capture(write_capture(path, written, {"text": 1, "noise": 1}, is_shape=True)))

    assert list(map(outline, read)) == list(map(outline, written))
    pairs = {(before.key, after.key) for before, after in zip(written, read, strict=True)}
    assert len(pairs) == len({key for key, _ in pairs}) == len({key for _, key in pairs})
    for topic in (0, 1):
        assert packed_bytes(read, topic) == pytest.approx(packed_bytes(written, topic), rel=0.3)


def test_two_shapes_of_one_key_have_nothing_in_common(path):
    def key():
        (read,) = Capture(write_capture(path, [message(0, key=b"customer-1")], is_shape=True))
        return read.key

    assert key() != key()


def test_show_sums_a_capture_up_and_keeps_names_text(path):
    written = [message(n // 2, bytes(95), b"%05d" % n, partition=n % 4 // 3) for n in range(4000)]
    write_capture(path, written, {"[red]\x1b[2J": 2, "idle": 1})
    summary = traffic("show", path, "--json").json
    busy, idle = summary["topics"]
    assert (summary["span_ms"], summary["peak_messages_per_s"]) == (1999, 2000)
    assert Counter(each.partition for each in written) == {0: 3000, 1: 1000}
    assert (busy["size_bytes"], busy["median_bytes"], busy["skew"]) == (400_000, 100, 1.5)
    assert busy["keys"] == pytest.approx(4000, rel=0.1)
    assert (idle["messages"], idle["keys"], idle["skew"]) == (0, 0, None)
    assert r"[red]\x1b[2J" in traffic("show", path).out


@pytest.mark.parametrize(
    ("is_shape", "sizes", "body"),
    [
        (False, (-1, -1, 2**32 - 1), layout.HEADER_SIZES.pack(-8, -1)),
        (False, (1, 9, 0), b"short"),
        (True, (-1, 2**31 - 1, 0), bytes(9)),
        (True, (-1, -1, 1), bytes(9) + layout.HEADER_SIZES.pack(2**31 - 1, -1)),
    ],
)
def test_sizes_that_lie_under_a_right_checksum_are_damage(path, monkeypatch, is_shape, sizes, body):
    monkeypatch.setattr(
        layout, "entry", lambda *_: layout.ENTRY.pack(0, len(body), 0, 0, 0, *sizes) + body
    )
    with pytest.raises(DamageError, match="a block makes no sense"):
        list(Capture(write_capture(path, [message(0)], is_shape=is_shape)))


def test_a_description_that_is_nested_too_deeply_is_damage(path, monkeypatch):
    monkeypatch.setattr(layout.Source, "encode", lambda _: b"[" * 2000)
    with pytest.raises(DamageError, match="a frame makes no sense"):
        Capture(write_capture(path, []))
