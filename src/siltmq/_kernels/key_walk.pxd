# Steps through the keys that find a record: its own, each word of `silt-keys`, and `silt-id`.
# One that was held is also found by `silt-origin-offset`, with the name as a part of the key.

from libc.stdint cimport uint8_t
from libc.string cimport memchr

from .record cimport Cursor, Field, Record, is_named, read_field


cdef struct KeyWalk:
    Field own
    Cursor headers
    Cursor words


cdef inline void begin_keys(KeyWalk* walk, const Record* record) noexcept nogil:
    walk.own = record.key
    walk.headers = record.headers
    walk.words.at = walk.words.end = NULL


cdef inline bint next_key(KeyWalk* walk, Field* key) noexcept nogil:
    cdef Field name, value
    cdef const uint8_t* space
    if walk.own.size >= 0:
        key[0] = walk.own
        walk.own.size = -1
        return True
    while True:
        while walk.words.at != walk.words.end and walk.words.at[0] == c" ":
            walk.words.at += 1
        if walk.words.at != walk.words.end:
            key.data = walk.words.at
            space = <const uint8_t*>memchr(key.data, c" ", walk.words.end - key.data)
            walk.words.at = space if space != NULL else walk.words.end
            key.size = walk.words.at - key.data
            return True
        if not (read_field(&walk.headers, &name) and read_field(&walk.headers, &value)):
            return False
        if is_named(name, "silt-keys") and value.size > 0:
            walk.words.at = value.data
            walk.words.end = value.data + value.size
        elif is_named(name, "silt-id") and value.size > 0:
            key[0] = value
            return True
        elif is_named(name, "silt-origin-offset") and value.size > 0:
            key[0] = Field(name.data, value.data + value.size - name.data)
            return True
