"""RocketMQ's pulls: what one has in common with its neighbours, and the head of its response."""

from libc.stdint cimport INT32_MAX, INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from . cimport remoting_header as h
from .memory cimport Vector, View, store32
from .record cimport Cursor, Field, is_named
from .remoting_replies cimport Found, put_found
from .remoting_signature cimport signed_content


def read_pull(data, size_t start, int64_t max_header_bytes):
    cdef View view = View.__new__(View, data)
    cdef Cursor unread = Cursor(view.data + min(start, view.size), view.data + view.size)
    cdef h.Header header
    cdef Field body
    if not h.read_frame(unread, h.PULLS, max_header_bytes, &header, &body):
        return None
    if header.flag or body.size:
        return None
    cdef Vector terms = Vector.__new__(Vector, 1)
    cdef Field queue_id = Field(NULL, 0), offset = Field(NULL, 0), commit_offset = Field(NULL, 0)
    cdef h.Pair pair
    store32(<uint8_t*>terms.extend(4), header.code)
    for pair in header.fields[:header.field_count]:
        if is_named(pair.name, "queueId"):
            queue_id = pair.value
        elif is_named(pair.name, "queueOffset"):
            offset = pair.value
        elif is_named(pair.name, "commitOffset"):
            commit_offset = pair.value
        elif not is_named(pair.name, "Signature"):
            put_sized(terms, pair.name)
            put_sized(terms, pair.value)
    cdef int64_t[3] numbers
    if not (
        queue_id.size and h.read_number(queue_id, 0, INT32_MAX, &numbers[0])
        and offset.size and h.read_number(offset, 0, INT64_MAX, &numbers[1])
        and commit_offset.size and h.read_number(commit_offset, INT64_MIN, INT64_MAX, &numbers[2])
    ):
        return None
    cdef Field signature = header.slots[<int>h.SIGNATURE]
    signed = None
    if signature.size:
        content = signed_content(&header, header.slots[<int>h.PROPERTIES], body)
        signed = content, signature.data[:signature.size]
    return (
        body.data - view.data,
        terms.to_bytes(),
        signed,
        header.opaque,
        not header.is_escaped,
        (numbers[0], numbers[1], numbers[2]),
    )


def found_head(
    int32_t opaque,
    bint is_binary,
    int version,
    int64_t next_offset,
    int64_t start_offset,
    int64_t end_offset,
    size_t body_bytes,
):
    cdef Vector out = Vector.__new__(Vector, 1)
    cdef Found found = Found(opaque, next_offset, start_offset, end_offset)
    put_found(out, &found, is_binary, version, body_bytes)
    return out.to_bytes()


cdef inline int put_sized(Vector out, Field field) except -1:
    cdef uint8_t* at = <uint8_t*>out.extend(4 + field.size)
    store32(at, field.size)
    memcpy(at + 4, field.data, field.size)
    return 0
