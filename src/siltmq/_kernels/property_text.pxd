# Writes the text of RocketMQ's properties. Each writer returns where it has stopped.

from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, strlen

from .record cimport Field


cdef inline bint is_text(Field field) noexcept nogil:
    """Some strict UTF-8, without the two bytes that separate properties."""
    cdef int64_t at = 0, more, index
    cdef uint32_t point
    while at < field.size:
        point = field.data[at]
        at += 1
        if point < 0x80:
            if point == 1 or point == 2:
                return False
            continue
        more = 1 + (point >= 0xE0) + (point >= 0xF0)
        if not 0xC2 <= point <= 0xF4 or more > field.size - at:
            return False
        point &= 0x3F >> more
        for index in range(at, at + more):
            if field.data[index] & 0xC0 != 0x80:
                return False
            point = point << 6 | field.data[index] & 0x3F
        at += more
        if more == 2 and (point < 0x800 or 0xD800 <= point <= 0xDFFF):
            return False
        if more == 3 and not 0x10000 <= point <= 0x10FFFF:
            return False
    return field.size > 0


cdef inline bint read_number(Field field, int64_t least, int64_t most, int64_t* out) noexcept nogil:
    """Only in the one way that it would be written."""
    cdef bint is_negative = field.size > 0 and field.data[0] == c"-"
    cdef int64_t index, number
    cdef uint64_t digits = 0
    if not 0 < field.size - is_negative <= 19:
        return False
    if field.data[is_negative] == c"0" and field.size > 1:
        return False
    for index in range(is_negative, field.size):
        if not c"0" <= field.data[index] <= c"9":
            return False
        digits = 10 * digits + field.data[index] - c"0"
    number = -<int64_t>digits if is_negative else <int64_t>digits
    if digits > <uint64_t>INT64_MAX or not least <= number <= most:
        return False
    out[0] = number
    return True


cdef inline uint8_t* put(uint8_t* out, Field field) noexcept nogil:
    memcpy(out, field.data, field.size)
    return out + field.size


cdef inline uint8_t* put_text(uint8_t* out, const char* text) noexcept nogil:
    return put(out, Field(<const uint8_t*>text, strlen(text)))


cdef inline uint8_t* put_property(uint8_t* out, Field name, Field value) noexcept nogil:
    return put_text(put(put_text(put(out, name), b"\x01"), value), b"\x02")


cdef inline uint8_t* put_named(uint8_t* out, const char* name, Field value) noexcept nogil:
    return put_property(out, Field(<const uint8_t*>name, strlen(name)), value)


cdef inline uint8_t* put_hex(uint8_t* out, uint64_t number, int digits) noexcept nogil:
    cdef const char* alphabet = b"0123456789ABCDEF"
    cdef int index
    for index in range(digits):
        out[index] = alphabet[number >> 4 * (digits - 1 - index) & 15]
    return out + digits


cdef inline uint8_t* put_escaped_name(uint8_t* out, Field name, int rank) noexcept nogil:
    """The rank is below 100."""
    cdef int64_t index
    cdef uint8_t byte
    out = put_text(out, b"silt-raw.")
    if rank >= 10:
        out = put_hex(out, rank // 10, 1)
    out = put_text(put_hex(out, rank % 10, 1), b".")
    for index in range(name.size):
        byte = name.data[index]
        if c"a" <= byte | 0x20 <= c"z" or c"0" <= byte <= c"9" or byte in b"_.-~":
            out[0] = byte
            out += 1
        else:
            out = put_hex(put_text(out, b"%"), byte, 2)
    return out


cdef inline uint8_t* put_escaped_value(uint8_t* out, Field value) noexcept nogil:
    """With the separators around it."""
    cdef const char* alphabet = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
    cdef int64_t at, index, size
    cdef uint32_t group
    if value.size < 0:
        return put_text(out, b"\x01null\x02")
    if value.size == 0 or is_text(value):
        return put_text(put(put_text(out, b"\x01text:"), value), b"\x02")
    out = put_text(out, b"\x01base64:")
    for at in range(0, value.size, 3):
        size, group = min(3, value.size - at), 0
        for index in range(size):
            group |= <uint32_t>value.data[at + index] << 16 - 8 * index
        for index in range(4):
            out[index] = alphabet[group >> 18 - 6 * index & 63] if index <= size else c"="
        out += 4
    return put_text(out, b"\x02")
