"""The entries of the queue index, and the walk over the batches that one stands for."""

from . cimport batch as b
from .crc cimport extend_crc
from .frame cimport FRAME_HEADER_BYTES, BatchWalk
from .memory cimport Vector, View, load32, load64
from .memtable cimport Entry, MemTable
from .policies cimport Policies

SPAN_BYTES = sizeof(Span)

cdef enum:
    # A span expires whole, so this is how exact retention is.
    CLOSE_MS = 1000
    # Between a frame's only batch and the next frame's first: its label, and a header.
    SEAM_BYTES = FRAME_HEADER_BYTES + 8


cdef int64_t stamp_of(const uint8_t* batch, int64_t arrival_ms) noexcept nogil:
    """A batch's part in its span's `newest_ms`."""
    cdef int64_t newest_ms = load64(batch + b.MAX_TIMESTAMP)
    return newest_ms if newest_ms >= 0 else -max(arrival_ms, 1)


cdef bint are_close(int64_t stamp, int64_t other) noexcept nogil:
    """Whether batches with these stamps may share a span."""
    return (stamp < 0) == (other < 0) and -CLOSE_MS < stamp - other < CLOSE_MS


cdef uint32_t extend_offsets_crc(uint32_t crc, const uint8_t* batch) noexcept nogil:
    return extend_crc(crc, batch + b.BASE_OFFSET, 8) | <uint32_t>1 << 31


cdef bint begin_walk(Walk* walk, const Span* span, const uint8_t* data) noexcept nogil:
    """A batch's own CRC leaves out its base offset, so the span has to vouch for that."""
    cdef bint has_gaps = offsets_crc_of(span) != 0
    walk[0] = Walk(data, 0, span.size, padding_of(span), span.base_offset, span.epoch, has_gaps)
    cdef Walk ahead = walk[0]
    cdef uint32_t crc = 0
    while ahead.has_gaps and ahead.left and next_batch(&ahead):
        crc = extend_offsets_crc(crc, ahead.batch)
    return crc == offsets_crc_of(span)


cdef inline bint is_at_batch(Walk* walk) noexcept nogil:
    walk.size = b.batch_size(walk.batch, walk.left)
    return walk.size and (walk.has_gaps or load64(walk.batch + b.BASE_OFFSET) == walk.offset)


cdef bint next_batch(Walk* walk) noexcept nogil:
    """Call it while bytes are left. False if they don't start with the next batch."""
    walk.batch += walk.size
    if not is_at_batch(walk):
        if min(walk.padding, walk.left) < SEAM_BYTES:
            return False
        walk.batch += SEAM_BYTES
        walk.left -= SEAM_BYTES
        walk.padding -= SEAM_BYTES
        if not is_at_batch(walk):
            return False
    walk.left -= walk.size
    walk.offset = <int64_t>(
        <uint64_t>load64(walk.batch + b.BASE_OFFSET) + <uint64_t>b.offset_count(walk.batch)
    )
    return True


cdef bint is_sound(Walk* walk) noexcept nogil:
    return (
        walk.batch[b.MAGIC] == 2
        and load32(walk.batch + b.LEADER_EPOCH) == walk.epoch
        and b.crc_matches(walk.batch, walk.size)
    )


def verify_span(entry, data):
    cdef View view = View(entry), batches = View(data)
    cdef Walk walk
    if view.size != sizeof(Span) or (<const Span*>view.data).size != batches.size:
        return False
    cdef bint sound = begin_walk(&walk, <const Span*>view.data, batches.data)
    while sound and walk.left:
        sound = next_batch(&walk) and is_sound(&walk)
    return sound


def lie_within(entries, uint64_t start, uint64_t end):
    cdef View view = View(entries)
    cdef const Span* span
    cdef size_t index
    for index in range(view.size // sizeof(Span)):
        span = <const Span*>view.data + index
        if not (start <= span.position <= end and span.size <= end - span.position):
            return False
        if not 0 <= span.base_offset <= span.last_offset < INT64_MAX:
            return False
    return True


def index_frame(
    MemTable table not None,
    payload,
    size_t count,
    uint64_t position,
    int64_t time_ms,
    Policies policies not None,
):
    cdef BatchWalk walk = BatchWalk(payload, count)
    cdef Span span
    cdef int64_t stamp, first_stamp = 0
    if table.entries.width != sizeof(Span):
        raise ValueError("not a table of spans")
    span.size = span.layout = 0
    while walk.advance():
        stamp = stamp_of(walk.batch, time_ms)
        if span.size and not (
            walk.queue == span.queue
            and are_close(stamp, first_stamp)
            and span.size + walk.size <= policies.rule_of(span.queue).interval_bytes
        ):
            table.insert(<Entry*>&span)
            span.size = 0
        if span.size == 0:
            span.queue, span.tags = walk.queue, 0
            span.newest_ms = first_stamp = stamp
            span.position = position + walk.start
            span.epoch = load32(walk.batch + b.LEADER_EPOCH)
            span.base_offset = load64(walk.batch + b.BASE_OFFSET)
        span.last_offset = load64(walk.batch + b.BASE_OFFSET) + b.offset_count(walk.batch) - 1
        span.newest_ms = max(span.newest_ms, stamp)
        span.size += walk.size
        span.tags |= walk.tags
    if span.size:
        table.insert(<Entry*>&span)


def join_frames(entries, Policies policies not None):
    cdef View view = View(entries)
    cdef Vector joined = Vector(sizeof(Span))
    cdef const Span* span
    cdef Span* last = NULL
    cdef int64_t first_stamp = 0
    cdef size_t index, size
    for index in range(view.size // sizeof(Span)):
        span = <const Span*>view.data + index
        size = <size_t>last.size + SEAM_BYTES + span.size if last else 0
        if (
            last
            and span.position == last.position + last.size + SEAM_BYTES
            and span.queue == last.queue
            and span.epoch == last.epoch
            and are_close(span.newest_ms, first_stamp)
            and size <= policies.rule_of(span.queue).interval_bytes
        ):
            last.last_offset = span.last_offset
            if time_of(span.newest_ms) > time_of(last.newest_ms):
                last.newest_ms = span.newest_ms
            last.size = size
            last.layout += SEAM_BYTES + padding_of(span)
            last.tags |= span.tags
        else:
            last = <Span*>joined.extend(1)
            last[0] = span[0]
            first_stamp = span.newest_ms
    return joined.to_bytes()


def keep_files(entries, numbers):
    cdef View view = View(entries)
    cdef const Span* spans = <const Span*>view.data
    cdef Vector kept = Vector(sizeof(Span))
    cdef int64_t number = -1
    cdef bint live = False
    cdef size_t index
    for index in range(view.size // sizeof(Span)):
        if <int64_t>(spans[index].position >> 32) != number:
            number = spans[index].position >> 32
            live = number in numbers
        if live:
            (<Span*>kept.extend(1))[0] = spans[index]
    return kept.to_bytes()
