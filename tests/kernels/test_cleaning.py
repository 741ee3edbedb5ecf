from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.cleaning import SLOT_BYTES, Cleaner
from siltmq._kernels.filling import Filler
from siltmq._kernels.pieces import UnsoundError, select
from siltmq._kernels.spans import verify_span
from siltmq._records.compression import Inflater, deflate
from tests.kernels.small_shard import (
    JOB,
    LOTS,
    MOST,
    SHARE,
    entries_of,
    lay_down,
    ledger_of,
    policies_of,
    spans_in,
)
from tests.support.batches import (
    DELETE_HORIZON,
    LOG_APPEND_TIME,
    Record,
    build_batch,
    parse_batches,
)

ALLOWANCE_MS = 5
QUEUES = (1, 2)


class File:
    """Some queues' batches, compacted in place round by round."""

    def __init__(self, batches):
        self.data, self.spans = lay_down(batches)
        self.shares = []
        self.ledger = ledger_of(dict.fromkeys(QUEUES, (0, LOTS, 0)))

    def batches(self, queue):
        own = [span for span in self.spans if span.queue == queue]
        return parse_batches(b"".join(map(self.content, own)))

    def content(self, span):
        return self.data[span.position : span.position + span.size]

    def compact(self, now_ms=0, slots=99, tombstone_ms=10, is_late=False, old_ms=MOST):
        starts = [(queue, self.ledger.clean_offset(queue)) for queue in QUEUES]
        jobs = b"".join(JOB.pack(q, at, at, LOTS, old_ms, tombstone_ms, 1, 0) for q, at in starts)
        table = memoryview(bytearray(slots * SLOT_BYTES))
        cleaner = Cleaner(memoryview(bytearray(jobs)), table, now_ms, now_ms, Inflater(), deflate)
        for pieces in self._steps(cleaner.dirty_lane):
            cleaner.note(pieces)
        cleaner.drop_idle_jobs()
        cleaner.finish_by(now_ms + ALLOWANCE_MS)
        filler = Filler(0, 0)
        parts = [bytes(filler.copy(each, cleaner)) for each in self._steps(cleaner.output_lane)]
        rest, shares, spans = filler.finish()
        self.data, self.spans = b"".join([*parts, rest]), spans_in(spans)
        self.shares = list(SHARE.iter_unpack(shares))
        while not cleaner.record_progress(self.ledger, now_ms + ALLOWANCE_MS + is_late, 1, True):
            pass

    def _steps(self, lanes):
        entries = entries_of(self.spans)
        for _, pieces in select(entries, self.ledger, policies_of(), 400, False, lanes):
            pieces.find_in(self.data)
            yield pieces


def note(batches, start, room):
    """Where each key from `start` on last occurs, and how far that got."""
    last, noted = {}, start
    for batch in batches:
        for record in batch.records:
            if record.offset >= start and record.key is not None:
                if record.key not in last and len(last) == room:
                    return last, record.offset, True
                last[record.key] = record.offset
        noted = max(noted, batch.last_offset + 1)
    return last, noted, False


def horizon_of(batch):
    return batch.base_timestamp if batch.flags & DELETE_HORIZON else None


def clean(batch, last, start, noted, now_ms, new_horizon):
    """A batch's records and horizon after a round, and whether that horizon is new."""
    horizon = horizon_of(batch)

    def is_dead(record):
        if record.key is None or record.offset >= noted:
            return False
        has_expired = horizon is not None and horizon <= now_ms and record.offset < start
        return last.get(record.key, -1) > record.offset or (record.value is None and has_expired)

    kept = [record for record in batch.records if not is_dead(record)]
    deletes = [r.offset for r in kept if r.key is not None and r.value is None and r.offset < noted]
    if deletes and (horizon is None or deletes[-1] >= start):
        return kept, new_horizon, True
    return kept, horizon if deletes else None, False


records = st.builds(
    Record,
    st.sampled_from([None, b"", b"value"]),
    st.sampled_from([None, b"", b"a", b"b", b"c", b"a long key, of several words"]),
    st.sampled_from([-(2**63), -1, 0, 7, 1_800_000_000_000, MOST]),
    st.sampled_from([(), (("h", b"1"), ("", None))]),
)
shapes = st.tuples(
    st.sampled_from(QUEUES),
    st.lists(records, min_size=1, max_size=4),
    st.sampled_from([1, 1, 1, 16, 33]),
    st.sampled_from(["none", "none", "gzip", "xerial", "lz4", "zstd"]),
    st.sampled_from([0, 0, LOG_APPEND_TIME, DELETE_HORIZON]),
    st.booleans(),
)
rounds = st.tuples(
    st.sampled_from([0, 14, 15]),
    st.sampled_from([2, 4, 99]),
    st.sampled_from([0, 10, MOST]),
    st.booleans(),
)


