"""What is left of a file's spans without the offsets that an object holds."""

import random
from functools import reduce

import pytest

from siltmq._kernels.crc import crc32c
from siltmq._kernels.spans import verify_span
from siltmq._storage.index.spans import GAPS, Span, renumbered
from siltmq._storage.positions import FIRST_SETTLED, offset_of, position_in
from siltmq._storage.settling.cover import CompactedError, Cover, cut
from tests.support.batches import build_batch, parse_batches

START = position_in(FIRST_SETTLED + 3, 1000)


def entry(queue, offsets, position=START, size=0, layout=0):
    return Span(queue, offsets[-1], 5, position, offsets[0], size, 0, layout, 0)


def span_of(offsets, bases):
    """Each batch has two records. Any offset that none has was removed by compaction."""
    batches = [build_batch([b"a", b"b"], base_offset=base, leader_epoch=0) for base in bases]
    data, has_gaps = b"".join(batches), 2 * len(bases) < len(offsets)
    crc = reduce(lambda crc, batch: crc32c(batch[:8], crc) | GAPS, batches, 0) if has_gaps else 0
    span = entry(1, offsets, size=len(data), layout=crc)
    assert verify_span(span.pack(), data)
    return span, data


@pytest.mark.parametrize("seed", range(20))
def test_the_offsets_outside_are_those_that_no_share_of_the_queue_has(seed):
    rng, shares = random.Random(seed), []
    for queue in (1, 2, 4):
        bounds = sorted(rng.sample(range(30), 7))
        shares += [(queue, range(*bounds[n : n + 2])) for n in range(6) if rng.random() < 0.5]
    cover = Cover(b"".join(entry(*share).pack() for share in shares))
    held = {(queue, offset) for queue, offsets in shares for offset in offsets}
    for queue in range(6):
        for _ in range(20):
            offsets = range(*sorted(rng.sample(range(32), 2)))
            parts = cover.outside(entry(queue, offsets))
            assert all(parts)
            left = [offset for offset in offsets if (queue, offset) not in held]
            assert [offset for part in parts for offset in part] == left


@pytest.mark.parametrize(
    ("bases", "parts", "kept"),
    [
        ([10, 12, 14, 16, 18], [range(10, 12), range(16, 20)], [[10], [16, 18]]),
        ([12, 16, 18], [range(14, 20)], [[16, 18]]),
        ([12, 16, 18], [range(10, 14), range(18, 20)], [[12], [18]]),
    ],
)
def test_each_part_of_a_span_verifies_by_itself(bases, parts, kept):
    span, data = span_of(range(10, 20), bases)
    for piece, part, its_bases in zip(cut(span, data, parts), parts, kept, strict=True):
        own = data[piece.position - START :][: piece.size]
        assert verify_span(piece.pack(), own)
        assert range(piece.base_offset, piece.last_offset + 1) == part
        assert [batch.records[0].offset for batch in parse_batches(own)] == its_bases


@pytest.mark.parametrize("part", [range(10, 12), range(10, 16)])
def test_a_part_that_would_end_in_a_gap_is_refused(part):
    with pytest.raises(CompactedError):
        list(cut(*span_of(range(10, 20), [12, 16, 18]), [part]))


def test_renumbering_changes_only_the_file_of_each_position():
    spans = [entry(queue, range(5), START + queue * 2**20) for queue in range(3)]
    number = FIRST_SETTLED + 0x010203
    moved = renumbered(b"".join(span.pack() for span in spans), number)
    assert [Span.at(moved, index) for index in range(3)] == [
        span._replace(position=position_in(number, offset_of(span.position))) for span in spans
    ]
