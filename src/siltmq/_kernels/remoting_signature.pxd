# What a RocketMQ client signs: its header's values in the order of their names, then the body.

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy

from . cimport remoting_header as h
from .record cimport Field, is_named


cdef inline int compare(Field one, Field other) noexcept:
    cdef int order = memcmp(one.data, other.data, min(one.size, other.size))
    return order if order else (one.size > other.size) - (one.size < other.size)


cdef inline void sort_fields(h.Header* header) noexcept:
    """Those of one name stay in their order."""
    cdef h.Pair pair
    cdef int index, at
    for index in range(1, header.field_count):
        pair, at = header.fields[index], index
        while at and compare(header.fields[at - 1].name, pair.name) > 0:
            header.fields[at] = header.fields[at - 1]
            at -= 1
        header.fields[at] = pair


cdef inline bytes signed_content(h.Header* header, Field properties, Field body):
    """Of fields with one name the last counts. `properties` have their escapes undone."""
    cdef Field parts[<int>h.MAX_FIELDS + 1]
    cdef h.Pair* pair
    cdef int index, count = 0
    cdef int64_t size = body.size
    sort_fields(header)
    for index in range(header.field_count):
        pair = header.fields + index
        if index + 1 < header.field_count and compare(pair.name, pair[1].name) == 0:
            continue
        if not is_named(pair.name, "Signature"):
            is_properties = h.slot_of(header.code, pair.name) == h.PROPERTIES
            parts[count] = properties if is_properties else pair.value
            size, count = size + parts[count].size, count + 1
    parts[count] = body
    cdef bytes content = PyBytes_FromStringAndSize(NULL, size)
    cdef char* out = PyBytes_AS_STRING(content)
    for index in range(count + 1):
        memcpy(out, parts[index].data, parts[index].size)
        out += parts[index].size
    return content
