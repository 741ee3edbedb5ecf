import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.memtable import MemTable
from siltmq._kernels.spans import (
    SPAN_BYTES,
    index_frame,
    join_frames,
    keep_files,
    lie_within,
    verify_span,
)
from tests.kernels.small_shard import (
    MOST,
    SPAN,
    SmallShard,
    Span,
    entries_of,
    payload_of,
    policies_of,
    sorted_entries,
    spans_in,
)
from tests.support.batches import Record, build_batch

SEAM_BYTES = 56


@given(
    shapes=st.lists(
        st.tuples(st.integers(0, 1), st.integers(1, 3), st.sampled_from([-1, 0, 9, 999, 1000]))
    ),
    interval=st.sampled_from([0, 138, 146, 250, 4096]),
)
def test_neighbours_of_one_queue_share_an_entry_up_to_the_interval(shapes, interval):
    start, ends, batches, expected = 5 << 32, [0, 0], [], []
    position, first_stamp = start, 0
    for queue, count, time_ms in shapes:
        records = [Record(b"v", timestamp=time_ms)] * count
        batch = build_batch(records, base_offset=ends[queue], leader_epoch=4)
        stamp, offset = -77 if time_ms < 0 else time_ms, ends[queue]
        span = Span(queue, offset + count - 1, stamp, position, offset, len(batch), 4, 0, 0)
        is_close = (stamp < 0) == (first_stamp < 0) and abs(stamp - first_stamp) < 1000
        if (
            expected
            and expected[-1].queue == queue
            and expected[-1].size + span.size <= interval
            and is_close
        ):
            last = expected.pop()
            span = last._replace(
                last_offset=span.last_offset,
                newest_ms=max(last.newest_ms, stamp),
                size=last.size + span.size,
            )
        else:
            first_stamp = stamp
        expected.append(span)
        batches.append((queue, batch))
        ends[queue] += count
        position += len(batch)
    table = MemTable(SPAN_BYTES)
    index_frame(
        table, payload_of(batches), len(batches), start, 77, policies_of(interval_bytes=interval)
    )
    assert spans_in(sorted_entries(table)) == sorted(expected)


@given(st.lists(st.integers(0, 4)), st.sets(st.integers(0, 4)))
def test_only_entries_in_live_segments_are_kept(segments, live):
    spans = [
        Span(n, 0, 0, (segment << 32) + n, 0, 0, 0, 0, 0) for n, segment in enumerate(segments)
    ]
    unaligned = memoryview(b"\0" + b"".join(SPAN.pack(*span) for span in spans))[1:]
    expected = [span for span in spans if span.position >> 32 in live]
    assert spans_in(keep_files(unaligned, live)) == expected


def test_a_table_of_another_width_is_refused():
    with pytest.raises(ValueError, match="spans"):
        index_frame(MemTable(SPAN_BYTES + 8), b"", 0, 0, 0, policies_of())


def log_of(shapes, interval):
    """A log of frames of one or two batches, and its spans before and after joining."""
    shard = SmallShard()
    for queue, count, epoch, time_ms in shapes:
        shard.ledger.epoch += epoch
        shard.append(*[(queue, build_batch([Record(b"v", timestamp=time_ms)]))] * count, time_ms=7)
    entries = sorted_entries(shard.tables[0])
    joined = join_frames(entries, policies_of(interval_bytes=interval))
    return bytes(shard.log), spans_in(entries), spans_in(joined)


@given(
    shapes=st.lists(
        st.tuples(
            st.sampled_from([0, 0, 0, 1]),
            st.sampled_from([1, 1, 1, 2]),
            st.sampled_from([0, 0, 0, 1]),
            st.sampled_from([-1, 0, 0, 999, 1000, MOST]),
        )
    ),
    interval=st.sampled_from([0, 189, 190, 4096]),
)
def test_spans_with_only_a_frames_header_between_them_are_joined(shapes, interval):
    log, spans, joined = log_of(shapes, interval)
    expected, first_stamp = [], 0
    for span in spans:
        last = expected[-1] if expected else None
        if (
            last
            and (last.queue, last.epoch) == (span.queue, span.epoch)
            and span.position == last.position + last.size + SEAM_BYTES
            and (span.newest_ms < 0) == (first_stamp < 0)
            and abs(span.newest_ms - first_stamp) < 1000
            and last.size + SEAM_BYTES + span.size <= interval
        ):
            expected[-1] = last._replace(
                last_offset=span.last_offset,
                newest_ms=max(last.newest_ms, span.newest_ms),
                size=last.size + SEAM_BYTES + span.size,
                layout=last.layout + SEAM_BYTES,
                tags=last.tags | span.tags,
            )
        else:
            expected.append(span)
            first_stamp = span.newest_ms
    assert joined == expected
    for span in joined:
        assert verify_span(entries_of([span]), log[span.position : span.position + span.size])


def test_every_flipped_bit_in_the_batches_of_a_padded_span_is_found():
    log, parts, [span] = log_of([(0, 1, 0, 0)] * 3, 4096)
    for at in range(span.position, span.position + span.size):
        is_padding = not any(part.position <= at < part.position + part.size for part in parts)
        for bit in range(8):
            data = bytearray(log)
            data[at] ^= 1 << bit
            content = data[span.position : span.position + span.size]
            assert verify_span(entries_of([span]), content) == is_padding


offsets = st.sampled_from([-1, 0, 1, MOST - 1, MOST])
places = st.sampled_from([0, 9, 10, 19, 20, 2**32 - 1])


@given(st.lists(st.tuples(offsets, offsets, places | st.just(2**64 - 1), places), max_size=2))
def test_entries_lie_within_a_range_if_all_their_bytes_do_and_each_has_an_offset(rows):
    spans = [Span(1, last, 0, position, base, size, 0, 0, 0) for base, last, position, size in rows]
    expected = all(
        0 <= base <= last < MOST and 10 <= at <= 20 - size for base, last, at, size in rows
    )
    assert lie_within(entries_of(spans), 10, 20) == expected
