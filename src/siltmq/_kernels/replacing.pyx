"""Finds the answers of a verified plan that can't go out as they are stored, and replaces them."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

from . cimport batch as b
from .memory cimport View, load32, load64, row_at
from .plan cimport Answer, Part, Plan
from .route cimport Lens


def unfiltered(Plan plan not None):
    cdef Answer* answer
    cdef size_t index
    if not plan.verified:
        raise ValueError("the plan is not verified")
    found = []
    for index in range(plan.answers.count):
        answer = <Answer*>row_at(plan.answers, index)
        if answer.is_filtered and not answer.error:
            if answer.part_count or answer.next_offset > answer.offset:
                found.append((
                    index, answer.place.shard, answer.place.queue, answer.offset,
                    answer.next_offset, answer.epoch, (<Lens?>plan.lenses[answer.topic]).filter,
                ))
    return found


def recordless(Plan plan not None):
    cdef Answer* answer
    cdef const uint8_t* last
    cdef size_t index
    if not plan.verified:
        raise ValueError("the plan is not verified")
    found = []
    for index in range(plan.answers.count):
        answer = <Answer*>row_at(plan.answers, index)
        last = last_if_all_are_empty(plan, answer)
        if last != NULL and not answer.is_filtered:
            end = load64(last + b.BASE_OFFSET) + b.offset_count(last)
            found.append((index, range(answer.offset, end), load32(last + b.LEADER_EPOCH)))
    return found


def replace(Plan plan not None, size_t index, batches, uint64_t records):
    if index >= plan.answers.count or not plan.verified:
        raise IndexError(index)
    cdef Answer* answer = <Answer*>row_at(plan.answers, index)
    cdef View view = View(batches)
    cdef Part* part = <Part*>plan.parts.add()
    part.slice, part.memory, part.span.size = -1, plan.hold(view), view.size
    plan.size += <int64_t>view.size - answer.size
    plan.records += records
    answer.first_part, answer.part_count, answer.size = plan.parts.count - 1, 1, view.size


cdef const uint8_t* last_if_all_are_empty(Plan plan, Answer* answer) except? NULL:
    """The last batch of a verified answer, or NULL if it has no batch or has any record."""
    cdef const uint8_t* batch = NULL
    cdef Part* part
    cdef View memory
    cdef size_t index, at
    for index in range(answer.part_count):
        part = <Part*>row_at(plan.parts, answer.first_part + index)
        if part.slice >= 0:
            return NULL
        memory = plan.memory_of(part)
        for at in range(0, part.span.size, b.BATCH_HEADER_BYTES):
            batch = <const uint8_t*>memory.data + part.start + at
            if b.batch_size(batch, part.span.size - at) != b.BATCH_HEADER_BYTES:
                return NULL
    return batch
