"""Finds the batches that arrive ahead of a refused one, which their producer will send again."""

from libc.stdint cimport uint8_t

from . cimport batch as b
from . cimport codes
from .memory cimport load16, load32, load64, row_at
from .writes cimport Write, Writes, refuse


def note_refusals(Writes writes not None, dict awaited not None, frozenset errors not None):
    cdef Write* write
    cdef const uint8_t* batch
    cdef bint has_any = False
    cdef size_t index
    for index in range(writes.rows.count):
        write = <Write*>row_at(writes.rows, index)
        if not (write.error and (sender := sender_of(writes, write))):
            continue
        batch = writes.source.data + write.start
        sequence = load32(batch + b.BASE_SEQUENCE)
        lowest, following, error = awaited.get(sender, (sequence, None, 0))
        if write.error == codes.OUT_OF_ORDER_SEQUENCE_NUMBER and sequence == following:
            refuse(write, error, NULL)
        if write.error in errors:
            following = (sequence + b.offset_count(batch)) & 0x7FFFFFFF
            awaited[sender] = min(sequence, lowest), following, write.error
            has_any = True
    return has_any


def mark_overtakers(Writes writes not None, dict awaited not None):
    cdef Write* write
    cdef size_t index
    for index in range(writes.rows.count):
        write = <Write*>row_at(writes.rows, index)
        if not write.error and (sender := sender_of(writes, write)) in awaited:
            sequence = load32(writes.source.data + write.start + b.BASE_SEQUENCE)
            write.is_overtaking = sequence > awaited[sender][0]


cdef tuple sender_of(Writes writes, Write* write):
    cdef const uint8_t* batch = writes.source.data + write.start
    if write.size < b.BATCH_HEADER_BYTES or load64(batch + b.PRODUCER_ID) < 0:
        return None
    producer = load64(batch + b.PRODUCER_ID), load16(batch + b.PRODUCER_EPOCH)
    return writes.topics[write.topic], write.partition, producer
