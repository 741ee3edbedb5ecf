import random

import pytest
from crc32c import crc32c
from hypothesis import given
from hypothesis import strategies as st

from siltmq._kernels.frame import HEADER_BYTES, FrameBuffer, checksum_batches, list_batches
from siltmq._kernels.ledger import Ledger
from siltmq._kernels.validation import validate
from tests.kernels.garbage import mangle
from tests.kernels.small_shard import LOTS, inflate_a_little, payload_of, route_of, writes_of
from tests.support import batches
from tests.support.batches import build_batch

PAYLOAD = payload_of([(1, build_batch([b"one"])), (2, build_batch([b"two", b"three"]))])
contents = st.lists(
    st.tuples(st.integers(0, 2**32 - 1), st.binary().map(lambda value: build_batch([value])))
)


def fill(frame, batch):
    writes = writes_of([(0, batch)])
    writes.route({"t": route_of(1, first_queue=9)}, False)
    validate(writes, inflate_a_little)
    Ledger().admit(writes, 0, 0, frame, LOTS, 0, 0)


@given(contents)
def test_each_batch_is_listed_with_its_queue(content):
    payload = payload_of(content)
    listed = list_batches(payload, len(content))
    assert [(queue, payload[start : start + size]) for queue, start, size in listed] == content


@given(contents, st.integers(0, 2**32 - 1))
def test_the_checksum_covers_the_batch_headers_and_the_queues(content, crc):
    covered = payload_of([(queue, batch[: batches.HEADER_BYTES]) for queue, batch in content])
    assert checksum_batches(payload_of(content), len(content), crc) == crc32c(covered, crc)


def test_a_payload_that_counts_no_batches_is_covered_whole():
    assert checksum_batches(PAYLOAD, 0, 0) == crc32c(PAYLOAD)


def test_every_flipped_bit_fails_the_checksum_of_the_frame_or_of_its_batch():
    crc = checksum_batches(PAYLOAD, 2, 0)
    assert list_batches(PAYLOAD, 2, True) == []
    for bit in range(8 * len(PAYLOAD)):
        damaged = bytearray(PAYLOAD)
        damaged[bit // 8] ^= 1 << bit % 8
        assert checksum_batches(damaged, 2, 0) != crc or list_batches(damaged, 2, True), bit


def test_a_walk_over_garbage_stays_inside_the_payload():
    rng = random.Random(1)
    for _ in range(3000):
        payload, count = mangle(rng, PAYLOAD), rng.choice((1, 2, 3, 30, 2**32 - 1, 2**62))
        checksum_batches(payload, count, 0)
        listed = list_batches(payload, count)
        assert len(listed) <= count
        assert all(start + size <= len(payload) - 4 * count for _, start, size in listed)


def test_an_empty_frame_is_only_room_for_the_header():
    assert len(FrameBuffer().take()) == HEADER_BYTES


def test_a_buffer_holds_nothing_of_its_last_frame():
    frame = FrameBuffer()
    for size in (100, 5, 5000):
        batch = build_batch([bytes(size)], leader_epoch=0)
        fill(frame, batch)
        assert (frame.count, frame.size) == (1, HEADER_BYTES + len(batch))
        assert frame.take()[HEADER_BYTES:] == payload_of([(9, batch)])


def test_a_buffer_does_not_move_under_a_view_of_it():
    frame = FrameBuffer()
    with frame.take(), pytest.raises(BufferError):
        fill(frame, build_batch([b"v"]))
