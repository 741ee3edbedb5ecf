"""Checks the bytes that were read for a plan, and narrows it to the sound batches."""

cimport cython
from libc.stdint cimport INT64_MAX, int64_t, uint8_t
from libc.string cimport memmove

from . cimport batch as b
from .memory cimport View, load32, load64, row_at
from .plan cimport Answer, Part, Plan
from .spans cimport Span, Walk, begin_walk, is_sound, next_batch, padding_of


@cython.final
cdef class Verification:
    cdef Plan plan
    cdef size_t answers_done, parts_done, planned_parts
    cdef int64_t sound_bytes
    cdef readonly int64_t left_bytes

    def __cinit__(self, Plan plan not None):
        cdef Part* part
        self.plan = plan
        for part in (<Part*>plan.parts.data)[:plan.parts.count]:
            if part.slice < 0:
                if part.memory < 0:
                    raise ValueError("the plan is not laid out")
                self.left_bytes += part.span.size

    cpdef advance(self, int64_t max_bytes):
        cdef Plan plan = self.plan
        cdef Answer* answer
        cdef Part* part
        while self.answers_done < plan.answers.count:
            answer = <Answer*>row_at(plan.answers, self.answers_done)
            if self.parts_done == 0:
                if max_bytes <= 0:
                    return
                self.planned_parts, answer.part_count, answer.size = answer.part_count, 0, 0
                answer.max_bytes = min(answer.max_bytes, plan.max_bytes - self.sound_bytes)
            while self.parts_done < self.planned_parts:
                if max_bytes <= 0:
                    return
                part = <Part*>row_at(plan.parts, answer.first_part + self.parts_done)
                if part.slice < 0:
                    max_bytes -= part.span.size
                    self.left_bytes -= part.span.size
                whole = narrow(plan, answer, part)
                answer.part_count += part.span.size > 0
                self.parts_done += 1
                if not whole:
                    if answer.is_filtered:  # what was skipped beyond here doesn't count
                        answer.next_offset = max(answer.offset, part.span.base_offset)
                        answer.epoch = part.span.epoch
                    plan.fail(answer, part.span.position)
                    break
            self.sound_bytes += answer.size
            self.answers_done, self.parts_done = self.answers_done + 1, 0
        self.left_bytes = 0

    def finish(self):
        self.advance(INT64_MAX)
        self.plan.size, self.plan.verified = self.sound_bytes, True
        return self.plan.damage


cdef bint narrow(Plan plan, Answer* answer, Part* part) except -1:
    """Narrow a part to the sound batches that were asked for. False if it ends early."""
    cdef Span* span = &part.span
    if part.slice >= 0:
        answer.size += span.size
        plan.records += span.last_offset + 1 - span.base_offset
        return True
    cdef View memory = plan.memory_of(part)
    if part.is_borrowed and padding_of(span):  # its batches are about to be closed up
        memory = View(bytearray((memory.data + part.start)[:span.size]))
        part.memory, part.start, part.is_borrowed = plan.hold(memory), 0, False
    cdef Walk walk
    cdef uint8_t* kept = <uint8_t*>memory.data + part.start
    cdef bint whole = begin_walk(&walk, span, kept)
    span.size = 0
    while whole and walk.left:
        whole = next_batch(&walk)
        if span.size == 0:
            span.position += walk.batch - kept
            part.start += walk.batch - kept
            kept = <uint8_t*>walk.batch
        if not whole or (span.size == 0 and walk.offset <= answer.offset and walk.left):
            continue
        if load64(walk.batch + b.BASE_OFFSET) >= answer.end_offset:
            return False  # an open transaction starts within the span
        if span.size and answer.size + <int64_t>walk.size > answer.max_bytes:
            return False
        if not is_sound(&walk):
            return False
        plan.records += 0 if answer.is_filtered else load32(walk.batch + b.RECORD_COUNT)
        if kept + span.size != walk.batch:  # a frame's header lay between
            memmove(kept + span.size, walk.batch, walk.size)
        span.size += walk.size
        answer.size += walk.size
    return whole
