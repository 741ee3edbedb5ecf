"""The offsets of traced topics that a request wrote, read or committed."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

from . cimport batch as b
from .commits cimport Commit, Commits
from .memory cimport Table, View, load64, row_at
from .plan cimport Answer, Part, Plan
from .reads cimport route_of
from .route cimport Route
from .writes cimport Write, Writes


# Consecutive offsets that a request wrote.
cdef struct Stored:
    uint64_t queue
    int64_t is_new
    int64_t first
    int64_t end


cdef inline tuple fields_of(const Stored* stored):
    return stored.queue, stored.first, stored.end, stored.is_new != 0


def stored_ranges(Writes writes not None, names):
    cdef Write* write
    cdef int64_t topic = -1
    cdef bint is_traced = False
    cdef size_t index
    cdef Table latest = None
    cdef Stored* stored
    cdef list found = []
    for index in range(writes.rows.count):
        write = <Write*>row_at(writes.rows, index)
        if write.topic != topic:
            topic = write.topic
            is_traced = writes.topics[topic] in names
        if write.error or not is_traced:
            continue
        if latest is None:
            latest = Table(sizeof(Stored))
        stored = <Stored*>latest.insert(write.place.queue, write.admitted)
        if stored.end != write.base_offset:
            if stored.end:
                found.append(fields_of(stored))
            stored.first = write.base_offset
        stored.end = write.base_offset + write.record_count
    for index in range(0 if latest is None else latest.rows.count):
        found.append(fields_of(<Stored*>row_at(latest.rows, index)))
    return found


def sent_ranges(Plan plan not None, names):
    if not plan.verified:
        raise ValueError("the plan is not verified")
    cdef Answer* answer
    cdef size_t index
    cdef list found = []
    for index in range(plan.answers.count):
        answer = <Answer*>row_at(plan.answers, index)
        if answer.part_count and not answer.error:
            name = (<Route>plan.routes[answer.topic]).name
            if name in names and (end := end_of(plan, answer)) > answer.offset:
                asked = route_of(plan.route_table, plan.reads.topics[answer.topic])
                if not asked:  # deleted or denied meanwhile
                    continue
                found.append((asked, answer.partition, answer.place.queue, answer.offset, end))
    return found


cdef int64_t end_of(Plan plan, Answer* answer) except -1:
    """Verifying may have cut the last span short, so its batches are asked."""
    cdef Part* part = <Part*>row_at(plan.parts, answer.first_part + answer.part_count - 1)
    if part.slice >= 0:
        return part.span.last_offset + 1
    cdef View memory = plan.memory_of(part)
    cdef const uint8_t* batch = memory.data + part.start
    cdef size_t left = part.span.size, size
    cdef int64_t end = 0
    while size := b.batch_size(batch, left):
        end = load64(batch + b.BASE_OFFSET) + b.offset_count(batch)
        batch += size
        left -= size
    return end


def committed_offsets(Commits commits not None, names):
    cdef Commit* rows = <Commit*>commits.rows.data
    cdef size_t index
    cdef list is_traced = [name in names for name in commits.topics]
    return {
        rows[index].queue: rows[index].offset
        for index in range(commits.rows.count)
        if not rows[index].error and is_traced[rows[index].topic]
    }