@given(st.lists(shapes, max_size=10), st.lists(rounds, min_size=1, max_size=5))
def test_each_round_leaves_what_the_model_does(shapes, rounds):
    ends, epoch, built, epochs = dict.fromkeys(QUEUES, 0), 0, [], {}
    for queue, some, repeats, codec, flags, is_new_epoch in shapes:
        epoch += is_new_epoch
        fields = {"base_offset": ends[queue], "leader_epoch": epoch, "producer_id": 5}
        built.append((queue, build_batch(some * repeats, codec=codec, flags=flags, **fields)))
        epochs |= {(queue, ends[queue] + n): epoch for n in range(len(some) * repeats)}
        ends[queue] += len(some) * repeats

    file, now_ms = File(built), 0
    for pause_ms, slots, tombstone_ms, is_late in rounds:
        now_ms += pause_ms
        before = {queue: (file.batches(queue), file.ledger.clean_offset(queue)) for queue in QUEUES}
        file.compact(now_ms, slots, tombstone_ms, is_late)

        room, is_full = 3 * slots // 4, False
        new_horizon = min(MOST, now_ms + ALLOWANCE_MS + tombstone_ms) if tombstone_ms else now_ms
        for queue, (batches, start) in before.items():
            last, noted, is_full = ({}, start, True) if is_full else note(batches, start, room)
            room -= len(last)
            after = {batch.base_offset: batch for batch in file.batches(queue) if batch.records}
            has_new_horizon, purge_ms = False, MOST
            for old in batches:
                kept, horizon, is_new = clean(old, last, start, noted, now_ms, new_horizon)
                has_new_horizon |= is_new
                if not kept:
                    continue
                new = after.pop(old.base_offset)
                if old.base_offset >= noted:
                    assert new.records == old.records
                    continue
                assert (new.records, horizon_of(new)) == (kept, horizon)
                assert new.max_timestamp == max(record.timestamp for record in kept)
                changing = {"flags": 0, "base_timestamp": 0, "max_timestamp": 0, "records": []}
                assert replace(new, **changing) == replace(old, **changing)
                purge_ms = purge_ms if horizon is None else min(purge_ms, horizon)
            assert not after
            assert min([MOST, *(s[-1] for s in file.shares if s[0] == queue)]) == purge_ms
            is_withheld = is_late and has_new_horizon and tombstone_ms
            assert file.ledger.clean_offset(queue) == (start if is_withheld else noted)

        assert all(verify_span(entries_of([span]), file.content(span)) for span in file.spans)
        covered = [
            ((span.queue, offset), span.epoch)
            for span in file.spans
            for offset in range(span.base_offset, span.last_offset + 1)
        ]
        assert covered == sorted(epochs.items())


def one_record_each(*records):
    return File((1, build_batch([r], base_offset=n, leader_epoch=0)) for n, r in enumerate(records))


def test_noting_stops_at_the_first_span_that_is_too_young():
    file = one_record_each(*(Record(b"v", b"k", time_ms) for time_ms in (1, 50, 51, 2)))
    file.compact(old_ms=50)
    assert [batch.base_offset for batch in file.batches(1)] == [1, 2, 3]
    assert file.ledger.clean_offset(1) == 2


def test_noting_stops_at_offsets_that_it_was_not_given():
    file = one_record_each(*[Record(b"v", b"k")] * 4)
    del file.spans[1]
    file.compact()
    assert file.ledger.clean_offset(1) == 1


def test_every_flipped_bit_in_a_span_with_gaps_is_found():
    file = one_record_each(*(Record(b"v", key) for key in (b"a", b"a", b"b", b"b", b"c")))
    file.compact()
    [span] = file.spans
    assert span.has_gaps
    sound = file.data
    for bit in range(8 * len(sound)):
        file.data = (int.from_bytes(sound) ^ 1 << bit).to_bytes(len(sound))
        assert not verify_span(entries_of([span]), file.data)
        with pytest.raises(UnsoundError):
            file.compact()


@pytest.mark.parametrize("table", [bytes(99 * SLOT_BYTES), bytearray(SLOT_BYTES)])
def test_a_table_that_is_read_only_or_too_small_is_refused(table):
    with pytest.raises(ValueError, match="table"):
        Cleaner(bytearray(), table, 0, 0, Inflater(), deflate)
