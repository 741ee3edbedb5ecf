"""Finds the producer groups that a request's half messages name."""

from .memory cimport row_at
from .record cimport Field, Record, is_named, read_field
from .writes cimport Write, Writes


def half_groups(Writes writes not None):
    cdef Write* write
    cdef Record record
    cdef Field name, value
    cdef size_t index, parcel
    cdef dict batches = {}
    if writes.parcels is None:
        return batches
    for index in range(writes.rows.count):
        write = <Write*>row_at(writes.rows, index)
        if write.error:
            continue
        for parcel in range(write.first_parcel, write.first_parcel + write.parcel_count):
            record = writes.parcels.record_of(writes.parcels.row(parcel))
            while read_field(&record.headers, &name) and read_field(&record.headers, &value):
                if is_named(name, "silt-half-group") and value.size > 0:
                    batches.setdefault(value.data[:value.size], set()).add(index)
    return batches
