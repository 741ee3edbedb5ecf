# A record's headers, when they are few, with the repeated ones marked.

from libc.stdint cimport int64_t
from libc.string cimport memcmp, strlen

from .property_text cimport read_number
from .record cimport Cursor, Field, is_named, read_field

cdef enum:
    FEW_HEADERS = 64  # every two are compared


cdef struct Header:
    Field name
    Field value
    int rank  # among those of its name
    bint is_last
    bint is_shown  # in another form


cdef struct HeaderList:
    Header rows[FEW_HEADERS]
    int count


cdef inline void list_headers(HeaderList* headers, Cursor cursor) noexcept nogil:
    """The caller has counted them."""
    cdef Header added = Header(Field(NULL, 0), Field(NULL, 0), 0, True, False)
    cdef Header* old
    cdef int index
    headers.count = 0
    while read_field(&cursor, &added.name) and read_field(&cursor, &added.value):
        added.rank = 0
        for index in range(headers.count):
            old = &headers.rows[index]
            if old.name.size == added.name.size:
                if memcmp(old.name.data, added.name.data, added.name.size) == 0:
                    old.is_last = False
                    added.rank += 1
        headers.rows[headers.count] = added
        headers.count += 1


cdef inline Header* number_in(
    HeaderList* headers, const char* name, int64_t most, int64_t* number
) noexcept nogil:
    """The last header of that name, if it is a number."""
    cdef Header* header
    cdef int index
    for index in range(headers.count):
        header = &headers.rows[index]
        if header.is_last and is_named(header.name, name):
            return header if read_number(header.value, 0, most, number) else NULL
    return NULL


cdef inline bint has_prefix(Field name, const char* prefix) noexcept nogil:
    return name.size >= <int64_t>strlen(prefix) and memcmp(name.data, prefix, strlen(prefix)) == 0
