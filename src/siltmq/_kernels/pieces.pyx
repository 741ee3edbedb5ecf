"""Sorts out the spans that a rewrite keeps, and lays out the reads that load them."""

cimport cython
from cpython.bytearray cimport PyByteArray_FromStringAndSize
from libc.stdlib cimport qsort

from .ledger cimport Ledger, Queue
from .memory cimport row_at
from .policies cimport Policies, Rule
from .spans cimport begin_walk, is_sound, next_batch


class UnsoundError(Exception):
    pass


cdef int by_position(const void* left, const void* right) noexcept nogil:
    cdef uint64_t one = (<Piece**>left)[0].span.position, other = (<Piece**>right)[0].span.position
    return (one > other) - (one < other)


@cython.final
cdef class Pieces:
    def __cinit__(self):
        self.rows = Vector(sizeof(Piece))

    def __len__(self):
        return self.rows.count

    def lay_out(self, uint64_t max_gap):
        cdef Vector order = Vector(sizeof(Piece*))
        cdef Piece* piece
        cdef size_t index, size = 0, gap_room = self.size
        cdef uint64_t end = 0
        cdef list extents = []
        for index in range(self.rows.count):
            (<Piece**>order.add())[0] = <Piece*>row_at(self.rows, index)
        if order.count:
            qsort(order.data, order.count, order.width, by_position)
        for index in range(order.count):
            piece = (<Piece**>order.data)[index]
            if index and piece.span.position - end <= min(max_gap, gap_room):
                gap_room -= piece.span.position - end
                size += piece.span.position - end
            else:
                extents.append((piece.span.position, size))
            piece.start = size
            size += piece.span.size
            end = piece.span.position + piece.span.size
        arena = memoryview(PyByteArray_FromStringAndSize(NULL, size))
        self.arena = View(arena)
        extents.append((0, size))
        return [
            (extents[index][0], arena[extents[index][1]:extents[index + 1][1]])
            for index in range(<size_t>len(extents) - 1)
        ]

    def find_in(self, arena):
        cdef Piece* piece
        cdef size_t index
        self.arena = View(arena)
        for index in range(self.rows.count):
            piece = <Piece*>row_at(self.rows, index)
            piece.start = piece.span.position

    cdef int begin(self, const Piece* piece, Walk* walk) except -1 nogil:
        if self.arena is None or piece.start > self.arena.size or (
            piece.span.size > self.arena.size - piece.start
        ):
            raise ValueError("the pieces are not loaded")
        if not begin_walk(walk, &piece.span, self.arena.data + piece.start):
            self.fail(piece, walk.batch)
        return 0

    cdef int advance(self, const Piece* piece, Walk* walk) except -1 nogil:
        """Step to the next batch and verify it. Call it while bytes are left."""
        if not (next_batch(walk) and is_sound(walk)):
            self.fail(piece, walk.batch)
        return 0

    cdef int fail(self, const Piece* piece, const uint8_t* batch) except -1 with gil:
        raise UnsoundError(piece.span.position + (batch - self.arena.data - piece.start))


def select(
    entries,
    Ledger ledger not None,
    Policies policies not None,
    size_t step_bytes,
    bint by_group,
    lane_of=None,
):
    cdef View view = View(entries)
    cdef const Span* span
    cdef const Rule* rule = NULL
    cdef Queue* queue = NULL
    cdef Pieces pieces
    cdef Piece* piece
    cdef size_t index
    cdef dict filling = {}  # the last step of each group and lane
    cdef list steps = []
    key = None
    for index in range(view.size // sizeof(Span)):
        span = <const Span*>view.data + index
        if index == 0 or span.queue != span[-1].queue:
            queue = <Queue*>ledger.queues.find(span.queue, 0)
            rule = policies.rule_of(span.queue)
            key = rule.group if by_group else 0, 0
        if queue == NULL or span.last_offset < queue.first_offset:
            continue
        if lane_of is not None:
            lane = lane_of(span.queue, span.last_offset)
            if lane is None:
                continue
            key = key[0], lane
        pieces = filling.get(key)
        if pieces is None or pieces.size >= step_bytes:
            pieces = filling[key] = Pieces()
            steps.append((key, pieces))
        piece = <Piece*>pieces.rows.add()
        piece.span, piece.interval_bytes = span[0], rule.interval_bytes
        piece.first_offset, piece.clean_offset = queue.first_offset, queue.clean_offset
        pieces.size += span.size
    return steps
