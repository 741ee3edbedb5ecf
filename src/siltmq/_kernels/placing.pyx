"""Gives the parts of a gathered plan their places in memory: borrowed ones, or in an arena."""

from libc.stdint cimport INT64_MAX, uint64_t
from libc.stdlib cimport qsort

from .loans cimport LentSpan, Loan, Loans, find_lent
from .memory cimport Vector, View, row_at
from .plan cimport Part, Plan, Source
from .policies cimport Policies


# Parts that share a read.
cdef struct Extent:
    uint64_t shard, position, size
    uint64_t queue  # the first
    uint64_t span_bytes, span_count


# A range of a file, and where it lies in a read's memory.
cdef struct Range:
    uint64_t position, size, start


cdef inline bint is_unplaced(const Part* part) noexcept:
    return part.slice < 0 and part.memory < 0


cdef int by_place(const void* left, const void* right) noexcept nogil:
    cdef Part* one = (<Part**>left)[0]
    cdef Part* other = (<Part**>right)[0]
    if one.shard != other.shard:
        return -1 if one.shard < other.shard else 1
    return (one.span.position > other.span.position) - (one.span.position < other.span.position)


cdef Vector unplaced_in_order(Plan plan):
    cdef Vector order = Vector.__new__(Vector, sizeof(Part*))
    cdef Part* part
    for part in (<Part*>plan.parts.data)[:plan.parts.count]:
        if is_unplaced(part):
            (<Part**>order.add())[0] = part
    if order.count:
        qsort(order.data, order.count, order.width, by_place)
    return order


cdef bint may_share_read(Policies policies, uint64_t queue, uint64_t other) noexcept:
    """One topic pays for a read's place in the cache, so one with a limit reads alone."""
    return (
        policies is None
        or queue == other
        or policies.range_of(queue).topic == policies.range_of(other).topic
        or (policies.rule_of(queue).cache_bytes < 0 and policies.rule_of(other).cache_bytes < 0)
    )


cdef Vector join(
    Vector order, uint64_t max_gap, uint64_t gap_room, uint64_t max_bytes, Policies policies
):
    """The extents of sorted parts."""
    cdef Vector found = Vector.__new__(Vector, sizeof(Extent))
    cdef Extent* extent = NULL
    cdef Part* part
    cdef uint64_t gap
    cdef size_t index
    for index in range(order.count):
        part = (<Part**>order.data)[index]
        # For a part that overlaps the last, this wraps around.
        gap = part.span.position - (extent.position + extent.size) if extent else 0
        if (
            extent
            and part.shard == extent.shard
            and gap <= min(max_gap, gap_room)
            and extent.size + gap + part.span.size <= max_bytes
            and may_share_read(policies, extent.queue, part.span.queue)
        ):
            gap_room -= gap
            extent.size += gap
        else:
            extent = <Extent*>found.add()
            extent.shard, extent.position = part.shard, part.span.position
            extent.queue = part.span.queue
        extent.size += part.span.size
        extent.span_bytes += part.span.size
        extent.span_count += 1
    return found


def extents(Plan plan not None, uint64_t max_gap, Policies policies, uint64_t max_bytes=INT64_MAX):
    cdef Vector found = join(unplaced_in_order(plan), max_gap, INT64_MAX, max_bytes, policies)
    cdef Extent* each
    cdef list rows = []
    for each in (<Extent*>found.data)[:found.count]:
        rows.append(
            (each.shard, each.position, each.size, each.queue, each.span_bytes, each.span_count)
        )
    return rows


def lay_out(
    Plan plan not None, uint64_t max_gap, uint64_t gap_room, Policies policies=None, take=bytearray
):
    cdef Vector order = unplaced_in_order(plan)
    cdef list reads = []
    if order.count == 0:
        return reads
    cdef Vector found = join(order, max_gap, gap_room, INT64_MAX, policies)
    cdef Extent* extent
    cdef size_t size = 0, start = 0, index
    for extent in (<Extent*>found.data)[:found.count]:
        size += extent.size
    arena = take(size)
    cdef View view = View(arena)
    if view.size < size:
        raise ValueError("the arena is too small")
    cdef Py_ssize_t memory = plan.hold(view)
    cdef Part** parts = <Part**>order.data
    arena = memoryview(arena)
    for extent in (<Extent*>found.data)[:found.count]:
        for index in range(extent.span_count):
            parts[index].memory = memory
            parts[index].start = start + (parts[index].span.position - extent.position)
        reads.append((extent.shard, extent.position, arena[start:start + extent.size], extent.queue))
        parts += extent.span_count
        start += extent.size
    return reads


cdef const Range* range_of(Vector ranges, const Part* part) noexcept:
    cdef const Range* found = <Range*>ranges.data
    cdef size_t low = 0, high = ranges.count, middle
    while low < high:
        middle = (low + high) // 2
        if found[middle].position <= part.span.position:
            low = middle + 1
        else:
            high = middle
    if low and part.span.position - found[low - 1].position + part.span.size <= found[low - 1].size:
        return found + low - 1
    return NULL


def lend(Plan plan not None, size_t shard, uint64_t file_position, ranges, memory, lender):
    cdef Vector rows = Vector(sizeof(Range))
    cdef uint64_t offset, size, start = 0, room = View(memory).size
    for offset, size in ranges:
        if size > room - start:
            raise ValueError("the ranges don't fit in the memory")
        (<Range*>rows.add())[0] = Range(file_position + offset, size, start)
        start += size
    cdef Source source = plan.sources[shard]
    if source is None:
        raise ValueError("the shard is offline")
    cdef Loan loan = Loan(source.loans, memory, lender)
    cdef const Range* found
    cdef Part* part
    for part in (<Part*>plan.parts.data)[:plan.parts.count]:
        if part.shard == shard and is_unplaced(part):
            found = range_of(rows, part)
            if found != NULL:
                loan.add(&part.span, found.start + (part.span.position - found.position))
    return loan


def borrow(Plan plan not None):
    cdef dict sizes = {}, memories = {}
    cdef Loans loans
    cdef Loan loan
    cdef const LentSpan* lent
    cdef Part* part
    for part in (<Part*>plan.parts.data)[:plan.parts.count]:
        if not is_unplaced(part):
            continue
        loans = (<Source>plan.sources[part.shard]).loans
        lent = find_lent(loans, part.span.queue, part.span.base_offset)
        if lent and lent.span.position == part.span.position and lent.span.size == part.span.size:
            part.start, loan = lent.start, loans.by_number[lent.loan]
            if loan not in memories:
                memories[loan], sizes[loan.lender] = plan.hold(loan.memory), 0
            part.memory, part.is_borrowed = memories[loan], True
            sizes[loan.lender] += part.span.size
    return sizes
